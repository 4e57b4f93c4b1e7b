"""The numeric form of models and logs, shared by the SDK, the server and the algorithms.

Shapes are given in S states, P (state, action) pairs, T transitions, N logged rows, E episodes.
Every array is C-contiguous.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]

TERMINAL = -1
"""In a policy: the state has no actions."""
UNKNOWN = -2
"""In a policy: the state is not terminal, but nothing is known of its actions."""
NOT_LOGGED = -1
"""In a log's next states: the row does not say where it led."""


@dataclass(frozen=True, eq=False)
class ModelArrays:
    """A finite MDP as compressed sparse rows, one row for each (state, action) pair.

    A state with no pairs is terminal. In a validated model each pair has a transition, every
    probability is positive, and each row sums to 1 up to the rounding of adding it up. A row's next
    states come in any order and may repeat. The three kinds of reward add up, and None stands for
    zeros; a state's reward is paid whenever it acts, and once on arriving if it is terminal.
    """

    pair_offsets: Indices  # [S + 1] state s owns pairs pair_offsets[s]:pair_offsets[s + 1]
    pair_actions: Indices  # [P] strictly ascending within each state
    transition_offsets: Indices  # [P + 1] likewise, each pair's transitions
    next_states: Indices  # [T]
    probabilities: Floats  # [T]
    terminated: Flags | None = None  # [T] the outcome ends the episode: nothing follows its reward
    state_rewards: Floats | None = None  # [S]
    pair_rewards: Floats | None = None  # [P]
    transition_rewards: Floats | None = None  # [T]
    start: Floats | None = None  # [S] sums to 1

    @property
    def state_count(self) -> int:
        return len(self.pair_offsets) - 1

    @property
    def pair_count(self) -> int:
        return len(self.pair_actions)

    @property
    def transition_count(self) -> int:
        return len(self.next_states)


@dataclass(frozen=True, eq=False)
class ExperienceArrays:
    """Logged steps, grouped into episodes and in order of time within each.

    In a validated log no episode is empty, and each row but an episode's last leads to the next
    row's state and is not terminated. An episode whose last row is not terminated was cut off.
    """

    episode_offsets: Indices  # [E + 1]
    states: Indices  # [N]
    actions: Indices  # [N]
    rewards: Floats  # [N]
    next_states: Indices  # [N] NOT_LOGGED only in an episode's last row
    terminated: Flags  # [N]

    @property
    def row_count(self) -> int:
        return len(self.states)

    @property
    def episode_count(self) -> int:
        return len(self.episode_offsets) - 1


def owners(offsets: Indices) -> Indices:
    """For each element, the index of the run of `offsets` that holds it."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def sums(groups: NDArray[Any], amounts: NDArray[Any], count: int = 0) -> Floats:
    """Each group's total, for at least `count` groups."""
    return np.bincount(groups, amounts, count).astype(np.float64, copy=False)
