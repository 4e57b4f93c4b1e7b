"""Runs a method until its answer is proved, it is told to stop, or rounding defeats it."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.planning.bellman import NOISE, Estimate
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.methods.policy_iteration import policy_iteration
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Interrupted, Progress, largest
from mdpserve_worker.planning.proof import Proof, advantages, prove

Method: TypeAlias = Callable[[Problem, Estimate, Progress], Iterator[Estimate]]
"""Improves on a start, yielding often, and returns when it can do no better."""

GUESSED_STEPS = 100.0
"""At discount 1, how many residuals an error is taken to be worth until a proof has been tried."""


class Solved(NamedTuple):
    values: Floats
    policy: Indices
    proof: Proof


def converge(problem: Problem, method: Method, start: Estimate, progress: Progress) -> Solved:
    """The method's best answer, with its proof. What it leaves to rounding is then corrected."""
    solved = _follow(problem, method(problem, start, progress), start, progress)
    while solved.proof.error > progress.target(largest(solved.values)) and not progress.cut_short():
        start = Estimate(solved.values, solved.policy)
        refined = _follow(problem, _refine(problem, start, progress), start, progress)
        if not refined.proof.error < solved.proof.error / 2:
            # A huge value may hold the bound up while the small ones have improved.
            return refined if refined.proof.error <= 2 * solved.proof.error else solved
        solved = refined
    return solved


def _follow(
    problem: Problem, estimates: Iterator[Estimate], estimate: Estimate, progress: Progress
) -> Solved:
    """Try a proof whenever the residual suggests that it would succeed, and once at the end."""
    steps = 1 / (1 - problem.discount) if problem.discount < 1 else GUESSED_STEPS
    progress.wanted_residual = progress.target(1.0) / steps
    best_error, residual_then = math.inf, 0.0
    with suppress(Interrupted):
        for estimate in estimates:
            values, policy, residual = estimate
            size = largest(values)
            target = progress.target(size)
            bound = (residual + NOISE * size) * steps if problem.discount < 1 else math.inf
            if residual * steps <= target:
                proof = prove(problem, values, policy, progress)
                if proof.error <= target:
                    return Solved(values, policy, proof)
                if proof.error <= best_error / 2:
                    best_error, residual_then = proof.error, residual
                if residual == 0 or residual < residual_then / 1000:
                    break  # what is left of the error is rounding, which the residual does not show
                bound = proof.error
                steps = 2 * max(steps, bound / residual) if bound < math.inf else 100 * steps
            progress.wanted_residual = progress.target(size or 1.0) / steps
            progress.report(bound if bound < math.inf else None)
            if progress.stopped():
                break
    values, policy, _ = estimate
    if problem.discount == 1:
        policy = Graph(problem).made_to_end(policy)
    enough = progress.target(largest(values))
    if progress.cut_short():
        enough = np.finfo(np.float64).max  # any bound will do
    return Solved(values, policy, prove(problem, values, policy, progress, enough=enough))


def _refine(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    """Solve for the error itself: it is the value of the problem that pays the advantages.

    Those are small, so policy iteration starts afresh with all of a float's digits.
    """
    errors = problem.paying(advantages(problem, start.values, start.policy, caution=0.0).at_most)
    if np.isfinite(errors.rewards).all():
        zero = Estimate(np.zeros(problem.state_count), start.policy)
        for correction in policy_iteration(errors, zero, progress):
            yield correction._replace(values=start.values + correction.values)
