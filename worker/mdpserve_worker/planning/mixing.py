"""The chain that a stochastic policy makes of a problem."""

import numpy as np

from mdpserve.arrays import Floats, sums
from mdpserve_worker.jit import kernel
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.rows import EPSILON, Rows, select


def mix(problem: Problem, weights: Floats) -> Problem:
    """Each state's row is its pairs' rows end to end, scaled by the pairs' weights."""
    used = np.flatnonzero(weights).astype(np.int32)
    if len(used) < problem.pair_count:
        rows = select(problem.rows, used)
    else:
        rows = problem.rows._replace(probabilities=problem.rows.probabilities.copy())
    owners = problem.owners[used]

    def by_state(amounts: Floats) -> Floats:
        return sums(owners, amounts, problem.state_count)

    weights = weights[used] / by_state(weights[used])[owners]
    _scale(rows, weights)
    counts = np.bincount(owners, minlength=problem.state_count)
    offsets = rows.offsets[np.append(0, counts.cumsum())]
    terms = weights * problem.rewards[used]
    errors = 2 * EPSILON * (counts + 1) * by_state(np.abs(terms))
    if len(problem.reward_errors):
        errors += by_state(weights * problem.reward_errors[used])
    return Problem.chain(rows._replace(offsets=offsets), by_state(terms), errors, problem.discount)


@kernel
def _scale(rows: Rows, weights: Floats) -> None:
    for row, weight in enumerate(weights):
        for t in range(rows.offsets[row], rows.offsets[row + 1]):
            rows.probabilities[t] *= weight
