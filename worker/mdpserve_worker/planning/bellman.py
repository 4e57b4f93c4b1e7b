"""The Bellman operators, from which the methods are composed."""

import math
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import fast_kernel, kernel, unsigned
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import largest
from mdpserve_worker.planning.rows import EPSILON, Rows, Unsigned, expected, look_ahead
from mdpserve_worker.planning.threads import in_parallel

NOISE = 4 * EPSILON
"""Numbers whose relative difference is below this count as equal."""
LONG_ROW = 16
"""Shorter rows are read faster than they are skipped."""


class Estimate(NamedTuple):
    """A method's answer so far."""

    values: Floats  # [S]
    policy: Indices  # [S]
    residual: float = math.inf  # the most that a backup would move a value, beyond its noise


class Backup(NamedTuple):
    """One application of the optimal Bellman operator."""

    values: Floats  # [S] the result
    policy: Indices  # [S] greedy for the input
    residual: float
    switches: int  # how many states changed their pair


def backup(
    problem: Problem,
    values: Floats,
    policy: Indices,
    q: Floats | None = None,
    earlier: Floats | None = None,
) -> Backup:
    """Take the best pair in each state, keeping the policy's own on a tie. Fills `q` if given.

    If `q` comes from a backup of the `earlier` values, pairs that cannot have become the best may
    be skipped without reading their rows. Their entries in `q` are then only upper bounds.
    """
    result, policy = np.empty(len(values)), policy.copy()
    if q is None:
        q = np.empty(problem.pair_count)
    rows, ahead, rise = problem.rows, values, math.inf
    if problem.twins:
        distinct, rows = problem.twins
        ahead = look_ahead(distinct, np.zeros(len(distinct.offsets) - 1), 1.0, values)
    elif earlier is not None and problem.transition_count >= LONG_ROW * problem.pair_count:
        # Rounded up, so that the bounds hold however many times they are carried forward.
        rounding = NOISE * (largest(values) + largest(earlier))
        rise = problem.discount * max(float((values - earlier).max()), 0.0) + rounding
    arrays = problem.pair_offsets, rows, problem.rewards, problem.discount, ahead
    shards = in_parallel(_backup, problem.shards, *arrays, values, rise, q, policy, result)
    residuals, switches = zip(*shards, strict=True)
    return Backup(result, policy, max(residuals), sum(switches))


def greedy(problem: Problem, values: Floats, policy: Indices) -> Estimate:
    """These values, with the policy that is greedy for them."""
    step = backup(problem, values, policy)
    return Estimate(values, step.policy, step.residual)


def repeat_backups(problem: Problem, values: Floats, count: int) -> Floats:
    """The values after `count` backups."""
    policy, q = problem.first_policy(), np.empty(problem.pair_count)
    if len(problem.shards) > 2:
        for _ in range(count):
            values = backup(problem, values, policy, q).values
        return values
    arrays = problem.pair_offsets, problem.rows, problem.rewards, problem.discount
    return _repeat(*arrays, values.copy(), np.empty(len(values)), count)


def best_pairs(problem: Problem, scores: Floats) -> Indices:
    """[S] the first pair with the highest score in each state."""
    return first_best(problem.pair_offsets.view(np.int32), scores)


def first_best(pair_offsets: Indices, scores: Floats) -> Indices:
    """The same for any layout of pairs, with -1 where a state has none."""
    policy = np.empty(len(pair_offsets) - 1, np.int32)
    _best_pairs(pair_offsets.view(np.uint32), scores, policy)
    return policy


@fast_kernel
def _backup(
    first: int,
    end: int,
    pair_offsets: Unsigned,
    rows: Rows,
    rewards: Floats,
    discount: float,
    ahead: Floats,
    values: Floats,
    rise: float,
    q: Floats,
    policy: Indices,
    result: Floats,
) -> tuple[float, int]:
    residual, switches = 0.0, 0
    for state in range(np.uint32(first), np.uint32(end)):
        if policy[state] < 0:
            result[state] = 0.0
            continue
        choice = held = unsigned(policy[state])
        best = -np.inf
        if rise < np.inf:
            best = q[held] = rewards[held] + discount * expected(rows, held, ahead)
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            if rise < np.inf and (q[pair] + rise < best or pair == held):
                q[pair] += 0.0 if pair == held else rise
                continue
            worth = q[pair] = rewards[pair] + discount * expected(rows, pair, ahead)
            choice = unsigned(pair) if worth > best else choice
            best = max(best, worth)
        noise = NOISE * abs(best)
        switched = best - q[held] > noise
        policy[state] = choice if switched else held
        switches += switched
        change = abs(best - values[state])
        residual = max(residual, change if change > noise else 0.0)
        result[state] = best
    return residual, switches


@fast_kernel
def _repeat(
    pair_offsets: Unsigned,
    rows: Rows,
    rewards: Floats,
    discount: float,
    values: Floats,
    spare: Floats,
    count: int,
) -> Floats:
    for _ in range(count):
        for state in range(len(values)):
            begin, end = pair_offsets[state], pair_offsets[state + 1]
            best = -np.inf if begin < end else 0.0
            for pair in range(begin, end):
                best = max(best, rewards[pair] + discount * expected(rows, pair, values))
            spare[state] = best
        values, spare = spare, values
    return values


@kernel
def _best_pairs(pair_offsets: Unsigned, scores: Floats, policy: Indices) -> None:
    for state in range(len(policy)):
        first, end = pair_offsets[state], pair_offsets[state + 1]
        best, choice = -np.inf, np.int32(first if first < end else -1)
        for pair in range(first, end):
            choice = np.int32(pair) if scores[pair] > best else choice
            best = max(best, scores[pair])
        policy[state] = choice
