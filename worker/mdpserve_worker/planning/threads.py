"""Runs a kernel on every core. numba's own thread layers do not survive the worker's fork."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS
MIN_SHARD_WORK = 100_000
"""Fewer transitions than this take less time than waking a thread."""


_threads = ContextVar("threads", default=THREADS)


@contextmanager
def one_thread() -> Iterator[None]:
    token = _threads.set(1)
    try:
        yield
    finally:
        _threads.reset(token)


@cache
def _errands() -> SimpleQueue[Callable[[], None]]:
    """A bare queue, since an executor's futures cost as much as a small sweep."""
    errands: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            errands.get()()

    for _ in range(THREADS - 1):
        Thread(target=serve, name="planning", daemon=True).start()
    return errands


os.register_at_fork(after_in_child=_errands.cache_clear)


def shard(offsets: NDArray[np.uint32]) -> Sequence[int]:
    """Cut items into runs of about equal work; `offsets` is the work that precedes each item."""
    count, work = len(offsets) - 1, int(offsets[-1])
    shards = min(_threads.get(), work // MIN_SHARD_WORK)
    if shards < 2:
        return (0, count)
    shares = (np.arange(1, shards) * (work // shards)).astype(np.uint32)
    return (0, *np.searchsorted(offsets, shares).tolist(), count)


def in_parallel(kernel: Callable[..., Result], cuts: Sequence[int], *args: Any) -> list[Result]:
    """Call `kernel(first, end, *args)` for each run between two cuts."""
    if len(cuts) == 2:
        return [kernel(*cuts, *args)]
    results: list[Any] = [None] * (len(cuts) - 1)
    endings: SimpleQueue[Exception | None] = SimpleQueue()

    def run(index: int) -> None:
        try:
            results[index] = kernel(cuts[index], cuts[index + 1], *args)
            endings.put(None)
        except Exception as error:
            endings.put(error)

    for index in range(1, len(results)):
        _errands().put(partial(run, index))
    run(0)
    for error in [endings.get() for _ in results]:
        if error is not None:
            raise error
    return results
