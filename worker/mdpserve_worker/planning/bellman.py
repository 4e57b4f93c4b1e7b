"""The Bellman operators, from which the methods are composed."""

import math
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import fast_kernel, kernel, unsigned
from mdpserve_worker.planning.problem import ABSENT, Problem
from mdpserve_worker.planning.rows import EPSILON, Rows, Unsigned, expected, foresee
from mdpserve_worker.planning.threads import in_parallel

NOISE = 4 * EPSILON
"""Numbers whose relative difference is below this count as equal."""
LONG_ROW = 16
"""Shorter rows are read faster than they are skipped one by one."""
SKIP_NOTHING, SKIP_STATES, SKIP_PAIRS = range(3)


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


class _Bounds(NamedTuple):
    skip: int
    drift: float
    q: Floats
    rivals: Floats
    leaders: Indices


class Ceilings:
    """Upper bounds on Q values, carried from one backup to the next.

    No Q value rises by more than the values do, so an action that was far behind cannot have
    become the best, and its row need not be read. Bounds are stored less the rises so far.
    """

    def __init__(self, problem: Problem) -> None:
        self.pairs = problem.rewards.copy()  # [P] as for values of 0
        self.rivals = np.empty(problem.state_count)  # [S] for the pairs other than the leader
        self.leaders = np.full(problem.state_count, -1, np.int32)
        self.drift = 0.0
        self._values, self._size = np.zeros(problem.state_count), 0.0
        self._has_long_rows = problem.transition_count >= LONG_ROW * problem.pair_count
        self._rest = self._failures = 0

    def follow(self, values: Floats, discount: float) -> int:
        """Move on to these values. Returns how much the backup should try to skip."""
        rise, size = _rise_and_size(self._values, values)
        # Rounded up, so that the bounds hold however many times they are carried forward.
        self.drift += discount * rise + NOISE * (size + self._size + self.drift)
        self._values, self._size, self._rest = values, size, self._rest - 1
        return (
            SKIP_PAIRS if self._has_long_rows else SKIP_NOTHING if self._rest > 0 else SKIP_STATES
        )

    def note_skipped(self, share: float) -> None:
        """Tests that mostly fail cost more than they save."""
        if self._rest <= 0:
            self._failures = self._failures + 1 if share < 0.1 else 0
            self._rest = self._failures - 1


def backup(
    problem: Problem,
    values: Floats,
    policy: Indices,
    q: Floats | None = None,
    ceilings: Ceilings | None = None,
) -> Backup:
    """Take the best pair in each state, keeping the policy's own on a tie.

    It fills `q`, or else uses and updates `ceilings`.
    """
    result, policy = np.empty(len(values)), policy.copy()
    rows, ahead = problem.shortcut(values)
    if ceilings is None:
        q = np.empty(problem.pair_count) if q is None else q
        bounds = _Bounds(SKIP_NOTHING, 0.0, q, ABSENT, policy)
    else:
        skip = ceilings.follow(values, problem.discount)
        skip = min(skip, SKIP_STATES) if problem.twins else skip
        bounds = _Bounds(skip, ceilings.drift, ceilings.pairs, ceilings.rivals, ceilings.leaders)
    arrays = problem.pair_offsets, rows, problem.rewards, problem.discount, ahead
    shards = in_parallel(_backup, problem.shards, *arrays, values, bounds, policy, result)
    residuals, switches, skipped = zip(*shards, strict=True)
    if ceilings is not None:
        ceilings.note_skipped(sum(skipped) / len(values))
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
    bounds: _Bounds,
    policy: Indices,
    result: Floats,
) -> tuple[float, int, int]:
    skip, drift, q, rivals, leaders = bounds
    residual, switches, skipped = 0.0, 0, 0
    for state in range(np.uint32(first), np.uint32(end)):
        if policy[state] < 0:
            result[state] = 0.0
            continue
        choice = held = unsigned(policy[state])
        best = rival = own = -np.inf
        if skip:
            foresee(rows, rewards, policy, state)
            own = rewards[held] + discount * expected(rows, held, ahead)
        if skip and leaders[state] == held and rivals[state] + drift < own:
            best, skipped = own, skipped + 1
            if skip == SKIP_PAIRS:
                q[held] = own - drift
        else:
            for pair in range(pair_offsets[state], pair_offsets[state + 1]):
                if skip == SKIP_PAIRS and pair == held:
                    worth, q[pair] = own, own - drift
                elif skip == SKIP_PAIRS and q[pair] + drift < max(own, best):
                    worth = q[pair] + drift
                else:
                    worth = rewards[pair] + discount * expected(rows, pair, ahead)
                    q[pair] = worth - drift
                choice = unsigned(pair) if worth > best else choice
                rival, best = max(rival, min(worth, best)), max(best, worth)
                own = worth if pair == held else own
            if len(rivals):
                rivals[state], leaders[state] = rival - drift, choice
        noise = NOISE * abs(best)
        switched = best - own > noise
        policy[state] = choice if switched else held
        switches += switched
        change = abs(best - values[state])
        residual = max(residual, change if change > noise else 0.0)
        result[state] = best
    return residual, switches, skipped


@kernel
def _rise_and_size(earlier: Floats, values: Floats) -> tuple[float, float]:
    rise = size = 0.0
    for state in range(len(values)):
        rise, size = max(rise, values[state] - earlier[state]), max(size, abs(values[state]))
    return rise, size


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
