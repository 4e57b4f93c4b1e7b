"""Models from a transition array for every state and action, as pymdptoolbox and QuantEcon have."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mdpserve.arrays import Floats
from mdpserve.building.declarations import Declarations
from mdpserve.building.matrices import SparseRows, is_sparse
from mdpserve.building.pairs import arrays_from_pairs, model_from_pairs
from mdpserve.building.values import as_array, named, offsets_of
from mdpserve.labels import Key, shown
from mdpserve.model import Model
from mdpserve.validation.faults import invalid

ACTION_FIRST = "action,state,next_state"
STATE_FIRST = "state,action,next_state"


def model_from_matrices(
    transitions: Any,
    rewards: Any,
    axes: str,
    states: Iterable[Key] | None,
    actions: Iterable[Key] | None,
    declared: Declarations,
    *,
    unavailable_reward: float | None = None,
) -> Model:
    """As `Model.from_matrices`. Pairs that pay `unavailable_reward` are left out."""
    axes = str(axes).replace(" ", "")
    if axes not in (ACTION_FIRST, STATE_FIRST):
        raise invalid("axes", f"axes is '{shown(axes)}'; use '{ACTION_FIRST}' or '{STATE_FIRST}'")
    matrices = _by_action("transitions", transitions, axes)
    blocks = [SparseRows.of("transitions", matrix) for matrix in matrices]
    action_count, state_count = len(blocks), blocks[0].width
    for action, block in enumerate(blocks):
        if block.shape != (state_count, state_count):
            raise invalid(
                "transitions",
                f"read along the axes {axes}, action {action} has a {block.shape[0]} × "
                f"{block.width} matrix where {state_count} × {state_count} is needed",
            )
    pair_rewards, transition_rewards = _rewards(rewards, blocks, axes)
    available = None
    if unavailable_reward is not None and pair_rewards is not None:
        available = pair_rewards != unavailable_reward
    stacked = SparseRows(
        offsets_of(np.concatenate([np.diff(block.offsets) for block in blocks])),
        np.concatenate([block.columns for block in blocks]),
        np.concatenate([block.values for block in blocks]),
        state_count,
    )
    del blocks
    action_of, state_of = np.indices((action_count, state_count), np.int32).reshape(2, -1)
    arrays = arrays_from_pairs(
        state_of, action_of, stacked, pair_rewards, transition_rewards, available
    )
    labels = named("state", states, state_count), named("action", actions, action_count)
    return declared.model(arrays, *labels)


def _is_list_of_matrices(values: Any) -> bool:
    is_list = isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
    )
    return is_list and any(getattr(item, "ndim", 0) == 2 for item in values)


def _by_action(field: str, values: Any, axes: str) -> list[Any]:
    """One states × states matrix for each action."""
    if axes == ACTION_FIRST and _is_list_of_matrices(values):
        return list(values)
    if is_sparse(values):
        raise invalid(field, f"{field} is one sparse matrix; give a list with one for each action")
    array = as_array(field, values)
    if array.ndim != 3 or not array.size:
        raise invalid(field, f"{field} has shape {array.shape}; it needs the axes {axes}")
    return list(array if axes == ACTION_FIRST else array.swapaxes(0, 1))


def _rewards(
    rewards: Any, blocks: list[SparseRows], axes: str
) -> tuple[Floats | None, Floats | None]:
    """Either each pair's reward or each transition's, with the actions outermost."""
    action_count, state_count = len(blocks), blocks[0].width
    if not _is_list_of_matrices(rewards):
        rewards = as_array("rewards", rewards.toarray() if is_sparse(rewards) else rewards)
        if rewards.shape == (state_count,):
            return np.tile(rewards.astype(np.float64), action_count), None
        if rewards.shape == (state_count, action_count):
            return rewards.T.astype(np.float64).ravel(), None
        if rewards.ndim != 3:
            raise invalid(
                "rewards",
                f"rewards has shape {rewards.shape}; it needs ({state_count},) by state, "
                f"({state_count}, {action_count}) by state and action, or that of the transitions",
            )
    matrices = _by_action("rewards", rewards, axes)
    if len(matrices) != action_count:
        raise invalid("rewards", f"rewards has {len(matrices)} actions, not {action_count}")
    entries = [b.entries_of("rewards", m) for b, m in zip(blocks, matrices, strict=True)]
    return None, np.concatenate(entries)


def model_from_quantecon(
    rewards: Any,
    transitions: Any,
    state_indices: Any,
    action_indices: Any,
    states: Iterable[Key] | None,
    actions: Iterable[Key] | None,
    declared: Declarations,
) -> Model:
    """As `Model.from_quantecon`."""
    if transitions is None:
        if not hasattr(rewards, "Q"):
            raise invalid("transitions", "give a DiscreteDP, or both its R and its Q")
        problem = rewards
        rewards, transitions = problem.R, problem.Q
        state_indices, action_indices = problem.s_indices, problem.a_indices
    # QuantEcon has no terminal states, so a state without actions is a mistake unless declared.
    declared = replace(declared, terminal=declared.terminal or [])
    rest = states, actions, declared
    if state_indices is None and action_indices is None:
        return model_from_matrices(
            transitions, rewards, STATE_FIRST, *rest, unavailable_reward=-np.inf
        )
    if not isinstance(state_indices, Iterable) or not isinstance(action_indices, Iterable):
        raise invalid("s_indices", "s_indices and a_indices must both be arrays; beta is not taken")
    return model_from_pairs(
        state_indices, action_indices, transitions, rewards, *rest, unavailable_reward=-np.inf
    )
