"""Models from one row for each outcome."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices, ModelArrays
from mdpserve.building.declarations import Declarations
from mdpserve.building.values import as_flags, as_floats, indexed, iterable, stable_order
from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels, encode, quoted, shown
from mdpserve.model import Model
from mdpserve.validation.faults import invalid, refuse


def model_from_rows(rows: Iterable[Sequence[Any]], declared: Declarations) -> Model:
    """From tuples whose labels are Python keys."""
    table = [_text_row(index, row) for index, row in enumerate(iterable("rows", rows))]
    if not table:
        raise invalid("transitions", "the model has no transitions")
    return model_from_text_rows(*zip(*table, strict=True), **vars(declared))


def _text_row(index: int, row: Any) -> tuple[Any, ...]:
    if isinstance(row, dict):  # unpacking it would give its keys
        raise invalid(
            "transitions",
            f"row {index} is a dict, not a tuple; for named columns, give Model.from_frame a frame",
        )
    try:
        state, action, next_state, probability, reward, *rest = row
        (terminated,) = rest or [False]
    except (TypeError, ValueError):
        raise invalid(
            "transitions",
            f"row {index} is {shown(repr(row))}; a row is (state, action, next_state, probability, "
            "reward), with terminated as an optional sixth item",
        ) from None
    try:
        next_text = "" if next_state is None else encode(next_state)
        return encode(state), encode(action), next_text, probability, reward, terminated
    except InvalidInput as error:
        raise invalid("transitions", f"row {index}: {error}") from None


def model_from_text_rows(
    states: Sequence[str],
    actions: Sequence[str],
    next_states: Sequence[str],
    probabilities: Sequence[float],
    rewards: Sequence[float],
    terminated: Sequence[bool] | None,
    *,
    terminal: Sequence[str] | None = None,
    start: Mapping[str, float] | None = None,
    state_rewards: Mapping[str, float] | None = None,
    state_order: Sequence[str] = (),
    action_order: Sequence[str] = (),
) -> Model:
    """From columns whose labels are texts. A terminated outcome may leave its next state empty."""

    def place(row: int) -> str:
        return f"row {row} (state {quoted(states[row])}, action {quoted(actions[row])})"

    if not len(states):
        raise invalid("transitions", "the model has no transitions")
    others = [actions, next_states, probabilities, rewards, terminated]
    if any(column is not None and len(column) != len(states) for column in others):
        raise invalid("transitions", "the columns of the transitions differ in length")
    ends = None if terminated is None else as_flags("terminated", terminated, place)
    if ends is not None and "" in next_states:
        next_states = [
            state if ended and not target else target
            for state, target, ended in zip(states, next_states, ends, strict=True)
        ]
    for field, column in ("state", states), ("action", actions), ("next_state", next_states):
        if "" in column:
            empty = [f"{place(i)}: {field} is empty" for i, text in enumerate(column) if not text]
            refuse("transitions", empty, str)

    state_labels, (sources, targets) = indexed("state", [states, next_states], state_order)
    action_labels, (choices,) = indexed("action", [actions], action_order)
    arrays = arrays_from_rows(
        sources,
        choices,
        targets,
        as_floats("probability", probabilities, place),
        as_floats("reward", rewards, place),
        ends,
        state_labels,
        action_labels,
    )
    return Declarations(terminal, start, state_rewards).model(arrays, state_labels, action_labels)


def arrays_from_rows(
    sources: Indices,
    choices: Indices,
    targets: Indices,
    probabilities: Floats,
    rewards: Floats,
    terminated: Flags | None,
    states: Labels,
    actions: Labels,
) -> ModelArrays:
    """Group rows of indices by (state, action), keeping the order within each pair."""
    keys = sources.astype(np.int64) * len(actions) + choices
    if (keys[1:] < keys[:-1]).any():
        order = stable_order(keys)
        keys, targets = keys[order], targets[order]
        probabilities, rewards = probabilities[order], rewards[order]
        terminated = None if terminated is None else terminated[order]
    transition_offsets = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    pair_states, pair_actions = np.divmod(keys[transition_offsets[:-1]], len(actions))
    return ModelArrays(
        np.searchsorted(pair_states, np.arange(len(states) + 1)).astype(np.int32),
        pair_actions.astype(np.int32),
        transition_offsets.astype(np.int32),
        targets,
        probabilities,
        terminated,
        transition_rewards=rewards,
    )
