"""The loop of the learners that follow a stochastic policy and learn from its λ-returns.

TD is the general case. Direct estimation has λ = 1, as does REINFORCE, and actor-critic has λ = 0;
those two also move their policy.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats
from mdpserve_worker.jit import inlined, step_kernel, unsigned
from mdpserve_worker.learning.chance import (
    ACTION,
    OUTCOME,
    START,
    Choices,
    draw_choice,
    random_bits,
)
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
from mdpserve_worker.learning.world import World, first_state, take_step
from mdpserve_worker.planning.rows import Unsigned

TEMPORAL, WHOLE_RETURNS, POLICY_GRADIENT, NO_UPDATE = range(4)
NEGLIGIBLE = 1e-6
"""Direct estimation runs past the cap until the discount has fallen to this."""
POLICY_STEP = 0.02
"""The default step of a preference, for an error of the state's usual size."""


class Estimates(NamedTuple):
    values: Floats  # [S + 1]
    averaged: Floats  # [S + 1] the answer
    state_visits: Floats  # [S + 1]
    q: Floats  # [P] an average of each pair's targets
    visits: Floats  # [P]


class Actor(NamedTuple):
    """A policy; and if it is being learned, for which every pair is a choice, its parameters."""

    choices: Choices
    preferences: Floats  # [P] or empty
    mean_squares: Floats  # [S + 1] of the errors, or empty


class Backlog(NamedTuple):
    """Steps that wait for their returns."""

    states: Unsigned
    pairs: Unsigned
    rewards: Floats


def backlog_for(rules: Rules) -> Backlog:
    length = min(rules.max_age, 1 << 17) if rules.trace_decay else 1
    return Backlog(np.zeros(length, np.uint32), np.zeros(length, np.uint32), np.zeros(length))


@step_kernel
def follow(
    world: World,
    actor: Actor,
    estimates: Estimates,
    backlog: Backlog,
    outcome_counts: Floats,  # [T], or empty if nothing needs them
    rules: Rules,
    trails: NDArray[Any],
    steps: int,
    episodes: int,
) -> None:
    """Go on until the trail has this many steps or episodes."""
    trail, key = trails[0], rules.key
    step, state = trail.steps, unsigned(trail.state)
    while step < steps and trail.episodes < episodes:
        if trail.age == 0:
            begin_episode(trail)
            state = first_state(world, random_bits(key, step, START))
        pair = draw_choice(actor.choices, state, random_bits(key, step, ACTION))
        outcome, following, reward = take_step(world, pair, random_bits(key, step, OUTCOME))
        earn(trail, reward, rules.discount)
        is_over = world.is_over[following]
        is_last = is_over or trail.age >= rules.max_age
        if rules.update == NO_UPDATE:
            outcome_counts[outcome] += 1
        else:
            note_step(backlog, rules, trail, state, pair, reward)
            is_due = is_last or trail.uncredited == len(backlog.states)
            if rules.update == WHOLE_RETURNS:
                is_due = is_last = is_over or (is_due and trail.tail_weight <= NEGLIGIBLE)
            if is_due:
                later = world.final_worth[following] if is_over else estimates.values[following]
                credit(actor, estimates, backlog, rules, trail, later)
        if is_last:
            end_episode(trail, is_over, world.final_worth[following])
        step, state = step + 1, following
    trail.steps, trail.state = step, state


@inlined
def note_step(
    backlog: Backlog, rules: Rules, trail: Trail, state: int, pair: int, reward: float
) -> None:
    """Steps that do not fit only complete the returns of those that do."""
    place = trail.uncredited
    if place < len(backlog.states):
        backlog.states[place], backlog.pairs[place], backlog.rewards[place] = state, pair, reward
        trail.uncredited, trail.tail, trail.tail_weight = place + 1, 0.0, 1.0
    else:
        trail.tail += trail.tail_weight * reward
        trail.tail_weight *= rules.discount


@inlined
def credit(
    actor: Actor, estimates: Estimates, backlog: Backlog, rules: Rules, trail: Trail, later: float
) -> None:
    """Move each waiting step's estimates toward its λ-return, given what the end is worth."""
    values, targets, mix = estimates.values, backlog.rewards, rules.trace_decay
    later = trail.tail + trail.tail_weight * later
    for i in range(trail.uncredited - 1, -1, -1):
        targets[i] += rules.discount * later
        later = mix * targets[i] + (1 - mix) * values[backlog.states[i]]
    for i in range(trail.uncredited):
        state, pair, target = backlog.states[i], backlog.pairs[i], targets[i]
        count = estimates.state_visits[state] = estimates.state_visits[state] + 1
        error = target - values[state]
        values[state] += step_size(rules, trail, count) * error
        share = averaging_step(rules, count)
        estimates.averaged[state] = (1 - share) * estimates.averaged[state] + share * values[state]
        tries = estimates.visits[pair] = estimates.visits[pair] + 1
        is_default = rules.step_size == UNSET
        share = averaging_step(rules, tries) if is_default else step_size(rules, trail, tries)
        estimates.q[pair] += share * (target - estimates.q[pair])
        if rules.update == POLICY_GRADIENT:
            _climb(actor, state, pair, _push(actor, rules, trail, state, count, error))
    trail.uncredited = 0


@inlined
def _push(
    actor: Actor, rules: Rules, trail: Trail, state: int, count: float, error: float
) -> float:
    if rules.policy_step_size != UNSET:
        return rules.policy_step_size * error
    usual = actor.mean_squares[state]
    usual = actor.mean_squares[state] = usual + averaging_step(rules, count) * (error**2 - usual)
    # The policy waits for the critic, whose early errors all have one sign.
    readiness = count / (count + trail.patience)
    return POLICY_STEP * readiness * error / math.sqrt(usual) if usual > 0 else 0.0


@inlined
def _climb(actor: Actor, state: int, pair: int, push: float) -> None:
    """A step along the gradient of the pair's log-probability."""
    preferences, chances = actor.preferences, actor.choices.chances
    first, end = actor.choices.offsets[state], actor.choices.offsets[state + 1]
    preferences[pair] += push
    top, total = -np.inf, 0.0
    for other in range(first, end):
        preferences[other] -= push * chances[other]
        top = max(top, preferences[other])
    for other in range(first, end):
        chances[other] = math.exp(preferences[other] - top)
        total += chances[other]
    for other in range(first, end):
        chances[other] /= total
