"""Small models and tasks that the service's tests share."""

from itertools import count

import numpy as np

import mdpserve as ms
from benchmarks.workloads import WORKLOADS
from tests.reference import model_file

MACHINE = [
    ("good", "run", "good", 0.8, 10),
    ("good", "run", "worn", 0.2, 10),
    ("worn", "run", "worn", 0.5, 4),
    ("worn", "run", "scrap", 0.5, 4),
    ("worn", "repair", "good", 1.0, -5),
]
_serial = count(1)


def machine():
    return ms.Model.from_transitions(MACHINE)


def case(name):
    return ms.Model.read(model_file(name))


def unseen():
    """A model that no other test has sent, and its one state's utility at discount 0.5."""
    reward = next(_serial) + 0.25
    return ms.Model.from_transitions([("only", "stay", "only", 1, reward)]), 2 * reward


def workload(name, scale, seed=0):
    built = WORKLOADS[name](scale, seed)
    return built, ms.Model.from_pairs(built.state, built.action, built.transitions, built.reward)


def ring(states=50):
    """Mixes so slowly that value iteration near discount 1 runs until it is stopped."""
    rewards = np.random.default_rng(0).random(states)
    return ms.Model.from_transitions(
        (s, "on", (s + 1) % states, 1, rewards[s]) for s in range(states)
    )


def endless_plan(**options):
    return ms.Solve(ring(), discount=1 - 1e-9, method="value_iteration", cache=False, **options)


def endless_learning(seed=1, **options):
    return ms.Learn(
        machine(), method="q_learning", steps=10**14, seed=seed, discount=0.9, **options
    )


def steady_learning():
    """Lasts some seconds, which is long enough to checkpoint and be disturbed."""
    options = {"method": "q_learning", "seed": 7, "discount": 0.9, "cache": False}
    return ms.Learn(machine(), steps=4 * 10**8, **options)
