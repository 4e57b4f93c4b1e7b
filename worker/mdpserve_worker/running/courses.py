"""What learning from a model and from a log share: warm starts, the run, and the solution."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mdpserve.arrays import owners
from mdpserve.errors import InvalidInput
from mdpserve.model import Model
from mdpserve.v1.criterion_pb2 import Criterion
from mdpserve.v1.inputs_pb2 import WarmStart
from mdpserve.v1.job_pb2 import Progress
from mdpserve.v1.learning_pb2 import CurvePoint
from mdpserve.v1.solution_pb2 import TERMINATION_CANCELLED
from mdpserve.wire.solutions import Tables
from mdpserve_worker.contents import describe
from mdpserve_worker.engine import Termination
from mdpserve_worker.learning.learner import Earlier, Lesson
from mdpserve_worker.learning.run import Course, Point
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.learning.tally import Sightings
from mdpserve_worker.running.inputs import Inputs, label_map
from mdpserve_worker.running.library import Library, Source
from mdpserve_worker.running.outcome import Outcome, outcome_of
from mdpserve_worker.running.sitting import Sitting

SIGHTINGS = "sightings"
"""The private arrays in which a solution keeps its counts. They are part of the stored format."""
_NEED_COUNTS = ("active_adp", "passive_adp", "fitted_model")


def earlier_solution(start: WarmStart, settings: LearnSettings, library: Library) -> Tables:
    if not start.solution_id:
        raise InvalidInput("learning takes a solution or a job as its warm_start, not values")
    solution = library.solution(start.solution_id)
    if solution.summary.criterion.minimize != settings.criterion.minimize:
        raise InvalidInput("the warm start and this task differ in `minimize`")
    return solution


def earlier_of(
    solution: Tables, source: Source[Any], settings: LearnSettings, library: Library
) -> Earlier:
    arrays, kept = solution.arrays, library.private_arrays(solution.summary.id, SIGHTINGS)
    if not kept and settings.method in _NEED_COUNTS:
        raise InvalidInput(
            f"{settings.method} goes on from counts of outcomes, "
            f"and the warm start, a result of {solution.summary.method}, kept none"
        )
    state_map = label_map(solution.states, source.states)
    action_map = label_map(solution.actions, source.actions)
    states, actions = state_map[owners(arrays["pair_offsets"])], action_map[arrays["pair_actions"]]
    keys = states.astype(np.int64) << 32 | actions  # negative if either label is gone
    order = np.argsort(keys, kind="stable")
    summary = solution.summary
    visits = arrays.get("visits", np.zeros(len(keys)))[order].astype(float)
    is_same_question = (
        summary.method == settings.method
        and summary.criterion.discount == settings.criterion.factor
    )
    if summary.source_id != source.id and summary.source_id.startswith("model-"):
        visits[:], kept = 0, {}  # counts from another model say nothing of this one
    elif settings.method not in _NEED_COUNTS and not is_same_question:
        visits[:] = 0  # or the steps would be too small to unlearn the other answer
    seen = Sightings(*(kept[name] for name in Sightings._fields)) if kept else None
    return Earlier(
        utilities=Inputs(source, library).utilities_of(solution),
        keys=keys[order],
        q=arrays["q_table"][order],
        visits=visits,
        chances=arrays["action_probabilities"][order] if "action_probabilities" in arrays else None,
        sightings=seen and seen.relabelled(state_map, action_map),
    )


def lesson_outcome(
    lesson: Lesson, source: Source[Any], criterion: Criterion, sitting: Sitting
) -> Outcome:
    """`source` has the basis that the solution is to claim."""
    outcome = outcome_of(lesson.answer, source, criterion, sitting.attempt.seconds)
    report = outcome.summary.learning
    report.SetInParent()
    if lesson.unknown_value is not None:
        report.unknown_value = lesson.unknown_value
    if lesson.sightings is not None:
        outcome.private[SIGHTINGS] = lesson.sightings._asdict()
    if lesson.fitted is not None and lesson.fitted.pair_count:
        model = Model(lesson.fitted, source.states, source.actions)
        report.learned_model_id = model.id
        outcome.products.append((model, describe(model, source.basis)))
    return outcome


def take_course(
    course: Course,
    sitting: Sitting,
    outcome_from: Callable[[Lesson], Outcome],
    judge: Callable[[Lesson, Outcome], None],
) -> Outcome | None:
    """Run to the end and `judge` the result; or return None, to go on elsewhere."""
    learner, curve = course.stepper, list[CurvePoint]()

    def progress() -> Progress:
        curve.extend(map(_message, course.points[len(curve) :]))
        return Progress(curve=curve)

    def outcome_at(lesson: Lesson, ending: Termination) -> Outcome:
        outcome = outcome_from(replace(lesson, answer=replace(lesson.answer, termination=ending)))
        report = outcome.summary.learning
        report.steps, report.episodes = course.steps, course.episodes
        report.seconds = sitting.stepping_seconds
        report.checkpoint_seconds = sitting.checkpoint_seconds
        report.curve.extend(progress().curve)
        if not course.points or course.points[-1].steps < course.steps:
            is_passive = learner.utilities() is not None
            report.curve.append(
                _message(course.point(lesson.answer.utilities if is_passive else None))
            )
        return outcome

    def snapshot() -> Outcome:
        return outcome_at(learner.lesson(None), "cancelled")  # which it is, if the job ends here

    if (ending := sitting.drive(course, snapshot, progress)) is None:
        return None
    lesson = learner.lesson(sitting)
    outcome = outcome_at(lesson, ending)
    judge(lesson, outcome)
    if sitting.was_cut and sitting.attempt.must_leave:
        sitting.checkpoint(course, snapshot())
        return None
    return finished(outcome, sitting)


def finished(outcome: Outcome, sitting: Sitting) -> Outcome:
    outcome.summary.compute_seconds = sitting.attempt.seconds
    outcome.is_whole = not sitting.was_cut
    if sitting.was_cut and sitting.attempt.stop_reason() == "cancelled":
        outcome.summary.termination = TERMINATION_CANCELLED
    return outcome


def _message(point: Point) -> CurvePoint:
    steps, episodes, *measures = point
    mean_return, error = (None if math.isnan(value) else value for value in measures)
    return CurvePoint(
        steps=int(steps), episodes=int(episodes), mean_return=mean_return, utility_error=error
    )
