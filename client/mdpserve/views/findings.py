"""In words: what the reports of learning and simulation say."""

from mdpserve.reports import Gain, LearningReport, SimulationReport, TrueWorth
from mdpserve.solution import Solution
from mdpserve.views.numbers import counted

_PLENTY_COVERED = 0.995


def findings_of(solution: Solution) -> list[str]:
    if solution.simulation:
        return _simulated(solution.simulation)
    if (report := solution.learning) is None:
        return []
    lines = [_truth(report.truth)] if report.truth else []
    if report.gain:
        lines += _gain(report.gain)
    elif report.min_visits and not solution.has("action_probabilities"):
        lines.append("No gain over the logged behaviour could be judged on held-out episodes.")
    return lines + _gaps(report)


def _simulated(report: SimulationReport) -> list[str]:
    if report.mean_return is None:
        return ["No episode ended."]
    line = f"Mean return: {report.mean_return:.6g}"
    if report.low is not None:
        line += f" (95% interval {report.low:.6g} to {report.high:.6g})"
    cut_off = f"{counted(report.truncated_episodes, 'episode')} had to be cut off"
    return [f"{line}."] + [f"{cut_off}, so later rewards are missing."] * bool(
        report.truncated_episodes
    )


def _truth(truth: TrueWorth) -> str:
    line = f"On the model itself, an episode under this policy is worth {truth.utility:.6g}"
    if truth.loss is None:
        return f"{line}."
    return f"{line}; the optimum is {truth.optimal_utility:.6g}."


def _gain(gain: Gain) -> list[str]:
    lines = [
        f"Gain over the logged behaviour's {gain.logged_utility:.4g}, judged on "
        f"{counted(gain.episodes, 'episode')}: {gain.estimate:+.3g} "
        f"(95% interval {gain.low:+.3g} to {gain.high:+.3g})."
    ]
    if gain.low <= 0 <= gain.high:
        lines.append("The log does not show that the policy is any better.")
    if gain.coverage < _PLENTY_COVERED:
        lines.append(f"Those episodes could judge it in {gain.coverage:.0%} of their steps.")
    return lines


def _gaps(report: LearningReport) -> list[str]:
    gaps = (
        (report.unseen_states, "state", "never seen acting"),
        (report.unseen_pairs, "action", "never tried"),
        (report.rare_pairs, "action", f"tried fewer than {report.min_visits} times"),
    )
    parts = [f"{counted(count, noun)} {fate}" for count, noun, fate in gaps if count]
    return [f"Gaps: {'; '.join(parts)}."] if parts else []
