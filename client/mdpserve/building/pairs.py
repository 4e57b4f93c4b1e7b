"""Models from one sparse row for each (state, action) pair."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, Indices, ModelArrays
from mdpserve.building.declarations import Declarations
from mdpserve.building.matrices import SparseRows, is_sparse
from mdpserve.building.values import as_array, iterable, named
from mdpserve.labels import Key, Labels, encode
from mdpserve.model import Model
from mdpserve.validation import columns
from mdpserve.validation.faults import invalid


def model_from_pairs(
    state: Any,
    action: Any,
    transitions: Any,
    reward: Any,
    states: Iterable[Key] | None,
    actions: Iterable[Key] | None,
    declared: Declarations,
    *,
    unavailable_reward: float | None = None,
) -> Model:
    """As `Model.from_pairs`. Pairs that pay `unavailable_reward` are left out."""
    rows = SparseRows.of("transitions", transitions)
    pairs, width = rows.shape
    if not pairs:
        raise invalid("transitions", "the model has no transitions")
    state = columns.indices("state", as_array("state", state, "iu"), pairs)
    action = columns.indices("action", as_array("action", action, "iu"), pairs)
    state_labels = named("state", states, width)
    action_count = max(0, int(action.max())) + 1
    action_labels = Labels(
        action_count if actions is None else map(encode, iterable("actions", actions))
    )
    columns.check_range("state", state, width, "state", "row {}".format)
    columns.check_range("action", action, len(action_labels), "action", "row {}".format)

    pair_rewards = transition_rewards = available = None
    if is_sparse(reward) or (reward := as_array("reward", reward)).ndim == 2:
        if reward.shape == (pairs, 1):
            pair_rewards = as_array("reward", reward.toarray() if is_sparse(reward) else reward)
            pair_rewards = pair_rewards.astype(np.float64).ravel()
        else:
            transition_rewards = rows.entries_of("reward", reward)
    else:
        pair_rewards = columns.floats("reward", reward.astype(np.float64), pairs)
    if unavailable_reward is not None and pair_rewards is not None:
        available = pair_rewards != unavailable_reward
    arrays = arrays_from_pairs(state, action, rows, pair_rewards, transition_rewards, available)
    return declared.model(arrays, state_labels, action_labels)


def arrays_from_pairs(
    state: Indices,
    action: Indices,
    rows: SparseRows,
    pair_rewards: Floats | None,
    transition_rewards: Floats | None,
    available: NDArray[np.bool_] | None = None,
) -> ModelArrays:
    """Put the available pairs in order of state and action."""
    offsets, next_states, probabilities = rows.offsets, rows.columns, rows.values
    in_order = (state[1:] > state[:-1]) | ((state[1:] == state[:-1]) & (action[1:] > action[:-1]))
    if in_order.all() and (available is None or available.all()):
        action = action.copy()
    else:
        order = np.lexsort((action, state))
        if available is not None:
            order = order[available[order]]
        offsets, entries = rows.positions(order)
        state, action = state[order], action[order]
        next_states, probabilities = next_states[entries], probabilities[entries]
        pair_rewards = None if pair_rewards is None else pair_rewards[order]
        transition_rewards = None if transition_rewards is None else transition_rewards[entries]
    return ModelArrays(
        np.searchsorted(state, np.arange(rows.width + 1, dtype=np.int32)).astype(np.int32),
        action,
        offsets,
        next_states,
        probabilities,
        pair_rewards=pair_rewards,
        transition_rewards=transition_rewards,
    )
