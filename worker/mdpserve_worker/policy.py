"""A policy given as input, and how it lines up with a model's pairs."""

from dataclasses import dataclass

import numpy as np

from mdpserve.arrays import Floats, Indices, owners
from mdpserve_worker.engine import TaskError


@dataclass(frozen=True, eq=False)
class Policy:
    """K choices: in `states[k]`, take `actions[k]` with chance `probabilities[k]`.

    Choices are sorted by state and action, chances are positive and sum to 1 in each state, and a
    state may have no choice. A plan that changes with time is a sequence of these, one per step.
    """

    states: Indices  # [K]
    actions: Indices  # [K]
    probabilities: Floats  # [K]

    @classmethod
    def deterministic(cls, actions: Indices) -> "Policy":
        """From an action index for each state, negative where there is none."""
        states = np.flatnonzero(actions >= 0).astype(np.int32)
        return cls(states, actions[states], np.ones(len(states)))

    @classmethod
    def of_weights(cls, pair_states: Indices, pair_actions: Indices, weights: Floats) -> "Policy":
        """From each pair's chance."""
        taken = weights > 0
        return cls(pair_states[taken], pair_actions[taken], weights[taken])

    def pairs(self, pair_offsets: Indices, pair_actions: Indices) -> Indices:
        """[K] the pair of each choice, or -1 where the state has no such action."""
        if not len(pair_actions):
            return np.full(len(self.states), -1, np.int32)
        first, end = pair_offsets[self.states], pair_offsets[self.states + 1]
        # Most models give each state the actions 0, 1, 2..., which needs no search.
        found: Indices = np.minimum(first + self.actions, len(pair_actions) - 1)
        if not ((found < end) & (pair_actions[found] == self.actions)).all():
            keys = owners(pair_offsets).astype(np.int64) << 32 | pair_actions
            wanted = self.states.astype(np.int64) << 32 | self.actions
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1).astype(np.int32)
            found[keys[found] != wanted] = -1
        return found

    def completed(
        self, pair_offsets: Indices, pair_actions: Indices
    ) -> tuple[Indices, Indices, Floats]:
        """The states, pairs and chances of its choices, and of the states that have no choice."""
        pairs = self.pairs(pair_offsets, pair_actions)
        if (pairs < 0).any():
            k = int(np.argmax(pairs < 0))
            raise TaskError(
                "the policy takes action {action} in state {state}, which has no such action",
                state=int(self.states[k]),
                action=int(self.actions[k]),
            )
        undecided = np.diff(pair_offsets)
        undecided[self.states] = 0
        if (undecided > 1).any():
            raise TaskError(
                "the policy does not say what to do in state {state}, which has several actions",
                state=int(np.argmax(undecided > 1)),
            )
        forced = np.flatnonzero(undecided).astype(np.int32)
        chances = np.append(self.probabilities, np.ones(len(forced)))
        return np.append(self.states, forced), np.append(pairs, pair_offsets[forced]), chances

    def pair_weights(self, pair_offsets: Indices, pair_actions: Indices) -> Floats:
        """[P] each pair's chance."""
        _, pairs, chances = self.completed(pair_offsets, pair_actions)
        weights = np.zeros(len(pair_actions))
        weights[pairs] = chances
        return weights

    @property
    def is_stochastic(self) -> bool:
        return bool((self.probabilities < 1).any())


NO_CHOICES = Policy.deterministic(np.empty(0, np.int32))
"""Enough for a Markov reward process, which has one action in each state."""
