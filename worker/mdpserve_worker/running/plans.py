"""Solve and evaluate tasks on a model."""

from typing import Any

import numpy as np

from mdpserve.arrays import Floats, ModelArrays
from mdpserve.errors import InvalidInput
from mdpserve.labels import quoted
from mdpserve.reports import optional
from mdpserve.v1.criterion_pb2 import Criterion
from mdpserve.v1.inputs_pb2 import WarmStart
from mdpserve.v1.planning_pb2 import EvaluateTask, SolveTask
from mdpserve_worker.engine import Answer
from mdpserve_worker.planning.evaluate import evaluate
from mdpserve_worker.planning.settings import EvaluateSettings, SolveSettings
from mdpserve_worker.planning.solve import solve
from mdpserve_worker.running.attempt import Attempt
from mdpserve_worker.running.inputs import Inputs
from mdpserve_worker.running.library import Library, Source
from mdpserve_worker.running.outcome import Outcome, outcome_of


def run_solve(
    task: SolveTask,
    settings: SolveSettings,
    model: Source[ModelArrays],
    attempt: Attempt,
    library: Library,
) -> Outcome:
    given = _given(task, model, library)
    attempt.start_clock(optional(task, "time_limit"))
    answer = solve(model.arrays, settings, attempt, **given)
    return _planned(answer, model, task.criterion, attempt)


def run_evaluate(
    task: EvaluateTask,
    settings: EvaluateSettings,
    model: Source[ModelArrays],
    attempt: Attempt,
    library: Library,
) -> Outcome:
    policies, given = Inputs(model, library).policies(task.policy), _given(task, model, library)
    attempt.start_clock(optional(task, "time_limit"))
    answer = evaluate(model.arrays, policies, settings, attempt, **given)
    return _planned(answer, model, task.criterion, attempt)


def _planned(
    answer: Answer, model: Source[ModelArrays], criterion: Criterion, attempt: Attempt
) -> Outcome:
    outcome = outcome_of(answer, model, criterion, attempt.seconds)
    attempt.report(answer.iterations, answer.error_bound)
    bounds = dict([*attempt.bounds, (answer.iterations, answer.error_bound)])
    for iteration, bound in bounds.items():
        if bound is not None:
            outcome.summary.convergence.add(iteration=iteration, error_bound=bound)
    return outcome


def _given(
    task: SolveTask | EvaluateTask, model: Source[ModelArrays], library: Library
) -> dict[str, Any]:
    given = _warm_start(task.warm_start, Inputs(model, library, lenient=True), library)
    if task.HasField("final_rewards"):
        values = Inputs(model, library).values(task.final_rewards, "final_rewards", default=0.0)
        given["final_rewards"] = _finite(values, model)
    return given


def _warm_start(start: WarmStart, inputs: Inputs, library: Library) -> dict[str, Any]:
    match start.WhichOneof("source"):
        case "solution_id":
            return {"initial_utilities": inputs.utilities_of(library.solution(start.solution_id))}
        case "utilities":
            return {"initial_utilities": inputs.values(start.utilities, "warm_start", np.nan)}
        case "policy":
            return {"initial_policy": inputs.policies(start.policy)[0]}
    return {}


def _finite(values: Floats, model: Source[ModelArrays]) -> Floats:
    if not np.isfinite(values).all():
        state = int(np.argmin(np.isfinite(values)))
        raise InvalidInput(
            f"final_rewards gives state {quoted(model.states.text(state))} the value "
            f"{values[state]}; it must be finite"
        )
    return values
