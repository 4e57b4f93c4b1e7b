"""What a model or a log holds, as plain values for a person to look over or a program to print."""

from itertools import islice
from typing import Any

import numpy as np

from mdpserve.arrays import NOT_LOGGED, owners
from mdpserve.experience import Experience
from mdpserve.labels import quoted
from mdpserve.model import Model
from mdpserve.validation.slips import lookalikes

MAX_EXAMPLES = 10


def model_summary(model: Model) -> dict[str, Any]:
    arrays = model.arrays
    terminal = np.flatnonzero(np.diff(arrays.pair_offsets) == 0)
    rewards = np.zeros(arrays.pair_count) if arrays.pair_rewards is None else arrays.pair_rewards
    if arrays.state_rewards is not None:
        rewards = rewards + arrays.state_rewards[owners(arrays.pair_offsets)]
    lowest = highest = rewards
    if arrays.transition_rewards is not None:
        starts = arrays.transition_offsets[:-1]
        lowest = rewards + np.minimum.reduceat(arrays.transition_rewards, starts)
        highest = rewards + np.maximum.reduceat(arrays.transition_rewards, starts)
    final = np.zeros(0) if arrays.state_rewards is None else arrays.state_rewards[terminal]
    return {
        **_identity(model),
        "pairs": arrays.pair_count,
        "transitions": arrays.transition_count,
        "terminal_states": len(terminal),
        "terminal_examples": [model.states.text(state) for state in terminal[:MAX_EXAMPLES]],
        "terminals_inferred": model.terminals_inferred,
        "terminating_transitions": _count(arrays.terminated),
        "start_states": _count(arrays.start),
        "min_reward": float(final.min(initial=lowest.min())),
        "max_reward": float(final.max(initial=highest.max())),
        "size_bytes": model.nbytes,
        "notes": _notes(model),
    }


def experience_summary(log: Experience) -> dict[str, Any]:
    arrays = log.arrays
    terminated = _count(arrays.terminated)
    pairs = np.sort(arrays.states.astype(np.int64) * len(log.actions) + arrays.actions)
    return {
        **_identity(log),
        "rows": arrays.row_count,
        "episodes": arrays.episode_count,
        "terminated_episodes": terminated,
        "truncated_episodes": arrays.episode_count - terminated,
        "longest_episode": int(np.diff(arrays.episode_offsets).max()),
        "pairs_seen": 1 + _count(np.diff(pairs)),
        "states_never_acting": len(log.states) - _count(np.bincount(arrays.states)),
        "rows_without_next_state": _count((arrays.next_states == NOT_LOGGED) & ~arrays.terminated),
        "min_reward": float(arrays.rewards.min()),
        "max_reward": float(arrays.rewards.max()),
        "size_bytes": log.nbytes,
        "notes": _notes(log),
    }


def _identity(content: Model | Experience) -> dict[str, Any]:
    counts = {"states": len(content.states), "actions": len(content.actions)}
    return {"kind": content.kind, "id": content.id, **counts}


def _count(values: Any) -> int:
    return 0 if values is None else int(np.count_nonzero(values))


def _notes(content: Model | Experience) -> list[str]:
    return [
        f"{quoted(labels.text(one))} and {quoted(labels.text(other))} look alike, "
        f"but are different {noun}"
        for noun, labels in (("states", content.states), ("actions", content.actions))
        for one, other in islice(lookalikes(labels), MAX_EXAMPLES)
    ]
