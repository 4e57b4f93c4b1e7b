"""Policy evaluation, as a step of the methods."""

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.linear.equations import Equations, NeverEnds
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress

EXACT = 1e-3
"""An evaluation counts as exact at this share of the residual that the answer needs."""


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
        equations = Equations(problem.rows_under(policy), problem.discount, progress)
        return equations.solve(pick(problem.rewards, policy), goal, start)

    try:
        values = solve()
    except NeverEnds:
        policy = Graph(problem).made_to_end(policy)
        values = solve()
    return values, policy
