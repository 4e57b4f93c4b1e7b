"""Finds pairs whose rows are identical, as when an action just picks the state before the dice."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Indices
from mdpserve_worker.jit import inlined, kernel
from mdpserve_worker.planning.rows import Rows, Unsigned, select
from mdpserve_worker.planning.threads import in_parallel, shard

LEAST_SAVING = 8
"""Rows are shared only if that leaves this many times fewer of them."""
MAX_PROBES = 16
"""A row that finds neither its twin nor a free slot in this many tries counts as distinct."""


class Twins(NamedTuple):
    distinct: Rows
    links: Rows  # [P] each pair leads, for certain, to the index of its distinct row


def find_twins(rows: Rows) -> Twins | None:
    """Gives up as soon as it has seen too many distinct rows."""
    count = len(rows.offsets) - 1
    twin_of, bits = np.empty(count, np.uint32), rows.probabilities.view(np.uint64)

    def search(first: int, end: int) -> Indices | None:
        originals = np.empty((end - first) // LEAST_SAVING, np.int32)
        table = np.zeros(2 << len(originals).bit_length(), np.uint32)
        found = _match(first, end, rows.offsets, rows.next_states, bits, table, originals, twin_of)
        return originals[:found] if found >= 0 else None

    cuts, originals = shard(rows.offsets), np.empty(0, np.int32)
    for first, end, more in zip(cuts, cuts[1:], in_parallel(search, cuts), strict=False):
        if more is None:
            return None
        twin_of[first:end] += len(originals)
        originals = np.append(originals, more)
    links = Rows(np.arange(count + 1, dtype=np.uint32), twin_of, np.ones(count))
    return Twins(select(rows, originals), links)


@kernel
def _match(
    first: int,
    end: int,
    offsets: Unsigned,
    next_states: Unsigned,
    bits: NDArray[np.uint64],
    table: Unsigned,
    originals: Indices,
    twin_of: Unsigned,
) -> int:
    """Hash a few entries of each row, then compare it in full. Returns how many were distinct."""
    found, mask = 0, np.uint64(len(table) - 1)
    for row in range(np.uint32(first), np.uint32(end)):
        begin, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        key = np.uint64(0)
        if begin < stop:
            middle, last = (begin + stop) >> np.uint64(1), stop - np.uint64(1)
            key = _stir(bits[begin] + next_states[begin]) + next_states[last]
            key = _stir(_stir(key + bits[middle]) + next_states[middle])
        twin = found
        for probe in range(MAX_PROBES):
            slot = (key + np.uint64(probe)) & mask
            if not table[slot]:
                table[slot] = found + 1
                break
            original = originals[table[slot] - 1]
            other = np.uint64(offsets[original])
            if offsets[original + 1] - other == stop - begin:
                unlike = np.uint64(0)
                for i in range(stop - begin):
                    unlike |= bits[begin + i] ^ bits[other + i]
                    unlike |= next_states[begin + i] ^ next_states[other + i]
                if not unlike:
                    twin = table[slot] - 1
                    break
        if twin == found:
            if found == len(originals):
                return -1
            originals[found] = row
            found += 1
        twin_of[row] = twin
    return found


@inlined
def _stir(key: np.uint64) -> np.uint64:
    key *= np.uint64(0x9E3779B97F4A7C15)
    return key ^ key >> np.uint64(32)
