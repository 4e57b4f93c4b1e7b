"""Solutions and the service's reports as strict JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import TERMINAL, UNKNOWN
from mdpserve.solution import Solution

_FACTS = (
    *("id", "source_id", "basis", "discount", "horizon", "average", "minimize", "method"),
    *("termination", "converged", "stopped_short", "iterations", "error_bound"),
    *("policy_loss_bound", "start_utility", "compute_seconds", "cached", "seed"),
)
_REPORTS = ("learning", "simulation")


def plain(value: Any) -> Any:
    """The value in JSON's own types. Infinities are text, as in protobuf's JSON, and NaN null."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value) if isinstance(value, Exception) else value


def to_json(document: dict[str, Any] | list[Any]) -> str:
    """A member to a line, since `indent` would give up the fast encoder. It is all ASCII."""
    encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
    if isinstance(document, dict):
        members = [f"\n  {encode(name)}: {encode(value)}" for name, value in document.items()]
        return "{" + ",".join(members) + "\n}\n"
    return "[" + ",".join(f"\n  {encode(item)}" for item in document) + "\n]\n"


def solution_document(solution: Solution, *, q: bool = True) -> dict[str, Any]:
    """Each table is keyed by label. With a horizon, it is a list of those, one for each step."""
    document = {name: plain(getattr(solution, name)) for name in _FACTS}
    document |= {name: plain(report) for name in _REPORTS if (report := getattr(solution, name))}
    if solution.simulation:
        return document
    tables = _Tables(solution)
    document["terminal_states"] = tables.states_marked(TERMINAL)
    document["unknown_states"] = tables.states_marked(UNKNOWN)
    by_step = {
        "policy": list(map(tables.actions, solution.policy_by_step)),
        "utilities": list(map(tables.by_state, solution.utilities_by_step)),
    }
    if solution.has("improved_policy"):
        improved = solution._array("improved_policy").reshape(-1, len(solution.states))
        by_step["improved_policy"] = list(map(tables.actions, improved))
    if q:
        by_step["q_table"] = list(map(tables.by_pair, solution.q_table_by_step))
    document |= {name: each if solution.horizon else each[0] for name, each in by_step.items()}
    if solution.has("gains"):
        document["gains"] = tables.by_state(solution.gains)
    for name in filter(solution.has, ("action_probabilities", "visits")):
        document[name] = tables.by_pair(getattr(solution, name))
    return document


class _Tables:
    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._states, self._actions = solution.states.all_texts(), solution.actions.all_texts()

    def states_marked(self, mark: int) -> list[str]:
        return [self._states[state] for state in np.flatnonzero(self._solution.policy == mark)]

    def actions(self, policy: NDArray[Any]) -> dict[str, str]:
        choices = zip(self._states, policy.tolist(), strict=True)
        return {state: self._actions[action] for state, action in choices if action >= 0}

    def by_state(self, values: NDArray[Any]) -> dict[str, Any]:
        return dict(zip(self._states, _numbers(values), strict=True))

    def by_pair(self, values: NDArray[Any]) -> dict[str, dict[str, Any]]:
        actions = map(self._actions.__getitem__, self._solution.pair_actions.tolist())
        entries = zip(actions, _numbers(values), strict=True)
        counts = np.bincount(self._solution.pair_states, minlength=len(self._states))
        return {
            state: dict(islice(entries, count))
            for state, count in zip(self._states, counts.tolist(), strict=True)
            if count
        }


def _numbers(values: NDArray[Any]) -> list[Any]:
    numbers: list[Any] = values.tolist()
    for index in np.flatnonzero(~np.isfinite(values)).tolist():
        numbers[index] = plain(numbers[index])
    return numbers
