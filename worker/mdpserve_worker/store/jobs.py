"""Job records, as the server reads and writes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from google.rpc import code_pb2

from mdpserve.errors import Conflict, InvalidInput, JobFailed, LimitExceeded, NotFound
from mdpserve.v1.job_pb2 import Job, JobState
from mdpserve_worker.store.connection import Connection, check_format, store_is_full
from mdpserve_worker.store.objects import missing

_SCANNED_PER_PAGE = 1000


@dataclass(frozen=True, kw_only=True)
class Submission:
    """A checked task, ready to queue."""

    head: Job  # the fields that never change
    fingerprint: str  # tells a repeated request from a different one
    task: bytes
    task_key: str  # what the result is cached under; empty for no cache
    inputs: Sequence[str]  # objects to hold until the job ends
    lane: Literal["quick", "long"]
    ttl_seconds: float


class Record(NamedTuple):
    """A job, and for a blocking caller what it needs to answer."""

    job: Job
    abandoned: bool = False
    solution: bytes | None = None  # the first part


class Statistics(NamedTuple):
    live_workers: int
    queued_quick: int
    queued_long: int
    running: int
    cache_bytes: int
    counters: dict[str, float]


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def submit(self, new: Submission, *, max_queued: int, attend_seconds: float = 0) -> Record:
        """Queue a job, or find it done. An attended job is cancelled unless `read` renews it."""
        status, *found = self._connection.run(
            "submit",
            new.head.id,
            new.fingerprint,
            new.task,
            new.head.SerializeToString(),
            new.lane,
            new.task_key,
            " ".join(new.inputs),
            int(new.ttl_seconds * 1000),
            int(attend_seconds * 1000),
            max_queued,
        )
        match status:
            case b"job":
                return _record(new.head.id, found[0])
            case b"cached":
                return Record(
                    Job(state=JobState.JOB_STATE_SUCCEEDED, cached=True), solution=found[0]
                )
            case b"missing":
                raise missing(found[0].decode())
            case b"different":
                raise InvalidInput("this request id was already used for a different task")
            case b"queue_full":
                raise LimitExceeded(f"the queue is at its limit of {max_queued:,} jobs")
        raise store_is_full()

    def read(self, job_id: str, *, attend_seconds: float = 0) -> Record:
        return _record(job_id, self._connection.run("read_job", job_id, int(attend_seconds * 1000)))

    def cancel(self, job_id: str) -> Job:
        return _record(job_id, self._connection.run("cancel", job_id)).job

    def delete(self, job_id: str) -> None:
        status = self._connection.run("delete_job", job_id)
        if status == b"missing":
            raise missing(job_id)
        if status == b"unfinished":
            raise Conflict(f"{job_id} has not ended; cancel it first")

    def page(
        self, tags: Mapping[str, str], state: int, size: int, token: str
    ) -> tuple[list[Job], str]:
        """The jobs that match, newest first, and the token of the next page."""
        if token and not (token.isascii() and token.isdigit() and len(token) < 20):
            raise InvalidInput("the page token is not one that ListJobs gave")
        scanned = _SCANNED_PER_PAGE if tags or state else size
        records = self._connection.run("list_jobs", f"({token}" if token else "+inf", scanned)
        jobs = []
        for position, fields in records:
            job, token = _record("a job", fields).job, position.decode()
            if state in (0, job.state) and all(job.tags.get(k) == v for k, v in tags.items()):
                job.progress.ClearField("curve")
                jobs.append(job)
                if len(jobs) == size:
                    return jobs, token
        return jobs, token if len(records) == scanned else ""

    def tidy(self, *, cache_ttl_seconds: float, cache_bytes: int) -> None:
        """Requeue what lost its worker, and drop what has expired. Call it about once a second."""
        self._connection.run("server_tick", int(cache_ttl_seconds * 1000), cache_bytes)

    def live_workers(self) -> list[str]:
        return [name.decode() for name in self._connection.run("live_workers")]

    def statistics(self) -> Statistics:
        workers, quick, long, running, cache_bytes, flat = self._connection.run("statistics")
        counters = {k.decode(): float(v) for k, v in zip(flat[::2], flat[1::2], strict=True)}
        return Statistics(workers, quick, long, running, cache_bytes, counters)


def _record(job_id: str, fields: list[Any]) -> Record:
    stored_format, head, state, lane, progress, lost, solution_id, cached, error = fields[:9]
    *times, abandoned, live_workers, solution = fields[9:]
    if stored_format is None:
        raise NotFound(f"there is no job {job_id[:80]!r}; it may have expired")
    check_format(stored_format, job_id)
    job = Job.FromString(head)
    job.state = JobState.Value(f"JOB_STATE_{state.decode().upper()}")
    job.cached = bool(cached)
    job.solution_id = (solution_id or b"").decode()
    job.progress.MergeFromString(progress or b"")
    stamps = job.create_time, job.start_time, job.end_time, job.expire_time
    for stamp, milliseconds in zip(stamps, times, strict=True):
        if milliseconds:
            stamp.seconds, stamp.nanos = divmod(int(milliseconds) * 10**6, 10**9)
    job.attempt = int(lost or 0) + job.HasField("start_time")
    if error:
        job.error.MergeFromString(error)
    elif state == b"failed":
        job.attempt -= 1
        job.error.code, job.error.reason = code_pb2.Code.Value(JobFailed.code), JobFailed.reason
        job.error.message = (
            f"the job lost its worker on {job.attempt} attempts and was given up; "
            "it may need more memory than a worker has"
        )
    elif state == b"queued" and not live_workers:
        job.waiting_reason = "no worker is alive; the job will start when one is"
    elif state == b"queued" and lane == b"declined":
        job.waiting_reason = "it needs a newer worker than those that have looked at it"
    return Record(job, bool(abandoned), solution)
