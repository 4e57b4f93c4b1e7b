"""Starts Redis and a worker, restarts them when they die, and never leaves them behind."""

import logging
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from mdpserve.errors import Unavailable
from mdpserve.folders import private_folder
from mdpserve_server.embedded.data_folder import DataFolder
from mdpserve_server.embedded.redis_binary import find_redis
from mdpserve_server.settings import Settings

log = logging.getLogger(__name__)

# Its input closes when the server ends, however it ends; then it kills its process group.
_GUARDIAN = 'trap "" HUP INT TERM; read _; rm -rf "$0"; kill -9 0'
_STOP_SECONDS = 15


class _Child:
    def __init__(self, name: str, command: list[str], **options: Any) -> None:
        self.name = name
        self._command, self._options = command, options
        self.process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        nothing = subprocess.DEVNULL
        return subprocess.Popen(
            self._command, stdin=nothing, stdout=nothing, umask=0o077, **self._options
        )

    def restart_if_dead(self) -> None:
        if (status := self.process.poll()) is not None:
            log.warning("restarting %s, which ended with status %d", self.name, status)
            self.process = self._start()

    def stop(self, *, gently: bool) -> None:
        if gently:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_SECONDS)
        self.process.kill()
        self.process.wait()


class Stack:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._worker_name = f"embedded-{secrets.token_hex(4)}"
        scratch = settings.attached
        self._is_throwaway = bool(scratch and Path(settings.data_dir or "").is_relative_to(scratch))
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._data = DataFolder(self._settings.data_dir, self._settings.listen)
            cleanup.callback(self._data.release)
            log.info("keeping data in %s", self._data.path)
            binary, sockets = find_redis(), private_folder()
            self.redis_url = f"unix://{sockets / 'redis.sock'}"
            guardian = subprocess.Popen(
                ["/bin/sh", "-c", _GUARDIAN, sockets], stdin=subprocess.PIPE, process_group=0
            )
            cleanup.callback(guardian.communicate)
            redis = _Child(
                "Redis",
                [binary, *self._redis_options(sockets / "redis.sock")],
                process_group=guardian.pid,
                pass_fds=[self._data.redis_lock.fileno()],
            )
            cleanup.callback(redis.stop, gently=not self._is_throwaway)
            worker = _Child(
                "the worker",
                [sys.executable, "-P", "-m", "mdpserve_worker"],
                process_group=guardian.pid,
                env=os.environ | self._worker_variables(),
            )
            cleanup.callback(worker.stop, gently=not self._is_throwaway)
            self._children = redis, worker
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._cleanup.close()

    def _redis_options(self, socket: Path) -> list[str]:
        options = {
            "port": 0,
            "unixsocket": socket,
            "unixsocketperm": 600,
            "dir": self._data.path,
            "logfile": "redis.log",
            "loglevel": "warning",
            "save": "",
            "appendonly": "yes",
            # `everysec` holds writes back while the disk is busy, and a kill then loses them. With
            # `no`, each reaches the system before its reply, and we do the flushing.
            "appendfsync": "no",
            "aof-use-rdb-preamble": "no",  # Redis cannot read Valkey's RDB
            "auto-aof-rewrite-min-size": "512mb",
            "maxmemory": self._settings.redis_memory or psutil.virtual_memory().total // 2,
            "maxmemory-policy": "noeviction",
        }
        return [word for name, value in options.items() for word in (f"--{name}", str(value))]

    def _worker_variables(self) -> dict[str, str]:
        return {
            "MDPSERVE_REDIS": self.redis_url,
            "MDPSERVE_NAME": self._worker_name,
            "MDPSERVE_LOG_LEVEL": self._settings.log_level,
            "MDPSERVE_SLOTS": str(self._settings.slots or ""),
        }

    def wait_until_ready(self, workers: Callable[[], list[str]], stopping: threading.Event) -> bool:
        """Then supervise. False if told to stop first."""
        while not stopping.wait(0.02):
            for child in self._children:
                if child.process.poll() is not None:
                    raise Unavailable(f"{child.name} ended while starting{self._redis_log(child)}")
            with suppress(Unavailable):
                if self._worker_name in workers():
                    self._repeat(self._restart_the_dead, 0.5)
                    if not self._is_throwaway:
                        self._repeat(self._data.flush, 1.0)
                    return True
        return False

    def _redis_log(self, child: _Child) -> str:
        file = self._data.path / "redis.log"
        is_relevant = child is self._children[0] and file.exists()
        return f": {file.read_text(errors='replace')[-600:]}" if is_relevant else ""

    def _restart_the_dead(self) -> None:
        for child in self._children:
            child.restart_if_dead()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        def repeat() -> None:
            while not self._closing.wait(seconds):
                try:
                    chore()
                except OSError:
                    log.exception("the embedded stack could not do a chore")

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)
