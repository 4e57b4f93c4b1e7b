"""The names of states and actions: Python keys in a program, text in files and on the wire."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias, overload

import numpy as np

from mdpserve.errors import InvalidInput

Key: TypeAlias = int | str | tuple["Key", ...]

MAX_LABEL_BYTES = 1024
MAX_NESTING = 32

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
POINTED_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})\.[0-9]+([eE][+-]?[0-9]{1,2})?")
_MAY_BE_ENCODED = frozenset('-0123456789["')
_compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def encode(key: object) -> str:
    """The text of a key: `7`, `[3,"gold"]`, `low`, or `"7"` for the string that spells 7."""
    plain = as_key(key)
    if isinstance(plain, str) and decode(plain) == plain:
        return plain
    try:
        return str(plain) if isinstance(plain, int) else _compact_json(plain)
    except ValueError:
        raise InvalidInput("a label holds an integer with thousands of digits") from None


def decode(text: str) -> Key:
    """The key that `encode` writes as this text. Every text has exactly one."""
    if text[:1] not in _MAY_BE_ENCODED:
        return text
    try:
        if text[0] not in '["':
            return int(text) if _INTEGER.fullmatch(text) else text
        key = _from_json(json.loads(text))
        return key if encode(key) == text else text
    except (ValueError, RecursionError):
        return text


def as_key(value: object, depth: int = 0) -> Key:
    """The value in plain Python types, which numpy's scalars and named tuples are not."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if not isinstance(value, tuple):
        raise InvalidInput(
            "a label must be an integer, a string or a tuple of them, "
            f"not the {type(value).__name__} {shown(repr(value))}"
        )
    if depth == MAX_NESTING:
        raise InvalidInput(f"a label nests tuples more than {MAX_NESTING} deep")
    return tuple([as_key(part, depth + 1) for part in value])


def _from_json(value: object) -> Key:
    return tuple(map(_from_json, value)) if isinstance(value, list) else as_key(value)


def unpointed(text: str) -> str:
    """A whole float as an integer: `3.0` and `3.000e+00` as `3`. Any other text is kept."""
    if POINTED_NUMBER.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return text


def shown(text: str, limit: int | None = 80) -> str:
    """Text that is safe to print: control characters escaped, and cut short after `limit`."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    """A label or a cell as it appears in a message: `'low'`, but `7` and `[1,2]`."""
    return f"'{shown(text)}'" if decode(text) == text else shown(text)


def composed(text: str) -> str:
    """One spelling for accents, which macOS writes as two characters and others as one."""
    return unicodedata.normalize("NFC", text)


class Labels(Sequence[Key]):
    """The states or the actions of a model, in its order.

    `Labels(count)` stands for the integers from 0, and `Labels(texts)` for the keys of those texts.
    """

    def __init__(self, source: int | Iterable[str]) -> None:
        if isinstance(source, int | np.integer):
            self._texts, self._count = None, int(source)
            if not 0 <= self._count < 2**31:
                raise InvalidInput(f"there cannot be {source} states or actions")
        else:
            self._texts = list(source)
            self._count = len(self._texts)

    @property
    def texts(self) -> list[str] | None:
        """The labels as they are written, or None where they are just the indices."""
        return self._texts

    def text(self, index: int) -> str:
        return str(range(self._count)[index]) if self._texts is None else self._texts[index]

    def all_texts(self) -> list[str]:
        """The text of every label, spelling out the indices too."""
        return list(map(str, range(self._count))) if self._texts is None else self._texts

    def find_text(self, text: str) -> int:
        """The index of a label, or -1.

        Failing an exact match, `7` finds `"7"` and the reverse, and `7.0` finds `7`.
        """
        index = self._find_exactly(text)
        if index >= 0:
            return index
        key = decode(text)
        twin = unpointed(key) if isinstance(key, str) else _compact_json(text)
        if twin != text:
            index = self._find_exactly(twin)
        if index < 0 and self._texts is not None and not text.isascii():
            index = self._accented_positions.get(composed(text), -1)
        return index

    def find(self, key: object) -> int:
        """The index of a key, or -1."""
        return self.find_text(encode(key))

    def _find_exactly(self, text: str) -> int:
        if self._texts is not None:
            return self._positions.get(text, -1)
        key = decode(text)
        return key if isinstance(key, int) and 0 <= key < self._count else -1

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.all_texts(), range(self._count), strict=True))

    @cached_property
    def _accented_positions(self) -> dict[str, int]:
        return {composed(t): i for i, t in enumerate(self.all_texts()) if not t.isascii()}

    @cached_property
    def nbytes(self) -> int:
        return len("".join(self._texts or ()).encode(errors="replace"))

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Key: ...
    @overload
    def __getitem__(self, index: slice) -> list[Key]: ...
    def __getitem__(self, index: int | slice) -> Key | list[Key]:
        if isinstance(index, slice):
            return [self[i] for i in range(self._count)[index]]
        return range(self._count)[index] if self._texts is None else decode(self._texts[index])

    def __iter__(self) -> Iterator[Key]:
        return iter(range(self._count)) if self._texts is None else map(decode, self._texts)

    def __contains__(self, key: object) -> bool:
        try:
            return self._find_exactly(encode(key)) >= 0
        except InvalidInput:
            return False

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        position = self._find_exactly(encode(value))
        if position not in range(self._count)[start:stop]:
            raise InvalidInput(f"there is no label {quoted(encode(value))}")
        return position

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels):
            same_form = (self._texts is None) == (other._texts is None)
            return len(self) == len(other) and (
                self._texts == other._texts if same_form else self.all_texts() == other.all_texts()
            )
        if isinstance(other, list | tuple | range):
            return len(self) == len(other) and list(self) == list(other)
        return NotImplemented

    def __repr__(self) -> str:
        if self._count <= 12:
            return repr(self[:])
        return f"{repr(self[:10])[:-1]}, … {self._count - 10:,} more]"
