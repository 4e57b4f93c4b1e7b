"""Backups made in place, which carry good news across many states in one sweep."""

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import kernel
from mdpserve_worker.planning.bellman import NOISE, Backup
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.rows import Rows, Unsigned
from mdpserve_worker.planning.threads import in_parallel

LEAST_ESCAPE = 1e-9
"""A pair that leaves its state more rarely than this has too few digits to divide by."""


def sweep_both_ways(problem: Problem, values: Floats, policy: Indices, trifle: float) -> Backup:
    """Sweep the states backward and then forward. The figures returned are the second sweep's.

    A switch that gains only a trifle is not counted.
    """
    result, policy = np.empty(len(values)), policy.copy()
    arrays = problem.pair_offsets, problem.rows, problem.rewards, problem.discount, trifle

    def sweep(first: int, end: int) -> tuple[float, int]:
        own = values.copy()  # so that the result does not depend on how the threads interleave
        _sweep(end - 1, first - 1, -1, *arrays, own, policy)
        figures = _sweep(first, end, 1, *arrays, own, policy)
        result[first:end] = own[first:end]
        return figures

    residuals, switches = zip(*in_parallel(sweep, problem.shards), strict=True)
    return Backup(result, policy, max(residuals), sum(switches))


@kernel
def _sweep(
    start: int,
    stop: int,
    direction: int,
    pair_offsets: Unsigned,
    rows: Rows,
    rewards: Floats,
    discount: float,
    trifle: float,
    values: Floats,
    policy: Indices,
) -> tuple[float, int]:
    residual, switches = 0.0, 0
    for index in range(start, stop, direction):
        state = np.uint32(index)
        if policy[state] < 0:
            continue
        before, held = values[state], np.uint32(policy[state])
        best, choice, held_worth = -np.inf, held, 0.0
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            mean = staying = 0.0
            for t in range(rows.offsets[pair], rows.offsets[pair + 1]):
                mean += rows.probabilities[t] * values[rows.next_states[t]]
                staying += rows.probabilities[t] if rows.next_states[t] == state else 0.0
            # What it adds to repeat the pair until the state is left.
            repeats = 1 / max(1.0 - discount * staying, LEAST_ESCAPE)
            worth = (rewards[pair] - before + discount * mean) * repeats
            held_worth = worth if pair == held else held_worth
            choice = np.uint32(pair) if worth > best else choice
            best = max(best, worth)
        switched = best - held_worth > 16 * NOISE * abs(before)
        policy[state] = choice if switched else held
        switches += best - held_worth > max(trifle, 16 * NOISE * abs(before))
        values[state] = before + best
        residual = max(residual, abs(best))
    return residual, switches
