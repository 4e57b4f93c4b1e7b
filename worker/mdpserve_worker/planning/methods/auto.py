"""The default method."""

from collections.abc import Iterator

from mdpserve_worker.planning.bellman import Estimate
from mdpserve_worker.planning.methods.policy_iteration import policy_iteration
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress


def auto(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    progress.method = "policy_iteration"
    yield from policy_iteration(problem, start, progress)
