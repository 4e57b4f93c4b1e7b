"""pymdptoolbox, without the checks and the iteration estimate that take it quadratic time."""

from typing import Any

import numpy as np
from mdptoolbox import mdp, util

from benchmarks.checks import ACCURACY
from benchmarks.peers import Setting
from benchmarks.peers.stopwatch import Stopwatch
from benchmarks.problems import Problem

UNLIMITED = 10**9
MOST_DENSE_STATES = 5000  # Its policy iteration makes a dense matrix of states by states.

Model = tuple[list[Any], np.ndarray]


def settings(problem: Problem) -> list[Setting]:
    iterate = {"max_iter": UNLIMITED, "tolerance": ACCURACY}
    if problem.criterion == "horizon":
        return [{"method": "FiniteHorizon"}]
    if problem.criterion == "average":
        return [{"method": "RelativeValueIteration", **iterate}]
    if problem.criterion == "evaluation":
        return []
    methods: list[Setting] = [{"method": "ValueIteration", **iterate}]
    if problem.criterion == "discounted" and problem.workload.states <= MOST_DENSE_STATES:
        return [{"method": "PolicyIteration"}, *methods]
    return methods


def load(problem: Problem) -> Model:
    """A matrix for each action. A state that has fewer actions repeats its last."""
    util.check = lambda *_: None
    mdp.ValueIteration._boundIter = lambda *_: None
    w = problem.workload
    counts = np.bincount(w.state)
    pairs = problem.first_pairs + np.minimum(np.arange(counts.max())[:, None], counts - 1)
    matrices = [w.transitions[rows] for rows in pairs]
    if w.transitions.nnz > 0.1 * np.prod(w.transitions.shape):
        matrices = [matrix.toarray() for matrix in matrices]
    return matrices, w.reward[pairs].T


def solve(problem: Problem, model: Model, setting: Setting, stopwatch: Stopwatch) -> np.ndarray:
    options = dict(setting)
    method = getattr(mdp, options.pop("method"))
    if "tolerance" in options:
        options["epsilon"] = options.pop("tolerance")
    if problem.criterion != "average":
        options["discount"] = problem.workload.discount
    if problem.criterion == "horizon":
        options["N"] = problem.horizon
    solver = method(*model, **options)
    with stopwatch:
        solver.run()
    if problem.criterion == "average":
        return np.full(problem.workload.states, solver.average_reward)
    return solver.V[:, 0] if problem.criterion == "horizon" else np.array(solver.V)
