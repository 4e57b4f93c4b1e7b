"""Utilities with the policy: a heat map for a grid of states, and otherwise a mark for each."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from mdpserve.arrays import Floats, Indices
from mdpserve.labels import Labels
from mdpserve.solution import Solution
from mdpserve.views.figures import Axes, literal, tidy
from mdpserve.views.grids import NO_STATE, Grid
from mdpserve.views.numbers import aligned, counted
from mdpserve.views.rows import NO_ACTION, likely_pairs
from mdpserve.views.squares import action_mark

_WALL, _IDLE_SQUARE = "#3b3b3b", "#d9d9d9"
_NO_ACTION_COLOUR, _OTHER_COLOUR = "#b0b0b0", "#222222"
_HEAT = "YlGnBu"
_MAX_NUMBERED = 12  # squares along a side
_MAX_MARKED = 25
_MAX_ARROWS = 40
_LIFT = 0.12  # of a square, to make room for its number
_MAX_BARS = 30
_MAX_VECTOR_POINTS = 5000
_LEGEND_ENTRIES = 10


def plotted_values(solution: Solution, step: int) -> tuple[str, Floats]:
    """Gains say little where they are all the same, as they are in most models."""
    if not solution.average:
        return "cost" if solution.minimize else "utility", solution.utilities_by_step[step]
    if np.ptp(solution.gains) > 2 * (solution.error_bound or 0):
        return "gain", solution.gains
    return f"bias (the gain is {solution.gains[0]:.6g})", solution.utilities


def draw_heat_map(axes: Axes, solution: Solution, grid: Grid, step: int) -> None:
    name, values = plotted_values(solution, step)
    policy = solution.policy_by_step[step]
    acting = values[np.isfinite(values) & (policy >= 0)]
    # A terminal state's 0, or a few traps, would squeeze the rest into one end of the scale.
    spared = len(acting) // 100
    low, high = np.sort(acting)[[spared, -1 - spared]] if len(acting) else (0, 1)
    key = ScalarMappable(Normalize(low, high), _HEAT)
    _colour_bar(axes, key, label=name, extend="both" if spared else "neither")
    colours = key.to_rgba(values.clip(low, high))
    colours[policy < 0] = to_rgba(_IDLE_SQUARE)
    _paint(axes, grid, colours)
    inks = np.where(colours[:, :3] @ (0.3, 0.6, 0.1) < 0.5, "white", "black")
    _draw_arrows(axes, solution, grid, step, inks)
    if max(grid.states.shape) <= _MAX_MARKED:
        _write_in_squares(axes, solution, grid, policy, values, inks)
    _label_grid(axes, grid, "Utilities and policy" if grid.moves else "Utilities")


def _draw_arrows(axes: Axes, solution: Solution, grid: Grid, step: int, inks: NDArray[Any]) -> None:
    """On a large grid, in every few squares. Several arrows in one square share their tail."""
    side = max(grid.states.shape)
    stride = -(-side // _MAX_ARROWS)
    places = np.full((len(solution.states), 2), -1)
    places[grid.states[grid.states != NO_STATE]] = np.argwhere(grid.states != NO_STATE)
    pairs = likely_pairs(solution, step)
    states, actions = solution.pair_states[pairs], solution.pair_actions[pairs]
    sampled = (places >= 0) & (places % stride == 0)
    drawn = sampled.all(axis=1)[states] & np.isin(actions, list(grid.moves))
    if len(states := states[drawn]) == 0:
        return
    length, lift = (0.42, _LIFT) if side <= _MAX_NUMBERED else (0.7 * stride, 0)
    is_alone = np.bincount(states)[states] == 1
    right, up = np.array([grid.moves[action] for action in actions[drawn]]).T * length
    rows, columns = places[states].T
    tails = columns - is_alone * right / 2, rows - lift + is_alone * up / 2
    reach = np.where(is_alone, 1, 0.62)
    units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
    axes.quiver(*tails, reach * right, -reach * up, color=inks[states], width=length / 10, **units)


def _write_in_squares(
    axes: Axes, solution: Solution, grid: Grid, policy: Indices, values: Floats, inks: NDArray[Any]
) -> None:
    side = max(grid.states.shape)
    is_numbered = side <= _MAX_NUMBERED
    numbers = aligned(values.tolist(), max_decimals=4 if side <= 6 else 2)
    for (row, column), state in np.ndenumerate(grid.states):
        if state == NO_STATE:
            continue
        style = {
            "ha": "center",
            "va": "center",
            "color": inks[state],
            "size": min(12, 84 / side + 1),
        }
        if grid.moves and policy[state] not in grid.moves:
            mark = literal(action_mark(solution, grid, int(policy[state])))
            axes.text(column, row - _LIFT * is_numbered, mark, **style)
        if is_numbered:
            number = numbers[state] if len(numbers[state]) <= 7 else f"{values[state]:.3g}"
            axes.text(column, row + 0.28 * bool(grid.moves), number, **style)


def draw_policy_map(axes: Axes, solution: Solution, grid: Grid, step: int) -> None:
    """For actions that are not directions."""
    _paint(axes, grid, _colours(axes, solution, solution.policy_by_step[step]))
    _label_grid(axes, grid, "Policy")


def _paint(axes: Axes, grid: Grid, colours: Floats) -> None:
    axes.imshow(np.where(grid.states[..., None] == NO_STATE, to_rgba(_WALL), colours[grid.states]))


def _colour_bar(axes: Axes, key: ScalarMappable, **options: Any) -> None:
    axes.figure.colorbar(key, cax=axes.inset_axes((1.03, 0, 0.04, 1)), **options)


def _label_grid(axes: Axes, grid: Grid, title: str) -> None:
    tidy(axes, title, grid.across[0], grid.down[0])
    axes.spines[:].set_visible(False)
    for axis, (_, scale) in (axes.xaxis, grid.across), (axes.yaxis, grid.down):
        every = (
            1 if len(scale) <= 15 else int(np.diff(MaxNLocator(7).tick_values(0, len(scale)))[0])
        )
        places = [place for place, value in enumerate(scale) if value % every == 0]
        axis.set_ticks(places, [str(scale[place]) for place in places])
    if max(grid.states.shape) > 8 * min(grid.states.shape) and not grid.moves:
        axes.set_aspect("auto")


def draw_by_state(axes: Axes, solution: Solution, step: int) -> None:
    name, values = plotted_values(solution, step)
    colours = _colours(axes, solution, solution.policy_by_step[step])
    finite = np.isfinite(values)
    numbers = _as_numbers(solution.states)
    places = np.arange(len(values)) if numbers is None else numbers
    if len(values) <= _MAX_BARS:
        places = places.argsort().argsort()
        axes.bar(places[finite], values[finite], color=colours[finite], edgecolor=colours[finite])
        texts = [literal(text, 16) for text in solution.states.all_texts()]
        axes.set_xticks(places, texts, rotation=90 * (len(texts) * max(map(len, texts)) > 50))
    else:
        many = len(values) > _MAX_VECTOR_POINTS
        size = 2 if many else 12
        axes.scatter(places[finite], values[finite], size, colours[finite], lw=0, rasterized=many)
        if numbers is None:
            _name_some_states(axes, solution.states)
    omitted = (
        "" if finite.all() else f" ({counted(int((~finite).sum()), 'infinite one')} not shown)"
    )
    tidy(axes, f"Utilities and policy{omitted}", "state", name)


def _name_some_states(axes: Axes, states: Labels) -> None:
    def name(place: float, _: object) -> str:
        return literal(states.text(int(place)), 14) if 0 <= place < len(states) else ""

    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(name))
    axes.tick_params("x", labelrotation=20)


def _as_numbers(labels: Labels) -> NDArray[Any] | None:
    """The labels' values, if they are all integers."""
    if all(isinstance(key, int) and abs(key) < 2**53 for key in labels):
        return np.array(list(labels))
    return None


def _colours(axes: Axes, solution: Solution, policy: Indices) -> Floats:
    """[states, 4] a colour for each state's action, explained by a legend or a colour bar."""
    used, counts = np.unique(policy[policy >= 0], return_counts=True)
    palette = np.tile(to_rgba(_OTHER_COLOUR), (len(solution.actions), 1))
    numbers = _as_numbers(solution.actions)
    if numbers is not None and len(used) > 5:
        low, high = numbers[used].min(), numbers[used].max()
        key = ScalarMappable(Normalize(low, high), "plasma")
        if low < 0 < high:
            key = ScalarMappable(Normalize(min(low, -high), max(high, -low)), "coolwarm")
        palette = key.to_rgba(numbers)
        _colour_bar(axes, key, label="action", ticks=MaxNLocator(integer=True))
    else:
        named = np.sort(used[np.argsort(-counts, kind="stable")[:_LEGEND_ENTRIES]])
        if numbers is not None:
            named = named[numbers[named].argsort()]
        palette[named] = colormaps["tab10"](np.arange(len(named)))
        entries = [(literal(solution.actions.text(action)), palette[action]) for action in named]
        entries += [("(others)", _OTHER_COLOUR)] * (len(used) > len(named))
        entries += [(text, _NO_ACTION_COLOUR) for code, text in NO_ACTION.items() if code in policy]
        texts, patches = [text for text, _ in entries], [Patch(color=c) for _, c in entries]
        axes.legend(
            patches, texts, title="action", loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
    return np.where(policy[:, None] >= 0, palette[policy.clip(0)], to_rgba(_NO_ACTION_COLOUR))
