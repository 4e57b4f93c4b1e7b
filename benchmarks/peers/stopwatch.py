"""Timing with a cap that also holds inside compiled code."""

import signal
import time


class Stopwatch:
    """Times a `with` block. Once `cap` seconds have passed, SIGALRM kills the process."""

    def __init__(self, cap: float = 0) -> None:
        self.cap = cap
        self.seconds = 0.0

    def __enter__(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self.cap)
        self._start = time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.seconds = time.perf_counter() - self._start
        signal.setitimer(signal.ITIMER_REAL, 0)
