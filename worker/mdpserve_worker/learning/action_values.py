"""The loop of the learners that act on a Q table, and their update rules."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Flags, Floats
from mdpserve_worker.jit import inlined, prefetch, step_kernel, unsigned
from mdpserve_worker.learning.chance import (
    ACTION,
    COIN,
    OUTCOME,
    START,
    episode_key,
    random_bits,
)
from mdpserve_worker.learning.exploration import (
    OPTIMISTIC,
    Ranked,
    best_of,
    choose,
    expected_choice,
    highest,
    rank,
    ranked,
    update_novelty,
)
from mdpserve_worker.learning.rehearsal import Walkers, rehearse
from mdpserve_worker.learning.trail import (
    UNSET,
    Rules,
    Trail,
    averaging_step,
    begin_episode,
    earn,
    end_episode,
    step_size,
)
from mdpserve_worker.learning.world import World, first_state, foresee_step, take_step
from mdpserve_worker.planning.rows import Unsigned

UPDATES = ("q_learning", "sarsa", "expected_sarsa", "double_q_learning", "active_adp")
Q_LEARNING, SARSA, EXPECTED_SARSA, DOUBLE_Q, NO_UPDATE = range(5)


class Table(NamedTuple):
    q: Ranked
    averaged: Floats  # [P] the answer
    visits: Floats  # [P]
    halves: Floats  # [2, P] double Q-learning's two tables, of which q is the mean; or [2, 0]
    is_free: Flags  # [P] the pair was seen to stay in a loop that pays nothing

    def state(self) -> dict[str, NDArray[Any]]:
        return self._asdict() | {"q": self.q.scores, "best": self.q.best}


def new_table(offsets: Unsigned, q: Floats, visits: Floats, rules: Rules) -> Table:
    halves = np.tile(q, (2, 1)) if rules.update == DOUBLE_Q else np.empty((2, 0))
    table = Table(ranked(offsets, q), q.copy(), visits, halves, np.zeros(len(q), np.bool_))
    rank_all(table.q)
    return table


def minds_free_loops(rules: Rules) -> bool:
    """A caller's own schedule gets the textbook's rule and nothing more."""
    return rules.discount == 1 and rules.step_size == UNSET and rules.update != NO_UPDATE


def settle(table: Table, pairs: NDArray[Any], worth: Floats) -> None:
    """These pairs, and no others, are inside free loops, and worth this."""
    table.is_free[:], table.is_free[pairs] = False, True
    table.q.scores[pairs] = table.averaged[pairs] = worth
    if table.halves.size:
        table.halves[:, pairs] = worth
    rank_all(table.q)


@step_kernel
def rank_all(table: Ranked) -> None:
    for state in range(len(table.best)):
        if table.pair_offsets[state] < table.pair_offsets[state + 1]:
            rank(table, unsigned(state))


@step_kernel
def act(
    world: World,
    table: Table,
    novelty: Ranked,
    outcome_counts: Floats,  # [T], or empty if nothing needs them
    walkers: Walkers,
    rules: Rules,
    trails: NDArray[Any],
    steps: int,
    episodes: int,
) -> None:
    """Go on until the trail has this many steps or episodes."""
    trail, q = trails[0], table.q
    step, state, pair = trail.steps, unsigned(trail.state), unsigned(trail.pair)
    key = episode_key(rules.key, trail.episodes)
    dice = random_bits(key, trail.age, OUTCOME)
    while step < steps and trail.episodes < episodes:
        if trail.age == 0:
            begin_episode(trail)
            trail.is_scouting = rules.exploration == OPTIMISTIC and 2 * trail.scouted_steps < step
            if len(walkers.keys) and trail.episodes % len(walkers.keys) == 0:
                rehearse(walkers, world, q, novelty, (table.visits, table.averaged), rules, trail)
            key = episode_key(rules.key, trail.episodes)
            state = first_state(world, random_bits(key, 0, START))
            dice = random_bits(key, 0, OUTCOME)
            pair = choose(q, rules, trail, state, random_bits(key, 0, ACTION))
            pair = novelty.best[state] if trail.is_scouting else pair

        outcome, following, reward = take_step(world, pair, dice)
        dice = random_bits(key, trail.age + 1, OUTCOME)
        is_over, bits = world.is_over[following], random_bits(key, trail.age + 1, ACTION)
        if len(outcome_counts):
            outcome_counts[outcome] += 1
        next_pair, half = pair, int(unsigned(random_bits(key, trail.age, COIN)) & 1)
        if is_over:
            later = world.final_worth[following]
        else:
            if rules.update == SARSA or not trail.is_scouting:
                next_pair = choose(q, rules, trail, following, bits)
            chosen, next_pair = (
                next_pair,
                novelty.best[following] if trail.is_scouting else next_pair,
            )
            foresee_step(world, next_pair, dice)
            prefetch(table.visits, next_pair)
            prefetch(table.averaged, next_pair)
            later = later_worth(table, rules, trail, following, chosen, half)
        learn_step(table, rules, trail, state, pair, reward, later, is_over, half)

        if trail.is_scouting:
            update_novelty(
                novelty, state, pair, table.visits[pair], state if is_over else following
            )
            trail.scouted_steps += 1
        earn(trail, reward, rules.discount)
        if is_over or trail.age == rules.max_age:
            end_episode(trail, is_over, world.final_worth[following])
        step, state, pair = step + 1, following, next_pair
    trail.steps, trail.state, trail.pair = step, state, pair


@inlined
def later_worth(
    table: Table, rules: Rules, trail: Trail, state: int, pair: int, half: int
) -> float:
    """What each rule takes the next state to be worth."""
    if rules.update == SARSA:
        return table.q.scores[pair]
    if rules.update == EXPECTED_SARSA:
        return expected_choice(table.q, rules, trail, state)
    if rules.update == DOUBLE_Q:
        first, end = table.q.pair_offsets[state], table.q.pair_offsets[state + 1]
        return table.halves[1 - half, best_of(table.halves[half], first, end)]
    return highest(table.q, state)


@inlined
def learn_step(
    table: Table,
    rules: Rules,
    trail: Trail,
    state: int,
    pair: int,
    reward: float,
    later: float,
    is_over: bool,
    half: int,
) -> None:
    count = table.visits[pair] = table.visits[pair] + 1
    if rules.update == NO_UPDATE:
        return
    size = step_size(rules, trail, (count + 1) / 2 if rules.update == DOUBLE_Q else count)
    if rules.discount == 1 and rules.step_size == UNSET and reward == 0 and not is_over:
        size = 1.0 if table.is_free[pair] else size  # all of a loop's states are worth the same
        # Free moves pass the luckiest estimate around, and more actions make it luckier.
        # This toll wears it down, and vanishes in the limit.
        actions = float(table.q.pair_offsets[state + 1] - table.q.pair_offsets[state])
        later -= max(later, 0.0) * min(actions * (actions - 1) / 200, 1.0) / math.sqrt(count)
    target, q = reward + rules.discount * later, table.q.scores
    if rules.update == DOUBLE_Q:
        table.halves[half, pair] += size * (target - table.halves[half, pair])
        q[pair] = (table.halves[0, pair] + table.halves[1, pair]) / 2
    else:
        q[pair] += size * (target - q[pair])
    share = averaging_step(rules, count)
    table.averaged[pair] = (1 - share) * table.averaged[pair] + share * q[pair]
    rank(table.q, state)
