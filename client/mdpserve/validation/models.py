"""Checking a model's arrays and bringing them to the one form that is hashed and solved.

Arrays that are already canonical are neither copied nor written to.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices, ModelArrays
from mdpserve.labels import Labels, quoted
from mdpserve.validation import columns
from mdpserve.validation.faults import (
    invalid,
    number,
    owner,
    refuse_marked,
    refuse_where,
    run_blocks,
)

SUM_TOLERANCE = 1e-5 + 1e-12  # the slack lets in three times 0.33333
EPSILON = 2.0**-52


def canonical_model(
    arrays: ModelArrays, states: Labels, actions: Labels
) -> tuple[ModelArrays, Labels, Labels]:
    """Raise InvalidInput, or return a model that this function would leave as it is."""
    arrays = _typed(arrays, len(states))
    states = columns.canonical_labels("state", states, arrays.state_count)
    actions = columns.canonical_labels("action", actions, arrays.pair_count)
    places = _Places(arrays, states, actions)
    _check_structure(arrays, places)
    arrays = _with_checked_rewards(arrays, places)
    arrays = _without_impossible_outcomes(arrays, places)
    arrays = _normalised(arrays, places)
    arrays = _with_simplest_rewards(arrays, places)
    if arrays.terminated is not None and not arrays.terminated.any():
        arrays = replace(arrays, terminated=None)
    if arrays.start is not None:
        arrays = replace(arrays, start=_canonical_start(arrays.start, places))
    return arrays, states, actions


class _Places:
    """Puts an index into words, for messages."""

    def __init__(self, arrays: ModelArrays, states: Labels, actions: Labels) -> None:
        self.arrays, self.states, self.actions = arrays, states, actions

    def state(self, state: int) -> str:
        return f"state {quoted(self.states.text(state))}"

    def state_of_pair(self, pair: int) -> str:
        return self.state(owner(self.arrays.pair_offsets, pair))

    def pair(self, pair: int) -> str:
        action = self.actions.text(self.arrays.pair_actions[pair])
        return f"{self.state_of_pair(pair)}, action {quoted(action)}"

    def pair_of_transition(self, transition: int) -> str:
        return self.pair(owner(self.arrays.transition_offsets, transition))

    def transition(self, transition: int) -> str:
        next_state = self.state(self.arrays.next_states[transition])
        return f"{self.pair_of_transition(transition)}, next {next_state}"


def _typed(arrays: ModelArrays, states: int) -> ModelArrays:
    pair_actions = columns.indices("pair_actions", arrays.pair_actions)
    next_states = columns.indices("next_states", arrays.next_states)
    pairs, transitions = len(pair_actions), len(next_states)
    if not pairs or not transitions:
        raise invalid("transitions", "the model has no transitions")

    def optional(field: str, length: int) -> Floats | None:
        values = getattr(arrays, field)
        return None if values is None else columns.floats(field, values, length)

    ends = arrays.terminated
    return ModelArrays(
        columns.indices("pair_offsets", arrays.pair_offsets, states + 1),
        pair_actions,
        columns.indices("transition_offsets", arrays.transition_offsets, pairs + 1),
        next_states,
        columns.floats("probabilities", arrays.probabilities, transitions),
        None if ends is None else columns.flags("terminated", ends, transitions),
        optional("state_rewards", states),
        optional("pair_rewards", pairs),
        optional("transition_rewards", transitions),
        optional("start", states),
    )


def _check_structure(arrays: ModelArrays, places: _Places) -> None:
    columns.check_offsets("pair_offsets", arrays.pair_offsets, arrays.pair_count, "pairs")
    columns.check_offsets(
        "transition_offsets", arrays.transition_offsets, arrays.transition_count, "transitions"
    )
    columns.check_range(
        "pair_actions", arrays.pair_actions, len(places.actions), "action", places.state_of_pair
    )
    refuse_marked(
        "pair_actions",
        _actions_out_of_order(arrays),
        lambda pair: (
            f"{places.pair(pair)} is listed twice"
            if arrays.pair_actions[pair] == arrays.pair_actions[pair - 1]
            else f"{places.pair(pair)} is out of order; a state's action indices must ascend"
        ),
    )
    columns.check_range(
        "next_states",
        arrays.next_states,
        arrays.state_count,
        "next state",
        places.pair_of_transition,
    )


def _actions_out_of_order(arrays: ModelArrays) -> Iterator[tuple[int, Flags]]:
    for _, offsets in run_blocks(arrays.pair_offsets):
        first = int(offsets[0])
        actions = arrays.pair_actions[first : offsets[-1]]
        marks = np.zeros(len(actions) + 1, np.bool_)
        np.less_equal(actions[1:], actions[:-1], out=marks[1:-1])
        marks[offsets - first] = False
        yield first, marks


def _with_checked_rewards(arrays: ModelArrays, places: _Places) -> ModelArrays:
    for field, place in (
        ("state_rewards", places.state),
        ("pair_rewards", places.pair),
        ("transition_rewards", places.transition),
    ):
        rewards = getattr(arrays, field)
        if rewards is not None and not columns.check_rewards(field, rewards, place):
            arrays = replace(arrays, **{field: None})  # type: ignore[arg-type]
    return arrays


def _without_impossible_outcomes(arrays: ModelArrays, places: _Places) -> ModelArrays:
    probabilities = arrays.probabilities
    if np.minimum.reduce(probabilities) > 0:
        return arrays
    refuse_where(
        "probabilities",
        len(probabilities),
        lambda part: ~(probabilities[part] >= 0),
        lambda i: f"{places.transition(i)}: {probability_fault(probabilities[i])}",
    )
    possible = probabilities > 0
    dropped_before = np.searchsorted(np.flatnonzero(~possible), arrays.transition_offsets)
    terminated, rewards = arrays.terminated, arrays.transition_rewards
    return replace(
        arrays,
        transition_offsets=(arrays.transition_offsets - dropped_before).astype(np.int32),
        next_states=arrays.next_states[possible],
        probabilities=probabilities[possible],
        terminated=None if terminated is None else terminated[possible],
        transition_rewards=None if rewards is None else rewards[possible],
    )


def probability_fault(probability: float) -> str:
    return f"the probability is {number(probability)}; it must be from 0 to 1"


def _row_sums(probabilities: Floats, offsets: Indices) -> tuple[Floats, Indices]:
    """The sum and the length of each row."""
    starts = offsets[:-1]
    lengths = offsets[1:] - starts
    if np.count_nonzero(lengths) == len(lengths):
        return np.add.reduceat(probabilities[: offsets[-1]], starts), lengths
    sums = np.zeros(len(lengths))  # reduceat would give an empty row its neighbour's first value
    sums[lengths > 0] = np.add.reduceat(probabilities[: offsets[-1]], starts[lengths > 0])
    return sums, lengths


@np.errstate(over="ignore")
def _normalised(arrays: ModelArrays, places: _Places) -> ModelArrays:
    given = probabilities = arrays.probabilities
    for _, offsets in run_blocks(arrays.transition_offsets):
        sums, lengths = _row_sums(given, offsets)
        drift = np.abs(sums - 1)
        # Dividing by the sum leaves less drift than this, so a second pass changes nothing.
        inexact = drift >= lengths * EPSILON
        if not np.count_nonzero(inexact):
            continue
        if drift.max() > SUM_TOLERANCE:
            _refuse_sums(arrays, places)
        if probabilities is given:
            probabilities = given.copy()
        probabilities[offsets[0] : offsets[-1]] /= np.repeat(np.where(inexact, sums, 1), lengths)
    return arrays if probabilities is given else replace(arrays, probabilities=probabilities)


def _refuse_sums(arrays: ModelArrays, places: _Places) -> None:
    def sums(offsets: Indices) -> Floats:
        return _row_sums(arrays.probabilities, offsets)[0]

    def describe(pair: int) -> str:
        total = sums(arrays.transition_offsets[pair : pair + 2])[0]
        return f"{places.pair(pair)}: the probabilities sum to {number(total)}, not 1"

    blocks = run_blocks(arrays.transition_offsets)
    marks = ((first, np.abs(sums(offsets) - 1) > SUM_TOLERANCE) for first, offsets in blocks)
    refuse_marked("probabilities", marks, describe)


def _with_simplest_rewards(arrays: ModelArrays, places: _Places) -> ModelArrays:
    """Turn rewards that never depend on the outcome into one reward for each pair."""
    rewards = arrays.transition_rewards
    if rewards is None:
        return arrays
    for _, offsets in run_blocks(arrays.transition_offsets):
        firsts = rewards.take(offsets[:-1]).repeat(offsets[1:] - offsets[:-1])
        if np.count_nonzero(rewards[offsets[0] : offsets[-1]] != firsts):
            return arrays
    merged = rewards[arrays.transition_offsets[:-1]]
    if arrays.pair_rewards is not None:
        merged += arrays.pair_rewards
    pays = columns.check_rewards("pair_rewards", merged, places.pair)
    return replace(arrays, pair_rewards=merged if pays else None, transition_rewards=None)


@np.errstate(over="ignore")
def _canonical_start(start: Floats, places: _Places) -> Floats:
    refuse_where(
        "start",
        len(start),
        lambda part: ~(start[part] >= 0),
        lambda state: f"start {places.state(state)}: {probability_fault(start[state])}",
    )
    total = float(start.sum())
    if abs(total - 1) > SUM_TOLERANCE:
        raise invalid("start", f"the start probabilities sum to {number(total)}, not 1")
    return start if abs(total - 1) < np.count_nonzero(start) * EPSILON else start / total
