"""Python values as the arrays and labels that the builders work with."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import NOT_LOGGED, Flags, Floats, Indices
from mdpserve.labels import Labels, decode, encode, quoted, shown
from mdpserve.validation.faults import invalid, refuse


def as_array(field: str, values: object, kinds: str = "fiub") -> NDArray[Any]:
    """The values as a numeric array of any shape, which may be the caller's own memory."""
    try:
        array = np.asarray(values)
        if array.dtype == object and "f" in kinds:  # fractions, decimals
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise invalid(field, f"{field} must be a rectangular array of numbers") from None
    if array.size and array.dtype.kind not in kinds:
        wanted = "numbers" if "f" in kinds else "integers"
        raise invalid(field, f"{field} must hold {wanted}, not {array.dtype}")
    return array


def iterable(field: str, values: Any) -> Iterable[Any]:
    if not np.iterable(values) or isinstance(values, str) or hasattr(values, "tocsr"):
        raise invalid(field, f"{field} must be a list or the like, not {shown(repr(values))}")
    return values


def is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def as_floats(field: str, values: Sequence[Any], place: Callable[[int], str]) -> Floats:
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except (TypeError, ValueError, OverflowError):
        refuse(
            field,
            [i for i, value in enumerate(values) if not is_number(value)],
            lambda i: f"{place(i)}: the {field} {shown(repr(values[i]))} is not a number",
        )
        raise


def as_flags(field: str, values: Sequence[Any], place: Callable[[int], str]) -> Flags:
    """Truth values. A string is refused, since Python takes "False" for true."""
    refuse(
        field,
        [i for i, v in enumerate(values) if not isinstance(v, Hashable) or v not in (0, 1)],
        lambda i: f"{place(i)}: {field} is {shown(repr(values[i]))}; it must be True or False",
    )
    return np.array(values, np.bool_)


def named(noun: str, keys: Iterable[object] | None, count: int) -> Labels:
    """Labels for `count` indices, under the caller's names if there are any."""
    labels = Labels(count) if keys is None else Labels(map(encode, iterable(f"{noun}s", keys)))
    if len(labels) != count:
        raise invalid(f"{noun}s", f"there are {count} {noun}s, but {len(labels)} names for them")
    return labels


def in_label_order(texts: Iterable[str]) -> list[str]:
    """The distinct labels: ascending if all are integers, otherwise as they first appear."""
    distinct = list(dict.fromkeys(texts))
    if all(isinstance(decode(text), int) for text in distinct):
        distinct.sort(key=int)
    return distinct


def indexed(
    noun: str, text_columns: Sequence[Sequence[str]], order: Sequence[str] = ()
) -> tuple[Labels, list[Indices]]:
    """The labels in some columns, and each column as indices, NOT_LOGGED where it is empty.

    An `order`, if given, must list every label.
    """
    texts = list(order) or in_label_order(filter(None, chain(*text_columns)))
    positions = {text: i for i, text in enumerate(texts)} | {"": NOT_LOGGED}
    if order:
        refuse(
            f"{noun}s",
            [text for text in dict.fromkeys(chain(*text_columns)) if text not in positions],
            lambda text: f"{noun} {quoted(text)} is used, but is not in the list of {noun}s",
        )
    codes = [np.fromiter(map(positions.__getitem__, c), np.int32, len(c)) for c in text_columns]
    return Labels(texts), codes


def stable_order(keys: NDArray[Any]) -> NDArray[Any]:
    """The stable argsort of keys that are not negative."""
    if keys.max() >= 2**32:
        return np.argsort(keys, kind="stable")
    # Sorting values is several times faster than argsort, so each key carries its own position.
    packed = keys.astype(np.int64) << 31
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & (2**31 - 1)


def offsets_of(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
