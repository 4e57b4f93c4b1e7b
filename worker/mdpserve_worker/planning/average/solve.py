"""Runs an average-reward method until its gains are proved."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Indices
from mdpserve_worker.planning.average.evaluation import Worth
from mdpserve_worker.planning.average.methods import policy_iteration, value_iteration
from mdpserve_worker.planning.average.proof import GainEstimate, prove_gains
from mdpserve_worker.planning.bellman import Estimate, greedy
from mdpserve_worker.planning.linear.equations import is_small
from mdpserve_worker.planning.methods.auto import rehearse
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Interrupted, Progress, largest
from mdpserve_worker.planning.proof import Proof
from mdpserve_worker.planning.start import Hint

PATIENCE = 10_000
"""Sweeps beyond one for each state, after which value iteration must keep halving its bound."""
REHEARSAL_DISCOUNT = 1 - 1e-6
"""So near 1 that its best policy is nearly always the best on average too."""


class SolvedGains(NamedTuple):
    estimate: GainEstimate
    proof: Proof


def solve_average(problem: Problem, hint: Hint, progress: Progress) -> SolvedGains:
    values, policy = hint.guess(problem), hint.policy(problem)
    if hint.pairs is None:
        policy = greedy(problem, values, policy).policy
    estimate = GainEstimate(policy, Worth(np.zeros(len(values)), values), values)
    with suppress(Interrupted):
        if progress.method == "value_iteration":
            earlier = math.inf
            for estimate in value_iteration(problem, Estimate(values, policy), progress):
                proof = prove_gains(problem, estimate, progress)
                progress.report(proof.error if proof.error < math.inf else None)
                target = progress.target(largest(estimate.worth.gains))
                if proof.error <= target or progress.stopped():
                    return SolvedGains(estimate, proof)
                # A one-off reward can mask a better gain for billions of sweeps.
                patient = progress.iterations < problem.state_count + PATIENCE
                if not (patient or proof.error < earlier / 2):
                    break
                earlier = proof.error
        elif progress.method == "auto":
            progress.method = "policy_iteration"
            if problem.has_choices and not is_small(problem.state_count):
                rehearsed = estimate._replace(policy=_rehearsed(problem, policy, progress))
                first = _by_policy_iteration(problem, rehearsed, progress)
                target = progress.target(largest(first.estimate.worth.gains))
                if first.proof.error <= target or progress.stopped():
                    return first
                # A discount can lead to a policy whose gains differ by less than rounding shows.
                second = _by_policy_iteration(problem, estimate, progress)
                return min(first, second, key=lambda solved: solved.proof.error)
    return _by_policy_iteration(problem, estimate, progress)


def _by_policy_iteration(
    problem: Problem, estimate: GainEstimate, progress: Progress
) -> SolvedGains:
    with suppress(Interrupted):
        start = Estimate(estimate.potential, estimate.policy)
        for estimate in policy_iteration(problem, start, progress):  # noqa: B007
            progress.report(None)
            if progress.stopped():
                break
    return SolvedGains(estimate, prove_gains(problem, estimate, progress))


def _rehearsed(problem: Problem, policy: Indices, progress: Progress) -> Indices:
    inner, start = progress.aside(None), Estimate(np.zeros(problem.state_count), policy)
    for estimate in rehearse(problem, REHEARSAL_DISCOUNT, 0.0, start, inner):
        policy = estimate.policy
        if progress.stopped():
            break
    return policy
