"""The gain and bias of a Markov reward process."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import kernel
from mdpserve_worker.planning.graph import Graph
from mdpserve_worker.planning.linear.equations import Equations, is_small
from mdpserve_worker.planning.linear.iterative import is_slow
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress, largest
from mdpserve_worker.planning.rows import Rows, look_ahead, select

Counts = NDArray[np.int64]

PRECISION = 2e-12
"""The residual to aim for, as a share of the largest right-hand side."""


class Worth(NamedTuple):
    gains: Floats  # [S]
    bias: Floats  # [S] with stationary mean 0 in each recurrent class


def gain_and_bias(chain: Problem, progress: Progress) -> Worth:
    if progress.effort.sweeps_suffice and not is_small(chain.state_count):
        if worth := _by_sweeps(chain, progress):
            return worth
        progress.effort.sweeps_suffice = False
    return _by_cycles(chain, progress)


def _by_sweeps(chain: Problem, progress: Progress) -> Worth | None:
    """If the chain mixes fast, the reward expected at step k soon equals the gain everywhere."""
    term, total, nothing = chain.rewards, np.zeros(chain.state_count), np.zeros(chain.state_count)
    spreads: list[float] = []
    while not is_slow(spreads):
        low, high = float(term.min()), float(term.max())
        if high - low <= PRECISION * abs(high):
            gains = np.full(chain.state_count, (low + high) / 2)
            return Worth(gains, total - len(spreads) * gains)
        spreads.append(high - low)
        total += term
        term = look_ahead(chain.rows, nothing, 1.0, term)
        progress.check()
    return None


def _by_cycles(chain: Problem, progress: Progress) -> Worth:
    """Cut each recurrent class at one state, its anchor. What is left is a chain that ends."""
    graph = Graph(chain)
    recurrent, leaders = graph.loops(np.ones(chain.state_count, np.bool_), progress)
    sizes = np.bincount(leaders[recurrent], minlength=chain.state_count)
    anchors = np.flatnonzero(sizes).astype(np.int32)
    class_of = np.searchsorted(anchors, leaders[recurrent])
    _move_to_busy_states(chain.rows, anchors, sizes[anchors], np.zeros(chain.state_count, np.int64))

    cut = np.arange(chain.state_count, dtype=np.int32)
    cut[anchors] = -1
    equations = Equations(select(chain.rows, cut), 1.0, progress)
    anchor_rows, uncut = select(chain.rows, anchors), cut >= 0

    def until_anchor(rewards: Floats) -> Floats:
        return equations.solve(rewards, PRECISION * largest(rewards))

    def per_cycle(rewards: Floats) -> Floats:
        """For each class, the total from its anchor back to its anchor."""
        later = until_anchor(rewards * (recurrent & uncut))
        return look_ahead(anchor_rows, rewards[anchors], 1.0, later)

    cycle_lengths = per_cycle(np.ones(chain.state_count))

    def long_run_mean(rewards: Floats) -> Floats:
        by_class = per_cycle(rewards) / cycle_lengths
        if not graph.stops.any() and (by_class == by_class[0]).all():
            return np.full(chain.state_count, by_class[0])
        at_anchors = np.zeros(chain.state_count)
        at_anchors[anchors] = by_class
        means = until_anchor(at_anchors)
        means[recurrent] = by_class[class_of]
        return means

    gains = long_run_mean(chain.rewards)
    relative = until_anchor((chain.rewards - gains) * uncut)
    return Worth(gains, relative - long_run_mean(relative))


@kernel
def _move_to_busy_states(rows: Rows, anchors: Indices, sizes: Counts, visits: Counts) -> None:
    """Walk from each anchor to a state that is often visited: long cycles would cost digits.

    The walk goes on, in laps of doubling length, until one lap's busiest state is seen in the next.
    """
    seed = 1
    for i in range(len(anchors)):
        state = busiest = np.int64(anchors[i])
        lap, floor = min(8 * sizes[i], 1024), 0
        while sizes[i] > 1 and lap <= 64 * sizes[i]:
            favourite, most = busiest, 0
            for _ in range(lap):
                seed = seed * 48271 % 2147483647
                draw, t = seed / 2147483647, np.int64(rows.offsets[state])
                while draw > rows.probabilities[t] and t + 1 < rows.offsets[state + 1]:
                    draw -= rows.probabilities[t]
                    t += 1
                state = np.int64(rows.next_states[t])
                visits[state] = max(visits[state], floor) + 1
                if visits[state] > most:
                    busiest, most = state, visits[state]
            if floor and visits[favourite] > floor + 1:
                break
            lap, floor = 2 * lap, floor + lap
        anchors[i] = busiest
