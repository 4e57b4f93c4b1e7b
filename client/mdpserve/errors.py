"""Every error that the SDK raises. The server raises the same ones and sends them as statuses."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple


class Violation(NamedTuple):
    """One fault in the input, and the field that holds it."""

    field: str
    description: str


class Error(Exception):
    """The base of all mdpserve errors."""

    code: ClassVar[str] = "INTERNAL"
    """The name of the gRPC status code."""
    reason: ClassVar[str] = "INTERNAL"
    """The reason in the status's ErrorInfo."""

    def __init__(self, message: str, violations: Sequence[Violation] = ()) -> None:
        super().__init__(message)
        self.violations = tuple(violations)


class InvalidInput(Error, ValueError):
    """A model, log, file, policy or setting is wrong; the message names the cause."""

    code = "INVALID_ARGUMENT"
    reason = "INVALID_INPUT"


class UnknownState(InvalidInput, LookupError):
    """The model or policy has no such state, or knows nothing about it."""

    reason = "UNKNOWN_STATE"


class NotFound(Error, LookupError):
    """The model, log, job, solution or policy does not exist, or has expired."""

    code = reason = "NOT_FOUND"


class Conflict(Error):
    """The request does not fit the present state: a model in use, a version that has moved on."""

    code = "FAILED_PRECONDITION"
    reason = "CONFLICT"


class LimitExceeded(Error):
    """The request is past a stated limit, or the service is full."""

    code = "RESOURCE_EXHAUSTED"
    reason = "LIMIT_EXCEEDED"


class Busy(LimitExceeded):
    """The server has all the uploads that it takes at once. The SDK tries again by itself."""

    reason = "BUSY"


class Unauthenticated(Error):
    """The token is missing or wrong."""

    code = reason = "UNAUTHENTICATED"


class PermissionDenied(Error):
    """The token may only query policies."""

    code = reason = "PERMISSION_DENIED"


class Unavailable(Error):
    """The server, or its Redis, cannot be reached."""

    code = reason = "UNAVAILABLE"


class DeadlineExceeded(Error, TimeoutError):
    """The caller's own time to wait ran out."""

    code = reason = "DEADLINE_EXCEEDED"


class JobFailed(Error):
    """The job was accepted, and ended with no answer."""

    code = "ABORTED"
    reason = "JOB_FAILED"


class NoSolution(JobFailed, InvalidInput):
    """The job found that its input has no answer, such as a gain without end at discount 1."""

    code = "INVALID_ARGUMENT"
    reason = "NO_SOLUTION"
