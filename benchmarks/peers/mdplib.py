"""mdplib's C++ core, called directly: its Python class builds models in quadratic time."""

from typing import Any

import numpy as np
from mdp._core import _mdp_core as core

from benchmarks.checks import ACCURACY
from benchmarks.peers import Setting
from benchmarks.peers.stopwatch import Stopwatch
from benchmarks.problems import Problem

UNLIMITED = 10**9
SUP_NORM = 1

Model = tuple[np.ndarray, list[Any], int, float]
"""The arguments that every kernel starts with: rows, their index, states and the discount."""


def settings(problem: Problem) -> list[Setting]:
    if problem.criterion not in ("discounted", "total"):
        return []
    # In policy iteration the one limit caps both the improvements and the sweeps between them.
    limits = [("vigs", UNLIMITED), ("pi", 100), ("pi", 1000)]
    return [{"method": name, "max_iter": limit, "tolerance": ACCURACY} for name, limit in limits]


def load(problem: Problem) -> Model:
    w, outcomes = problem.workload, problem.workload.transitions.tocoo()
    pair = outcomes.row
    rows = np.column_stack(
        [w.state[pair], w.action[pair], outcomes.col, outcomes.data, w.reward[pair]]
    )
    return rows, core.build_transition_index(rows), w.states, w.discount


def solve(problem: Problem, model: Model, setting: Setting, stopwatch: Stopwatch) -> np.ndarray:
    w, kernel = problem.workload, getattr(core, setting["method"] + "_cpp")
    if "steps" in setting:
        final_epsilon, step_size, start, seed = 0.1, 0.1, 0, 1
        arguments = [final_epsilon, step_size, start, setting["steps"], seed]
    else:
        tolerance = setting["tolerance"] * (1 - w.discount if w.discount < 1 else 1)
        policy = [[0] * w.states] if setting["method"] == "pi" else []
        arguments = [tolerance, [0.0] * w.states, *policy, setting["max_iter"], SUP_NORM]
    with stopwatch:
        result = kernel(*model, *arguments)
    return np.array(result["value"])
