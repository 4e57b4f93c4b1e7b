"""A model as something to sample: the only view of it that a learner has."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Flags, Floats, ModelArrays, owners
from mdpserve_worker.engine import TaskError
from mdpserve_worker.jit import inlined, prefetch, unsigned
from mdpserve_worker.learning.chance import (
    Bits,
    Choices,
    Slots,
    alias_slots,
    draw_outcome,
    one_of,
)
from mdpserve_worker.planning.graph import UNREACHED, Graph
from mdpserve_worker.planning.problem import ABSENT, Problem, terminal_rewards
from mdpserve_worker.planning.rows import Rows, Unsigned


class World(NamedTuple):
    """Rewards are to be maximised. An outcome that terminates leads to one more state, the last."""

    pair_offsets: Unsigned  # [S + 2]
    row_offsets: Unsigned  # [P + 1]
    slots: Slots  # [T]
    starts: Slots
    pair_rewards: Floats  # [P] with the state's own
    outcome_rewards: Floats  # [T] or ABSENT
    is_over: Flags  # [S + 1] arriving here ends the episode
    final_worth: Floats  # [S + 1] and pays this


def world_of(model: ModelArrays, minimize: bool, starts: Floats, is_over: Flags) -> World:
    pair_rewards, outcome_rewards = step_rewards(model)
    final_worth = np.zeros(model.state_count + 1)
    final_worth[:-1] = 0.0 if model.state_rewards is None else terminal_rewards(model)
    if minimize:
        pair_rewards, outcome_rewards, final_worth = -pair_rewards, -outcome_rewards, -final_worth
    moves, first_states = _moves(model), np.flatnonzero(starts).astype(np.uint32)
    chances = starts[first_states] / starts.sum()
    start_row = Rows(np.array([0, len(chances)], np.uint32), first_states, chances)
    return World(
        moves.pair_offsets,
        moves.rows.offsets,
        alias_slots(moves.rows),
        alias_slots(start_row),
        pair_rewards,
        outcome_rewards,
        np.append(is_over, True),
        final_worth,
    )


def step_rewards(model: ModelArrays) -> tuple[Floats, Floats]:
    """What a step pays for its pair, and for its outcome."""
    by_pair = np.zeros(model.pair_count) if model.pair_rewards is None else model.pair_rewards
    if model.state_rewards is not None:
        by_pair = by_pair + np.repeat(model.state_rewards, np.diff(model.pair_offsets))
    return by_pair, ABSENT if model.transition_rewards is None else model.transition_rewards


def acting_states(model: ModelArrays) -> Flags:
    acts: Flags = model.pair_offsets[1:] != model.pair_offsets[:-1]
    if not acts.any():
        raise TaskError("every state of the model is terminal, so there is nothing to sample")
    return acts


def start_chances(model: ModelArrays) -> Floats:
    """[S] the start distribution, or else an even one over the states that act."""
    acts = acting_states(model)
    return acts / np.count_nonzero(acts) if model.start is None else model.start


def spent_states(model: ModelArrays, allowed: Flags | None = None) -> Flags:
    """[S] the terminal states, and those from which the allowed pairs never pay again.

    Many models mark their end by a state that loops for nothing, where steps would be wasted.
    """
    pair_rewards, outcome_rewards = step_rewards(model)
    allowed = np.ones(model.pair_count, np.bool_) if allowed is None else allowed
    pays = pair_rewards != 0
    if len(outcome_rewards):
        pays |= np.logical_or.reduceat(outcome_rewards != 0, model.transition_offsets[:-1])
    paying = np.zeros(model.state_count + 1, np.bool_)
    paying[owners(model.pair_offsets)[pays & allowed]] = True
    if model.state_rewards is not None:
        paying[:-1] |= terminal_rewards(model) != 0
    acts = acting_states(model)
    if paying[:-1][acts].all():
        return ~acts
    return ~acts | (Graph(_moves(model)).distances(allowed, paying)[:-1] == UNREACHED)


def _moves(model: ModelArrays) -> Problem:
    next_states = model.next_states
    if model.terminated is not None:
        next_states = np.where(model.terminated, np.int32(model.state_count), next_states)
    offsets = model.transition_offsets.view(np.uint32)
    rows = Rows(offsets, next_states.view(np.uint32), model.probabilities)
    pair_offsets = np.append(model.pair_offsets, model.pair_count).astype(np.uint32)
    return Problem(pair_offsets, rows, np.zeros(model.pair_count), ABSENT, 1.0)


def choices_of(pair_offsets: Unsigned, weights: Iterable[Floats]) -> Choices:
    """From each pair's chance at each step. State s at step t has row t × (S + 1) + s."""
    ends, pairs, chances, count = [np.zeros(1, np.int64)], [], [], 0
    for by_pair in weights:
        pairs.append(np.flatnonzero(by_pair).astype(np.uint32))
        chances.append(by_pair[pairs[-1]])
        ends.append(count + np.searchsorted(pairs[-1], pair_offsets[1:]))
        count += len(pairs[-1])
    offsets = np.concatenate(ends).astype(np.uint32)
    return Choices(offsets, np.concatenate(pairs), np.concatenate(chances))


@inlined
def first_state(world: World, bits: Bits) -> int:
    return draw_outcome(world.starts, unsigned(0), unsigned(len(world.starts)), bits)[1]


@inlined
def foresee_step(world: World, pair: int, bits: Bits) -> None:
    """On a large model, a step is mostly a wait for memory. This starts the wait early."""
    prefetch(world.slots, 4 * one_of(world.row_offsets[pair], world.row_offsets[pair + 1], bits))
    prefetch(world.pair_rewards, pair)


@inlined
def take_step(world: World, pair: int, bits: Bits) -> tuple[int, int, float]:
    """The outcome, the next state and the reward."""
    first, end = world.row_offsets[pair], world.row_offsets[pair + 1]
    outcome, next_state = draw_outcome(world.slots, first, end, bits)
    reward = world.pair_rewards[pair]
    if len(world.outcome_rewards):
        reward += world.outcome_rewards[outcome]
    return outcome, next_state, reward
