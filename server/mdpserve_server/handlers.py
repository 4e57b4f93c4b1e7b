"""What every call goes through: its token, its metrics, and its errors as statuses."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError

from mdpserve.errors import Error, InvalidInput, LimitExceeded, Unavailable
from mdpserve.wire.statuses import DETAILS_KEY, to_status
from mdpserve_server.access import Tokens
from mdpserve_server.metrics import Metrics

log = logging.getLogger(__name__)


def register(
    server: grpc.Server,
    service: ServiceDescriptor,
    servicers: list[object],
    tokens: Tokens,
    metrics: Metrics,
) -> None:
    """Serve each of the service's methods by the servicer that has one of that name."""
    handlers = {}
    for method in service.methods:
        (answer,) = [getattr(each, method.name) for each in servicers if hasattr(each, method.name)]
        handlers[method.name] = _Handler(method, answer, tokens, metrics).for_grpc()
    server.add_registered_method_handlers(service.full_name, handlers)


class _Handler:
    def __init__(
        self, method: MethodDescriptor, answer: Callable[..., Any], tokens: Tokens, metrics: Metrics
    ) -> None:
        self._method, self._answer, self._tokens = method, answer, tokens
        self._parse = message_factory.GetMessageClass(method.input_type).FromString
        self._observe = metrics.observer(method.name)

    def for_grpc(self) -> Any:
        sent, received = (
            "stream" if streams else "unary"
            for streams in (self._method.client_streaming, self._method.server_streaming)
        )
        make = getattr(grpc, f"{sent}_{received}_rpc_method_handler")
        return make(self._stream if self._method.server_streaming else self._unary)

    def _start(self, request: Any, context: grpc.ServicerContext) -> Any:
        """A request is not even parsed until its token has been checked."""
        if self._tokens.required:
            self._tokens.check(self._method.name, context.invocation_metadata())
        parsed = self._parse(request) if isinstance(request, bytes) else map(self._parse, request)
        return self._answer(parsed, context)

    def _unary(self, request: Any, context: grpc.ServicerContext) -> bytes:
        began, code = time.perf_counter(), "OK"
        try:
            response: bytes = self._start(request, context).SerializeToString()
        except Exception as failure:
            response, code = b"", self._fail(failure, context)
        self._observe(code, time.perf_counter() - began)
        return response

    def _stream(self, request: Any, context: grpc.ServicerContext) -> Iterator[bytes]:
        began, code = time.perf_counter(), "CANCELLED"
        try:
            for response in self._start(request, context):
                yield response.SerializeToString()
            code = "OK"
        except Exception as failure:
            code = self._fail(failure, context)
        finally:
            self._observe(code, time.perf_counter() - began)

    def _fail(self, failure: Exception, context: grpc.ServicerContext) -> str:
        error = self._as_error(failure)
        status = to_status(error)
        context.set_trailing_metadata(((DETAILS_KEY, status.SerializeToString()),))
        context.set_code(grpc.StatusCode[error.code])
        context.set_details(status.message)
        return error.code if context.is_active() else "CANCELLED"

    def _as_error(self, failure: Exception) -> Error:
        match failure:
            case Error():
                return failure
            case DecodeError():
                return InvalidInput(f"the request is not a valid {self._method.input_type.name}")
            case MemoryError():
                return LimitExceeded("the server has too little memory for this request")
            case grpc.RpcError():
                return Unavailable("the caller went away")
        log.error("call failed", exc_info=failure, extra={"method": self._method.name})
        return Error("internal error; the server's log has the cause")
