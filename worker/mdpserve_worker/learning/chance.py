"""Random draws. Each is a hash of the seed and the step, so a run has no random state to lose."""

import hashlib
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats
from mdpserve_worker.jit import inlined, kernel, unsigned
from mdpserve_worker.planning.rows import Rows, Unsigned
from mdpserve_worker.planning.threads import in_parallel, shard

Bits: TypeAlias = np.uint64
Slots: TypeAlias = NDArray[np.uint32]
"""[T, 4] Walker's alias tables. A slot has both of its next states, to save a cache miss."""
_THRESHOLD, _ALIAS, _OWN_STATE, _ALIAS_STATE = range(4)

OUTCOME, ACTION, START, COIN = range(4)
"""The independent draws that one step may need."""


class Choices(NamedTuple):
    """A stochastic policy: a row of pairs, with their chances, for each state."""

    offsets: Unsigned
    pairs: Unsigned
    chances: Floats


def key_of(seed: int, earlier_steps: int = 0) -> Bits:
    """A warm start with the same seed gets new draws, not its predecessor's again."""
    digest = hashlib.sha256(f"{seed} {earlier_steps}".encode()).digest()
    return np.uint64(int.from_bytes(digest[:8], "little"))


@inlined
def random_bits(key: Bits, step: int, purpose: int) -> Bits:
    """SplitMix64, by Steele, Lea and Flood, at one position of its stream."""
    bits = key + np.uint64(8 * step + purpose) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inlined
def episode_key(key: Bits, episode: int) -> Bits:
    """A stream for one episode, whose draws can then be foreseen whatever came before it."""
    return random_bits(key, episode, START)


@inlined
def one_of(first: int, end: int, bits: Bits) -> int:
    """An index in the range, from the high bits."""
    offset = (bits >> np.uint64(32)) * np.uint64(end - first) >> np.uint64(32)
    return unsigned(first + offset)


@inlined
def fraction(bits: Bits) -> float:
    """A number in [0, 1), from the low bits."""
    return unsigned(bits) * 2.0**-32


@inlined
def draw_outcome(slots: Slots, first: int, end: int, bits: Bits) -> tuple[int, int]:
    """One of a row's outcomes, and the state that it leads to."""
    slot = one_of(first, end, bits)
    # Arithmetic, since a branch on a coin toss is mispredicted half of the time.
    aliased = unsigned(unsigned(bits) >= slots[slot, _THRESHOLD])
    outcome = slot + aliased * (slots[slot, _ALIAS] - slot)
    return unsigned(outcome), slots[slot, _OWN_STATE + aliased]


@inlined
def draw_choice(choices: Choices, row: int, bits: Bits) -> int:
    choice, last = np.int64(choices.offsets[row]), np.int64(choices.offsets[row + 1]) - 1
    left = fraction(bits)
    while choice < last and left >= choices.chances[choice]:
        left -= choices.chances[choice]
        choice += 1
    return choices.pairs[choice]


def alias_slots(rows: Rows) -> Slots:
    slots = np.empty((len(rows.next_states), 4), np.uint32)
    in_parallel(_fill_slots, shard(rows.offsets), rows, int(np.diff(rows.offsets).max()), slots)
    return slots


@kernel
def _fill_slots(first_row: int, end_row: int, rows: Rows, longest: int, slots: Slots) -> None:
    """Vose's method: each outcome with less than a slot's worth is topped up by a fuller one."""
    mass, waiting = np.empty(longest), np.empty(longest, np.int64)
    for row in range(first_row, end_row):
        first = np.int64(rows.offsets[row])
        count = np.int64(rows.offsets[row + 1]) - first
        light, heavy = 0, count  # two stacks, from either end of `waiting`
        for i in range(count):
            mass[i] = rows.probabilities[first + i] * count
            slots[first + i, _THRESHOLD], slots[first + i, _ALIAS] = 0, first + i
            waiting[light] = waiting[heavy - 1] = i
            light += mass[i] < 1
            heavy -= mass[i] >= 1
        while light and heavy < count:
            small, large = waiting[light - 1], waiting[heavy]
            slots[first + small, _THRESHOLD] = max(mass[small], 0.0) * 2.0**32
            slots[first + small, _ALIAS] = first + large
            mass[large] -= 1 - mass[small]
            waiting[light - 1] = large
            light -= mass[large] >= 1
            heavy += mass[large] < 1
        for slot in range(first, first + count):
            slots[slot, _OWN_STATE] = rows.next_states[slot]
            slots[slot, _ALIAS_STATE] = rows.next_states[slots[slot, _ALIAS]]
