"""Gaussian elimination of a chain's states: exact, or with the small terms dropped.

Each pivot is found by adding up the chances of leaving the state, as Grassmann, Taksar and Heyman
do. Nothing is subtracted, so a chain that takes 2^100 steps to end loses no digits.
"""

from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices
from mdpserve_worker.jit import fast_kernel, inlined, kernel, unsigned
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import BATCH_WORK, Rows, Unsigned, expected

LOST_SHARE = 0.1
"""Of a dropped term, this share counts as ending and the rest as staying put.

Keeping most of the mass halves the iterations on slowly mixing chains; keeping all can diverge.
"""


class Factors(NamedTuple):
    """Row i is eliminated in terms of the rows before it, leaving terms in the rows after it."""

    earlier: Rows
    later: Rows
    scales: Floats  # [S] one over each pivot


class TooDense(Exception):
    """The factors would not fit the space allowed."""


def factorise(rows: Rows, discount: float, cutoff: float, room: int, progress: Progress) -> Factors:
    """Eliminate the states in order, dropping new terms below `cutoff`, in `room` terms a side."""
    count = len(rows.offsets) - 1
    # Pages that are never written cost no memory.
    earlier = Rows(np.zeros(count + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))
    later = Rows(np.zeros(count + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))
    factors = Factors(earlier, later, np.empty(count))
    work = np.empty(count), np.zeros(count), np.empty(count, np.uint32)
    done = 0
    while (done := _eliminate(done, rows, discount, cutoff, factors, *work)) < count:
        if done < 0:
            raise TooDense
        progress.check()
    return factors


@fast_kernel
def substitute(factors: Factors, rewards: Floats, values: Floats) -> None:
    """Fill in the values that solve the factorised equations."""
    earlier, later, scales = factors
    for state in range(len(values)):
        values[state] = (rewards[state] + expected(earlier, state, values)) * scales[state]
    for back in range(len(values)):
        state = unsigned(len(values) - 1 - back)
        values[state] += expected(later, state, values)


@kernel
def _eliminate(
    first: int,
    rows: Rows,
    discount: float,
    cutoff: float,
    factors: Factors,
    escapes: Floats,
    weights: Floats,
    pending: Unsigned,
) -> int:
    """Eliminate a batch of states. Returns the next one, or -1 if there is no more room.

    `weights` holds the current row by column, and `pending` the earlier columns that it has yet to
    go through, latest first. `escapes` is the share of each finished row that meets no later state.
    """
    earlier, later, scales = factors
    work = 0
    for state in range(first, len(scales)):
        if work > BATCH_WORK:
            return state
        low, high = np.int64(earlier.offsets[state]), np.int64(later.offsets[state])
        if max(low, high) + len(scales) > len(later.next_states):
            return -1
        begin, end = rows.offsets[state], rows.offsets[state + 1]
        escape = 1.0 - discount if begin < end else 1.0
        # Add in the state's own row, and then the finished row of each earlier state that it meets.
        own, share, waiting = True, discount, 0
        while True:
            work += 1 + waiting // 8 + int(np.int64(end - begin))
            for t in range(begin, end):
                column = rows.next_states[t] if own else later.next_states[t]
                weight = share * (rows.probabilities[t] if own else later.probabilities[t])
                if column == state or weight == 0:
                    continue
                before = weights[column]
                if before == 0:
                    if weight <= cutoff and not own:
                        escape += LOST_SHARE * weight
                        continue
                    if column > state:
                        later.next_states[high] = column
                        high += 1
                    else:
                        earlier.next_states[low] = column
                        low += 1
                weights[column] = before + weight
                if column < state and before <= cutoff < before + weight:
                    _insert(pending, waiting, column)
                    waiting += 1
            if not waiting:
                break
            waiting -= 1
            via = pending[waiting]
            own, share, begin, end = False, weights[via], later.offsets[via], later.offsets[via + 1]
            escape += share * escapes[via]

        for i in range(earlier.offsets[state], low):
            share = earlier.probabilities[i] = weights[earlier.next_states[i]]
            weights[earlier.next_states[i]] = 0.0
            escape += share if share <= cutoff else 0.0
        pivot = escape
        for i in range(later.offsets[state], high):
            pivot += weights[later.next_states[i]]
        scales[state] = scale = 1.0 / pivot
        escapes[state] = escape * scale
        for i in range(later.offsets[state], high):
            later.probabilities[i] = weights[later.next_states[i]] * scale
            weights[later.next_states[i]] = 0.0
        earlier.offsets[state + 1], later.offsets[state + 1] = low, high
    return len(scales)


@inlined
def _insert(pending: Unsigned, count: int, column: int) -> None:
    slot = count
    while slot and pending[slot - 1] < column:
        pending[slot] = pending[slot - 1]
        slot -= 1
    pending[slot] = column


def downstream_first(rows: Rows, states: Indices) -> Indices:
    """A closed set of states, ordered to put each after its successors unless a cycle closes."""
    count = len(rows.offsets) - 1
    order = np.empty_like(states)
    _postorder(rows, states, order, np.zeros(count, np.bool_), np.empty(count + 1, np.uint32))
    return order


@kernel
def _postorder(rows: Rows, states: Indices, order: Indices, seen: Flags, path: Unsigned) -> None:
    done = 0
    for root in states:
        depth = -1 if seen[root] else 0
        path[0] = root
        while depth >= 0:
            state = path[depth]
            seen[state] = True
            likeliest = 0.0
            for t in range(rows.offsets[state], rows.offsets[state + 1]):
                if rows.probabilities[t] > likeliest and not seen[rows.next_states[t]]:
                    likeliest, path[depth + 1] = rows.probabilities[t], rows.next_states[t]
            if likeliest:
                depth += 1
            else:
                order[done] = state
                done += 1
                depth -= 1
