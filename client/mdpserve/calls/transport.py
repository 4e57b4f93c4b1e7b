"""The only place where blocking and asyncio calls differ.

The SDK's logic is written once, as coroutines. Over a BlockingTransport they never suspend, so
`complete` runs them to their end with no event loop.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc

from mdpserve.calls.channel import Endpoint
from mdpserve.errors import Error, Unavailable
from mdpserve.v1.service_pb2_grpc import MdpServiceStub

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Unreachable(Unavailable):
    """No connection could be made, as opposed to one that broke."""

    reason = "UNREACHABLE"


class Transport:
    """gRPC calls by name, failing with the SDK's own errors."""

    api: Any
    is_blocking: bool

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._channel = endpoint.open(self.api)
        self._stub = MdpServiceStub(self._channel)
        self._metadata = endpoint.metadata
        self._closed = False

    async def call(self, method: str, request: Any, timeout: float | None) -> Any:
        """`request` is a message, or an iterator of them."""
        raise NotImplementedError

    def stream(self, method: str, request: Any, timeout: float | None) -> AsyncGenerator[Any]:
        raise NotImplementedError

    async def sleep(self, seconds: float) -> None:
        raise NotImplementedError

    async def compute(self, work: Callable[[], Result]) -> Result:
        """Do work that would hold up an event loop."""
        raise NotImplementedError

    async def close(self) -> None:
        self._closed = True

    def _start(self, method: str, request: Any, timeout: float | None) -> Any:
        return self._method(method)(request, timeout=timeout, metadata=self._metadata)

    def _method(self, name: str) -> Any:
        if self._closed:
            raise Error("the client is closed")
        return getattr(self._stub, name)

    def _translated(self, failure: Any) -> Error:
        from mdpserve.wire.statuses import DETAILS_KEY, from_status

        code, message = failure.code().name, failure.details() or ""
        details = dict(tuple(failure.trailing_metadata() or ())).get(DETAILS_KEY, b"")
        # A server that is shutting down cancels the calls that it still has.
        if not details and code in ("UNAVAILABLE", "CANCELLED"):
            never_connected = "failed to connect" in message or "resolv" in message.lower()
            kind = Unreachable if never_connected else Unavailable
            return kind(f"cannot reach the server at {self.endpoint.address}: {message}")
        return from_status(code, message, details)


class BlockingTransport(Transport):
    api = grpc
    is_blocking = True

    async def call(self, method: str, request: Any, timeout: float | None) -> Any:
        try:
            return self._start(method, request, timeout)
        except grpc.RpcError as failure:
            raise self._translated(failure) from None

    async def stream(self, method: str, request: Any, timeout: float | None) -> AsyncGenerator[Any]:
        responses = self._start(method, request, timeout)
        try:
            for response in responses:
                yield response
        except grpc.RpcError as failure:
            raise self._translated(failure) from None
        finally:
            responses.cancel()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def compute(self, work: Callable[[], Result]) -> Result:
        return work()

    async def close(self) -> None:
        await super().close()
        self._channel.close()


class AsyncioTransport(Transport):
    api = grpc.aio
    is_blocking = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._uploader = BlockingTransport(endpoint)

    async def call(self, method: str, request: Any, timeout: float | None) -> Any:
        try:
            if isinstance(request, Iterator):
                return await self._upload(method, request, timeout)
            return await self._start(method, request, timeout)
        except grpc.RpcError as failure:
            raise self._translated(failure) from None

    async def _upload(self, method: str, requests: Iterator[Any], timeout: float | None) -> Any:
        """On gRPC's own threads: grpc.aio loses the status of a call that is refused mid-send."""
        upload = self._uploader._method(method).future(requests, timeout, self._metadata)
        ended: Future[Any] = Future()
        ended.set_running_or_notify_cancel()  # so that it can still be set after a cancellation
        upload.add_done_callback(ended.set_result)
        try:
            return (await asyncio.wrap_future(ended)).result()
        finally:
            upload.cancel()

    async def stream(self, method: str, request: Any, timeout: float | None) -> AsyncGenerator[Any]:
        responses = self._start(method, request, timeout)
        try:
            async for response in responses:
                yield response
        except grpc.RpcError as failure:
            raise self._translated(failure) from None
        finally:
            responses.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def compute(self, work: Callable[[], Result]) -> Result:
        return await asyncio.to_thread(work)

    async def close(self) -> None:
        await super().close()
        await self._uploader.close()
        await self._channel.close()


def complete(work: Awaitable[Result]) -> Result:
    """The result of a coroutine that runs over a BlockingTransport."""
    try:
        next(work.__await__())
    except StopIteration as finished:
        result: Result = finished.value
        return result
    raise RuntimeError("a blocking call tried to wait for an event loop")


def blocking(
    method: Callable[Concatenate[Any, Arguments], Awaitable[Result]],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """The blocking twin of an async method, for a class that keeps its async self in `_async`."""

    @wraps(method)
    def twin(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return complete(method(self._async, *args, **kwargs))

    return twin


def iterate(items: AsyncGenerator[Result]) -> Iterator[Result]:
    """The items of an async generator that runs over a BlockingTransport."""
    try:
        while True:
            yield complete(anext(items))
    except StopAsyncIteration:
        return
    finally:
        complete(items.aclose())
