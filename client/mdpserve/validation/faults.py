"""Searching large arrays for faults a block at a time, and reporting what was found."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Flags, Indices
from mdpserve.errors import InvalidInput, Violation

BLOCK = 1 << 16
"""Elements handled at once, so that temporaries stay in the processor's cache."""
MAX_VIOLATIONS = 10
"""Error details travel in gRPC trailers, which hold only a few kilobytes."""

T = TypeVar("T")


def invalid(field: str, description: str) -> InvalidInput:
    return InvalidInput(description, [Violation(field, description)])


def refuse(
    field: str,
    faults: Sequence[T] | NDArray[Any],
    describe: Callable[[T], str],
    count: int | None = None,
) -> None:
    """Raise if there are any faults, describing the first few and counting the rest."""
    if not len(faults):
        return
    violations = [Violation(field, describe(fault)) for fault in faults[:MAX_VIOLATIONS]]
    others = (count or len(faults)) - 1
    suffix = f" (and {others:,} more like it)" if others else ""
    raise InvalidInput(violations[0].description + suffix, violations)


def refuse_marked(
    field: str, blocks: Iterable[tuple[int, Flags]], describe: Callable[[int], str]
) -> None:
    """Raise if anything is marked in the blocks, each given as its first index and its marks."""
    faults: list[int] = []
    count = 0
    for first, marks in blocks:
        if found := int(np.count_nonzero(marks)):
            count += found
            if len(faults) < MAX_VIOLATIONS:
                faults += (first + np.flatnonzero(marks)[:MAX_VIOLATIONS]).tolist()
    refuse(field, faults, describe, count)


def refuse_where(
    field: str, length: int, is_faulty: Callable[[slice], Flags], describe: Callable[[int], str]
) -> None:
    """Raise if `is_faulty` marks any index below `length`."""
    marks = ((i, is_faulty(slice(i, min(i + BLOCK, length)))) for i in range(0, length, BLOCK))
    refuse_marked(field, marks, describe)


def run_blocks(offsets: Indices) -> Iterator[tuple[int, Indices]]:
    """Whole runs, about a block of elements at a time: the first run's index, and their offsets."""
    if offsets[-1] <= BLOCK:
        yield 0, offsets
        return
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], BLOCK, dtype=np.int32))
    for first, stop in pairwise(sorted({*cuts.tolist(), len(offsets) - 1})):
        yield first, offsets[first : stop + 1]


def owner(offsets: Indices, element: int) -> int:
    """The index of the run that holds one element."""
    return int(np.searchsorted(offsets, np.int32(element), side="right")) - 1


def number(value: float) -> str:
    """A number as it appears in a message."""
    return f"{value:.12g}"
