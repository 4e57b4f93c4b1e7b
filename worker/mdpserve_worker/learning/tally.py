"""How often each outcome of each (state, action) pair was seen, and what it paid."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import NOT_LOGGED, Flags, Floats, Indices, owners, sums
from mdpserve_worker.jit import inlined, kernel, prefetch
from mdpserve_worker.learning.chance import random_bits

Keys = NDArray[np.uint64]


class Sightings(NamedTuple):
    """Outcomes in any order, perhaps repeated. Stored with a solution, for warm starts."""

    states: Indices
    actions: Indices
    next_states: Indices  # or NOT_LOGGED
    terminated: Flags
    counts: Floats
    reward_sums: Floats

    def joined(self, other: "Sightings | None") -> "Sightings":
        if other is None:
            return self
        return Sightings._make(np.concatenate([own, other[i]]) for i, own in enumerate(self))

    def where(self, kept: Flags) -> "Sightings":
        return Sightings._make(column[kept] for column in self)

    def relabelled(self, states: Indices, actions: Indices) -> "Sightings":
        """Given each old label's new index. Outcomes that involve a -1 are dropped."""
        is_logged = self.next_states != NOT_LOGGED
        new = self._replace(
            states=states[self.states],
            actions=actions[self.actions],
            next_states=np.where(is_logged, states[self.next_states], self.next_states),
        )
        return new.where(
            (new.states >= 0) & (new.actions >= 0) & (is_logged == (new.next_states >= 0))
        )


@dataclass(frozen=True, eq=False)
class Tally:
    """Laid out like a model, in S states, P pairs and T outcomes. A count may be 0."""

    pair_offsets: Indices  # [S + 1]
    pair_actions: Indices  # [P]
    pairs: Indices  # [T] ascending
    next_states: Indices  # [T] or NOT_LOGGED
    terminated: Flags  # [T]
    counts: Floats  # [T]
    reward_sums: Floats  # [T]

    @staticmethod
    def of(seen: Sightings, state_count: int) -> "tuple[Tally, Indices]":
        """The tally, and the outcome under which it counts each sighting."""
        pair_keys, pair_of = _numbered(_packed(seen.states, 32, seen.actions))
        keys, outcome_of = _numbered(
            _packed(pair_of, 33, _packed(seen.next_states + 1, 1, seen.terminated))
        )
        firsts = np.arange(state_count + 1, dtype=np.uint64) << np.uint64(32)
        tally = Tally(
            np.searchsorted(pair_keys, firsts).astype(np.int32),
            pair_keys.astype(np.int32),
            (keys >> np.uint64(33)).astype(np.int32),
            (keys >> np.uint64(1)).astype(np.int32) - np.int32(1),
            (keys & np.uint64(1)).astype(np.bool_),
            sums(outcome_of, seen.counts, len(keys)),
            sums(outcome_of, seen.reward_sums, len(keys)),
        )
        return tally, outcome_of

    @property
    def state_count(self) -> int:
        return len(self.pair_offsets) - 1

    @cached_property
    def pair_states(self) -> Indices:
        return owners(self.pair_offsets)

    @cached_property
    def visits(self) -> Floats:
        """[P]"""
        return self.by_pair(self.counts)

    def by_pair(self, amounts: Floats) -> Floats:
        return sums(self.pairs, amounts, len(self.pair_actions))

    def recounted(self, counts: Floats, reward_sums: Floats) -> Self:
        return replace(self, counts=counts, reward_sums=reward_sums)

    def sightings(self) -> Sightings:
        pair = self.pair_states[self.pairs], self.pair_actions[self.pairs]
        every = Sightings(*pair, self.next_states, self.terminated, self.counts, self.reward_sums)
        return every if self.counts.all() else every.where(self.counts > 0)


def _packed(high: Indices, shift: int, low: Indices | Flags | Keys) -> Keys:
    keys = high.astype(np.uint64)
    keys <<= np.uint64(shift)
    return np.bitwise_or(keys, low, out=keys, dtype=np.uint64, casting="unsafe")


def _numbered(keys: Keys) -> tuple[Keys, Indices]:
    """As np.unique with its inverse, but sorting only the distinct keys, which are mostly few."""
    numbers, distinct = np.empty(len(keys), np.int32), np.empty_like(keys)
    distinct = distinct[: _number(keys, numbers, distinct)]
    order = np.argsort(distinct)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return distinct[order], ranks[numbers]


@kernel
def _number(keys: Keys, numbers: Indices, distinct: Keys) -> int:
    """Number the keys in order of first sight, through a hash table that grows as needed."""
    count, bits = 0, 10
    table = np.full(1 << bits, -1, np.int32)
    for i, key in enumerate(keys):
        if 2 * count > len(table):
            bits += 2
            table = np.full(1 << bits, -1, np.int32)
            for known in range(count):
                prefetch(table, _home(distinct[min(known + 16, count - 1)], bits))
                table[_slot(distinct[known], bits, table, distinct)] = known
        if i + 24 < len(keys):
            prefetch(table, _home(keys[i + 24], bits))
            prefetch(distinct, table[_home(keys[i + 8], bits)])
        slot = _slot(key, bits, table, distinct)
        if table[slot] < 0:
            table[slot], distinct[count] = count, key
            count += 1
        numbers[i] = table[slot]
    return count


@inlined
def _home(key: np.uint64, bits: int) -> np.uint64:
    return random_bits(key, 0, 0) >> np.uint64(64 - bits)


@inlined
def _slot(key: np.uint64, bits: int, table: Indices, distinct: Keys) -> np.uint64:
    slot = _home(key, bits)
    while table[slot] >= 0 and distinct[table[slot]] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot
