"""Pictures of solutions: utilities with the policy, convergence, and learning curves."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from mdpserve.errors import InvalidInput
from mdpserve.jobs import JobStatus
from mdpserve.labels import shown
from mdpserve.reports import curve_measure
from mdpserve.solution import Solution
from mdpserve.views.figures import Axes, File, Plot, finished, literal, tidy
from mdpserve.views.grids import find_grid
from mdpserve.views.rows import checked_step
from mdpserve.views.utility_plots import draw_by_state, draw_heat_map, draw_policy_map
from mdpserve.views.verdicts import caption

Panel = Callable[[Axes], None]

_WIDTH, _HEIGHT = 5.6, 4.2
_MIN_TRACE = 3  # fewer points show no trend


def plot_solution(
    solution: Solution, file: File | None = None, *, kind: str | None = None, step: int = 0
) -> Plot:
    """`kind` is `utilities`, `convergence` or `learning`; unset, all that the solution has."""
    checked_step(solution, step)
    if kind not in (None, "utilities", "convergence", "learning"):
        raise InvalidInput(
            f"kind must be utilities, convergence or learning, not {shown(repr(kind))}"
        )
    panels = _utility_panels(solution, step) if kind in (None, "utilities") else []
    trace = solution.convergence
    if kind == "convergence" or (kind is None and len(trace) >= _MIN_TRACE):
        panels.append(partial(_draw_convergence, trace=trace))
    curve = solution.learning.curve if solution.learning else []
    if kind == "learning" or (kind is None and len(curve_measure(curve)[1]) >= _MIN_TRACE):
        panels.append(partial(_draw_curves, solutions={"": solution}))
    plot = _side_by_side(panels)
    words = caption(solution) + (f"; step {step}" if solution.horizon else "")
    plot.supxlabel(words, fontsize=9, color="0.35")
    return finished(plot, file)


def plot_convergence(updates: Iterable[JobStatus], file: File | None = None) -> Plot:
    """The bound by iteration, from what `job.watch()` yields."""
    trace = {each.iteration: each.error_bound for each in updates if each.error_bound is not None}
    return finished(_side_by_side([partial(_draw_convergence, trace=trace.items())]), file)


def plot_learning(solutions: Mapping[str, Solution], file: File | None = None) -> Plot:
    """Several learning curves together, each under its name."""
    return finished(_side_by_side([partial(_draw_curves, solutions=solutions)]), file)


def _draw_curves(axes: Axes, solutions: Mapping[str, Solution]) -> None:
    measure, lines, optimum = "", {}, None
    for name, solution in solutions.items():
        report = solution.learning
        measure, values = curve_measure(report.curve if report else [])
        if report is None or not values:
            raise InvalidInput(f"this result of {solution.method} has no learning curve")
        lines[literal(name or solution.method)] = axes.plot(*np.array(values).T, linewidth=1.3)[0]
        optimum = report.truth.optimal_utility if report.truth else None
    is_return = measure == "mean return"
    if is_return and optimum is not None and np.isfinite(optimum):
        lines["the optimum"] = axes.axhline(optimum, color="0.4", linestyle="--", linewidth=1)
    axes.set(xscale="log", yscale="linear" if is_return else "log")
    axes.legend(lines.values(), lines, frameon=False)
    axes.grid(alpha=0.25)
    tidy(axes, "Learning curve", "steps", f"{measure}, while exploring" if is_return else measure)


def _side_by_side(panels: list[Panel]) -> Plot:
    plot = Plot(_WIDTH * len(panels) + 0.8, _HEIGHT)
    for axes, draw in zip(plot.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        draw(axes)
    return plot


def _utility_panels(solution: Solution, step: int) -> list[Panel]:
    if (grid := find_grid(solution)) is None:
        return [partial(draw_by_state, solution=solution, step=step)]
    maps = [draw_heat_map] if grid.moves else [draw_heat_map, draw_policy_map]
    return [partial(draw, solution=solution, grid=grid, step=step) for draw in maps]


def _draw_convergence(axes: Axes, trace: Iterable[tuple[int, float]]) -> None:
    points = np.array([point for point in trace if 0 < point[1] < np.inf]).reshape(-1, 2)
    axes.semilogy(*points.T, marker="o" if len(points) <= 40 else "", markersize=4)
    if len(points) == 0:
        axes.text(0.5, 0.5, "No bound was recorded.", ha="center", transform=axes.transAxes)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid(alpha=0.25)
    tidy(axes, "Convergence", "iteration", "proven bound on the error")
