"""A container's health check: succeeds if Redis has lately heard from this host's worker."""

import os
import socket
import sys

from mdpserve.errors import Unavailable
from mdpserve_worker.store import Store


def is_alive() -> bool:
    prefix = os.environ.get("MDPSERVE_NAME") or f"{socket.gethostname()}-"
    try:
        names = Store(os.environ["MDPSERVE_REDIS"]).jobs.live_workers()
    except Unavailable:
        return False
    return any(name.startswith(prefix) for name in names)


if __name__ == "__main__":
    sys.exit(not is_alive())
