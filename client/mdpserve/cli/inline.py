"""Lists and mappings typed on the command line, such as `low=order,[1,2]=wait`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from mdpserve.errors import InvalidInput
from mdpserve.labels import Key, decode, shown

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|.', re.DOTALL)
_DEPTH = {"[": 1, "(": 1, "]": -1, ")": -1}


def split(text: str, separator: str = ",") -> list[str]:
    """The parts between separators that lie outside brackets and double quotes."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(text):
        depth += _DEPTH.get(token, 0)
        if token == separator and depth <= 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return ["".join(part).strip() for part in parts]


def label(text: str) -> Key:
    """Double quotes keep commas in a label, and a tuple may have spaces."""
    try:
        value = json.loads(text) if text[:1] in ('"', "[") else None
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        key = decode(json.dumps(value, separators=(",", ":"), ensure_ascii=False))
        return key if isinstance(key, tuple) else text
    return decode(text)


def labels(texts: Iterable[str]) -> list[Key]:
    return [label(part) for text in texts for part in split(text) if part]


def is_mapping(text: str) -> bool:
    return len(split(text, "=")) > 1


def mapping(text: str, what: str) -> dict[Key, str]:
    found: dict[Key, str] = {}
    for item in filter(None, split(text)):
        parts = split(item, "=")
        if len(parts) != 2 or not all(parts):
            raise InvalidInput(f"{what}: '{shown(item)}' is not of the form STATE=VALUE")
        if label(parts[0]) in found:
            raise InvalidInput(f"{what} gives '{shown(parts[0])}' twice")
        found[label(parts[0])] = parts[1]
    return found


def number(value: Any, what: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"{what}: {shown(repr(value))} is not a number") from None


def tags(texts: Iterable[str]) -> dict[str, str]:
    return {key: value for key, _, value in (text.partition("=") for text in texts)}
