"""Errors as gRPC statuses, and back."""

from collections.abc import Iterator, Sequence

from google.rpc import code_pb2, error_details_pb2, status_pb2

from mdpserve.errors import Error, Violation

DETAILS_KEY = "grpc-status-details-bin"
# Details travel in trailers, and past about 8 KB the call fails with another status.
_MESSAGE_BYTES, _VIOLATION_BYTES, _MAX_VIOLATIONS = 900, 250, 10


def _kinds(base: type[Error]) -> Iterator[type[Error]]:
    yield base
    for kind in base.__subclasses__():
        yield from _kinds(kind)


_BY_REASON = {kind.reason: kind for kind in _kinds(Error)}
_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def _clipped(text: str, limit: int) -> str:
    raw = text.encode(errors="replace")
    return text if len(raw) <= limit else raw[:limit].decode(errors="ignore") + "…"


def to_status(error: Error) -> status_pb2.Status:
    message = _clipped(str(error), _MESSAGE_BYTES)
    status = status_pb2.Status(code=code_pb2.Code.Value(error.code), message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="mdpserve"))
    if error.code == "INVALID_ARGUMENT":
        request = error_details_pb2.BadRequest()
        for field, text in error.violations[:_MAX_VIOLATIONS] or [("", message)]:
            request.field_violations.add(field=field, description=_clipped(text, _VIOLATION_BYTES))
        status.details.add().Pack(request)
    return status


def error_for(code: str, reason: str, message: str, violations: Sequence[Violation] = ()) -> Error:
    return (_BY_REASON.get(reason) or _BY_CODE.get(code, Error))(message, violations)


def from_status(code: str, message: str, details: bytes) -> Error:
    info, request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status_pb2.Status.FromString(details).details:
        detail.Unpack(info if detail.Is(info.DESCRIPTOR) else request)
    violations = [Violation(each.field, each.description) for each in request.field_violations]
    return error_for(code, info.reason, message, violations)
