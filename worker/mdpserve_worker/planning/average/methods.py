"""Policy iteration and value iteration for average reward."""

from collections.abc import Iterator

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.planning.average.evaluation import Worth, gain_and_bias
from mdpserve_worker.planning.average.proof import GainEstimate
from mdpserve_worker.planning.bellman import Estimate, backup, best_pairs, greedy
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import look_ahead

GAIN_NOISE = 1e-13
"""Gains whose relative difference is below this count as equal."""


def policy_iteration(
    problem: Problem, start: Estimate, progress: Progress
) -> Iterator[GainEstimate]:
    """Howard's method for multichain models."""
    policy, seen = start.policy, set()
    while (key := hash(policy.tobytes())) not in seen:  # a policy comes back only through ties
        seen.add(key)
        worth = gain_and_bias(problem.under(policy), progress)
        progress.iterations += 1
        yield GainEstimate(policy, worth, worth.bias)
        policy = improve(problem, policy, worth)


def value_iteration(
    problem: Problem, start: Estimate, progress: Progress
) -> Iterator[GainEstimate]:
    """Relative value iteration. Half steps keep it from oscillating in a periodic model."""
    values, policy, _ = start
    while True:
        for _ in range(int(min(max(progress.iterations, 1), progress.iterations_left))):
            backed_up, policy, _, _ = backup(problem, values, policy)
            values = (values + backed_up) / 2
            if problem.acts.all():
                values -= values[0]
            progress.iterations += 1
            if progress.stopped():
                break
        yield GainEstimate(policy, gain_and_bias(problem.under(policy), progress), values)


def improve(problem: Problem, policy: Indices, worth: Worth) -> Indices:
    """Head for a higher gain, and among the pairs that lead to the highest, for a higher bias."""
    gains, bias = worth
    if gains.min() == gains.max():
        return greedy(problem, bias, policy).policy
    nothing = np.zeros(problem.pair_count)
    prospects = look_ahead(problem.rows, nothing, 1.0, gains)
    noise = GAIN_NOISE * look_ahead(problem.rows, nothing, 1.0, np.abs(gains))
    best = _highest(problem, prospects - noise)
    rewards = np.where(prospects + noise >= best[problem.owners], problem.rewards, -np.inf)
    return greedy(problem.paying(rewards), bias, policy).policy


def _highest(problem: Problem, scores: Floats) -> Floats:
    return pick(scores, best_pairs(problem, scores))
