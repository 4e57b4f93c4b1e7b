"""In words: how a solution came about, and how far to trust it."""

from mdpserve.solution import Solution
from mdpserve.views.findings import findings_of
from mdpserve.views.numbers import counted, rounded_up

_STOPS = {
    "rounding_limit": "rounding kept the bound from meeting the tolerance",
    "iteration_limit": "it reached the iteration limit",
    "time_limit": "it reached the time limit",
    "cancelled": "it was cancelled",
}
_BASES = {
    "sampled_model": "These are estimates from sampled steps",
    "log": "These are estimates from a log",
}


def criterion(solution: Solution) -> str:
    """Such as `Cost, discount 0.9, horizon 12`."""
    noun = "cost" if solution.minimize else "reward"
    if solution.average:
        return f"Average {noun} per step"
    parts = [f"Total {noun}"]
    if solution.discount not in (None, 1):
        parts = [f"Discounted {noun}", f"discount {solution.discount}"]
    if solution.horizon:
        parts.append(f"horizon {solution.horizon:,}")
    return ", ".join(parts)


def verdict(solution: Solution) -> list[str]:
    """Sentences that belong under any table of the solution."""
    findings = *_bounds(solution), *_worth(solution), *findings_of(solution)
    return [_work(solution), *findings, *cautions(solution)]


def caption(solution: Solution) -> str:
    """A few words for under a picture, which may be seen without the rest."""
    parts = [criterion(solution), solution.method]
    if solution.basis in _BASES:
        parts.append("estimates")
    elif solution.error_bound is not None:
        parts.append(f"error ≤ {rounded_up(solution.error_bound)}")
    return "; ".join(parts + ["stopped short"] * solution.stopped_short)


def cautions(solution: Solution) -> list[str]:
    """What a reader of the numbers alone would miss."""
    lines = []
    if solution.basis in _BASES:
        lines.append(f"{_BASES[solution.basis]}, with no proven bound on their true error.")
    if solution.termination == "in_progress":
        lines.append("The job is still running: this is its latest checkpoint.")
    elif solution.stopped_short:
        why = _STOPS.get(solution.termination, solution.termination)
        lines.append(f"Stopped short: {why}. This is the best answer so far.")
    return lines


def _work(solution: Solution) -> str:
    parts = [f"{'Converged' if solution.converged else 'Ran'}: {solution.method}"]
    if solution.iterations:
        parts.append(counted(solution.iterations, "iteration"))
    if work := solution.learning or solution.simulation:
        parts.append(f"{counted(work.steps, 'step')} in {counted(work.episodes, 'episode')}")
    if solution.seed is not None:
        parts.append(f"seed {solution.seed}")
    parts.append("from the cache" if solution.cached else f"{solution.compute_seconds:.3g} s")
    return f"{criterion(solution)}. {', '.join(parts)}."


def _bounds(solution: Solution) -> list[str]:
    if solution.error_bound is None:
        return [] if solution.basis in _BASES else ["No bound on the error could be proved."]
    numbers = "gain" if solution.average else "utility"
    truth = "the fitted model's" if solution.basis in _BASES else "the true one"
    line = f"Each {numbers} is within {rounded_up(solution.error_bound)} of {truth}"
    if solution.policy_loss_bound is not None:
        line += f"; the policy loses at most {rounded_up(solution.policy_loss_bound)}"
    return [f"{line}."]


def _worth(solution: Solution) -> list[str]:
    if solution.start_utility is None:
        return []
    numbers = "Gain" if solution.average else "Utility"
    numbers = f"Estimated {numbers.lower()}" if solution.learning else numbers
    return [f"{numbers} from the start: {solution.start_utility:.6g}."]
