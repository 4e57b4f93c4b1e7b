"""Job records, as a worker claims and changes them."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

from mdpserve.errors import Unavailable
from mdpserve.v1.job_pb2 import JobError, Progress
from mdpserve_worker.store.connection import FORMAT, Connection

Order: TypeAlias = Literal[
    "go_on",
    "offer",  # others are waiting: hand the job over if it can resume
    "leave",  # it has outstayed the quick lane, and no long slot is free
    "cancel",
    "lost",  # the job has passed to another worker
]


@dataclass(frozen=True)
class Worker:
    """Who is asking."""

    name: str
    engine: str
    long_slots: int


@dataclass(frozen=True)
class Lease:
    """The right to write one job, until another claim raises its epoch."""

    job_id: str
    epoch: bytes
    readable: bool  # the record is in a format that this release knows
    long: bool
    task: bytes
    checkpoint_id: str | None


class Leases:
    def __init__(self, connection: Connection) -> None:
        self._run = connection.run

    def announce(self, worker: Worker) -> None:
        """Say that the worker is alive, and requeue the jobs of those that are not."""
        self._run("worker_tick", worker.name, worker.engine)

    def claim(self, worker: Worker) -> Lease | None:
        arguments = secrets.token_hex(8), worker.name, worker.engine, worker.long_slots
        try:
            found = self._run("claim", *arguments)
        except Unavailable:  # the token finds the same job again, if only the reply was lost
            found = self._run("claim", *arguments)
        if found is None:
            return None
        job_id, stored_format, epoch, lane, task, checkpoint_id = found
        readable = int(stored_format) <= FORMAT
        checkpoint_id = checkpoint_id and checkpoint_id.decode()
        return Lease(job_id.decode(), epoch, readable, lane == b"long", task, checkpoint_id)

    def renew(
        self, lease: Lease, worker: Worker, progress: Progress, *, overstaying: bool
    ) -> Order:
        report = progress.SerializeToString(), worker.long_slots, int(overstaying)
        return cast(Order, self._run("renew", lease.job_id, lease.epoch, *report).decode())

    def checkpoint(self, lease: Lease, solution_id: str) -> None:
        _check_stored(self._run("checkpoint", lease.job_id, lease.epoch, solution_id))

    def hand_over(self, lease: Lease, *, declined_by: Worker | None = None) -> None:
        """Put the job back, for any worker or for one with another engine."""
        self._run("hand_over", lease.job_id, lease.epoch, declined_by.engine if declined_by else "")

    def finish(
        self,
        lease: Lease,
        state: Literal["succeeded", "failed", "cancelled"],
        progress: Progress,
        *,
        error: JobError | None = None,
        solution_id: str = "",
        outputs: Sequence[str] = (),
        cache_for: Worker | None = None,
    ) -> bool:
        """End the job. False if it had passed to another worker, and nothing was written."""
        status = self._run(
            "finish",
            lease.job_id,
            lease.epoch,
            state,
            progress.SerializeToString(),
            error.SerializeToString() if error else b"",
            solution_id,
            " ".join(outputs),
            cache_for.engine if cache_for else "",
        )
        _check_stored(status)
        return bool(status == b"ok")


def _check_stored(status: bytes) -> None:
    if status == b"missing":
        raise Unavailable("Redis lost the solution before its job could take hold of it")
