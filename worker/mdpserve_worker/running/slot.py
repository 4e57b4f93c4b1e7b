"""One process of a worker: it claims a job, keeps its lease alive, and records how it ended."""

import logging
import mmap
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from google.rpc import code_pb2

from mdpserve.errors import Error, InvalidInput, JobFailed, NoSolution, Unavailable
from mdpserve.v1.job_pb2 import JobError, Task
from mdpserve.v1.solution_pb2 import TERMINATION_CANCELLED
from mdpserve_worker.running.attempt import Attempt
from mdpserve_worker.running.library import Library
from mdpserve_worker.running.outcome import Outcome
from mdpserve_worker.running.tasks import compute
from mdpserve_worker.store import Store
from mdpserve_worker.store.leases import Lease, Worker
from mdpserve_worker.task_settings import is_understood

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_BEAT_SECONDS = 0.2  # also how soon a cancel is heard
_QUICK_SECONDS = 1.0
_RETRY_SECONDS = 0.25


class Slot:
    def __init__(self, store: Store, worker: Worker, model_memory: int) -> None:
        self._store, self._worker = store, worker
        self._library = Library(store.objects, model_memory)
        self._attempt: Attempt | None = None
        self._draining = mmap.mmap(-1, 1)  # shared with the processes that are forked from here

    def open(self) -> None:
        """Call in the forked process."""
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    def drain_all(self) -> None:
        """Have every process hand its job over, and take no more."""
        self._draining[0] = 1

    def work(self) -> None:
        # A long job's message may have gone to a worker with no slot for it, so whoever frees a
        # long slot looks for the next job without being asked.
        while not self._draining[0]:
            try:
                lease = self._store.leases.claim(self._worker)
            except Unavailable:
                return  # the reaper will send another message
            if lease is None:
                return
            attempt = self._attempt = Attempt(lease)
            # A service manager may send SIGTERM to every process, not just to Celery's own.
            usual = signal.signal(signal.SIGTERM, lambda *_: self._leave())
            try:
                self._run(attempt)
            except Unavailable:
                log.warning("job left to its lease: Redis is away", extra={"job_id": lease.job_id})
            finally:
                signal.signal(signal.SIGTERM, usual)
                self._attempt = None
            if not lease.long and attempt.seconds_held < _QUICK_SECONDS:
                return

    def _leave(self) -> None:
        if self._attempt is not None and self._attempt.order != "cancel":
            self._attempt.order = "leave"

    def _beat(self) -> None:
        announced = 0.0
        while True:
            try:
                if self._draining[0]:
                    self._leave()
                elif time.monotonic() - announced >= 1:
                    self._store.leases.announce(self._worker)
                    announced = time.monotonic()
                if (attempt := self._attempt) is not None:
                    self._renew(attempt)
            except Unavailable:
                pass  # the job goes on, and leases are given grace when Redis is back
            except Exception:
                log.exception("heartbeat failed")
            time.sleep(_BEAT_SECONDS)

    def _renew(self, attempt: Attempt) -> None:
        overstaying = attempt.seconds_held > _QUICK_SECONDS
        order = self._store.leases.renew(
            attempt.lease, self._worker, attempt.timed_progress(), overstaying=overstaying
        )
        if order == "lost" or not attempt.must_leave:
            attempt.order = order

    def _run(self, attempt: Attempt) -> None:
        lease, leases = attempt.lease, self._store.leases
        about = {"job_id": lease.job_id, "worker": self._worker.name}
        task = _readable_task(lease)
        if task is None:
            log.warning("job left to a newer worker", extra=about)
            self._persist(lambda: leases.hand_over(lease, declined_by=self._worker))
            return
        log.log(logging.INFO if lease.long else logging.DEBUG, "job started", extra=about)
        try:
            outcome = compute(task, attempt, self._library, self._save_checkpoint)
            was_cut = outcome is None or outcome.summary.termination == TERMINATION_CANCELLED
            if outcome is None or (was_cut and attempt.order != "cancel"):
                raise _Interrupted
            published = self._persist(lambda: self._publish(attempt, outcome))
        except (_Interrupted, Unavailable):
            log.info("job handed over", extra=about)
            self._persist(lambda: leases.hand_over(lease))
        except Exception as failure:
            error = _as_job_error(failure, about)
            log.info("job failed", extra=about | {"reason": error.reason})
            progress = attempt.timed_progress()
            self._persist(lambda: leases.finish(lease, "failed", progress, error=error))
        else:
            ending = "job ended" if published else "result dropped: the job is another worker's"
            log.info(ending, extra=about | {"seconds": round(attempt.seconds_held, 3)})

    def _publish(self, attempt: Attempt, outcome: Outcome) -> bool:
        outcome.store(self._store.objects)
        summary = outcome.summary
        return self._store.leases.finish(
            attempt.lease,
            "cancelled" if summary.termination == TERMINATION_CANCELLED else "succeeded",
            attempt.timed_progress(),
            solution_id=summary.id,
            outputs=[info.id for _, info in outcome.products],
            cache_for=self._worker if outcome.is_repeatable else None,
        )

    def _save_checkpoint(self, attempt: Attempt, outcome: Outcome) -> None:
        with suppress(Unavailable):  # the next one will do
            outcome.store(self._store.objects, disposable=True)
            self._store.leases.checkpoint(attempt.lease, outcome.summary.id)

    def _persist(self, write: Callable[[], Result]) -> Result:
        """Hours of work may hang on this write, so it waits for as long as Redis is away."""
        while True:
            try:
                return write()
            except Unavailable:
                if self._draining[0]:
                    raise
                time.sleep(_RETRY_SECONDS)


class _Interrupted(Exception):
    """The job is to go on in another attempt."""


def _readable_task(lease: Lease) -> Task | None:
    task = Task.FromString(lease.task) if lease.readable else None
    return task if task is not None and is_understood(task) else None


def _as_job_error(failure: Exception, about: dict[str, str]) -> JobError:
    if isinstance(failure, InvalidInput):
        error: Error = NoSolution(str(failure))
    elif isinstance(failure, Error):
        error = JobFailed(str(failure))
    elif isinstance(failure, MemoryError):
        error = JobFailed("the worker has too little memory for this job")
    else:
        log.error("job crashed", exc_info=failure, extra=about)
        error = JobFailed(f"internal error ({type(failure).__name__}); the worker's log has more")
    return JobError(code=code_pb2.Code.Value(error.code), reason=error.reason, message=str(error))
