"""Loads or compiles every kernel before a worker takes jobs."""

import numpy as np

from mdpserve.arrays import ModelArrays
from mdpserve_worker.planning.evaluate import evaluate
from mdpserve_worker.planning.linear.equations import SMALL
from mdpserve_worker.planning.locality import nearness_order
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.settings import Criterion, EvaluateSettings, SolveSettings
from mdpserve_worker.planning.solve import solve
from mdpserve_worker.policy import Policy


def warm() -> None:
    """Run jobs that between them call every kernel, and are too small to start a thread."""
    short, long = _corridor(3), _corridor(2 * SMALL)
    total = Criterion(discount=1)
    for method in ("value_iteration", "policy_search"):
        solve(short, SolveSettings(criterion=total, method=method))
    for criterion in (Criterion(discount=0.999), total, Criterion(average=True)):
        solve(long, SolveSettings(criterion=criterion))
    nearness_order(Problem.of(short, total))
    states = np.arange(3, dtype=np.int32).repeat(2)
    coin_toss = Policy(states, short.pair_actions, np.full(6, 0.5))
    evaluate(short, [coin_toss], EvaluateSettings(criterion=total))


def _corridor(length: int) -> ModelArrays:
    """In each state, wait for nothing or stagger along. The far end is a prize."""
    here = np.arange(length, dtype=np.int32)
    next_states = np.column_stack([here, np.maximum(here - 1, 0), here + 1]).ravel()
    return ModelArrays(
        pair_offsets=np.append(2 * here, [2 * length] * 2).astype(np.int32),
        pair_actions=np.tile(np.arange(2, dtype=np.int32), length),
        transition_offsets=np.append(0, np.tile([1, 2], length).cumsum()).astype(np.int32),
        next_states=next_states,
        probabilities=np.tile([1.0, 0.5, 0.5], length),
        transition_rewards=1.0 * (next_states == length),
    )
