"""Learn and evaluate tasks on a log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpserve.arrays import UNKNOWN, ExperienceArrays, Flags, Floats
from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels
from mdpserve.v1 import learning_pb2
from mdpserve.v1.model_pb2 import BASIS_LOG
from mdpserve.v1.planning_pb2 import EvaluateTask
from mdpserve_worker.learning.learner import Earlier, Lesson
from mdpserve_worker.learning.logs import batch
from mdpserve_worker.learning.logs.gain import MIN_EPISODES, gain_over_behaviour, held_out_episodes
from mdpserve_worker.learning.logs.replay import QReplay, Replay, TdReplay
from mdpserve_worker.learning.run import Course
from mdpserve_worker.learning.settings import DEFAULT_MIN_VISITS, LearnSettings
from mdpserve_worker.running.courses import (
    earlier_of,
    earlier_solution,
    finished,
    lesson_outcome,
    take_course,
)
from mdpserve_worker.running.inputs import Inputs, label_map
from mdpserve_worker.running.library import Source
from mdpserve_worker.running.outcome import Outcome
from mdpserve_worker.running.sitting import Sitting

LOGS = "logs"
"""The private arrays in which a solution lists the logs it has seen. Part of the stored format."""


def learn_from_log(
    task: learning_pb2.LearnTask | EvaluateTask,
    settings: LearnSettings,
    log: Source[ExperienceArrays],
    sitting: Sitting,
) -> Outcome | None:
    return _LogJob(task, settings, log, sitting).run()


class _LogJob:
    def __init__(
        self,
        task: learning_pb2.LearnTask | EvaluateTask,
        settings: LearnSettings,
        log: Source[ExperienceArrays],
        sitting: Sitting,
    ) -> None:
        self._task, self._settings, self._log, self._sitting = task, settings, log, sitting
        self._log_ids, self._is_repeat = [log.id], False
        self._earlier = self._warm_start() if settings.warm_start else None
        policies = Inputs(self._log, sitting.library).policies(task.policy)
        settings.criterion.check_policy_steps(len(policies))
        self._policy = policies[0]
        sitting.begin(settings.time_limit)
        seen = self._earlier.sightings if self._earlier else None
        states = len(self._log.states)
        self._counted = batch.counted_for(
            log.arrays, states, settings, self._policy, seen, self._is_repeat
        )

    def run(self) -> Outcome | None:
        counted, sitting, method = self._counted, self._sitting, self._settings.method
        if method in ("td", "q_learning"):
            return self._replay((TdReplay if method == "td" else QReplay)(counted, self._earlier))
        if method == "fitted_model":
            outcome = self._outcome(batch.best_on_fitted_model(counted, sitting))
            self._judge_on_held_out(
                outcome, lambda rows: batch.policy_from_rows(counted, rows, sitting)
            )
        elif method == "direct_estimation":
            outcome = self._outcome(batch.direct_estimates(counted, sitting))
        else:
            outcome = self._outcome(batch.policy_on_fitted_model(counted, self._policy, sitting))
            if len(self._policy.states) and not self._policy_has_seen_log():
                every = np.ones(counted.log.episode_count, np.bool_)
                self._judge(outcome, lambda: batch.weights_in(counted.tally, self._policy), every)
        report = outcome.summary.learning
        report.steps, report.episodes = counted.log.row_count, counted.log.episode_count
        return finished(outcome, sitting)

    def _replay(self, learner: Replay) -> Outcome | None:
        settings, sitting = self._settings, self._sitting
        steps = settings.steps if settings.has_budget else learner.default_steps
        course = Course(learner, steps, settings.episodes)
        sitting.resume(course)

        def policy_from(rows: Flags) -> Floats:
            pupil = QReplay(self._counted, self._earlier, rows)
            trial = Course(pupil, max(min(course.steps, pupil.default_steps), 1), None)
            while not trial.is_done and not sitting.stop_reason():
                trial.advance(sitting)
            return pupil.greedy_weights()

        def judge(_: Lesson, outcome: Outcome) -> None:
            if isinstance(learner, QReplay):
                self._judge_on_held_out(outcome, policy_from)

        return take_course(course, sitting, self._outcome, judge)

    def _warm_start(self) -> Earlier:
        """The earlier solution's states and actions join the log's."""
        library, log = self._sitting.library, self._log
        solution = earlier_solution(self._task.warm_start, self._settings, library)
        if solution.summary.basis == BASIS_LOG:
            states, actions = (
                _union(solution.states, log.states),
                _union(solution.actions, log.actions),
            )
            self._log = replace(log, states=states, actions=actions)
        earlier = earlier_of(solution, self._log, self._settings, library)
        earlier_ids = self._logs_behind(solution.summary.id)
        self._is_repeat = log.id in earlier_ids
        if self._is_repeat and self._settings.method not in ("td", "q_learning"):
            raise InvalidInput("the warm start has counted this very log already")
        self._log_ids = sorted({log.id, *earlier_ids})
        return earlier if solution.summary.basis == BASIS_LOG else earlier._replace(sightings=None)

    def _logs_behind(self, solution_id: str) -> list[str]:
        ids: list[str] = (
            self._sitting.library.private_arrays(solution_id, LOGS).get("ids", np.empty(0)).tolist()
        )
        return ids

    def _policy_has_seen_log(self) -> bool:
        if not (solution_id := self._task.policy.solution_id):
            return False
        if log_ids := self._logs_behind(solution_id):
            return self._log.id in log_ids
        # A fitted model does not say which logs it came from.
        return self._sitting.library.solution(solution_id).summary.basis == BASIS_LOG

    def _judge_on_held_out(self, outcome: Outcome, policy_from: Callable[[Flags], Floats]) -> None:
        log = self._counted.log
        if not self._is_repeat:
            held_out = held_out_episodes(log.episode_count)
            lengths = np.diff(log.episode_offsets)
            self._judge(outcome, lambda: policy_from(np.repeat(~held_out, lengths)), held_out)

    def _judge(self, outcome: Outcome, policy: Callable[[], Floats], episodes: Flags) -> None:
        if len(episodes) < MIN_EPISODES or self._sitting.stop_reason():
            return
        if gain := gain_over_behaviour(self._counted, policy(), episodes, self._sitting):
            outcome.summary.learning.gain.CopyFrom(learning_pb2.Gain(**gain._asdict()))

    def _outcome(self, lesson: Lesson) -> Outcome:
        answer, settings = lesson.answer, self._settings
        if isinstance(self._task, EvaluateTask):
            answer = replace(answer, method="fitted_model")
            lesson = Lesson(answer, unknown_value=lesson.unknown_value)
        outcome = lesson_outcome(lesson, self._log, self._task.criterion, self._sitting)
        outcome.private[LOGS] = {"ids": np.array(self._log_ids)}
        report, visits = outcome.summary.learning, answer.visits
        assert visits is not None
        report.min_visits = settings.min_visits or DEFAULT_MIN_VISITS
        report.unseen_states = int(np.count_nonzero(answer.policy == UNKNOWN))
        possible = int(np.count_nonzero(answer.policy >= 0)) * len(self._log.actions)
        report.unseen_pairs = possible - int(np.count_nonzero(visits))
        report.rare_pairs = int(np.count_nonzero((visits > 0) & (visits < report.min_visits)))
        return outcome


def _union(earlier: Labels, own: Labels) -> Labels:
    if earlier.texts is None and own.texts is None:
        return Labels(max(len(earlier), len(own)))
    missing = np.flatnonzero(label_map(earlier, own) < 0).tolist()
    return Labels([*own.all_texts(), *map(earlier.text, missing)]) if missing else own
