"""Backward induction: one backup for each step of a finite horizon, last step first."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.engine import MAX_STEP_Q_ENTRIES, TaskError
from mdpserve_worker.planning.bellman import NOISE, Ceilings, backup
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress, largest
from mdpserve_worker.planning.proof import ROUND_UP
from mdpserve_worker.planning.rows import EPSILON, look_ahead

MAX_PLAN_ENTRIES = 1 << 29
"""Horizon × states. A plan of this size takes 6 GiB."""


class Plan(NamedTuple):
    values: Floats  # [H + 1, S]
    greedy: Indices  # [H, S] pairs
    q: Floats  # [H, P] or [1, P]
    error: float


def backward_induction(
    problem: Problem,
    horizon: int,
    final_values: Floats,
    terminal_values: Floats,
    progress: Progress,
    chain_at: Callable[[int], Problem] | None = None,
) -> Plan:
    """The optimal plan; or given each step's chain, its values and the plan greedy for them."""
    if horizon * problem.state_count > MAX_PLAN_ENTRIES:
        raise TaskError(
            f"a plan for {horizon} steps in {problem.state_count} states has more than "
            f"{MAX_PLAN_ENTRIES} entries: shorten the horizon, or use a discount instead"
        )
    progress.method = "backward_induction"
    keeps_q = horizon * problem.pair_count <= MAX_STEP_Q_ENTRIES
    values = np.empty((horizon + 1, problem.state_count))
    greedy = np.empty((horizon, problem.state_count), np.int32)
    q = np.empty((horizon if keeps_q else 1, problem.pair_count))
    values[horizon], policy = final_values, problem.first_policy()
    ceilings = None if keeps_q else Ceilings(problem)
    rounding = lru_cache(2)(_Rounding)
    size, error, worst = largest(final_values), 0.0, 0.0

    for step in reversed(range(horizon)):
        table, later, later_size = q[step if keeps_q else 0], values[step + 1], size
        now, policy, _, _ = backup(problem, later, policy, table, ceilings if step else None)
        moves = problem if chain_at is None else chain_at(step)
        if moves is not problem:
            now = look_ahead(moves.rows, moves.rewards, moves.discount, later)
        if len(terminal_values):
            now += terminal_values
        values[step], greedy[step], size = now, policy, largest(now)
        slip = rounding(moves).slip(size, later_size)
        error = (problem.discount * error + slip) * ROUND_UP
        worst = max(worst, error)
        progress.iterations += 1
        progress.report(None)
        if step and progress.stopped():
            # The earlier steps repeat this one. Each would have moved the values no more than it.
            values[:step], greedy[:step] = now, policy
            q[: max(step * keeps_q, 1)] = look_ahead(
                problem.rows, problem.rewards, problem.discount, now
            )
            steps = min(step, 1 / (1 - problem.discount)) if problem.discount < 1 else step
            worst += steps * (largest(now - later) + slip) * ROUND_UP
            break
    return Plan(values, greedy, q, worst * ROUND_UP)


class _Rounding:
    """Bounds what rounding adds to the values' error in one step."""

    def __init__(self, problem: Problem) -> None:
        longest = int(np.diff(problem.rows.offsets).max(initial=0))
        self._share = (3 * longest + 8) * EPSILON + NOISE
        # Reward errors in proportion to the reward are within the share, which spares the bound
        # from huge penalties that are never paid.
        self._rest = 0.0
        if len(problem.reward_errors):
            excess = problem.reward_errors - (longest + 5) * EPSILON * np.abs(problem.rewards)
            self._rest = max(float(excess.max()), 0.0)

    def slip(self, size: float, later_size: float) -> float:
        return self._share * (size + 2 * later_size) + self._rest
