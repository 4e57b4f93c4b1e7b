"""Labels and arrays as one message when they are small, and as a series of parts when not."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from mdpserve.errors import InvalidInput, LimitExceeded
from mdpserve.labels import Labels
from mdpserve.v1 import experience_pb2, model_pb2, solution_pb2

Packable: TypeAlias = model_pb2.Model | experience_pb2.Experience | solution_pb2.Solution
Packed = TypeVar("Packed", bound=Packable)
Layout: TypeAlias = Mapping[str, tuple[str, int]]
"""Each array's little-endian type and length."""

PART_BYTES = 1 << 20
"""The size that moved fastest through both gRPC and Redis."""
MAX_COUNT = 2**31 - 2
"""Offsets are 32-bit."""
WHOLE, HEAD, LABELS = "whole", "head", "labels"


class Part(NamedTuple):
    """A serialized part, and what it holds: WHOLE, HEAD, LABELS or an array's name."""

    tag: str
    data: bytes


def _raw(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)


def pack(
    head: Packed, states: Labels, actions: Labels, arrays: Mapping[str, NDArray[Any]]
) -> Packed:
    """Put everything into `head`, whatever its size."""
    head.states.extend(states.texts or ())
    head.actions.extend(actions.texts or ())
    for name, array in arrays.items():
        setattr(head.packed, name, _raw(array).tobytes())
    return head


def split(
    head: Packed, states: Labels, actions: Labels, arrays: Mapping[str, NDArray[Any]]
) -> Iterator[tuple[str, Packed]]:
    """Tagged messages of at most about PART_BYTES."""
    if states.nbytes + actions.nbytes + sum(a.nbytes for a in arrays.values()) <= PART_BYTES:
        yield WHOLE, pack(head, states, actions, arrays)
        return
    yield HEAD, head
    kind: Any = type(head)
    for field, texts in ("states", states.texts), ("actions", actions.texts):
        if texts:
            count = PART_BYTES // (2 * max(map(len, texts)) + 3)
            for start in range(0, len(texts), count):
                yield LABELS, kind(**{field: texts[start : start + count]})
    for name, array in arrays.items():
        raw = _raw(array)
        for start in range(0, len(raw), PART_BYTES):
            part = kind()
            setattr(part.packed, name, raw[start : start + PART_BYTES].tobytes())
            yield name, part


def serialized(parts: Iterator[tuple[str, Message]]) -> Iterator[Part]:
    return (Part(tag, message.SerializeToString()) for tag, message in parts)


def check_counts(packed: Message, limit: int = MAX_COUNT) -> None:
    """Refuse a declared size before anything is allocated for it."""
    for name in packed.DESCRIPTOR.fields_by_name:
        if name.endswith("_count") and (count := getattr(packed, name)) > limit:
            raise LimitExceeded(f"{name} is {count:,}, past the limit of {limit:,}")


class Assembly:
    """Joins parts, which may come from anyone, into arrays of the lengths that were declared."""

    def __init__(self, layout: Layout, state_count: int, action_count: int) -> None:
        self._layout = layout
        self._label_counts = {"states": state_count, "actions": action_count}
        self._labels: dict[str, list[str]] = {"states": [], "actions": []}
        self._buffers: dict[str, NDArray[np.uint8]] = {}
        self._filled: dict[str, int] = {}

    def add(self, part: Packable) -> None:
        for field, texts in self._labels.items():
            texts += getattr(part, field)
            if len(texts) > self._label_counts[field]:
                raise self._miscounted(field)
        for descriptor, piece in part.packed.ListFields():
            if descriptor.name in self._layout:
                self._append(descriptor.name, piece)

    def _append(self, name: str, piece: bytes) -> None:
        if name not in self._buffers:
            self._buffers[name] = np.empty(self._layout[name][1], self._layout[name][0]).view("u1")
        buffer, start = self._buffers[name], self._filled.get(name, 0)
        self._filled[name] = end = start + len(piece)
        if end > len(buffer):
            raise self._misfit(name)
        buffer.data[start:end] = piece

    def labels(self, field: str) -> Labels:
        texts, count = self._labels[field], self._label_counts[field]
        if len(texts) not in (0, count):
            raise self._miscounted(field)
        return Labels(texts or count)

    def arrays(self, required: tuple[str, ...] = ()) -> dict[str, NDArray[Any]]:
        """Those that were sent, each checked to be whole."""
        for name in required:
            if name not in self._buffers:
                self._append(name, b"")
        for name, buffer in self._buffers.items():
            if self._filled[name] != len(buffer):
                raise self._misfit(name)
        return {name: buffer.view(self._layout[name][0]) for name, buffer in self._buffers.items()}

    def _misfit(self, name: str) -> InvalidInput:
        kind, length = self._layout[name]
        return InvalidInput(
            f"packed.{name} has {self._filled[name]:,} bytes, but the counts call for "
            f"{length:,} values of {np.dtype(kind).name}, which is {len(self._buffers[name]):,}"
        )

    def _miscounted(self, field: str) -> InvalidInput:
        return InvalidInput(
            f"{field} has {len(self._labels[field]):,} labels, but the count is "
            f"{self._label_counts[field]:,}; give one label for each, or none"
        )
