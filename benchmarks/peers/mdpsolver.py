"""mdpsolver, in C++ with OpenMP."""

from itertools import pairwise
from typing import Any

import mdpsolver
import numpy as np

from benchmarks.checks import ACCURACY, back_up
from benchmarks.peers import Setting
from benchmarks.peers.stopwatch import Stopwatch
from benchmarks.problems import Problem


def settings(problem: Problem) -> list[Setting]:
    if problem.criterion not in ("discounted", "average"):
        return []
    methods: list[Setting] = [
        *({"algorithm": "mpi", "parIterLim": k} for k in (20, 100, 5)),
        {"algorithm": "pi"},
        {"algorithm": "mpi", "parIterLim": 20, "parallel": False},
    ]
    if problem.criterion == "discounted":
        methods += [
            *({"algorithm": "mpi", "update": "gs", "parIterLim": k} for k in (10, 5, 2, 30)),
            {"algorithm": "vi", "update": "gs"},
        ]
    return [method | {"tolerance": ACCURACY} for method in methods]


def split(items: list[Any], offsets: np.ndarray) -> list[list[Any]]:
    return [items[start:end] for start, end in pairwise(offsets.tolist())]


def load(problem: Problem) -> dict[str, list[Any]]:
    w, matrix = problem.workload, problem.workload.transitions
    by_state = np.append(problem.first_pairs, w.state.size)
    return {
        "rewards": split(w.reward.tolist(), by_state),
        "tranMatProbs": split(split(matrix.data.tolist(), matrix.indptr), by_state),
        "tranMatColumns": split(split(matrix.indices.tolist(), matrix.indptr), by_state),
    }


def solve(
    problem: Problem, model: dict[str, list[Any]], setting: Setting, stopwatch: Stopwatch
) -> np.ndarray:
    solver = mdpsolver.model()  # A used one would start from its last answer.
    average = problem.criterion == "average"
    solver.mdp(**model, **({} if average else {"discount": problem.workload.discount}))
    with stopwatch:
        solver.solve(criterion=problem.criterion, makeFinalCheck=False, **setting)
    values = np.array(solver.getValueVector())
    if not average:
        return values
    gains = back_up(problem, values) - values  # It gives relative values, and no gain.
    return np.full_like(gains, (gains.min() + gains.max()) / 2)
