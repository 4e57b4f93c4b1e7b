"""What is timed: a model and a question about it. `PROBLEMS[group][name](scale)` builds one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from benchmarks.more_workloads import (
    MORE_WORKLOADS,
    admission,
    clustered,
    layered,
    savings,
    shuffled,
    windy,
)
from benchmarks.workloads import WORKLOADS, Workload, garnet, inventory, maze, tandem

Criterion = Literal["discounted", "total", "horizon", "average", "evaluation"]


@dataclass(frozen=True)
class Problem:
    workload: Workload
    criterion: Criterion
    horizon: int = 0

    @cached_property
    def first_pairs(self) -> np.ndarray:
        return np.searchsorted(self.workload.state, np.arange(self.workload.states))

    @cached_property
    def policy_pairs(self) -> np.ndarray:
        """The policy to evaluate, as a pair for each state: a fixed random choice."""
        counts = np.bincount(self.workload.state)
        return self.first_pairs + np.random.default_rng(0).integers(counts)

    @cached_property
    def policy(self) -> np.ndarray:
        return self.workload.action[self.policy_pairs]


Builder = Callable[[float], Problem]


def pose(
    build: Callable[[float], Workload],
    criterion: Criterion = "discounted",
    *,
    size: float = 1,
    shuffle: bool = False,
    horizon: int = 0,
) -> Builder:
    """Only the discounted criterion and evaluation keep the model's own discount."""

    def build_problem(scale: float) -> Problem:
        workload = build(scale * size)
        if criterion not in ("discounted", "evaluation"):
            workload = replace(workload, discount=1.0)
        return Problem(shuffled(workload) if shuffle else workload, criterion, horizon)

    return build_problem


def open_maze(scale: float) -> Workload:
    """`maze` with its walled-off pockets made free, so that every state has a finite total."""
    from_maze = maze(scale)
    pairs, successors = from_maze.transitions.nonzero()
    moves = sparse.coo_matrix((np.ones(pairs.size), (from_maze.state[pairs], successors)))
    _, room = csgraph.connected_components(moves, directed=False)
    goal = from_maze.state[from_maze.reward.argmax()]
    return replace(from_maze, reward=from_maze.reward * (room[from_maze.state] == room[goal]))


PROBLEMS: dict[str, dict[str, Builder]] = {
    "core": {name: pose(build) for name, build in WORKLOADS.items()},
    "more": {name: pose(build) for name, build in MORE_WORKLOADS.items()},
    "shuffled": {
        "maze-shuffled": pose(maze, size=0.25, shuffle=True),
        "tandem-shuffled": pose(tandem, size=0.5, shuffle=True),
        "savings-shuffled": pose(savings, shuffle=True),
        "layered-shuffled": pose(layered, shuffle=True),
    },
    "total": {
        "maze-total": pose(open_maze, "total", size=0.25),
        "windy-total": pose(windy, "total"),
        "layered-total": pose(layered, "total"),
    },
    "horizon": {
        "garnet-horizon": pose(garnet, "horizon", size=0.25, horizon=50),
        "inventory-horizon": pose(inventory, "horizon", horizon=52),
        "tandem-horizon": pose(tandem, "horizon", size=0.25, horizon=300),
    },
    "average": {
        "garnet-average": pose(garnet, "average", size=0.5),
        "inventory-average": pose(inventory, "average", size=0.5),
        "admission-average": pose(admission, "average", size=0.5),
    },
    "evaluation": {
        "garnet-evaluation": pose(garnet, "evaluation", size=0.5),
        "tandem-evaluation": pose(tandem, "evaluation"),
        "clustered-evaluation": pose(clustered, "evaluation"),
    },
}
