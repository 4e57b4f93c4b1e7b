"""Learn tasks on a model."""

from dataclasses import replace

import numpy as np

from mdpserve.arrays import ModelArrays
from mdpserve.v1.learning_pb2 import LearnTask, TrueWorth
from mdpserve.v1.model_pb2 import BASIS_LOG, BASIS_SAMPLED_MODEL
from mdpserve.wire.solutions import Tables
from mdpserve_worker.learning.learner import Lesson
from mdpserve_worker.learning.learners import learner_for
from mdpserve_worker.learning.run import Course
from mdpserve_worker.learning.settings import DEFAULT_STEPS, PASSIVE, LearnSettings
from mdpserve_worker.learning.truth import require_an_end, true_utilities, true_worth
from mdpserve_worker.policy import Policy
from mdpserve_worker.running.courses import (
    earlier_of,
    earlier_solution,
    lesson_outcome,
    take_course,
)
from mdpserve_worker.running.inputs import Inputs
from mdpserve_worker.running.library import Library, Source
from mdpserve_worker.running.outcome import Outcome
from mdpserve_worker.running.sitting import Sitting


def learn_from_model(
    task: LearnTask, settings: LearnSettings, model: Source[ModelArrays], sitting: Sitting
) -> Outcome | None:
    library, criterion, earlier = sitting.library, settings.criterion, None
    policies = Inputs(model, library).policies(task.policy)
    criterion.check_policy_steps(len(policies))
    if settings.warm_start:
        solution = earlier_solution(task.warm_start, settings, library)
        earlier = earlier_of(solution, model, settings, library)
        averages_returns = settings.method in ("td", "direct_estimation")
        if averages_returns and not _follows(solution, policies[0], model, library):
            earlier.visits[:] = 0  # or they would be blended with the other policy's
    sitting.begin(settings.time_limit)
    learner = learner_for(model.arrays, settings, policies[0], earlier)
    course = Course(
        learner, settings.steps if settings.has_budget else DEFAULT_STEPS, settings.episodes
    )
    is_passive = settings.method in PASSIVE
    sitting.resume(course)
    # At discount 1 there may be nothing finite to learn, which should not take hours to find out.
    if not course.steps and (is_passive or criterion.factor == 1):
        given = policies[0] if is_passive else None
        course.true_utilities = true_utilities(model.arrays, criterion, given, sitting)
        if is_passive and course.true_utilities is not None:
            require_an_end(model.arrays, course.true_utilities)
    sampled = replace(model, basis=BASIS_LOG if model.basis == BASIS_LOG else BASIS_SAMPLED_MODEL)

    def outcome_from(lesson: Lesson) -> Outcome:
        outcome = lesson_outcome(lesson, sampled, task.criterion, sitting)
        assert lesson.answer.visits is not None
        unseen = map(np.count_nonzero, learner.unseen(lesson.answer.visits.astype(float)))
        outcome.summary.learning.unseen_states, outcome.summary.learning.unseen_pairs = map(
            int, unseen
        )
        outcome.summary.seed = task.seed
        return outcome

    def judge(lesson: Lesson, outcome: Outcome) -> None:
        known = course.true_utilities
        if truth := true_worth(model.arrays, criterion, lesson.answer, known, is_passive, sitting):
            outcome.summary.learning.truth.CopyFrom(TrueWorth(**truth._asdict()))

    return take_course(course, sitting, outcome_from, judge)


def _follows(
    solution: Tables, policy: Policy, model: Source[ModelArrays], library: Library
) -> bool:
    if solution.summary.source_id != model.id:
        return False
    layout = model.arrays.pair_offsets, model.arrays.pair_actions
    followed = Inputs(model, library).policies_of(solution)[0]
    return np.allclose(followed.pair_weights(*layout), policy.pair_weights(*layout))
