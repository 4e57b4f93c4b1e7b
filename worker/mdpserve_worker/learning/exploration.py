"""How an active learner picks its next action."""

import math
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats
from mdpserve_worker.jit import inlined, unsigned
from mdpserve_worker.learning.chance import Bits, fraction, one_of
from mdpserve_worker.learning.trail import UNSET, Rules, Trail
from mdpserve_worker.planning.rows import Unsigned

EXPLORATIONS = ("epsilon_greedy", "softmax", "optimistic")
EPSILON_GREEDY, SOFTMAX, OPTIMISTIC = range(3)
CURIOSITY = 0.98
"""The discount on finding a little-tried action later rather than now."""


class Ranked(NamedTuple):
    """A score for each pair, with each state's best pair kept ready."""

    pair_offsets: Unsigned
    scores: Floats  # [P]
    best: Unsigned  # [S]


def ranked(pair_offsets: Unsigned, scores: Floats) -> Ranked:
    """Call `rank_all` before use."""
    return Ranked(pair_offsets, scores, np.zeros(len(pair_offsets) - 1, np.uint32))


def default_epsilon(pair_count: int, steps: int) -> float:
    """Shrinks to nothing, yet so slowly that every action is tried without end."""
    return min(1.0, math.sqrt(30 * pair_count / max(steps, 1)))


def first_novelty(visits: Floats) -> Floats:
    return 1 / (1 - CURIOSITY) / np.sqrt(1 + visits)


@inlined
def best_of(scores: Floats, first: int, end: int) -> int:
    best, highest = first, scores[first]
    for pair in range(unsigned(first + 1), end):
        best = unsigned(pair) if scores[pair] > highest else best
        highest = max(highest, scores[pair])
    return best


@inlined
def rank(table: Ranked, state: int) -> None:
    first, end = table.pair_offsets[state], table.pair_offsets[state + 1]
    table.best[state] = best_of(table.scores, first, end)


@inlined
def highest(table: Ranked, state: int) -> float:
    return table.scores[table.best[state]]


@inlined
def choose(q: Ranked, rules: Rules, trail: Trail, state: int, bits: Bits) -> int:
    """The pair that the ε-greedy or softmax policy takes."""
    first, end = q.pair_offsets[state], q.pair_offsets[state + 1]
    if rules.exploration == SOFTMAX:
        return _choose_softly(q, rules, trail, state, bits)
    if fraction(bits) < trail.epsilon:
        return one_of(first, end, bits)
    if highest(q, state) != 0:
        return q.best[state]
    # Untouched entries tie, and always taking the first would walk into the same wall.
    pair = one_of(first, end, bits)
    while q.scores[pair] != 0:
        pair = unsigned(pair + 1) if pair + 1 < end else first
    return pair


@inlined
def expected_choice(q: Ranked, rules: Rules, trail: Trail, state: int) -> float:
    """The mean score of what `choose` would take."""
    first, end = q.pair_offsets[state], q.pair_offsets[state + 1]
    top, total, mass = highest(q, state), 0.0, 0.0
    is_soft = rules.exploration == SOFTMAX
    sharpness = _sharpness(q, rules, trail, state) if is_soft else 0.0
    for pair in range(first, end):
        odds = math.exp((q.scores[pair] - top) * sharpness) if is_soft else 1.0
        total += odds * q.scores[pair]
        mass += odds
    return total / mass if is_soft else top + trail.epsilon * (total / mass - top)


@inlined
def _choose_softly(q: Ranked, rules: Rules, trail: Trail, state: int, bits: Bits) -> int:
    first, end = q.pair_offsets[state], q.pair_offsets[state + 1]
    top, sharpness, mass = highest(q, state), _sharpness(q, rules, trail, state), 0.0
    for pair in range(first, end):
        mass += math.exp((q.scores[pair] - top) * sharpness)
    left = fraction(bits) * mass
    for pair in range(first, end):
        left -= math.exp((q.scores[pair] - top) * sharpness)
        if left < 0:
            return unsigned(pair)
    return q.best[state]


@inlined
def _sharpness(q: Ranked, rules: Rules, trail: Trail, state: int) -> float:
    """One over the temperature."""
    if rules.temperature != UNSET:
        return min(1 / rules.temperature, 1e300)
    first, end = q.pair_offsets[state], q.pair_offsets[state + 1]
    spread = 1e-300
    for pair in range(first, end):
        spread = max(spread, highest(q, state) - q.scores[pair])
    return math.log1p((end - first) * (1 / trail.epsilon - 1)) / spread


@inlined
def update_novelty(novelty: Ranked, state: int, pair: int, count: float, following: int) -> None:
    """Q-learning with 1/√visits as the reward, so that optimism needs no scale from the caller."""
    target = 1 / math.sqrt(count) + CURIOSITY * highest(novelty, following)
    novelty.scores[pair] += 0.5 * (target - novelty.scores[pair])
    rank(novelty, state)
