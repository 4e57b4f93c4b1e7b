"""Checking a log's arrays. Those of the right types are neither copied nor written to."""

from collections.abc import Callable, Iterator

import numpy as np

from mdpserve.arrays import NOT_LOGGED, ExperienceArrays, Flags
from mdpserve.labels import Labels, quoted
from mdpserve.validation import columns
from mdpserve.validation.faults import invalid, owner, refuse_marked, refuse_where, run_blocks


def canonical_log(
    arrays: ExperienceArrays, states: Labels, actions: Labels
) -> tuple[ExperienceArrays, Labels, Labels]:
    """Raise InvalidInput, or return a log that this function would leave as it is."""
    log = _typed(arrays)
    states = columns.canonical_labels("state", states, 2 * log.row_count)
    actions = columns.canonical_labels("action", actions, log.row_count)
    offsets = log.episode_offsets
    columns.check_offsets("episode_offsets", offsets, log.row_count, "rows")
    refuse_where(
        "episode_offsets",
        log.episode_count,
        lambda part: offsets[1:][part] == offsets[part],
        lambda episode: f"episode {episode} has no rows",
    )

    def step(row: int) -> str:
        episode = owner(offsets, row)
        return f"episode {episode}, step {row - offsets[episode]}"

    def state(index: int) -> str:
        return "no logged state" if index == NOT_LOGGED else f"state {quoted(states.text(index))}"

    def move(row: int) -> str:
        action = quoted(actions.text(log.actions[row]))
        return f"{step(row)} ({state(log.states[row])}, action {action})"

    columns.check_range("states", log.states, len(states), "state", step)
    columns.check_range("actions", log.actions, len(actions), "action", step)
    columns.check_range("next_states", log.next_states, len(states), "next state", move, NOT_LOGGED)
    columns.check_rewards("rewards", log.rewards, move)
    refuse_marked(
        "terminated",
        _before_last_rows(log, lambda first, last: log.terminated[first:last]),
        lambda row: f"{move(row)} is terminated, but the episode goes on",
    )
    refuse_marked(
        "next_states",
        _before_last_rows(
            log, lambda first, last: log.next_states[first:last] != log.states[first + 1 : last + 1]
        ),
        lambda row: (
            f"{move(row)} leads to {state(log.next_states[row])}, "
            f"but the next step is in {state(log.states[row + 1])}"
        ),
    )
    return log, states, actions


def _typed(arrays: ExperienceArrays) -> ExperienceArrays:
    states = columns.indices("states", arrays.states)
    rows = len(states)
    if not rows:
        raise invalid("states", "the log has no rows")
    return ExperienceArrays(
        columns.indices("episode_offsets", arrays.episode_offsets),
        states,
        columns.indices("actions", arrays.actions, rows),
        columns.floats("rewards", arrays.rewards, rows),
        columns.indices("next_states", arrays.next_states, rows),
        columns.flags("terminated", arrays.terminated, rows),
    )


def _before_last_rows(
    log: ExperienceArrays, mark: Callable[[int, int], Flags]
) -> Iterator[tuple[int, Flags]]:
    """What `mark` finds in a range of rows, leaving out each episode's last row."""
    for _, offsets in run_blocks(log.episode_offsets):
        first, last = int(offsets[0]), int(offsets[-1]) - 1
        marks = np.append(mark(first, last), False)
        marks[offsets[1:] - first - 1] = False
        yield first, marks
