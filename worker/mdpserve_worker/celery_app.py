"""Celery, which keeps the pool of processes alive and wakes one when there is a job to claim.

Its own promises of delivery are not used. With late acknowledgement it ran long jobs twice, took
100 s to redeliver, and still lost messages; so the job record and its lease decide everything.
"""

import gc
import os
import ssl
import sys
import warnings
from typing import Any
from urllib.parse import urlsplit

from celery import Celery, signals
from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool
from celery.exceptions import CPendingDeprecationWarning
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from redis.connection import parse_url

from mdpserve_worker.running.slot import Slot
from mdpserve_worker.store.connection import CELERY_QUEUE, CELERY_TASK

_RECONNECT_SECONDS = 1


class PromptConsumer(Consumer):  # type: ignore[misc]
    """Celery's own reconnection backs off to 30 s."""

    def ensure_connected(self, connection: Any) -> Any:
        return connection.ensure_connection(
            interval_start=_RECONNECT_SECONDS, interval_step=0, callback=maybe_shutdown
        )


class RewatchingPool(AsynPool):  # type: ignore[misc]
    """When two children die together, Celery can stop watching a living replacement.

    It marks that with a None, on which the whole worker would crash at the next reconnection.
    """

    def _untrack_child_process(self, proc: Any, hub: Any) -> None:
        super()._untrack_child_process(proc, hub)
        vars(proc).pop("_sentinel_poll", None)


class Prefork(TaskPool):  # type: ignore[misc]
    Pool = RewatchingPool


def _broker(url: str) -> dict[str, Any]:
    """The same Redis, as kombu spells it."""
    parts, options = urlsplit(url), parse_url(url)  # type: ignore[no-untyped-call]
    database = options.get("db", 0)
    if parts.scheme == "unix":
        return {"broker_url": f"redis+socket://{parts.netloc}{parts.path}?virtual_host={database}"}
    broker: dict[str, Any] = {"broker_url": f"redis://{parts.netloc}/{database}"}
    if parts.scheme == "rediss":  # kombu would not verify the certificate unless told to
        given = {name: value for name, value in options.items() if name.startswith("ssl_")}
        broker["broker_use_ssl"] = {"ssl_cert_reqs": ssl.CERT_REQUIRED} | given
    return broker


def _ignore_deprecations(**_: Any) -> None:
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)


def run(redis_url: str, slot: Slot, processes: int) -> None:
    """Each process of the pool gets its own copy of `slot`, by fork."""
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # another application's settings would override ours
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    app = Celery("mdpserve", fixups=[])
    app.conf.update(
        **_broker(redis_url),
        broker_transport_options={
            "ack_emulation": False,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "health_check_interval": 2,
            "priority_steps": [0],
        },
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_default_queue=CELERY_QUEUE,
        task_ignore_result=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_consumer=f"{__name__}:{PromptConsumer.__name__}",
        worker_disable_prefetch=True,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_pool_start_method="fork",
        worker_prefetch_multiplier=1,
        worker_proc_alive_timeout=60,
    )

    def work() -> None:
        slot.work()

    app.task(name=CELERY_TASK)(work)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keep ours
    signals.worker_process_init.connect(lambda **_: slot.open(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: slot.drain_all(), weak=False)
    signals.worker_ready.connect(_ignore_deprecations, weak=False)  # Celery's start turns them on
    gc.freeze()  # the collector would copy the parent's pages, and pause jobs to look through them
    worker = app.Worker(
        pool=Prefork,
        concurrency=processes,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    worker.start()
    sys.exit(worker.exitcode)
