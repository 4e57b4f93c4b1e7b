"""Runs an average-reward method until its gains are proved."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpserve_worker.planning.average.evaluation import Worth
from mdpserve_worker.planning.average.methods import policy_iteration, value_iteration
from mdpserve_worker.planning.average.proof import GainEstimate, prove_gains
from mdpserve_worker.planning.bellman import Estimate, greedy
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Interrupted, Progress, largest
from mdpserve_worker.planning.proof import Proof
from mdpserve_worker.planning.start import Hint

PATIENCE = 10_000
"""Sweeps beyond one for each state, after which value iteration must keep halving its bound."""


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
        else:
            progress.method = "policy_iteration"
        start = Estimate(values, estimate.policy)
        for estimate in policy_iteration(problem, start, progress):  # noqa: B007
            progress.report(None)
            if progress.stopped():
                break
    return SolvedGains(estimate, prove_gains(problem, estimate, progress))
