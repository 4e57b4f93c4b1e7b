"""Sparse rows of transition probabilities."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import fast_kernel, inlined, kernel, prefetch, unsigned
from mdpserve_worker.planning.threads import in_parallel, shard

Unsigned: TypeAlias = NDArray[np.uint32]
"""Indices that spare kernels the check for a negative one."""

SHORT_ROW = 8
BATCH_WORK = 4_000_000
"""About how many transitions a kernel may read between two looks at the monitor."""
EPSILON = float(np.finfo(np.float64).eps)
"""Twice the largest relative error of one floating-point operation."""


class Rows(NamedTuple):
    """Each row is a distribution over next states. An empty row ends the episode."""

    offsets: Unsigned
    next_states: Unsigned
    probabilities: Floats


@inlined
def expected(rows: Rows, row: int, values: Floats) -> float:
    """The mean of `values` over the row's next states."""
    first, end, total = np.uint64(rows.offsets[row]), rows.offsets[row + 1], 0.0
    if end - first <= SHORT_ROW:  # compiled as straight code, with no vector loop to set up
        for i in range(SHORT_ROW):
            t = first + np.uint64(i)
            if t >= end:
                break
            total += rows.probabilities[t] * values[rows.next_states[t]]
        return total
    for u in range(first, end):
        total += rows.probabilities[u] * values[rows.next_states[u]]
    return total


@inlined
def foresee(rows: Rows, rewards: Floats, policy: Indices, state: int) -> None:
    """The processor cannot guess which rows a policy holds, so they are asked for ahead."""
    if state + 16 < len(policy):
        later, soon = max(policy[state + 16], 0), rows.offsets[unsigned(max(policy[state + 8], 0))]
        prefetch(rows.offsets, later)
        prefetch(rewards, later)
        prefetch(rows.next_states, soon)
        prefetch(rows.probabilities, soon)
        prefetch(rows.probabilities, soon + 7)


def look_ahead(rows: Rows, rewards: Floats, discount: float, values: Floats) -> Floats:
    """For each row, its reward plus the discounted mean of `values`."""
    result = np.empty(len(rewards))
    in_parallel(_look_ahead, shard(rows.offsets), rows, rewards, discount, values, result)
    return result


def select(rows: Rows, chosen: Indices) -> Rows:
    """A compact copy of the chosen rows. A negative choice gives an empty row."""
    offsets = np.empty(len(chosen) + 1, np.uint32)
    size = _place(rows.offsets, chosen, offsets)
    copy = Rows(offsets, np.empty(size, np.uint32), np.empty(size))
    in_parallel(_copy, shard(offsets), rows, chosen, copy)
    return copy


def relabel(rows: Rows, labels: Indices) -> None:
    """Replace each next state by its label, in place."""
    _relabel(rows.next_states, labels)


@fast_kernel
def _look_ahead(
    first: int,
    end: int,
    rows: Rows,
    rewards: Floats,
    discount: float,
    values: Floats,
    result: Floats,
) -> None:
    for row in range(np.uint32(first), np.uint32(end)):
        result[row] = rewards[row] + discount * expected(rows, row, values)


@kernel
def _place(offsets: Unsigned, chosen: Indices, placed: Unsigned) -> int:
    size = placed[0] = 0
    for i, row in enumerate(chosen):
        if row >= 0:
            size += int(np.int64(offsets[row + 1]) - np.int64(offsets[row]))
        placed[i + 1] = size
    return size


@kernel
def _copy(first: int, end: int, rows: Rows, chosen: Indices, copy: Rows) -> None:
    for i in range(np.uint32(first), np.uint32(end)):
        source = rows.offsets[np.uint32(max(chosen[i], 0))]
        for t in range(copy.offsets[i], copy.offsets[i + 1]):
            copy.next_states[t] = rows.next_states[source]
            copy.probabilities[t] = rows.probabilities[source]
            source += np.uint32(1)


@kernel
def reselect(rows: Rows, chosen: Indices, changed: NDArray[np.intp], copy: Rows) -> bool:
    """Bring a selection up to date in place. Fails, spoiling it, if a row's length has changed."""
    for i in changed:
        length = rows.offsets[chosen[i] + 1] - rows.offsets[chosen[i]]
        if length != copy.offsets[i + 1] - copy.offsets[i]:
            return False
        _copy(i, i + 1, rows, chosen, copy)
    return True


@kernel
def _relabel(states: Unsigned, labels: Indices) -> None:
    for t in range(len(states)):
        states[t] = labels[states[t]]
