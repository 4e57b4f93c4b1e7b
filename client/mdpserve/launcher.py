"""`ms.local()`: the real stack, as a child process."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
import weakref
from os import PathLike
from typing import Any

from mdpserve.client import Client
from mdpserve.errors import Unavailable
from mdpserve.folders import private_folder

# These describe some other server, which a local one must not join or imitate.
_FOREIGN = tuple(
    f"MDPSERVE_{name}" for name in ("REDIS", "TOKEN", "QUERY_TOKEN", "METRICS", "OPEN")
)


def local(data_dir: str | PathLike[str] | None = None, **settings: Any) -> Client:
    """Start a server with its Redis and worker, and connect to it. Closing the client stops it.

    Its data is thrown away unless `data_dir` is given. `settings` are mdpserve-server's flags, such
    as `slots=4`. It listens on a socket that only this user can reach, at `client.address`.
    """
    return _LocalClient(_Server(data_dir, settings))


class _Server:
    def __init__(self, data_dir: str | PathLike[str] | None, settings: dict[str, Any]) -> None:
        if not all(map(importlib.util.find_spec, ("celery", "numba", "redis"))):
            raise Unavailable(
                "running the service here needs mdpserve's `service` extra, such as "
                '`pip install ".[service]"` in its folder; or name a server that is running'
            )
        self._scratch = private_folder()
        flags = {
            "listen": f"unix:{self._scratch / 'server.sock'}",
            "data_dir": os.path.abspath(data_dir or self._scratch / "data"),
            "attached": self._scratch,
            "log_level": os.environ.get("MDPSERVE_LOG_LEVEL", "warning"),
        } | settings
        self._command = [sys.executable, "-P", "-m", "mdpserve_server"]
        self._command += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        self._lock, self._stopped = threading.Lock(), False
        self._owner = os.getpid()
        try:
            self._start()
            self.address = self._announced_address()
        except BaseException:
            self.stop()
            raise
        threading.Thread(target=self._supervise, daemon=True).start()

    def _start(self) -> None:
        variables = {
            name: value
            for name, value in os.environ.items()
            if name not in _FOREIGN and not name.startswith("MDPSERVE_TLS")
        }
        # Its own session keeps Ctrl-C for the caller. It stops when its input closes.
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=variables,
            start_new_session=True,
        )

    def _announced_address(self) -> str:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            line = output.readline().decode()
        if not line.startswith("listening on "):
            raise Unavailable("the local server did not start; it gave its reason on stderr")
        return line.removeprefix("listening on ").strip()

    def _supervise(self) -> None:
        while True:
            self._process.wait()
            with self._lock:
                if self._stopped:
                    return
                self._close_input()
                self._start()
            try:
                self._announced_address()
            except Unavailable:
                return

    def _close_input(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        if os.getpid() != self._owner:  # a forked child leaves its parent's server alone
            return
        with self._lock:
            self._stopped = True
            self._close_input()
            self._process.terminate()  # a forked child may be holding the input open
        self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


class _LocalClient(Client):
    def __init__(self, server: _Server) -> None:
        super().__init__(server.address)
        # Tied to the session, which handles and solutions keep alive after the client has gone.
        self._stop_server = weakref.finalize(self._async._session, server.stop)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._stop_server()
