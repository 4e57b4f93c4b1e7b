"""Policies and state values from a file, from the command line, or from an earlier job."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdpserve.cli import inline
from mdpserve.errors import InvalidInput
from mdpserve.labels import Key, decode, shown

_RESULT_ID = re.compile(r"(job|solution)-[0-9a-f]{32}")
_JSON_START = re.compile(r"\s*(\{|\[\s*\{)")


def is_result_id(text: str) -> bool:
    return bool(_RESULT_ID.fullmatch(text))


@dataclass(frozen=True)
class Given:
    """What an argument holds. A saved solution holds both."""

    policy: Callable[[], Any]
    values: Callable[[], dict[Key, float]]
    has_values: bool


def policy(text: str) -> Any:
    return text if text == "uniform" or is_result_id(text) else _given(text, "--policy").policy()


def values(text: str, flag: str) -> dict[Key, float]:
    return _given(text, flag).values()


def warm_start(text: str) -> Any:
    if is_result_id(text):
        return text
    given = _given(text, "--warm-start")
    start = given.values() if given.has_values else given.policy()
    return start[0] if isinstance(start, list) else start


def _given(text: str, flag: str) -> Given:
    if os.path.exists(text):
        try:
            return _from_file(Path(text), f"{flag} {text}")
        except OSError as error:
            raise InvalidInput(f"{flag} {text}: {error.strerror}") from None
    if _JSON_START.match(text):
        return _from_json(text, flag)
    if not inline.is_mapping(text):
        raise InvalidInput(
            f"{flag}: there is no file '{shown(text)}', and that is not JSON or STATE=VALUE,..."
        )
    pairs = inline.mapping(text, flag)
    return Given(
        lambda: {state: inline.label(action) for state, action in pairs.items()},
        lambda: _numbers(pairs, flag),
        has_values=all(map(_is_decimal, pairs.values())) and not _all_whole(pairs.values()),
    )


def _from_file(path: Path, what: str) -> Given:
    if path.suffix.lower() == ".json":
        return _from_json(path.read_bytes(), what)
    from mdpserve.cli.input_tables import InputTable

    table = InputTable(path, what)
    return Given(table.policy, table.values, table.has_values)


def _from_json(text: str | bytes, what: str) -> Given:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what}: this is not valid JSON: {error}") from None
    if isinstance(document, dict) and {"policy", "utilities", "termination"} <= document.keys():
        choices = document.get("action_probabilities", document["policy"])
        worth, has_values = document["utilities"], True
        worth = worth[0] if isinstance(worth, list) and worth else worth
    else:
        choices = worth = document
        entries = list(document.values()) if isinstance(document, dict) else [None]
        has_values = all(isinstance(e, int | float) for e in entries) and not _all_whole(entries)
    return Given(
        lambda: _json_policy(choices, what),
        lambda: _numbers(_by_key(worth, what), what),
        has_values,
    )


def _json_policy(choices: Any, what: str) -> Any:
    if isinstance(choices, list):
        return [_json_policy(_object(step, what), what) for step in choices]
    return {state: _choice(choice, what) for state, choice in _by_key(choices, what).items()}


def _choice(choice: Any, what: str) -> Any:
    if isinstance(choice, dict):
        return _numbers(_by_key(choice, what), what)
    if isinstance(choice, list):
        return inline.label(json.dumps(choice))
    return decode(choice) if isinstance(choice, str) else choice


def _object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what}: expected an object keyed by state, not {shown(repr(value))}")
    return value


def _by_key(value: Any, what: str) -> dict[Key, Any]:
    return {decode(text): item for text, item in _object(value, what).items()}


def _numbers(entries: dict[Key, Any], what: str) -> dict[Key, float]:
    return {key: inline.number(value, what) for key, value in entries.items()}


def _is_decimal(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text))


def _all_whole(entries: Any) -> bool:
    """Whole numbers may be actions. The SDK, which knows the model's, decides."""
    return all(isinstance(decode(str(entry)), int) for entry in entries)
