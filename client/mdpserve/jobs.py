"""Handles on submitted jobs."""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from google.rpc import code_pb2

from mdpserve.calls.retries import Deadline
from mdpserve.calls.session import Session
from mdpserve.calls.transport import blocking, iterate
from mdpserve.errors import Error, JobFailed
from mdpserve.reports import CurvePoint, optional, report
from mdpserve.solution import Solution
from mdpserve.stored import Source
from mdpserve.v1 import job_pb2, service_pb2
from mdpserve.wire.enums import get_word

_LONG_POLL_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """A job at one moment. job.proto describes each field."""

    id: str
    kind: str
    state: str
    """`queued`, `running`, `succeeded`, `failed` or `cancelled`."""
    waiting_reason: str
    source_id: str
    solution_id: str
    tags: dict[str, str]
    attempt: int
    cached: bool
    error: Error | None
    seconds: float
    fraction_done: float | None
    iteration: int
    error_bound: float | None
    steps: int
    episodes: int
    curve: list[CurvePoint] = field(repr=False)
    create_time: datetime | None
    start_time: datetime | None
    end_time: datetime | None
    expire_time: datetime | None

    @property
    def done(self) -> bool:
        return self.end_time is not None

    @staticmethod
    def from_proto(job: job_pb2.Job) -> "JobStatus":
        times = "create_time", "start_time", "end_time", "expire_time"
        progress = job.progress
        return JobStatus(
            id=job.id,
            kind=job.kind,
            state=get_word(job, "state"),
            waiting_reason=job.waiting_reason,
            source_id=job.source_id,
            solution_id=job.solution_id,
            tags=dict(job.tags),
            attempt=job.attempt,
            cached=job.cached,
            error=_error(job),
            seconds=progress.seconds,
            fraction_done=optional(progress, "fraction_done"),
            iteration=progress.iteration,
            error_bound=optional(progress, "error_bound"),
            steps=progress.steps,
            episodes=progress.episodes,
            curve=list(map(report, progress.curve)),
            **{name: (stamp := optional(job, name)) and stamp.ToDatetime(UTC) for name in times},
        )


def _error(job: job_pb2.Job) -> Error | None:
    if not job.HasField("error"):
        return None
    from mdpserve.wire.statuses import error_for

    return error_for(code_pb2.Code.Name(job.error.code), job.error.reason, job.error.message)


class AsyncJob:
    """A job, which outlives this handle: `client.job(id)` makes another in any process."""

    def __init__(self, session: Session, job_id: str, source: Source | None = None) -> None:
        self.id = job_id
        self._session, self._source = session, source

    async def status(self) -> JobStatus:
        return JobStatus.from_proto((await self._session.call("GetJob", job_id=self.id)).job)

    async def watch(self, timeout: float | None = None) -> AsyncGenerator[JobStatus]:
        """The job now and after each change, until it ends. Survives a dropped connection."""
        request = service_pb2.WatchJobRequest(job_id=self.id)
        updates = self._session.caller.follow("WatchJob", request, Deadline(timeout, patient=True))
        try:
            async for update in updates:
                yield JobStatus.from_proto(update.job)
        finally:
            await updates.aclose()

    async def result(self, timeout: float | None = None) -> Solution:
        """Wait for the solution, or a cancelled job's best. A timeout leaves the job running."""
        deadline = Deadline(timeout, patient=True)
        while True:
            # The server's wait ends first, so that a job that is done is found even with timeout=0.
            left = deadline.left()
            wait = _LONG_POLL_SECONDS if left is None else min(left, _LONG_POLL_SECONDS)
            request = service_pb2.GetJobRequest(job_id=self.id, wait_seconds=wait)
            call_deadline = Deadline(None if left is None else left + 1, patient=True)
            job = (await self._session.caller.call("GetJob", request, call_deadline)).job
            if job.HasField("end_time"):
                break
            if deadline.left() == 0:
                raise deadline.exceeded(job.waiting_reason)
        if error := _error(job):
            raise error
        if not job.solution_id:
            raise JobFailed(f"{self.id} was cancelled before it had an answer")
        return await self._session.fetch_solution(
            self.id, self._source, Deadline(None, patient=True)
        )

    async def peek(self) -> Solution:
        """What a learning job had learned at its last checkpoint, without waiting."""
        return await self._session.fetch_solution(self.id, self._source, Deadline(None))

    async def cancel(self) -> JobStatus:
        """Ask the job to stop; `result()` then gives its best answer."""
        return JobStatus.from_proto((await self._session.call("CancelJob", job_id=self.id)).job)

    async def delete(self) -> None:
        """Forget a job that has ended."""
        await self._session.call("DeleteJob", job_id=self.id)

    def __repr__(self) -> str:
        return f"AsyncJob({self.id!r})"


class Job:
    """A job, which outlives this handle: `client.job(id)` makes another in any process."""

    def __init__(self, job: AsyncJob) -> None:
        self.id = job.id
        self._async = job

    status = blocking(AsyncJob.status)
    result = blocking(AsyncJob.result)
    peek = blocking(AsyncJob.peek)
    cancel = blocking(AsyncJob.cancel)
    delete = blocking(AsyncJob.delete)

    def watch(self, timeout: float | None = None) -> Iterator[JobStatus]:
        """The job now and after each change, until it ends. Survives a dropped connection."""
        return iterate(self._async.watch(timeout))

    def __repr__(self) -> str:
        return f"Job({self.id!r})"
