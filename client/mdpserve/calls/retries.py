"""Deadlines, and trying again when the server cannot be reached."""

import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

from mdpserve.calls.transport import Transport, Unreachable
from mdpserve.errors import Busy, DeadlineExceeded, Unavailable

Result = TypeVar("Result")

_FIRST_CONTACT_SECONDS = 1.5  # a wrong address should not take long to find out
_FOREVER_SECONDS = 1e9  # some decades; gRPC's clock overflows not far beyond
_RECOVERED_SECONDS = 30  # longer than a connection attempt, so the server was back meanwhile


class Deadline:
    """The time that one of the caller's requests has left, over all of its calls and retries."""

    def __init__(self, seconds: float | None, *, patient: bool = False) -> None:
        if seconds is not None and seconds >= _FOREVER_SECONDS:
            seconds = None
        self.seconds = seconds
        self.patient = patient
        """The caller is waiting for a job, and would rather sit out an outage than fail."""
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0.0)

    def exceeded(self, why: str = "") -> DeadlineExceeded:
        limit = "the deadline" if self.seconds is None else f"{self.seconds:g} s"
        return DeadlineExceeded(f"no answer within {limit}" + (why and f": {why}"))


class Outage:
    """A run of failures, and the pauses between them."""

    def __init__(self, caller: "Caller", deadline: Deadline) -> None:
        self._caller, self._deadline = caller, deadline
        self.ended()

    def ended(self) -> None:
        self._began: float | None = None
        self._tried = time.monotonic()
        self._pause = 0.02

    async def sit_out(self, failure: Unavailable | Busy) -> None:
        """Pause before the next try, or raise the failure if it has gone on for too long."""
        caller, now = self._caller, time.monotonic()
        caller.reached |= not isinstance(failure, Unreachable)
        # An outage counts from its first failure, however long the calls before it had waited.
        if self._began is None or now - self._tried > _RECOVERED_SECONDS:
            self._began = now
        limit = caller.patience_seconds if self._deadline.patient else caller.retry_seconds
        if not caller.reached:
            limit = min(limit, _FIRST_CONTACT_SECONDS)
        pause, left = self._pause * random.uniform(0.5, 1.5), self._deadline.left()
        if now + pause - self._began > limit or (left is not None and left < pause):
            raise failure
        await caller.transport.sleep(pause)
        self._pause = min(2 * self._pause, 0.5)
        self._tried = time.monotonic()


class Caller:
    """Makes calls that are safe to repeat, and repeats them."""

    def __init__(self, transport: Transport, retry_seconds: float, patience_seconds: float) -> None:
        self.transport = transport
        self.retry_seconds, self.patience_seconds = retry_seconds, patience_seconds
        self.reached = False

    async def retrying(
        self, attempt: Callable[[], Awaitable[Result]], deadline: Deadline
    ) -> Result:
        outage = Outage(self, deadline)
        while True:
            try:
                result = await attempt()
            except (Unavailable, Busy) as failure:
                await outage.sit_out(failure)
            except DeadlineExceeded:
                raise deadline.exceeded() from None
            else:
                self.reached = True
                return result

    async def call(self, method: str, request: Any, deadline: Deadline) -> Any:
        """`request` is a message, or a function that makes an iterator of them."""

        def attempt() -> Awaitable[Any]:
            sent = request() if callable(request) else request
            return self.transport.call(method, sent, deadline.left())

        return await self.retrying(attempt, deadline)

    async def download(self, method: str, request: Any, deadline: Deadline) -> list[Any]:
        """All the parts of a stream."""

        async def attempt() -> list[Any]:
            return [r.part async for r in self.transport.stream(method, request, deadline.left())]

        return await self.retrying(attempt, deadline)

    async def follow(self, method: str, request: Any, deadline: Deadline) -> AsyncGenerator[Any]:
        """A stream whose every message stands alone, opened again whenever it breaks."""
        outage = Outage(self, deadline)
        while True:
            responses = self.transport.stream(method, request, deadline.left())
            try:
                async for response in responses:
                    self.reached = True
                    yield response
                    outage.ended()
                return
            except Unavailable as failure:
                await outage.sit_out(failure)
            except DeadlineExceeded:
                raise deadline.exceeded() from None
            finally:
                await responses.aclose()
