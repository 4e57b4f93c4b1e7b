"""The `mdpserve-worker` command."""

import ctypes
import logging
import os
import platform
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import click

from mdpserve.errors import Unavailable
from mdpserve_worker import logs
from mdpserve_worker.options import POSITIVE, command, flag

log = logging.getLogger(__name__)

_TRIES_PER_WARNING = 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Run jobs from a server's Redis. Start more workers, on any host, to scale."""

    redis: str = flag(
        "", "redis://, rediss:// or unix:// URL of the server's Redis.", required=True
    )
    slots: int | None = flag(None, "Long jobs run at once.  [default: the cores]", POSITIVE)
    quick_slots: int = flag(1, "Further slots kept for jobs that end within a second.", POSITIVE)
    model_memory: int = flag(1 << 30, "Bytes of models that each slot keeps decoded.", POSITIVE)
    name: str | None = flag(None, "Unique among the workers.  [default: from the host's name]")
    log_level: str = flag("info", "The least that is logged.", click.Choice(logs.LEVELS))


def work(settings: Settings) -> None:
    logs.configure(settings.log_level)
    # The kernels bring their own threads. BLAS's would spin beside them, and not survive the fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _keep_freed_memory()

    from mdpserve_worker import celery_app, warming
    from mdpserve_worker.running.slot import Slot
    from mdpserve_worker.sources import engine_version
    from mdpserve_worker.store import Store
    from mdpserve_worker.store.leases import Worker

    store = Store(settings.redis)
    name = settings.name or f"{socket.gethostname()}-{secrets.token_hex(4)}"
    worker = Worker(name, engine_version(), settings.slots or _cores())
    warming.warm_kernels()
    _wait_for_redis(lambda: store.connection.command("PING"))
    log.info("worker ready", extra={"worker": name, "slots": worker.long_slots})
    slot = Slot(store, worker, settings.model_memory)
    celery_app.run(settings.redis, slot, worker.long_slots + settings.quick_slots)


def _wait_for_redis(ping: Callable[[], object]) -> None:
    """Celery would wait too, but in silence."""
    for tries in count():
        try:
            ping()
            return
        except Unavailable as error:
            if tries % _TRIES_PER_WARNING == 0:
                log.warning("%s; still trying", error)
        time.sleep(1)


def _keep_freed_memory() -> None:
    """glibc hands arrays back to the system, and faulting them in again can outlast a sweep."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, set_option = -1, -3, ctypes.CDLL(None).mallopt
        set_option(trim_threshold, 128 << 20)
        set_option(mmap_threshold, 32 << 20)


def _cores() -> int:
    from numba import config

    return int(config.NUMBA_DEFAULT_NUM_THREADS)


main = command(Settings, "mdpserve-worker", work)
