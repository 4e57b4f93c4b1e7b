"""The linear program: the least values that no pair's Q value exceeds. HiGHS solves it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpserve_worker.planning.bellman import Estimate, greedy
from mdpserve_worker.planning.policy_values import policy_values
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress, largest

MAX_HIGHS_ITERATIONS = 2**31 - 1


def linear_program(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    import highspy  # slow to import, and only this method needs it

    yield greedy(problem, start.values, start.policy)
    scale = largest(problem.rewards) or 1.0  # HiGHS's tolerances are absolute

    def poll(event: Any) -> None:
        progress.iterations = max(progress.iterations, event.data_out.simplex_iteration_count)
        progress.report(None)
        if progress.stopped():
            event.interrupt()

    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("solver", "simplex")
    highs.setOptionValue("threads", 1)
    highs.setOptionValue("presolve", "off")  # it cannot be interrupted
    limit = int(min(progress.iterations_left, MAX_HIGHS_ITERATIONS))
    highs.setOptionValue("simplex_iteration_limit", limit)
    highs.cbSimplexInterrupt.subscribe(poll)
    _pose(highs, problem, scale)
    highs.run()
    progress.iterations = max(1, highs.getInfo().simplex_iteration_count)

    solution = highs.getSolution()
    if not solution.value_valid:
        return
    estimate = greedy(problem, scale * problem.acts * solution.col_value, start.policy)
    if not progress.stopped():
        # The vertex is a policy, whose own equations give more digits than HiGHS keeps.
        values, policy = policy_values(problem, estimate.policy, progress, estimate.values)
        estimate = greedy(problem, values, policy)
    yield estimate


def _pose(highs: Any, problem: Problem, scale: float) -> None:
    """Minimise the sum of values, where value(s) - discount × P(s, a) values ≥ reward(s, a)."""
    from scipy import sparse

    pairs, states = shape = problem.pair_count, problem.state_count
    offsets, next_states, probabilities = problem.rows
    moves = sparse.csr_array((probabilities, next_states, offsets), shape, copy=True)
    moves.sum_duplicates()
    own = sparse.csr_array((np.ones(pairs), problem.owners, np.arange(pairs + 1)), shape)
    matrix = own - problem.discount * moves
    reach = np.where(problem.acts, np.inf, 0.0)
    highs.addVars(states, -reach, reach)
    highs.changeColsCost(states, np.arange(states, dtype=np.int32), np.ones(states))
    floors, ceilings = problem.rewards / scale, np.full(pairs, np.inf)
    highs.addRows(pairs, floors, ceilings, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
