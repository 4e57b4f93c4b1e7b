"""Logged steps to learn from, and the ways to bring them.

The builders import this module, and some import polars, so each method imports its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from mdpserve.arrays import ExperienceArrays
from mdpserve.content import Content
from mdpserve.labels import Labels
from mdpserve.validation.logs import canonical_log

if TYPE_CHECKING:
    import polars


class Experience(Content[ExperienceArrays]):
    """An immutable, validated log of episodes."""

    kind = "log"

    def __init__(self, arrays: ExperienceArrays, states: Labels, actions: Labels) -> None:
        """Validate the arrays and keep them, without a copy: the caller gives them up."""
        super().__init__(*canonical_log(arrays, states, actions))

    @staticmethod
    def read(
        path: str | PathLike[str],
        *,
        decimal: str | None = None,
        **columns: str | Sequence[str] | None,
    ) -> Experience:
        """From a CSV, TSV, Parquet, JSON or .npz file. The options apply to tables.

        A table has the columns state, action and reward, and any of episode, order, next_state,
        terminated, truncated and done. Name others by role, as in `episode="customer"` or
        `state=["tier", "region"]`. `decimal` is the decimal mark, where that is in doubt.
        """
        from mdpserve.building.declarations import Declarations
        from mdpserve.files import read_as

        return read_as(Experience, path, columns, decimal, Declarations())

    @staticmethod
    def from_frame(frame: Any, **columns: str | Sequence[str] | None) -> Experience:
        """From a pandas or polars frame, or a dict of columns, laid out as for `read`."""
        from mdpserve.tables.frames import FrameTable
        from mdpserve.tables.logs import experience_from_table
        from mdpserve.tables.sources import polars_errors_explained

        with polars_errors_explained():
            return experience_from_table(FrameTable(frame), columns)

    @staticmethod
    def from_arrays(
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any = None,
        terminated: Any = None,
        *,
        episode: Any = None,
        order: Any = None,
        truncated: Any = None,
        done: Any = None,
    ) -> Experience:
        """From an array or list for each column. The rows of a two-dimensional one are tuples."""
        arrays = {
            "state": state,
            "action": action,
            "reward": reward,
            "next_state": next_state,
            "terminated": terminated,
            "episode": episode,
            "order": order,
            "truncated": truncated,
            "done": done,
        }
        given = {role: values for role, values in arrays.items() if values is not None}
        return Experience.from_frame(given, **{role: role for role in given})

    @staticmethod
    def collect(
        env: Any,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        policy: Any = None,
        seed: int | None = None,
        max_episode_steps: int = 10_000,
    ) -> Experience:
        """Record a discrete Gymnasium environment until `episodes` or `steps` is reached.

        `policy` is a solution, a function of the observation, or a mapping from states; it gives
        an action or `{action: probability}`. Unset, actions are drawn at random.
        """
        from mdpserve.building.environments import collect

        return collect(env, episodes, steps, policy, seed, max_episode_steps)

    def save(self, path: str | PathLike[str]) -> None:
        """Write .npz, .json, .csv, .tsv or .parquet."""
        from mdpserve.files import save

        save(self, path)

    def to_frame(self) -> polars.DataFrame:
        """The steps, one to a row, with the episodes numbered from 0."""
        from mdpserve.tables.export import experience_frame

        return experience_frame(self)

    def summary(self) -> dict[str, Any]:
        """Counts, how the episodes ended, the range of rewards, and notes on likely slips."""
        from mdpserve.summaries import experience_summary

        return experience_summary(self)

    def __repr__(self) -> str:
        return (
            f"<Experience of {self.arrays.row_count:,} steps in {self.arrays.episode_count:,} "
            f"episodes, over {len(self.states):,} states and {len(self.actions):,} actions>"
        )
