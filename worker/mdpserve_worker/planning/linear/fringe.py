"""A chain's fringe: the states that no cycle leads to. They need no equations, just one pass."""

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import kernel, unsigned
from mdpserve_worker.planning.rows import Rows


def split(rows: Rows) -> tuple[Indices, Indices]:
    """The fringe, each state before its successors; and the core, which is never left."""
    entries = np.zeros(len(rows.offsets) - 1, np.int32)
    fringe = np.empty_like(entries)
    size = _peel(rows, entries, fringe)
    return fringe[:size], np.flatnonzero(entries > 0).astype(np.int32)


@kernel
def fill_in(rows: Rows, discount: float, rewards: Floats, fringe: Indices, values: Floats) -> bool:
    """Find the fringe's values from the core's. Returns False if some state is never left."""
    for i in range(len(fringe) - 1, -1, -1):
        state = np.uint32(fringe[i])
        begin, end = rows.offsets[state], rows.offsets[state + 1]
        mean = leaving = 0.0
        for t in range(begin, end):
            if rows.next_states[t] != state:
                mean += rows.probabilities[t] * values[rows.next_states[t]]
                leaving += rows.probabilities[t]
        pivot = 1.0 - discount + discount * leaving if begin < end else 1.0
        if pivot == 0:
            return False
        values[state] = (rewards[state] + discount * mean) / pivot
    return True


@kernel
def _peel(rows: Rows, entries: Indices, fringe: Indices) -> int:
    """Take away, again and again, the states that no other state enters."""
    for state in range(len(entries)):
        for t in range(rows.offsets[state], rows.offsets[state + 1]):
            entries[rows.next_states[t]] += rows.next_states[t] != state
    size = 0
    for state in range(len(entries)):
        if entries[state] == 0:
            fringe[size] = state
            size += 1
    done = 0
    while done < size:
        state = unsigned(fringe[done])
        done += 1
        for t in range(rows.offsets[state], rows.offsets[state + 1]):
            successor = rows.next_states[t]
            entries[successor] -= 1
            if entries[successor] == 0:
                fringe[size] = successor
                size += 1
    return size
