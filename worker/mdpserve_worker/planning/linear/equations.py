"""Solves a chain's equations by the cheapest means that turns out to work."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import fast_kernel
from mdpserve_worker.planning.graph import UNREACHED, Graph
from mdpserve_worker.planning.linear import fringe
from mdpserve_worker.planning.linear.elimination import (
    Factors,
    TooDense,
    downstream_first,
    factorise,
    substitute,
)
from mdpserve_worker.planning.linear.iterative import bicgstab, sweep
from mdpserve_worker.planning.problem import ABSENT, Problem
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import EPSILON, Rows, relabel, select
from mdpserve_worker.planning.threads import in_parallel, shard

SMALL = 100
"""Up to this many states, exact elimination is the quickest."""
CUTOFFS = (math.inf, 0.03, 3e-3, 1e-4, 1e-7, 0.0)
"""Ever finer factorisations. The first adds no terms, so it always fits; the last is exact."""
ROOM = 1 << 25
"""Terms that each factor may hold, or as many as the chain has if that is more."""
FACTORING_COST = 150
"""Factorising a whole chain, and then BiCGStab, cost about as much as this many sweeps."""
CALL_COST = 30_000
"""Starting a sweep costs about as much as reading this many transitions."""
REACH = 1e-12
"""The share of a residual that one correction can be trusted to get down to."""


def is_small(state_count: int) -> bool:
    return state_count <= SMALL


class NeverEnds(Exception):
    """At discount 1 the chain has a closed loop, so its equations are singular."""


class Equations:
    """values = rewards + discount × P values, for one P and any rewards."""

    def __init__(self, rows: Rows, discount: float, progress: Progress) -> None:
        self.rows, self.discount, self._progress = rows, discount, progress
        self._count = len(rows.offsets) - 1

    def solve(self, rewards: Floats, goal: float, start: Floats | None = None) -> Floats:
        """Values whose residual is within `goal`, or as near as each state's rounding allows."""
        rows, discount, progress = self.rows, self.discount, self._progress
        if is_small(self._count):
            return self._whole.solve(rewards, goal, np.zeros(self._count))
        values = np.zeros(self._count) if start is None else start
        if progress.effort.sweeps_suffice:
            values, met = _refine(rows, discount, rewards, goal, values, self._sweep)
            if met:
                return values
            progress.effort.sweeps_suffice = False

        outer, inner, core = self._parts
        values = values.copy()
        values[inner] = core.solve(rewards.take(inner), goal, values.take(inner))
        if not fringe.fill_in(rows, discount, rewards, outer, values):
            raise NeverEnds
        return values

    def _sweep(self, residual: Floats, goal: float) -> tuple[Floats, bool]:
        return sweep(self.rows, self.discount, residual, goal, self._sweep_budget, self._progress)

    def _sweep_budget(self) -> float:
        effort, size = self._progress.effort, len(self.rows.next_states)
        if not effort.mixes_slowly:
            effort.mixes_slowly, effort.core_share = True, len(self._split[1]) / self._count
        return FACTORING_COST * effort.core_share * size / (size + CALL_COST)

    @cached_property
    def _split(self) -> tuple[Indices, Indices]:
        return fringe.split(self.rows)

    @cached_property
    def _whole(self) -> "_Factorised":
        return _Factorised(self.rows, self.discount, self._progress)

    @cached_property
    def _parts(self) -> tuple[Indices, Indices, "_Factorised"]:
        outer, inner = self._split
        inner = downstream_first(self.rows, inner)
        self._progress.effort.core_share = len(inner) / self._count
        places = np.empty(self._count, np.int32)
        places[inner] = np.arange(len(inner), dtype=np.int32)
        rows = select(self.rows, inner)
        relabel(rows, places)
        return outer, inner, _Factorised(rows, self.discount, self._progress)


class _Factorised:
    """Equations with their factors, which are made finer until BiCGStab succeeds with them."""

    def __init__(self, rows: Rows, discount: float, progress: Progress) -> None:
        self._rows, self._discount, self._progress = rows, discount, progress
        self._count = len(rows.offsets) - 1
        self._factorise()
        if discount == 1 and not self._always_ends():
            raise NeverEnds

    def solve(self, rewards: Floats, goal: float, values: Floats) -> Floats:
        effort = self._progress.effort
        while self._cutoff:
            values, met = _refine(self._rows, self._discount, rewards, goal, values, self._iterate)
            if met or effort.out_of_room:
                return values
            effort.fineness = CUTOFFS.index(self._cutoff) + 1
            self._factorise()
        substitute(self._factors, rewards, values)
        return values

    def _iterate(self, residual: Floats, goal: float) -> tuple[Floats, bool]:
        return bicgstab(self._rows, self._discount, self._factors, residual, goal, self._progress)

    def _factorise(self) -> None:
        rows, count, effort = self._rows, self._count, self._progress.effort
        room = max(len(rows.next_states), min(count**2, ROOM)) + count
        while True:
            self._cutoff = 0.0 if is_small(count) else CUTOFFS[effort.fineness]
            try:
                self._factors: Factors = factorise(
                    rows, self._discount, self._cutoff, room, self._progress
                )
                return
            except TooDense:
                effort.fineness, effort.out_of_room = effort.fineness - 1, True

    def _always_ends(self) -> bool:
        if not self._cutoff:
            return bool(self._factors.scales.max(initial=0) < math.inf)
        graph = Graph(Problem.chain(self._rows, np.zeros(self._count), ABSENT, 1.0))
        # The factors mostly show a way to the end from every state, which spares the search.
        chances = np.empty(self._count)
        substitute(self._factors, graph.stops.astype(np.float64), chances)
        if chances.min() > 0 and chances.max() < math.inf:
            return True
        return bool(
            (graph.distances(np.ones(self._count, np.bool_), graph.stops) != UNREACHED).all()
        )


def _refine(
    rows: Rows,
    discount: float,
    rewards: Floats,
    goal: float,
    values: Floats,
    correct: Callable[[Floats, float], tuple[Floats, bool]],
) -> tuple[Floats, bool]:
    """Add corrections while they help. Returns False if `correct` gave up."""
    residual, cuts, last_size = np.empty(len(values)), shard(rows.offsets), math.inf
    while True:
        size = max(in_parallel(_residual, cuts, rows, discount, rewards, values, residual))
        if not goal < size < last_size / 2:
            return values, True
        residual /= size  # so that no product in BiCGStab can overflow or vanish
        correction, met = correct(residual, max(goal / size, REACH))
        correction *= size
        correction += values
        values, last_size = correction, size
        if not met or goal >= size * REACH:
            return values, met


@fast_kernel
def _residual(
    first: int,
    end: int,
    rows: Rows,
    discount: float,
    rewards: Floats,
    values: Floats,
    residual: Floats,
) -> float:
    """Each residual, or 0 where it is mere rounding, so that huge values do not hide small ones."""
    largest = 0.0
    for state in range(np.uint32(first), np.uint32(end)):
        mean = size = 0.0
        for t in range(rows.offsets[state], rows.offsets[state + 1]):
            term = rows.probabilities[t] * values[rows.next_states[t]]
            mean += term
            size += abs(term)
        gap = rewards[state] + discount * mean - values[state]
        residual[state] = gap if abs(gap) > 2 * EPSILON * (abs(rewards[state]) + size) else 0.0
        largest = max(largest, abs(residual[state]))
    return largest
