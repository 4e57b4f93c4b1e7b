"""How wrong an answer is, judged with numpy and scipy alone."""

from collections.abc import Callable

import numpy as np

from benchmarks.problems import Problem

ACCURACY = 1e-6

Check = Callable[[np.ndarray], float]


def make_check(problem: Problem) -> Check:
    """A function from an answer to its largest error.

    An answer is each state's utility (under a horizon, at step 0) or its gain (average reward).
    """
    if problem.criterion == "discounted":
        return problem.workload.error_bound
    if problem.criterion == "evaluation":
        return lambda values: evaluation_error(problem, values)
    references = {"total": total_reward, "horizon": horizon_reward, "average": best_gain}
    truth = references[problem.criterion](problem)
    return lambda values: float(np.abs(values - truth).max())


def back_up(problem: Problem, values: np.ndarray) -> np.ndarray:
    model = problem.workload
    q = model.reward + model.discount * (model.transitions @ values)
    return np.maximum.reduceat(q, problem.first_pairs)


def evaluation_error(problem: Problem, values: np.ndarray) -> float:
    model = problem.workload
    q = model.reward + model.discount * (model.transitions @ values)
    return float(np.abs(q[problem.policy_pairs] - values).max() / (1 - model.discount))


def horizon_reward(problem: Problem) -> np.ndarray:
    values = np.zeros(problem.workload.states)
    for _ in range(problem.horizon):
        values = back_up(problem, values)
    return values


def total_reward(problem: Problem) -> np.ndarray:
    """Value iteration from zero to its fixed point: sound if acyclic or no reward is positive."""
    values = np.zeros(problem.workload.states)
    while not np.array_equal(backed_up := back_up(problem, values), values):
        values = backed_up
    return values


def best_gain(problem: Problem) -> np.ndarray:
    """Relative value iteration, until its bounds on a gain that all states share close up."""
    bias = np.zeros(problem.workload.states)
    while np.ptp(gain := back_up(problem, bias) - bias) > ACCURACY / 1000:
        bias += 0.9 * (gain - gain[0])  # A short step, so that periodic chains settle too.
    return gain
