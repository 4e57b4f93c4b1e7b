"""The uploads that are under way: how many there may be, and how long one may stall."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from grpc import ServicerContext

from mdpserve.errors import Busy, Unavailable
from mdpserve_server.settings import Settings

Request = TypeVar("Request")


class Uploads:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._waiting_since: dict[ServicerContext, float | None] = {}

    @contextmanager
    def receiving(
        self, requests: Iterator[Request], context: ServicerContext
    ) -> Iterator[Iterator[Request]]:
        limit = self._settings.max_concurrent_uploads
        with self._lock:
            if len(self._waiting_since) >= limit:
                raise Busy(f"the server is at its limit of {limit} uploads at once")
            self._waiting_since[context] = None
        try:
            yield self._timed(requests, context)
        finally:
            with self._lock:
                del self._waiting_since[context]

    def _timed(self, requests: Iterator[Request], context: ServicerContext) -> Iterator[Request]:
        self._waiting_since[context] = time.monotonic()
        for request in requests:
            self._waiting_since[context] = None
            yield request
            self._waiting_since[context] = time.monotonic()
        self._waiting_since[context] = None
        if not context.is_active():  # a broken stream can look like one that ended
            raise Unavailable("the upload was cut off")

    def cancel_stalled(self) -> None:
        latest = time.monotonic() - self._settings.upload_idle_seconds
        with self._lock:
            stalled = [
                call for call, since in self._waiting_since.items() if since and since < latest
            ]
        for call in stalled:
            call.cancel()
