"""Bounds on an estimate's error, whichever method made it. docs/planning.md derives them."""

import math
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import fast_kernel
from mdpserve_worker.planning.bellman import best_pairs
from mdpserve_worker.planning.linear.equations import NeverEnds
from mdpserve_worker.planning.policy_values import equations_of
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Interrupted, Progress
from mdpserve_worker.planning.rows import EPSILON, Rows, Unsigned, foresee, look_ahead
from mdpserve_worker.planning.threads import in_parallel

ROUND_UP = 1 + 8 * EPSILON
"""Covers the few operations that turn verified numbers into a bound."""
FAR_BEHIND = 1e7
"""A pair that trails the policy's by this many times a crude bound on rounding needs no finer."""
MAX_ROUNDS = 100
"""The search for a ceiling gives up after this many policies."""


class Advantages(NamedTuple):
    """By how much each Q value exceeds its state's value, with every rounding allowed for."""

    q: Floats  # [P]
    at_most: Floats  # [P]
    at_least: Floats  # [S] for the policy's pair; 0 in a terminal state
    highest: float  # of at_most
    lowest: float  # of at_least


class Proof(NamedTuple):
    """Bounds that hold in every state. They are infinite where nothing could be proved."""

    q: Floats  # [P]
    error: float  # on |value - optimal value|, and on |value - the policy's value|
    loss: float  # on optimal value - the policy's value


def advantages(
    problem: Problem, values: Floats, policy: Indices, caution: float = 1.0
) -> Advantages:
    """With no caution, both sides are the best guess instead of bounds."""
    rows, ahead = problem.shortcut(values)
    q = look_ahead(rows, problem.rewards, problem.discount, ahead)
    at_most = np.empty(problem.pair_count)
    at_least = np.zeros(len(values))
    model = problem.pair_offsets, problem.rows, problem.rewards, problem.reward_errors
    estimate = values, float(np.abs(values).max()), policy
    arrays = (
        *model,
        problem.discount,
        1 - problem.discount,
        *estimate,
        caution,
        q,
        at_most,
        at_least,
    )
    highest, lowest = zip(*in_parallel(_advantages, problem.shards, *arrays), strict=True)
    return Advantages(q, at_most, at_least, max(highest), min(lowest))


def prove(
    problem: Problem,
    values: Floats,
    policy: Indices,
    progress: Progress,
    *,
    enough: float = math.inf,
) -> Proof:
    """Try the cheap proof, and then the sharp one if the error is still more than `enough`."""
    found = advantages(problem, values, policy)
    above, below = max(found.highest, 0.0), max(-found.lowest, 0.0)
    residual = max(above, below)
    if residual == 0 or residual == math.inf:
        return Proof(found.q, residual, residual)
    try:
        if problem.discount < 1:
            above, below = above / (1 - problem.discount), below / (1 - problem.discount)
        else:
            above = below = math.inf
            # One vector serves both sides, if the policy's pairs are charged for either sign.
            charges = found.at_most.copy()
            charges[policy[policy >= 0]] = residual
            above = below = _ceiling(problem.paying(charges), policy, residual, progress)
        if max(above, below) > enough:
            margin = EPSILON * residual
            gains = problem.paying(found.at_most)
            above = min(above, _ceiling(gains, policy, margin, progress))
            losses = problem.under(policy).paying(-found.at_least)
            below = min(below, _ceiling(losses, losses.first_policy(), margin, progress))
    except Interrupted:
        pass
    return Proof(found.q, max(above, below) * ROUND_UP, (above + below) * ROUND_UP)


def _ceiling(problem: Problem, policy: Indices, margin: float, progress: Progress) -> float:
    """A number that no state's optimal value exceeds, or infinity.

    Any vector that no backup can raise is above the optimal values. Policy iteration looks for one,
    with `margin` added to every reward so that it need not converge. Only the check is trusted.
    """
    vector = None
    for _ in range(MAX_ROUNDS):
        equations = equations_of(problem, policy, progress)
        rewards = pick(problem.rewards, policy) + margin
        try:
            vector = equations.solve(rewards * problem.acts, margin / 4, vector)
        except NeverEnds:
            break
        vector[~problem.acts] = 0.0
        found = advantages(problem, vector, policy)
        if found.highest <= 0:
            return max(float(vector.max()), 0.0)
        if found.highest == math.inf:
            break
        shortfall = float(pick(found.at_most, policy).max())
        if shortfall > 0:  # rounding ate the margin
            margin = 4 * (margin + shortfall)
        else:
            better = best_pairs(problem, found.at_most)
            policy = np.where(pick(found.at_most, better) > -margin / 2, better, policy)
        progress.check()
    return math.inf


@fast_kernel
def _advantages(
    first: int,
    end: int,
    pair_offsets: Unsigned,
    rows: Rows,
    rewards: Floats,
    reward_errors: Floats,
    discount: float,
    leak: float,  # 1 - discount, which the compiler must not multiply out
    values: Floats,
    largest: float,  # of the values' magnitudes
    policy: Indices,
    caution: float,
    q: Floats,
    at_most: Floats,
    at_least: Floats,
) -> tuple[float, float]:
    """Works on differences between values, whose rounding is far smaller than the values' own."""
    highest, lowest = -np.inf, np.inf
    for state in range(np.uint32(first), np.uint32(end)):
        here, held = values[state], policy[state]
        foresee(rows, rewards, policy, state)
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            begin, stop = rows.offsets[pair], rows.offsets[pair + 1]
            paid_error = reward_errors[pair] if len(reward_errors) else 0.0
            crude_error = (stop - begin + 4.0) * EPSILON * (abs(rewards[pair]) + 2 * largest)
            if q[held] - q[pair] > FAR_BEHIND * (crude_error + paid_error):
                at_most[pair] = q[pair] - here + caution * (4 * crude_error + paid_error)
                highest = max(highest, at_most[pair])
                continue
            mass = climb = spread = 0.0
            for t in range(begin, stop):
                chance, step = rows.probabilities[t], values[rows.next_states[t]] - here
                mass += chance
                climb += chance * step
                spread += chance * abs(step)
            decay = leak * here if begin < stop else here
            advantage = rewards[pair] - decay + discount * climb
            error = 3 * (abs(rewards[pair]) + abs(decay)) + (2.0 * (stop - begin) + 6) * spread
            error = EPSILON * error + 2 * abs(mass - 1.0) * spread
            error = (error + paid_error) * caution
            if not error < np.inf:
                advantage, error = 0.0, np.inf
            at_most[pair] = advantage + error
            highest = max(highest, advantage + error)
            if pair == held:
                at_least[state] = advantage - error
                lowest = min(lowest, advantage - error)
    return highest, lowest
