"""The folder in which the embedded Redis keeps its data. One stack uses it at a time."""

import fcntl
import os
import time
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import IO

import platformdirs

from mdpserve.errors import Conflict, InvalidInput

_DYING_REDIS_SECONDS = 20


class DataFolder:
    def __init__(self, chosen: str | None, address: str) -> None:
        try:
            self.path, self._server_lock = _claim(chosen, address)
        except OSError as error:
            raise InvalidInput(f"cannot keep data in {error.filename}: {error.strerror}") from None
        (self.path / "address").write_text(address)
        # Redis inherits this one, so a killed stack's Redis has gone before the next one starts.
        give_up = time.monotonic() + _DYING_REDIS_SECONDS
        while (lock := _lock(self.path / "redis.lock")) is None:
            if time.monotonic() > give_up:
                raise Conflict(f"a Redis is still running in {self.path}")
            time.sleep(0.05)
        self.redis_lock = lock

    def flush(self) -> None:
        """Bring Redis's append-only files to the disk."""
        for file in self.path.glob("appendonlydir/*.incr.aof"):
            with suppress(FileNotFoundError), file.open("rb") as opened:
                os.fsync(opened)

    def release(self) -> None:
        self.redis_lock.close()
        self._server_lock.close()


def _claim(chosen: str | None, address: str) -> tuple[Path, IO[bytes]]:
    """Unless told, the folder last used at this address, or else the first that is free."""
    root = platformdirs.user_data_path("mdpserve")
    ours = (note.parent for note in sorted(root.glob("*/address")) if note.read_text() == address)
    defaults = chain(ours, (root / f"stack-{number}" for number in count(1)))
    for path in [Path(chosen).resolve()] if chosen else defaults:
        path.mkdir(0o700, parents=True, exist_ok=True)
        if lock := _lock(path / "server.lock"):
            return path, lock
    raise Conflict(f"another mdpserve-server is using {chosen}")


def _lock(file: Path) -> IO[bytes] | None:
    opened = file.open("wb")
    try:
        fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        opened.close()
        return None
    return opened
