"""A finite Markov decision process, and the ways to make one.

The builders import this module, and some import polars, so each method imports its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from mdpserve.arrays import ModelArrays
from mdpserve.content import Content
from mdpserve.labels import Key, Labels
from mdpserve.validation.models import canonical_model

Start: TypeAlias = Key | list[Key] | Mapping[Any, float]
"""One state, a list of equally likely states, or each state's probability."""


class Model(Content[ModelArrays]):
    """An immutable, validated MDP. The discount is not part of it."""

    kind = "model"

    def __init__(
        self,
        arrays: ModelArrays,
        states: Labels,
        actions: Labels,
        *,
        terminals_inferred: bool = False,
    ) -> None:
        """Validate the arrays and keep them, without a copy: the caller gives them up."""
        super().__init__(*canonical_model(arrays, states, actions))
        self._terminals_inferred = terminals_inferred

    @property
    def terminal_states(self) -> list[Key]:
        """The states that have no actions."""
        offsets = self.arrays.pair_offsets
        return [self.states[i] for i in np.flatnonzero(offsets[1:] == offsets[:-1]).tolist()]

    @property
    def terminals_inferred(self) -> bool:
        """Whether the input declared no terminal states, so that any dead end was taken for one."""
        return self._terminals_inferred

    @staticmethod
    def from_transitions(
        rows: Iterable[Sequence[Any]],
        *,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
        state_rewards: Mapping[Any, float] | None = None,
    ) -> Model:
        """From `(state, action, next_state, probability, reward)` rows, in any order.

        A sixth item, if true, ends the episode with that outcome. Given `terminal`, any other
        state without rows is an error.
        """
        from mdpserve.building.declarations import Declarations
        from mdpserve.building.rows import model_from_rows

        return model_from_rows(rows, Declarations.of_keys(terminal, start, state_rewards))

    @staticmethod
    def from_pairs(
        state: Any,
        action: Any,
        transitions: Any,
        reward: Any,
        *,
        states: Iterable[Key] | None = None,
        actions: Iterable[Key] | None = None,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
        state_rewards: Mapping[Any, float] | None = None,
    ) -> Model:
        """From one row for each (state, action) pair, in any order.

        `state`, `action` and `reward` have an entry for each pair, the first two as indices.
        `transitions` is a pairs × states matrix, sparse or dense; `reward` may be one too.
        `states` and `actions` name the indices.
        """
        from mdpserve.building.declarations import Declarations
        from mdpserve.building.pairs import model_from_pairs

        declared = Declarations.of_keys(terminal, start, state_rewards)
        return model_from_pairs(state, action, transitions, reward, states, actions, declared)

    @staticmethod
    def read(
        path: str | PathLike[str],
        *,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
        state_rewards: Mapping[Any, float] | None = None,
    ) -> Model:
        """From a CSV, TSV, Parquet, JSON or .npz file. The options apply to tables."""
        from mdpserve.building.declarations import Declarations
        from mdpserve.files import read_model

        return read_model(path, columns or {}, Declarations.of_keys(terminal, start, state_rewards))
