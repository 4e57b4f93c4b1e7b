"""Policy search: evaluate every deterministic policy, and keep the best."""

import math
from collections.abc import Iterator

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.engine import TaskError
from mdpserve_worker.jit import kernel
from mdpserve_worker.planning.bellman import Estimate, greedy
from mdpserve_worker.planning.linear.equations import Equations
from mdpserve_worker.planning.policy_values import EXACT, policy_values
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import look_ahead, select

MAX_POLICIES = 100_000_000
BATCH = 1 << 16


def require_few_policies(pair_offsets: Indices) -> None:
    choices = np.diff(pair_offsets)
    choices = choices[choices > 1]
    digits = float(np.log10(choices).sum())
    count = math.prod(choices.tolist()) if digits < 100 else None
    if count is None or count > MAX_POLICIES:
        raise TaskError(
            f"the model has {count or f'about 10^{digits:.0f}'} deterministic policies, and "
            f"policy_search compares at most {MAX_POLICIES}: choose another method"
        )


def policy_search(problem: Problem, start: Estimate, progress: Progress) -> Iterator[Estimate]:
    yield greedy(problem, start.values, start.policy)
    counts = np.diff(problem.pair_offsets).astype(np.int32)
    deciding = np.flatnonzero(counts > 1).astype(np.int32)
    counts, policy = counts[deciding], problem.first_policy()
    options = _between_decisions(problem, deciding, progress)
    firsts = np.cumsum(counts, dtype=np.int32) - counts
    choices, best_choices = np.zeros((2, len(deciding)), np.int32)
    best_values = np.full(len(deciding), -np.inf)
    remaining = math.prod(counts.tolist())
    while remaining and not progress.stopped():
        batch = int(min(remaining, BATCH, progress.iterations_left))
        _compare(options, firsts, counts, batch, choices, best_choices, best_values)
        remaining -= batch
        progress.iterations += batch
        progress.report(None)
    policy[deciding] += best_choices
    values, policy = policy_values(problem, policy, progress)
    yield greedy(problem, values, policy)._replace(policy=policy)


def _between_decisions(problem: Problem, deciding: Indices, progress: Progress) -> Floats:
    """What follows each pair of the K states that have a choice, up to the next such state.

    A row holds the discounted chance of meeting each of them first, that of meeting none, and the
    reward on the way. K is below 27, however many states there are.
    """
    forced = problem.first_policy()
    forced[deciding] = -1
    equations = Equations(select(problem.rows, forced), problem.discount, progress)
    pairs = np.flatnonzero(np.isin(problem.owners, deciding)).astype(np.int32)
    rows = select(problem.rows, pairs)

    def total(at_once: Floats, later: Floats) -> Floats:
        values = equations.solve(later, EXACT * progress.wanted_residual)
        return look_ahead(rows, at_once, problem.discount, values)

    states = np.arange(problem.state_count)
    meetings = [total(np.zeros(len(pairs)), 1.0 * (states == state)) for state in deciding]
    endings = np.where(np.diff(problem.rows.offsets) == 0, 1.0, 1 - problem.discount)
    return np.column_stack(
        [
            *meetings,
            total(endings[pairs], pick(endings, forced) + ~problem.acts),
            total(problem.rewards[pairs], pick(problem.rewards, forced)),
        ]
    )


@kernel
def _compare(
    options: Floats,
    firsts: Indices,
    counts: Indices,
    batch: int,
    choices: Indices,
    best_choices: Indices,
    best_values: Floats,
) -> None:
    """Evaluate the next policies in odometer order, eliminating only the rows that changed."""
    size = len(counts)
    reduced, values = np.empty((size, size + 2)), np.empty(size)
    changed = 0
    for _ in range(batch):
        for i in range(changed, size):
            for j in range(size + 2):
                reduced[i, j] = options[firsts[i] + choices[i], j]
            for via in range(i):
                if reduced[i, via] > 0:
                    for j in range(via + 1, size + 2):
                        reduced[i, j] += reduced[i, via] * reduced[via, j]
            leaving = 0.0
            for j in range(i + 1, size + 1):
                leaving += reduced[i, j]
            for j in range(i + 1, size + 2):
                reduced[i, j] = reduced[i, j] / leaving if leaving > 0 else np.nan  # never ends
        lead = 0.0
        for i in range(size - 1, -1, -1):
            value = reduced[i, size + 1]
            for j in range(i + 1, size):
                value += reduced[i, j] * values[j]
            values[i] = value
            lead += value - best_values[i]
        if lead > 0:  # the optimal policy is the best in every state, and so in their sum
            for i in range(size):
                best_values[i], best_choices[i] = values[i], choices[i]
        changed = size - 1
        while changed > 0 and choices[changed] == counts[changed] - 1:
            choices[changed] = 0
            changed -= 1
        if size == 0:
            return
        choices[changed] += 1
