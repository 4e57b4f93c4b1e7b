"""Bounds on the gains. docs/planning.md derives them."""

import math
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.planning.average.evaluation import Worth
from mdpserve_worker.planning.converge import converge
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.merging import merge
from mdpserve_worker.planning.methods.auto import auto
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Interrupted, Progress, largest
from mdpserve_worker.planning.proof import ROUND_UP, Proof, advantages
from mdpserve_worker.planning.start import COLD


class GainEstimate(NamedTuple):
    """A method's answer so far."""

    policy: Indices
    worth: Worth  # the policy's own
    potential: Floats  # [S] relative values that are nearly optimal


def prove_gains(problem: Problem, estimate: GainEstimate, progress: Progress) -> Proof:
    policy, (gains, bias), potential = estimate
    own = advantages(problem, bias, policy)
    best = own if potential is bias else advantages(problem, potential, policy)
    target = progress.target(largest(gains))

    # No policy gains more than the highest advantage, nor this one less than its lowest.
    ends = not problem.acts.all() or Graph(problem).stops.any()
    highest = max(best.highest, 0.0) if ends else best.highest
    lowest = min(own.lowest, 0.0) if ends else own.lowest
    above, below = highest - float(gains.min()), float(gains.max()) - lowest
    try:
        if target < above < math.inf:
            ceilings, doubt = _ceilings(problem, best.at_most, progress.aside(target / 8))
            above = min(above, max(float((ceilings - gains).max()), 0.0) + doubt)
        if target < below < math.inf:
            chain = problem.under(policy)
            ceilings, doubt = _ceilings(chain, -own.at_least, progress.aside(target / 8))
            below = min(below, max(float((ceilings + gains).max()), 0.0) + doubt)
    except Interrupted:
        pass
    above, below = max(above, 0.0), max(below, 0.0)
    q = own.q - gains[problem.owners]
    return Proof(q, max(above, below) * ROUND_UP, (above + below) * ROUND_UP)


def _ceilings(problem: Problem, highest: Floats, progress: Progress) -> tuple[Floats, float]:
    """[S] numbers that no policy's gain exceeds by more than the amount returned with them.

    A run ends up in some loop, and there gains at most the highest advantage of the loop's pairs.
    Steering for the best loops is a total-reward problem, with its own proof.
    """
    anything = np.ones(problem.pair_count, np.bool_)
    loops = Graph(problem).loops(anything, progress)
    prizes = np.full(problem.state_count, -np.inf)
    np.maximum.at(prizes, loops.leaders[problem.owners[loops.pairs]], highest[loops.pairs])
    steering, _ = merge(problem.paying(np.zeros(problem.pair_count)), loops, anything, prizes)
    solved = converge(steering, auto, COLD.start(steering, progress), progress)
    return solved.values[loops.leaders], solved.proof.error
