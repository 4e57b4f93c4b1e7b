"""Solves a chain's equations by the cheapest means that turns out to work."""

import math

import numpy as np

from mdpserve.arrays import Floats, Indices
from mdpserve_worker.jit import fast_kernel
from mdpserve_worker.planning.graph import UNREACHED, Graph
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
CUTOFFS = (math.inf, 0.05, 5e-3, 1e-4, 0.0)
"""Ever finer factorisations. The first adds no terms, so it always fits; the last is exact."""
KRYLOV_STEPS = 60
"""How long BiCGStab may try before a finer factorisation is worth its price."""
REACH = 1e-10
"""The share of a residual that one correction can be trusted to get down to."""


def is_small(state_count: int) -> bool:
    return state_count <= SMALL


class NeverEnds(Exception):
    """At discount 1 the chain has a closed loop, so its equations are singular."""


class Equations:
    """values = rewards + discount × P values, for one P and any rewards."""

    def __init__(self, rows: Rows, discount: float, progress: Progress) -> None:
        self._rows, self._discount = rows, discount
        self._effort, self._progress = progress.effort, progress
        self._count = len(rows.offsets) - 1
        self._factors: Factors | None = None
        self._ordered: tuple[Indices, Rows] | None = None

    def solve(self, rewards: Floats, goal: float, start: Floats | None = None) -> Floats:
        """Values whose residual is within `goal`, or as near as each state's rounding allows."""
        if is_small(self._count):
            return self._solve_exactly(rewards)
        values = np.zeros(self._count) if start is None else start
        last_size = math.inf
        while True:
            residual, size = self._residual(rewards, values)
            if not goal < size < last_size / 2:
                return values
            # At unit size, no product in BiCGStab can overflow or vanish.
            correction = self._correct(residual / size, max(goal / size, REACH))
            values, last_size = values + size * correction, size
            if goal >= size * REACH:
                return values

    def _solve_exactly(self, rewards: Floats) -> Floats:
        if self._factors is None:
            room = self._count * (self._count + 1)
            self._factors = factorise(self._rows, self._discount, 0.0, room, self._progress)
        if self._discount == 1 and not self._factors.scales.max() < math.inf:
            raise NeverEnds
        values = np.empty(self._count)
        substitute(self._factors, rewards, values)
        return values

    def _residual(self, rewards: Floats, values: Floats) -> tuple[Floats, float]:
        residual, cuts = np.empty(self._count), shard(self._rows.offsets)
        arrays = self._rows, self._discount, rewards, values, residual
        return residual, max(in_parallel(_residual, cuts, *arrays))

    def _correct(self, residual: Floats, goal: float) -> Floats:
        if self._effort.sweeps_suffice:
            correction, met = sweep(self._rows, self._discount, residual, goal, self._progress)
            if met:
                return correction
            self._effort.sweeps_suffice = False
        order, rows = self._ordered = self._ordered or self._reorder()
        correction = np.empty(self._count)
        correction[order] = self._precondition_and_solve(rows, residual[order], goal)
        return correction

    def _reorder(self) -> tuple[Indices, Rows]:
        if self._discount == 1 and not _always_ends(self._rows):
            raise NeverEnds
        order = downstream_first(self._rows)
        places = np.empty_like(order)
        places[order] = np.arange(self._count, dtype=np.int32)
        rows = select(self._rows, order)
        relabel(rows, places)
        return order, rows

    def _precondition_and_solve(self, rows: Rows, rewards: Floats, goal: float) -> Floats:
        effort, progress = self._effort, self._progress
        while True:
            factors = self._factors = self._factors or self._factorise(rows)
            if CUTOFFS[effort.fineness] == 0:
                values = np.empty(self._count)
                substitute(factors, rewards, values)
                return values
            last_resort = effort.out_of_room
            steps = self._count if last_resort else KRYLOV_STEPS
            values, met = bicgstab(rows, self._discount, factors, rewards, goal, steps, progress)
            if met or last_resort:
                return values
            effort.fineness += 1
            self._factors = None

    def _factorise(self, rows: Rows) -> Factors:
        effort = self._effort
        room = max(len(rows.next_states) + self._count, min(self._count**2, 1 << 25))
        while True:
            cutoff = CUTOFFS[effort.fineness]
            try:
                return factorise(rows, self._discount, cutoff, room, self._progress)
            except TooDense:
                effort.fineness, effort.out_of_room = effort.fineness - 1, True


def _always_ends(rows: Rows) -> bool:
    count = len(rows.offsets) - 1
    graph = Graph(Problem.chain(rows, np.zeros(count), ABSENT, 1.0))
    return bool((graph.distances(np.ones(count, np.bool_), graph.stops) != UNREACHED).all())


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
