"""Renumbers states so that neighbours are together.

Sweeps then carry news along many states at once, and stay in the cache.
"""

import numpy as np

from mdpserve.arrays import Flags, Indices
from mdpserve_worker.jit import kernel
from mdpserve_worker.planning.outcome import Outcome
from mdpserve_worker.planning.problem import ABSENT, Problem
from mdpserve_worker.planning.rows import Rows, Unsigned, relabel, select
from mdpserve_worker.planning.start import Hint

MIN_STATES = 5000
MAX_TRANSITIONS = 30_000_000
"""Renumbering copies the model, which a larger one cannot spare the memory for."""
MAX_TRANSITIONS_PER_STATE = 64
"""With more, sweeps in place are not used."""


def is_scattered(problem: Problem) -> bool:
    """Whether the usual move goes far, in the order that the states came in."""
    states, transitions = problem.state_count, problem.transition_count
    most = min(MAX_TRANSITIONS, MAX_TRANSITIONS_PER_STATE * states)
    if states < MIN_STATES or not 0 < transitions <= most or not problem.has_choices:
        return False
    sample = np.random.default_rng(0).integers(transitions, size=256, dtype=np.uint32)
    pairs = np.searchsorted(problem.rows.offsets, sample, "right").astype(np.uint32) - np.uint32(1)
    sources = np.searchsorted(problem.pair_offsets, pairs, "right") - 1
    targets = problem.rows.next_states[sample]
    # Moves into a few hubs, such as a restart, say nothing of the order.
    _, firsts = np.unique(targets, return_index=True)
    return bool(np.mean(np.abs(sources - targets)[firsts] > states / 10) > 0.45)


def nearness_order(problem: Problem) -> Indices | None:
    """The states, breadth first; or None if they fan out so fast that all are near each other."""
    order, seen = np.empty(problem.state_count, np.int32), np.zeros(problem.state_count, np.bool_)
    widest = int(4 * problem.state_count ** (2 / 3))  # a lattice of three dimensions fits
    return (
        order if _breadth_first(problem.pair_offsets, problem.rows, widest, order, seen) else None
    )


class Renumbered:
    def __init__(self, problem: Problem, order: Indices) -> None:
        self._order, self._places = order, np.empty_like(order)
        self._places[order] = np.arange(len(order), dtype=np.int32)
        old = problem.pair_offsets.view(np.int32)
        counts = np.diff(old)[order]
        offsets = np.append(0, counts.cumsum()).astype(np.int32)
        self._pairs = np.repeat(old[order] - offsets[:-1], counts)
        self._pairs += np.arange(problem.pair_count, dtype=np.int32)
        rows = select(problem.rows, self._pairs)
        relabel(rows, self._places)
        errors = problem.reward_errors[self._pairs] if len(problem.reward_errors) else ABSENT
        rewards = problem.rewards[self._pairs]
        self.problem = Problem(offsets.view(np.uint32), rows, rewards, errors, problem.discount)

    def hint(self, hint: Hint) -> Hint:
        values = None if hint.values is None else hint.values[self._order]
        return hint.merged(self._pairs)._replace(values=values)

    def restored(self, outcome: Outcome) -> Outcome:
        q = np.empty_like(outcome.q)
        q[self._pairs] = outcome.q
        policy = np.where(outcome.policy < 0, outcome.policy, self._pairs[outcome.policy])
        gains = None if outcome.gains is None else outcome.gains[self._places]
        values, policy = outcome.values[self._places], policy[self._places]
        return outcome._replace(values=values, policy=policy, q=q, gains=gains)


@kernel
def _breadth_first(
    pair_offsets: Unsigned, rows: Rows, widest: int, order: Indices, seen: Flags
) -> bool:
    done = found = 0
    for root in range(len(order)):
        if not seen[root]:
            seen[root], order[found] = True, root
            found += 1
        while done < found:
            if found - done > widest:
                return False
            state = order[done]
            done += 1
            for t in range(
                rows.offsets[pair_offsets[state]], rows.offsets[pair_offsets[state + 1]]
            ):
                if not seen[rows.next_states[t]]:
                    seen[rows.next_states[t]], order[found] = True, rows.next_states[t]
                    found += 1
    return True
