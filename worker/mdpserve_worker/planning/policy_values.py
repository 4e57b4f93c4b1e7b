"""Policy evaluation, as a step of the methods and of the proof."""

import weakref
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.linear.equations import Equations, NeverEnds, is_small
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import Rows, reselect

EXACT = 1e-3
"""An evaluation counts as exact at this share of the residual that the answer needs."""


class Latest(NamedTuple):
    source: Rows
    policy: Indices
    equations: Equations


def policy_values(
    problem: Problem,
    policy: Indices,
    progress: Progress,
    start: Floats | None = None,
    goal: float | None = None,
) -> tuple[Floats, Indices]:
    """The policy's values, exact or to a residual of `goal`, and the policy.

    At discount 1 a policy that would never end is first changed so that it does.
    """
    goal = EXACT * progress.wanted_residual if goal is None else goal

    def solve() -> Floats:
        equations = equations_of(problem, policy, progress)
        return equations.solve(pick(problem.rewards, policy), goal, start)

    try:
        values = solve()
    except NeverEnds:
        policy = Graph(problem).made_to_end(policy)
        values = solve()
    return values, policy


def equations_of(problem: Problem, policy: Indices, progress: Progress) -> Equations:
    """Reuses what it can of the run's previous equations, which are then spent."""
    rows, latest, progress.effort.latest = None, progress.effort.latest, None
    if latest and latest.source is problem.rows:
        changed = np.flatnonzero(policy != latest.policy)
        if not len(changed) and latest.equations.discount == problem.discount:
            progress.effort.latest = latest
            return latest.equations
        if not is_small(len(policy)) and reselect(
            problem.rows, policy, changed, latest.equations.rows
        ):
            rows = latest.equations.rows
    del latest
    # The proxy avoids a reference cycle, which would keep the factors in memory after the run.
    rows = rows or problem.rows_under(policy)
    equations = Equations(rows, problem.discount, weakref.proxy(progress))
    progress.effort.latest = Latest(problem.rows, policy, equations)
    return equations
