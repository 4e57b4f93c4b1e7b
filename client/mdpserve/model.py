"""A finite Markov decision process, and the ways to make one.

The builders import this module, and some import polars, so each method imports its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from mdpserve.arrays import Floats, ModelArrays
from mdpserve.content import Content
from mdpserve.labels import Key, Labels
from mdpserve.validation.models import canonical_model

if TYPE_CHECKING:
    import polars

    from mdpserve.building.declarations import Declarations

Start: TypeAlias = Key | list[Key] | Mapping[Any, float] | Floats
"""One state, a list of equally likely states, or probabilities by state or in the model's order."""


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
        from mdpserve.building.rows import model_from_rows

        return model_from_rows(rows, _declared(terminal, start, state_rewards))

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
        from mdpserve.building.pairs import model_from_pairs

        declared = _declared(terminal, start, state_rewards)
        return model_from_pairs(state, action, transitions, reward, states, actions, declared)

    @staticmethod
    def from_matrices(
        transitions: Any,
        rewards: Any,
        *,
        axes: Literal["action,state,next_state", "state,action,next_state"],
        states: Iterable[Key] | None = None,
        actions: Iterable[Key] | None = None,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
    ) -> Model:
        """From probabilities along the stated `axes`; actions first, they may be sparse matrices.

        `rewards` has shape (states,), (states, actions), or that of `transitions`.
        """
        from mdpserve.building.toolboxes import model_from_matrices

        declared = _declared(terminal, start)
        return model_from_matrices(transitions, rewards, axes, states, actions, declared)

    @staticmethod
    def from_mdptoolbox(transitions: Any, rewards: Any, **options: Any) -> Model:
        """From pymdptoolbox's `P[action][state, next_state]` and `R`; see `from_matrices`."""
        return Model.from_matrices(transitions, rewards, axes="action,state,next_state", **options)

    @staticmethod
    def from_quantecon(
        rewards: Any,
        transitions: Any = None,
        s_indices: Any = None,
        a_indices: Any = None,
        *,
        states: Iterable[Key] | None = None,
        actions: Iterable[Key] | None = None,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
    ) -> Model:
        """From a `DiscreteDP`, or its `R` and `Q` in either form. −inf bars an action."""
        from mdpserve.building.toolboxes import model_from_quantecon

        return model_from_quantecon(
            rewards, transitions, s_indices, a_indices, states, actions, _declared(terminal, start)
        )

    @staticmethod
    def from_gymnasium(env: Any, *, start: Start | None = None) -> Model:
        """From a toy-text environment, with its `terminated` flags and its start distribution."""
        from mdpserve.building.environments import model_from_gymnasium

        return model_from_gymnasium(env, _declared(start=start))

    @staticmethod
    def from_function(
        outcomes: Callable[[Any], Any], start: Start, *, max_states: int = 1_000_000
    ) -> Model:
        """From every state that can be reached from `start`.

        `outcomes(state)` returns or yields `(action, next_state, probability, reward)`, with
        `terminated` as an optional fifth item. A state with no outcomes is terminal.
        """
        from mdpserve.building.exploration import model_from_function

        return model_from_function(outcomes, start, _declared(start=start), max_states)

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
        state_rewards: Mapping[Any, float] | None = None,
        **columns: str | Sequence[str] | None,
    ) -> Model:
        """From a pandas or polars frame, or a dict of columns, laid out as for `read`."""
        from mdpserve.tables.frames import FrameTable
        from mdpserve.tables.models import model_from_table
        from mdpserve.tables.sources import polars_errors_explained

        declared = _declared(terminal, start, state_rewards)
        with polars_errors_explained():
            return model_from_table(FrameTable(frame), columns, declared)

    @staticmethod
    def read(
        path: str | PathLike[str],
        *,
        decimal: str | None = None,
        terminal: Iterable[Key] | None = None,
        start: Start | None = None,
        state_rewards: Mapping[Any, float] | None = None,
        **columns: str | Sequence[str] | None,
    ) -> Model:
        """From a CSV, TSV, Parquet, JSON or .npz file. The options apply to tables.

        A table has the columns state, action, next_state, probability, reward and optionally
        terminated. Name others by role, as in `reward="profit"` or `state=["x", "y"]`. `decimal`
        is the decimal mark, "." or ",", for a file that leaves it in doubt.
        """
        from mdpserve.files import read_as

        return read_as(Model, path, columns, decimal, _declared(terminal, start, state_rewards))

    def save(self, path: str | PathLike[str]) -> None:
        """Write .npz or .json, or else .csv, .tsv or .parquet if a table can hold the model."""
        from mdpserve.files import save

        save(self, path)

    def to_frame(self) -> polars.DataFrame:
        """The transitions, one to a row. The start distribution is not among them."""
        from mdpserve.tables.export import model_frame

        return model_frame(self)

    def summary(self) -> dict[str, Any]:
        """Counts, the range of rewards, the terminal states, and notes on likely slips."""
        from mdpserve.summaries import model_summary

        return model_summary(self)

    def __repr__(self) -> str:
        return (
            f"<Model of {len(self.states):,} states, {len(self.actions):,} actions "
            f"and {self.arrays.transition_count:,} transitions>"
        )


def _declared(terminal: Any = None, start: Any = None, state_rewards: Any = None) -> Declarations:
    from mdpserve.building.declarations import Declarations

    return Declarations.of_keys(terminal, start, state_rewards)
