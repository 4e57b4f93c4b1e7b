"""Wakes the calls that are waiting on a job, when Redis says that it has changed."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from mdpserve.errors import Unavailable
from mdpserve_worker.store.connection import Connection

_RECONNECT_SECONDS = 0.2


class Changes:
    """One call's view of one job's changes."""

    def __init__(self, notifier: "Notifier", context: grpc.ServicerContext) -> None:
        self._notifier, self._context = notifier, context
        self.event = threading.Event()
        context.add_callback(self.event.set)

    def wait(self, seconds: float) -> None:
        """Until the job may have changed, or for that long. Raises if the call should end."""
        self.event.wait(seconds)
        self.event.clear()
        if self._notifier.closing or not self._context.is_active():
            raise Unavailable("the server is shutting down")


class Notifier:
    """One subscription for the whole server."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._waiting: dict[str, list[Changes]] = {}
        self.closing = False
        threading.Thread(target=self._listen, name="notifier", daemon=True).start()

    @contextmanager
    def changes(self, job_id: str, context: grpc.ServicerContext) -> Iterator[Changes]:
        """Enter before reading the job, or a change could slip between the read and the wait."""
        changes = Changes(self, context)
        with self._lock:
            self._waiting.setdefault(job_id, []).append(changes)
        try:
            yield changes
        finally:
            with self._lock:
                self._waiting[job_id].remove(changes)
                if not self._waiting[job_id]:
                    del self._waiting[job_id]

    def close(self) -> None:
        self.closing = True
        self._wake(None)

    def _listen(self) -> None:
        # Whatever happened while the subscription was down went unheard, so then all look again.
        while not self.closing:
            with suppress(Unavailable):
                for job_id in self._connection.events():
                    self._wake(job_id)
            self._wake(None)
            time.sleep(_RECONNECT_SECONDS)

    def _wake(self, job_id: str | None) -> None:
        with self._lock:
            groups = self._waiting.values() if job_id is None else [self._waiting.get(job_id, [])]
            for group in groups:
                for changes in group:
                    changes.event.set()
