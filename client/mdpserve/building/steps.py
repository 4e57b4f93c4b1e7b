"""Logs from one row for each step, which may be interleaved, unsorted or have gaps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import NOT_LOGGED, ExperienceArrays, Flags, Floats, Indices
from mdpserve.building.values import as_flags, as_floats, indexed, stable_order
from mdpserve.experience import Experience
from mdpserve.labels import Labels
from mdpserve.validation import columns
from mdpserve.validation.faults import invalid, refuse

Place = Callable[[int], str]


@dataclass(frozen=True)
class Steps:
    """The rows of a log as they were given. States and actions are indices, or NOT_LOGGED.

    A row with no action is the observation that closes an episode.
    """

    states: Indices
    actions: Indices
    rewards: Floats
    next_states: Indices
    terminated: Flags
    truncated: Flags
    episodes: Indices | None  # numbered as they first appear; None if the log has no ids
    origins: NDArray[Any] | None = None  # once rows have moved, where each came from

    def take(self, rows: NDArray[Any]) -> Self:
        moved = {name: array[rows] for name, array in vars(self).items() if array is not None}
        return replace(self, **{"origins": rows, **moved})

    def origin(self, row: int) -> int:
        return int(row if self.origins is None else self.origins[row])

    def shares_episode_with_next(self) -> Flags:
        """[N - 1]"""
        if self.episodes is None:
            return np.ones(len(self.states) - 1, np.bool_)
        same: Flags = self.episodes[1:] == self.episodes[:-1]
        return same

    def grouped(self) -> Self:
        """With each episode's rows together, in the order in which they were given."""
        if self.episodes is None or (self.episodes[1:] >= self.episodes[:-1]).all():
            return self
        return self.take(stable_order(self.episodes))


def experience_from_steps(
    steps: Steps, states: Labels, actions: Labels, place: Place
) -> Experience:
    """Cut the rows into episodes. `place` puts an original row number into words.

    Where a row's next state is not the following row's state, something went unlogged. Both rows
    are still true, so the episode counts as cut off there and another begins.
    """
    steps = steps.grouped()

    def located(row: int) -> str:
        return place(steps.origin(row))

    columns.check_rewards("rewards", steps.rewards, located)
    if steps.actions.min() == NOT_LOGGED:
        steps = _without_closing_observations(steps, located)
    goes_on = steps.shares_episode_with_next()
    if steps.episodes is not None:
        refuse(
            "terminated",
            np.flatnonzero(goes_on & steps.terminated[:-1]),
            lambda row: (
                f"{located(row)} ends its episode, which goes on at {located(row + 1)}; give each "
                "episode an id of its own or, if the rows are unsorted, name their order column"
            ),
        )
    goes_on &= ~(steps.terminated | steps.truncated)[:-1]
    next_states = steps.next_states.copy()
    np.copyto(next_states[:-1], steps.states[1:], where=goes_on & (next_states[:-1] == NOT_LOGGED))
    goes_on &= next_states[:-1] == steps.states[1:]
    offsets = np.flatnonzero(np.concatenate([[True], ~goes_on, [True]])).astype(np.int32)
    arrays = ExperienceArrays(
        offsets, steps.states, steps.actions, steps.rewards, next_states, steps.terminated
    )
    return Experience(arrays, states, actions)


def _without_closing_observations(steps: Steps, place: Place) -> Steps:
    """Fold each row that has no action into the row before it."""
    idle = steps.actions == NOT_LOGGED
    goes_on = steps.shares_episode_with_next()
    closes = np.append(~goes_on, True) | steps.terminated | steps.truncated
    refuse(
        "actions",
        np.flatnonzero(idle & (~closes | (steps.rewards != 0))),
        lambda row: (
            f"{place(row)} has no action, which only an episode's last row may lack, "
            "and then only if it has no reward"
        ),
    )
    if idle.all():
        raise invalid("actions", "no row of the log has an action")
    before = np.flatnonzero(goes_on & idle[1:])
    next_states, terminated = steps.next_states.copy(), steps.terminated.copy()
    truncated = steps.truncated.copy()
    unsaid = before[next_states[before] == NOT_LOGGED]
    next_states[unsaid] = steps.states[unsaid + 1]
    arrives = before[next_states[before] == steps.states[before + 1]]
    terminated[arrives] |= terminated[arrives + 1]
    truncated[before] = True
    folded = replace(steps, next_states=next_states, terminated=terminated, truncated=truncated)
    return folded.take(np.flatnonzero(~idle))


def experience_from_text_rows(
    episodes: Sequence[str],
    states: Sequence[str],
    actions: Sequence[str],
    rewards: Sequence[float],
    next_states: Sequence[str],
    terminated: Sequence[bool],
    *,
    state_order: Sequence[str] = (),
    action_order: Sequence[str] = (),
) -> Experience:
    """From columns whose labels are texts. An empty next state is one that was not logged."""
    place = "step {}".format
    if not len(states):
        raise invalid("steps", "the log has no rows")
    if any(len(c) != len(states) for c in (episodes, actions, rewards, next_states, terminated)):
        raise invalid("steps", "the columns of the steps differ in length")
    empty = [row for row, text in enumerate(states) if not text]
    refuse("steps", empty, lambda row: f"{place(row)} has no state")
    state_labels, (sources, targets) = indexed("state", [states, next_states], state_order)
    action_labels, (choices,) = indexed("action", [actions], action_order)
    numbers: dict[str, int] = {}
    episode_numbers = [numbers.setdefault(text, len(numbers)) for text in episodes]
    steps = Steps(
        sources,
        choices,
        as_floats("reward", rewards, place),
        targets,
        as_flags("terminated", terminated, place),
        np.zeros(len(states), np.bool_),
        np.array(episode_numbers, np.int32) if any(numbers) else None,
    )
    return experience_from_steps(steps, state_labels, action_labels, place)
