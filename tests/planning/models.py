"""Builds the engine's arrays from labelled rows, and runs it with options as the SDK names them."""

import csv
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import ModelArrays
from mdpserve_worker.planning import evaluate as evaluation
from mdpserve_worker.planning import solve as solving
from mdpserve_worker.planning.settings import (
    SOLVE_METHODS,
    Criterion,
    EvaluateSettings,
    SolveSettings,
)
from mdpserve_worker.policy import Policy
from tests.reference import model_file


class Labelled(NamedTuple):
    arrays: ModelArrays
    states: dict
    actions: dict

    def action(self, policy, state):
        return list(self.actions)[policy[self.states[state]]]

    def policy(self, choices):
        """From {state: action} or {state: {action: chance}}."""
        entries = sorted(
            (self.states[state], self.actions[action], chance)
            for state, choice in choices.items()
            for action, chance in (choice if isinstance(choice, dict) else {choice: 1}).items()
        )
        states, actions, chances = zip(*entries, strict=True)
        return Policy(np.int32(states), np.int32(actions), np.float64(chances))


def from_rows(rows, **extras):
    """Rows are (state, action, next state, probability, reward), and perhaps terminated."""
    states = numbered([row[0] for row in rows] + [row[2] for row in rows])
    actions = numbered(row[1] for row in rows)
    rows = sorted(rows, key=lambda row: (states[row[0]], actions[row[1]]))
    keys = [(states[row[0]], actions[row[1]]) for row in rows]
    pairs, firsts, pair_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    chances = np.array([float(row[3]) for row in rows])
    terminated = np.array([len(row) > 5 and row[5] for row in rows])
    arrays = ModelArrays(
        pair_offsets=np.searchsorted(pairs[:, 0], np.arange(len(states) + 1)).astype(np.int32),
        pair_actions=pairs[:, 1].astype(np.int32),
        transition_offsets=np.append(firsts, len(rows)).astype(np.int32),
        next_states=np.int32([states[row[2]] for row in rows]),
        probabilities=chances / np.bincount(pair_of, chances)[pair_of],
        transition_rewards=np.array([float(row[4]) for row in rows]),
        terminated=terminated if terminated.any() else None,
        **{name: np.float64([of.get(s, 0) for s in states]) for name, of in extras.items()},
    )
    return Labelled(arrays, states, actions)


def from_tables(successors, chances, rewards, terminal_count=0):
    """From arrays by [state, action, outcome], and rewards by [state, action]."""
    states, actions, outcomes = successors.shape
    offsets = np.minimum(np.arange(states + terminal_count + 1), states) * actions
    return ModelArrays(
        pair_offsets=offsets.astype(np.int32),
        pair_actions=np.tile(np.arange(actions, dtype=np.int32), states),
        transition_offsets=np.arange(states * actions + 1, dtype=np.int32) * outcomes,
        next_states=successors.astype(np.int32).ravel(),
        probabilities=np.broadcast_to(chances, successors.shape).flatten(),
        pair_rewards=np.broadcast_to(rewards, (states, actions)).astype(float).flatten(),
    )


def numbered(labels):
    return {label: index for index, label in enumerate(dict.fromkeys(labels))}


def case_rows(name):
    with model_file(name).open() as file:
        return list(csv.reader(file))[1:]


def methods_for(options):
    kind = Criterion(**options).kind
    return [name for name, abilities in SOLVE_METHODS.items() if kind in abilities.criteria]


def solve(model, **options):
    settings = _settings(SolveSettings, options)
    return solving.solve(getattr(model, "arrays", model), settings, **options)


def evaluate(model, *policies, **options):
    settings = _settings(EvaluateSettings, options)
    return evaluation.evaluate(getattr(model, "arrays", model), policies, settings, **options)


def _settings(kind, options):
    def take(*names):
        return {name: options.pop(name) for name in names if name in options}

    criterion = Criterion(**take("discount", "horizon", "average", "minimize"))
    return kind(criterion=criterion, **take("method", "tolerance", "max_iterations"))
