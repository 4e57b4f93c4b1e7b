"""Walks the next few episodes side by side, only to bring what they will read into the cache.

On a large model a step is mostly a wait for memory, and one episode's waits cannot overlap. A walk
that strays from the real episode wastes time, and changes nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats
from mdpserve_worker.jit import prefetch, step_kernel
from mdpserve_worker.learning.chance import ACTION, OUTCOME, START, episode_key, random_bits
from mdpserve_worker.learning.exploration import OPTIMISTIC, Ranked, choose
from mdpserve_worker.learning.trail import Rules, Trail
from mdpserve_worker.learning.world import World, first_state, foresee_step, take_step
from mdpserve_worker.planning.rows import Unsigned

_EPISODES, _LONGEST = 8, 200
_CACHED_TRANSITIONS = 1_000_000


class Walkers(NamedTuple):
    """Scratch space, with an entry for each episode."""

    keys: NDArray[np.uint64]
    states: Unsigned
    pairs: Unsigned


def walkers_for(world: World, rules: Rules) -> Walkers:
    """No walkers if the model fits the cache, or if the episodes would not."""
    pays = len(world.slots) > _CACHED_TRANSITIONS and rules.max_age <= _LONGEST
    count = _EPISODES if pays else 0
    return Walkers(np.zeros(count, np.uint64), *np.zeros((2, count), np.uint32))


@step_kernel
def rehearse(
    walkers: Walkers,
    world: World,
    q: Ranked,
    novelty: Ranked,
    by_pair: tuple[Floats, Floats],
    rules: Rules,
    trail: Trail,
) -> None:
    """From the episode that is just beginning. Scouts are taken to alternate with the others."""
    keys, states, pairs, count = walkers.keys, walkers.states, walkers.pairs, len(walkers.keys)
    for i in range(count):
        keys[i] = episode_key(rules.key, trail.episodes + i)
        states[i] = first_state(world, random_bits(keys[i], 0, START))
    for age in range(rules.max_age):
        walking = 0
        for i in range(count):
            state = states[i]
            if world.is_over[state]:
                continue
            first, last = q.pair_offsets[state], q.pair_offsets[state + 1] - 1
            if rules.exploration == OPTIMISTIC and (trail.is_scouting + i) & 1:
                pairs[i] = novelty.best[state]
                prefetch(novelty.scores, first)
                prefetch(novelty.scores, last)
            else:
                pairs[i] = choose(q, rules, trail, state, random_bits(keys[i], age, ACTION))
            prefetch(world.row_offsets, pairs[i])
            prefetch(q.scores, first)
            prefetch(q.scores, last)
            prefetch(by_pair[0], pairs[i])
            prefetch(by_pair[1], pairs[i])
            walking += 1
        if not walking:
            return
        for i in range(count):
            foresee_step(world, pairs[i], random_bits(keys[i], age, OUTCOME))
        for i in range(count):
            if not world.is_over[states[i]]:
                states[i] = take_step(world, pairs[i], random_bits(keys[i], age, OUTCOME))[1]
                prefetch(q.pair_offsets, states[i])
                prefetch(q.best, states[i])
                prefetch(novelty.best, states[i])
