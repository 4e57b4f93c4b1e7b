"""The `mdpserve-server` command."""

import os
import shutil
import signal
import sys
import threading
from contextlib import ExitStack

from mdpserve.errors import InvalidInput
from mdpserve_server.settings import Settings
from mdpserve_worker import logs
from mdpserve_worker.options import command


def serve(settings: Settings) -> None:
    logs.configure(settings.log_level)
    if settings.redis and (settings.data_dir or settings.slots or settings.redis_memory):
        raise InvalidInput("--data-dir, --slots and --redis-memory are for running without --redis")
    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as cleanup:
        if settings.attached:
            _follow_parent(settings.attached, stopping, cleanup)
        _serve_until(stopping, settings, cleanup)


def _serve_until(stopping: threading.Event, settings: Settings, cleanup: ExitStack) -> None:
    from mdpserve_server.access import check_exposure
    from mdpserve_server.embedded.stack import Stack

    check_exposure(settings)
    stack = None if settings.redis else cleanup.enter_context(Stack(settings))

    # Imported while the worker, which takes longer, is starting.
    from mdpserve_server.front_end import FrontEnd
    from mdpserve_worker.store import Store

    store = Store(stack.redis_url if stack else settings.redis or "")
    front_end = FrontEnd(settings, store)
    if stack and not stack.wait_until_ready(store.jobs.live_workers, stopping):
        return
    front_end.start()
    cleanup.callback(front_end.stop)
    print(f"listening on {front_end.address}", flush=True)
    while not stopping.wait(0.5):
        front_end.keep_house()


def _follow_parent(scratch: str, stopping: threading.Event, cleanup: ExitStack) -> None:
    """Standard input closes when the parent has finished with us, or has been killed."""
    orphaned = threading.Event()

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        orphaned.set()
        stopping.set()

    def remove_scratch() -> None:
        if orphaned.is_set():
            shutil.rmtree(scratch, ignore_errors=True)

    threading.Thread(target=wait_for_parent, daemon=True).start()
    cleanup.callback(remove_scratch)


main = command(Settings, "mdpserve-server", serve)
