"""Policy iteration: evaluate the policy exactly, then make it greedy."""

from collections.abc import Iterator

from mdpserve_worker.planning.bellman import Estimate, greedy
from mdpserve_worker.planning.policy_values import policy_values
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress


def policy_iteration(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    estimate = greedy(problem, start.values, start.policy)
    yield estimate
    earlier = None
    while True:
        values, policy = policy_values(problem, estimate.policy, progress, estimate.values)
        estimate = greedy(problem, values, policy)
        progress.iterations += 1
        yield estimate
        # Every true improvement raises the values, so a switch that did not was a tie.
        tied = earlier is not None and (values - earlier).sum() <= 0
        if tied or (estimate.policy == policy).all():
            return
        earlier = values
