"""One attempt's share of a long run: it resumes, reports, checkpoints, and makes way for others."""

import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mdpserve.errors import NotFound
from mdpserve.v1.job_pb2 import Progress
from mdpserve_worker.engine import Termination
from mdpserve_worker.learning.run import Run
from mdpserve_worker.running.attempt import Attempt
from mdpserve_worker.running.library import Library
from mdpserve_worker.running.outcome import Outcome
from mdpserve_worker.sources import engine_version

log = logging.getLogger(__name__)

_FIRST_CHECKPOINT_SECONDS, _CHECKPOINT_SECONDS = 1.0, 3.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most
_TURN_SECONDS = 2.0
_REPORT_SECONDS = 0.1
_GRACE_SECONDS = 0.3  # after a cancel, for planning that completes the answer


class Sitting:
    """It is the Monitor of the planning inside a run, which a time limit does not cut at once."""

    def __init__(
        self, attempt: Attempt, library: Library, save: Callable[[Attempt, Outcome], None]
    ) -> None:
        self.attempt, self.library, self._save = attempt, library, save
        self.stepping_seconds = self.checkpoint_seconds = 0.0
        self.was_cut = False
        """Some planning was cut off, so the same task might give more another time."""
        self._time_limit = self._cancelled_at = self._planning_ends = float("inf")

    def begin(self, time_limit: float | None) -> None:
        self.attempt.start_clock(None)
        self._time_limit = time_limit or float("inf")
        self._allow_planning()

    def resume(self, run: Run[Any]) -> bool:
        """Restore the job's checkpoint, if it has one that this engine made."""
        checkpoint_id = self.attempt.lease.checkpoint_id
        try:
            saved = self.library.private_arrays(checkpoint_id, "run") if checkpoint_id else {}
        except NotFound:
            saved = {}
        if saved.get("engine") != engine_version():
            if checkpoint_id:
                log.warning("starting again", extra={"job_id": self.attempt.lease.job_id})
            return False
        run.restore(saved)
        seconds, self.stepping_seconds, self.checkpoint_seconds = saved["seconds"].tolist()
        self.attempt.start_clock(None, already=seconds + self.attempt.seconds)
        return True

    def drive(
        self,
        run: Run[Any],
        snapshot: Callable[[], Outcome],
        progress: Callable[[], Progress],
    ) -> Termination | None:
        """Why the run ended; or None if it has been saved, to go on elsewhere."""
        attempt, began = self.attempt, time.perf_counter()
        # A hand-over costs about what setting up did, and should not outweigh the turn.
        turn = max(_TURN_SECONDS, 10 * attempt.seconds_held)
        before, saving_due, report_due = self.stepping_seconds, _FIRST_CHECKPOINT_SECONDS, 0.0
        while True:
            self.stepping_seconds = before + (spent := time.perf_counter() - began)
            ending = self._ending(run)
            if ending or spent >= report_due:
                attempt.progress, report_due = (
                    self._with_share(progress(), run),
                    spent + _REPORT_SECONDS,
                )
            self._allow_planning()
            if ending:
                return ending
            is_leaving = attempt.must_leave or (attempt.order == "offer" and spent >= turn)
            if is_leaving or spent >= saving_due:
                self.checkpoint(run, snapshot())
                if is_leaving:
                    return None
                cost = time.perf_counter() - began - spent
                saving_due = spent + max(_CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE)
            self.checkpoint_seconds += time.perf_counter() - began - spent
            run.advance(self)

    def checkpoint(self, run: Run[Any], outcome: Outcome) -> None:
        if self.attempt.order != "lost":
            seconds = np.array(
                [self.attempt.seconds, self.stepping_seconds, self.checkpoint_seconds]
            )
            stamp = {"engine": np.array(engine_version()), "seconds": seconds}
            outcome.private["run"] = run.state() | stamp
            self._save(self.attempt, outcome)

    def stop_reason(self) -> Termination | None:
        now = time.perf_counter()
        if self.attempt.order == "cancel":
            self._cancelled_at = min(self._cancelled_at, now)
        if self.attempt.must_leave or now > self._cancelled_at + _GRACE_SECONDS:
            self.was_cut = True
            return "cancelled"
        self.was_cut |= now > self._planning_ends
        return "time_limit" if now > self._planning_ends else None

    def report(self, iteration: int, error_bound: float | None) -> None:
        """Bounds on a fitted model are none of the caller's business."""

    def _allow_planning(self) -> None:
        left = max(self._time_limit - self.stepping_seconds, 0.0)
        self._planning_ends = time.perf_counter() + left + max(self._time_limit / 4, 0.5)

    def _ending(self, run: Run[Any]) -> Termination | None:
        if self.attempt.order == "cancel":
            return "cancelled"
        if run.is_done:
            return "budget_spent"
        return "time_limit" if self.stepping_seconds >= self._time_limit else None

    def _with_share(self, progress: Progress, run: Run[Any]) -> Progress:
        progress.steps, progress.episodes = run.steps, run.episodes
        share = max(run.fraction_done, self.stepping_seconds / self._time_limit)
        progress.fraction_done = min(share, 1.0)
        return progress
