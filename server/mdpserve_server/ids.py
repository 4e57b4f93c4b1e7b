"""The ids that callers give, checked before they become part of a Redis key."""

import re

from mdpserve.errors import Conflict, NotFound
from mdpserve.v1.solution_pb2 import TERMINATION_IN_PROGRESS, Solution
from mdpserve_worker.store import Store

_ID = re.compile(r"([a-z]+)-[0-9a-f]{32}")


def checked_id(given: str, kind: str) -> str:
    match = _ID.fullmatch(given)
    if not match or match[1] != kind:
        raise NotFound(f"there is no {kind} {given[:80]!r}; an id is `{kind}-` and 32 hex digits")
    return given


def resolve_solution(store: Store, given: str) -> tuple[str, Solution]:
    """A solution's id, from its own or its job's, and the fields that the job overrides."""
    if not given.startswith("job-"):
        return checked_id(given, "solution"), Solution()
    job = store.jobs.read(checked_id(given, "job")).job
    if job.HasField("error"):
        raise Conflict(f"{given} failed: {job.error.message}")
    if not job.solution_id:
        raise Conflict(f"{given} has no solution{'' if job.HasField('end_time') else ' yet'}")
    if job.HasField("end_time"):
        return job.solution_id, Solution(cached=job.cached)
    return job.solution_id, Solution(termination=TERMINATION_IN_PROGRESS)
