"""Plain-Python views of models and logs, and a solver that shares no code with the product."""

from collections import Counter
from itertools import pairwise

import numpy as np


def outcomes(model):
    """Every (state, action, next_state, probability, reward, terminated), in the model's order."""
    a, states = model.arrays, list(model.states)
    rows = []
    for state, pairs in enumerate(pairwise(a.pair_offsets)):
        for pair in range(*pairs):
            for t in range(a.transition_offsets[pair], a.transition_offsets[pair + 1]):
                parts = (a.state_rewards, state), (a.pair_rewards, pair), (a.transition_rewards, t)
                reward = sum(float(values[i]) for values, i in parts if values is not None)
                ends = a.terminated is not None and bool(a.terminated[t])
                labels = (
                    states[state],
                    model.actions[a.pair_actions[pair]],
                    states[a.next_states[t]],
                )
                rows.append((*labels, float(a.probabilities[t]), reward, ends))
    return rows


def same_outcomes(one, other):
    return Counter(outcomes(one)) == Counter(outcomes(other))


def episodes(log):
    """For each episode, its (state, action, reward, next_state or None, terminated)."""
    a = log.arrays
    steps = [
        (log.states[s], log.actions[move], float(r), None if to < 0 else log.states[to], bool(end))
        for s, move, r, to, end in zip(
            a.states, a.actions, a.rewards, a.next_states, a.terminated, strict=True
        )
    ]
    return [steps[first:stop] for first, stop in pairwise(a.episode_offsets)]


def utilities(model, discount, sweeps=500):
    a = model.arrays
    acting = np.flatnonzero(np.diff(a.pair_offsets))
    goes_on = 1 if a.terminated is None else ~a.terminated
    state_rewards, pair_rewards, transition_rewards = (
        0 if r is None else r for r in (a.state_rewards, a.pair_rewards, a.transition_rewards)
    )
    values = np.zeros(a.state_count)
    for _ in range(sweeps):
        returns = transition_rewards + discount * goes_on * values[a.next_states]
        q = pair_rewards + np.add.reduceat(a.probabilities * returns, a.transition_offsets[:-1])
        values = np.zeros(a.state_count) + state_rewards
        values[acting] += np.maximum.reduceat(q, a.pair_offsets[acting])
    return dict(zip(model.states, values, strict=True))
