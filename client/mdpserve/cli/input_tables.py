"""A policy or state values in a table, read as leniently as a model is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mdpserve.arrays import NOT_LOGGED
from mdpserve.errors import InvalidInput
from mdpserve.labels import Key, encode, quoted
from mdpserve.tables.headers import listed, match_header, plain
from mdpserve.tables.labels import read_flags, read_labels
from mdpserve.tables.numbers import read_numbers
from mdpserve.tables.sources import open_table, polars_errors_explained
from mdpserve.tables.table import load_cells

_VALUE_NAMES = ("utility", "value", "finalreward", "reward")
_ROLES = ("state", "action", "probability", "order", "reward", "chosen")


class InputTable:
    """`state` with `action` (and `probability`, `chosen`, `step`), or with `utility`."""

    def __init__(self, path: Path, what: str) -> None:
        self._what = what
        with self._named():
            table = open_table(path, {"reward": _VALUE_NAMES})
            present = {plain(name): name for name in table.names}
            choices = {
                "reward": next(filter(None, map(present.get, _VALUE_NAMES)), None),
                "chosen": present.get("chosen"),
                "order": present.get("step"),
            }
            self._header = match_header(table.names, _ROLES, choices)
            self._header.require("state")
            self._cells = load_cells(table, self._header)
        self.has_values = "reward" in self._cells

    def policy(self) -> Any:
        """A mapping from states, or a list of those if there is a `step` column."""
        with self._named():
            self._header.require("action")
            actions = self._keys("action")
            if "probability" in self._cells:
                chances = self._numbers("probability")
                acts = np.array([action is not None for action in actions])
                self._cells["probability"].refuse_empty(np.isnan(chances) & acts)
            else:
                chosen = read_flags(self._cells, "chosen") | ("chosen" not in self._cells)
                chances = chosen.astype(float).tolist()
            steps: dict[float, dict[Key, dict[Key, float]]] = {}
            rows = zip(self._steps(), self._keys("state"), actions, chances, strict=True)
            for row, (step, state, action, chance) in enumerate(rows):
                if action is None or chance == 0:
                    continue
                choice = steps.setdefault(step, {}).setdefault(state, {})
                if action in choice or (choice and "probability" not in self._cells):
                    raise self._repeated(row, state)
                choice[action] = chance
            policies = [_simplified(steps[step]) for step in sorted(steps)]
            if "order" not in self._cells:
                return policies[0] if policies else {}
            if sorted(steps) != list(range(len(steps))):
                raise InvalidInput("the steps must count from 0, with none left out")
            return policies

    def values(self) -> dict[Key, float]:
        """Of a horizon, those of step 0."""
        with self._named():
            if not self.has_values:
                names = listed(self._header.names)
                raise InvalidInput(f"there is no utility, value or reward column among {names}")
            numbers = self._numbers("reward")
            self._cells["reward"].refuse_empty(np.isnan(numbers))
            found: dict[Key, float] = {}
            rows = zip(self._steps(), self._keys("state"), numbers, strict=True)
            for row, (step, state, value) in enumerate(rows):
                if step == 0 and found.setdefault(state, value) != value:
                    raise self._repeated(row, state)
            if not found:
                raise InvalidInput("no row is of step 0")
            return found

    def _keys(self, role: str) -> list[Any]:
        labels, (indices,) = read_labels(self._cells, role, role, partial=True)
        if role == "state":
            self._cells[role].refuse_empty(indices == NOT_LOGGED)
        keys = [*labels, None]  # NOT_LOGGED indexes the last
        return [keys[index] for index in indices.tolist()]

    def _numbers(self, role: str) -> list[float]:
        (numbers,) = read_numbers([self._cells[role]], self._cells.separator, None)
        return list(numbers.tolist())

    def _steps(self) -> list[float]:
        return self._numbers("order") if "order" in self._cells else [0] * self._cells.row_count

    def _repeated(self, row: int, state: Key) -> InvalidInput:
        return InvalidInput(f"{self._cells.place(row)} gives state {quoted(encode(state))} again")

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            with polars_errors_explained():
                yield
        except InvalidInput as error:
            raise InvalidInput(f"{self._what}: {error}") from None


def _simplified(policy: dict[Key, dict[Key, float]]) -> dict[Key, Any]:
    """A certain choice as just its action."""
    return {
        state: next(iter(choice)) if list(choice.values()) == [1] else choice
        for state, choice in policy.items()
    }
