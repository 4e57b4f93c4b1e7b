"""Whether loops with rewards of both signs gain or lose, which decides if a total exists."""

from typing import NamedTuple

import numpy as np

from mdpserve_worker.planning.average.methods import policy_iteration
from mdpserve_worker.planning.bellman import greedy
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.merging import restrict
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.proof import advantages


class LastingLoop(NamedTuple):
    state: int
    gains: bool  # otherwise its rewards cancel out, as far as rounding lets one tell


def loop_that_does_not_lose(problem: Problem, progress: Progress) -> LastingLoop | None:
    """The problem must have no loop that pays nothing at every step.

    A loop's gain is a mean of its pairs' advantages, whatever values those are measured from.
    """
    progress = progress.aside(None)
    loops = Graph(problem).loops(np.ones(problem.pair_count, np.bool_), progress)
    inside, _ = restrict(problem, loops.pairs)
    graph = Graph(inside)
    start = greedy(inside, np.zeros(inside.state_count), inside.first_policy())
    for policy, (_, bias), _ in policy_iteration(inside, start, progress):
        bounds = advantages(inside, bias, policy)
        if bounds.highest < 0:
            return None
        rising = graph.taken_by(policy) & (bounds.at_least > 0)[inside.owners]
        gaining = graph.loops(rising, progress).pairs
        if gaining.any():
            return LastingLoop(int(inside.owners[np.argmax(gaining)]), gains=True)
        progress.check()
    level = graph.loops(bounds.at_most >= -bounds.highest, progress).pairs & (inside.rewards > 0)
    return LastingLoop(int(inside.owners[np.argmax(level)]), gains=False) if level.any() else None
