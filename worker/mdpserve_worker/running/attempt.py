"""One worker's try at one job."""

import time

from mdpserve.v1.job_pb2 import Progress
from mdpserve_worker.engine import Termination
from mdpserve_worker.store.leases import Lease, Order

_MAX_BOUNDS = 255


class Attempt:
    """What the computing thread and the heartbeat share. It is the algorithms' Monitor."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.order: Order = "go_on"
        self.progress = Progress()
        """Replaced, never changed, since the heartbeat reads it."""
        self.bounds: list[tuple[int, float]] = []
        self._bounds_apart = 1
        self._claimed = self._clock_started = time.perf_counter()
        self._time_limit = float("inf")

    @property
    def seconds_held(self) -> float:
        return time.perf_counter() - self._claimed

    @property
    def seconds(self) -> float:
        """Of computing, earlier attempts' included if this one resumed them."""
        return time.perf_counter() - self._clock_started

    def start_clock(self, time_limit: float | None, already: float = 0.0) -> None:
        self._clock_started = time.perf_counter() - already
        self._time_limit = time_limit or float("inf")

    @property
    def must_leave(self) -> bool:
        """The job is to go on elsewhere, so what was interrupted here is no result."""
        return self.order in ("leave", "lost")

    def stop_reason(self) -> Termination | None:
        if self.order == "cancel" or self.must_leave:
            return "cancelled"
        return "time_limit" if self.seconds >= self._time_limit else None

    def report(self, iteration: int, error_bound: float | None) -> None:
        self.progress = Progress(iteration=iteration, error_bound=error_bound)
        is_due = not self.bounds or iteration >= self.bounds[-1][0] + self._bounds_apart
        if error_bound is not None and is_due:
            self.bounds.append((iteration, error_bound))
            if len(self.bounds) == _MAX_BOUNDS:
                self.bounds = self.bounds[::2]
                self._bounds_apart = max(2 * (iteration - self.bounds[0][0]) // _MAX_BOUNDS, 1)

    def timed_progress(self) -> Progress:
        progress = Progress()
        progress.CopyFrom(self.progress)
        progress.seconds = self.seconds
        return progress
