"""QuantEcon's DiscreteDP."""

import warnings

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction

from benchmarks.checks import ACCURACY
from benchmarks.peers import Setting
from benchmarks.peers.stopwatch import Stopwatch
from benchmarks.problems import Problem

UNLIMITED = 10**9


def settings(problem: Problem) -> list[Setting]:
    tolerance = 2 * ACCURACY  # It promises half of its epsilon.
    modified = [{"method": "mpi", "k": k, "tolerance": tolerance} for k in (100, 30, 10, 5, 3, 300)]
    methods: list[Setting] = {
        "discounted": [modified[0], {"method": "pi"}, *modified[1:]],
        "evaluation": [*modified, {"method": "evaluate_policy"}],
        "horizon": [{"method": "backward_induction"}],
    }.get(problem.criterion, [])
    matrix = problem.workload.transitions
    if matrix.nnz > 0.1 * np.prod(matrix.shape):
        return [method | {"dense": True} for method in methods] + methods
    return methods


def load(problem: Problem) -> DiscreteDP:
    warnings.filterwarnings("ignore", "infinite horizon solution methods are disabled")
    w = problem.workload
    model = DiscreteDP(w.reward, w.transitions, w.discount, w.state, w.action)
    model.RQ_sigma(model.compute_greedy(np.zeros(w.states)))  # Compiles its kernels.
    return model


def solve(
    problem: Problem, model: DiscreteDP, setting: Setting, stopwatch: Stopwatch
) -> np.ndarray:
    w = problem.workload
    if setting.get("dense"):
        model = DiscreteDP(w.reward, w.transitions.toarray(), w.discount, w.state, w.action)
    policy = problem.policy
    with stopwatch:
        if setting["method"] == "backward_induction":
            return backward_induction(model, problem.horizon)[0][0]
        if setting["method"] == "evaluate_policy":
            return model.evaluate_policy(policy)
        if problem.criterion == "evaluation":
            # Where factors fill in, solving a model with one action is far faster.
            model = DiscreteDP(*model.RQ_sigma(policy), w.discount, np.arange(w.states), 0 * policy)
        epsilon, k = setting.get("tolerance"), setting.get("k")
        return model.solve(setting["method"], epsilon=epsilon, max_iter=UNLIMITED, k=k).v
