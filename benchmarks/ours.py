"""mdpserve's side of the comparisons: through the SDK, at default settings."""

import time
from dataclasses import dataclass

import numpy as np

import mdpserve as ms
from benchmarks.checks import Check
from benchmarks.problems import Problem
from benchmarks.tuning import Timing, judge
from benchmarks.workloads import Workload

RUNS = 3


@dataclass(frozen=True)
class OurTimings:
    compute: Timing
    stored_call: Timing
    call_with_upload: Timing


def as_model(workload: Workload) -> ms.Model:
    return ms.Model.from_pairs(
        workload.state, workload.action, workload.transitions, workload.reward
    )


def ask(client: ms.Client, model: ms.StoredModel, problem: Problem) -> ms.Solution:
    discount = problem.workload.discount
    match problem.criterion:
        case "horizon":
            return client.solve(model, horizon=problem.horizon, cache=False)
        case "average":
            return client.solve(model, average=True, cache=False)
        case "evaluation":
            return client.evaluate(model, problem.policy, discount=discount, cache=False)
    return client.solve(model, discount=discount, cache=False)


def read_answer(solution: ms.Solution, problem: Problem) -> np.ndarray:
    return solution.gains if problem.criterion == "average" else solution.utilities


def time_ours(client: ms.Client, problem: Problem, check: Check) -> OurTimings:
    """The best of a few runs of each kind, of which the first warms up, and the worst error."""
    computing, stored_calls, uploading_calls, errors = [], [], [], []
    for _ in range(RUNS):
        start = time.perf_counter()
        stored = client.upload(as_model(problem.workload))
        first = ask(client, stored, problem)
        middle = time.perf_counter()
        second = ask(client, stored, problem)
        stored_calls.append(time.perf_counter() - middle)
        uploading_calls.append(middle - start)
        computing += [first.compute_seconds, second.compute_seconds]
        errors += [check(read_answer(solution, problem)) for solution in (first, second)]
        client.delete(stored)
    error = float(np.max(errors))
    return OurTimings(
        *(judge(min(times), error) for times in (computing, stored_calls, uploading_calls))
    )
