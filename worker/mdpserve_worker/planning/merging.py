"""Shrinks each loop to one state, whose actions are the loop's exits and staying for ever."""

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices
from mdpserve_worker.planning.graph import Loops
from mdpserve_worker.planning.problem import ABSENT, Problem, pick
from mdpserve_worker.planning.rows import relabel, select

STAY = -1
"""The origin of a pair that stands for staying in a loop."""


def merge(
    problem: Problem, loops: Loops, kept: Flags, stay_rewards: Floats | None = None
) -> tuple[Problem, Indices]:
    """The problem with just the kept pairs, and the original index of each of its pairs.

    States keep their numbers: a loop's leader takes all of its pairs, and the other members are
    left empty. Staying ends the episode, paying the leader's entry in `stay_rewards`, or nothing.
    """
    exits = np.flatnonzero(kept & ~loops.pairs)
    is_leader = np.zeros(problem.state_count, np.bool_)
    is_leader[loops.leaders[problem.owners[loops.pairs]]] = True
    leaders = np.flatnonzero(is_leader)
    owners = np.concatenate([loops.leaders[problem.owners[exits]], leaders])
    order = np.argsort(owners, kind="stable")
    origins = np.concatenate([exits, np.full(len(leaders), STAY)])[order].astype(np.int32)

    pair_offsets = np.zeros(problem.state_count + 1, np.uint32)
    pair_offsets[1:] = np.bincount(owners, minlength=problem.state_count).cumsum()
    rows = select(problem.rows, origins)
    relabel(rows, loops.leaders)
    rewards = pick(problem.rewards, origins)
    if stay_rewards is not None:
        rewards[origins == STAY] = stay_rewards[leaders]
    errors = pick(problem.reward_errors, origins) if len(problem.reward_errors) else ABSENT
    return Problem(pair_offsets, rows, rewards, errors, problem.discount), origins


def restrict(problem: Problem, kept: Flags) -> tuple[Problem, Indices]:
    """The problem with just the kept pairs, and their original indices."""
    no_loops = Loops(np.zeros_like(kept), np.arange(problem.state_count, dtype=np.int32))
    return merge(problem, no_loops, kept)
