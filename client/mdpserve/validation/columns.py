"""Checks of a single array or list of labels, common to models and logs."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Flags, Floats, Indices
from mdpserve.labels import MAX_LABEL_BYTES, Labels, quoted
from mdpserve.validation.faults import invalid, number, refuse, refuse_where

MAX_INDEX = 2**31 - 1
MAX_REWARD = 1e300
"""Leaves room to add rewards up and average them without overflow."""
MAX_UNUSED_LABELS = 1 << 20
"""A bare count costs its sender nothing, while a worker allocates for every label."""


def _vector(field: str, values: object, kinds: str, length: int | None) -> NDArray[Any]:
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        raise invalid(field, f"{field} must be a one-dimensional numpy array")
    if values.dtype.kind not in kinds:
        raise invalid(field, f"{field} cannot hold values of type {values.dtype}")
    if length is not None and len(values) != length:
        raise invalid(field, f"{field} has {len(values):,} entries where {length:,} are needed")
    if len(values) > MAX_INDEX:
        raise invalid(field, f"{field} has {len(values):,} entries; the most is {MAX_INDEX:,}")
    return values


def _laid_out(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.aligned else values.copy()


def indices(field: str, values: object, length: int | None = None) -> Indices:
    vector = _vector(field, values, "iu", length)
    if vector.dtype != np.int32 and len(vector):
        for extreme in int(vector.min()), int(vector.max()):
            if abs(extreme) > MAX_INDEX:
                raise invalid(field, f"{field} holds {extreme}, which is out of range")
    return _laid_out(vector, np.int32)


def floats(field: str, values: object, length: int) -> Floats:
    return _laid_out(_vector(field, values, "fiub", length), np.float64)


def flags(field: str, values: object, length: int) -> Flags:
    vector = _vector(field, values, "biu", length)
    # A bool array made from raw bytes can hold any byte, which compiled code would misread.
    raw = vector.view(np.uint8) if vector.dtype == np.bool_ else vector
    refuse_where(
        field,
        length,
        lambda part: (raw[part] >> 1) != 0,
        lambda i: f"{field}[{i}] is {raw[i]}; it must be 0 or 1",
    )
    return _laid_out(vector, np.bool_)


def check_offsets(field: str, offsets: Indices, total: int, elements: str) -> None:
    """Offsets must run from 0 to the number of elements and never fall."""
    if not len(offsets) or offsets[0] != 0:
        raise invalid(field, f"{field} must begin with 0")
    if offsets[-1] != total:
        raise invalid(field, f"{field} ends with {offsets[-1]}, but there are {total} {elements}")
    ends = offsets[1:]
    refuse_where(
        field,
        len(ends),
        lambda part: ends[part] < offsets[part],
        lambda i: f"{field} falls from {offsets[i]} to {ends[i]} at position {i + 1}",
    )


def check_range(
    field: str, values: Indices, count: int, noun: str, place: Callable[[int], str], lowest: int = 0
) -> None:
    unsigned = values.view(np.uint32)  # one comparison then catches negative indices too
    if np.maximum.reduce(unsigned) >= count:
        refuse_where(
            field,
            len(values),
            lambda part: (values[part] < lowest) | (values[part] >= count),
            lambda i: f"{place(i)}: {noun} index {values[i]} is outside 0 to {count - 1}",
        )


def check_rewards(field: str, rewards: Floats, place: Callable[[int], str]) -> bool:
    """Refuse rewards that cannot be computed with, and say whether any is not zero."""
    low, high = float(np.minimum.reduce(rewards)), float(np.maximum.reduce(rewards))
    if not -MAX_REWARD <= low <= high <= MAX_REWARD:
        refuse_where(
            field,
            len(rewards),
            lambda part: ~(np.abs(rewards[part]) <= MAX_REWARD),
            lambda i: f"{place(i)}: {reward_fault(rewards[i])}",
        )
    return bool(low or high)


def reward_fault(reward: float) -> str:
    if np.isfinite(reward):
        return f"the reward {number(reward)} would overflow; the limit is ±{MAX_REWARD:g}"
    return f"the reward is {number(reward)}; it must be a finite number"


def canonical_labels(noun: str, labels: Labels, mentions: int) -> Labels:
    """Check the labels of data that can name at most `mentions` of them."""
    field, texts = f"{noun}s", labels.texts
    if not len(labels):
        raise invalid(field, f"there are no {field}")
    if texts and texts[0] == "0" and all(text == str(i) for i, text in enumerate(texts)):
        labels, texts = Labels(len(texts)), None
    if texts is not None:
        _check_texts(noun, texts)
    elif len(labels) > mentions + MAX_UNUSED_LABELS:
        raise invalid(
            field, f"{len(labels):,} {field} are declared, but at most {mentions:,} are used"
        )
    return labels


def _check_texts(noun: str, texts: list[str]) -> None:
    field = f"{noun}s"
    try:
        "".join(texts).encode()
    except (TypeError, UnicodeError):
        raise invalid(field, f"every {noun} label must be valid Unicode text") from None
    distinct = set(texts)
    if "" in distinct:
        raise invalid(field, f"{noun} number {texts.index('')} has an empty label")
    if len(distinct) < len(texts):
        repeated = [text for text, count in Counter(texts).items() if count > 1]
        refuse(field, repeated, lambda text: f"two {field} have the label {quoted(text)}")
    if max(map(len, texts)) * 4 > MAX_LABEL_BYTES:
        refuse(
            field,
            [text for text in texts if len(text.encode()) > MAX_LABEL_BYTES],
            lambda text: (
                f"the label of {noun} {quoted(text)} is {len(text.encode()):,} bytes long; "
                f"the most is {MAX_LABEL_BYTES:,}"
            ),
        )
