"""Finds a Redis server to run, installing one if the machine has none."""

import fcntl
import logging
import shutil
from pathlib import Path

import platformdirs

from mdpserve.errors import Unavailable

log = logging.getLogger(__name__)

_PACKAGE = "valkey-server >=8,<10"


def find_redis() -> str:
    if found := shutil.which("valkey-server") or shutil.which("redis-server"):
        return found
    cache = platformdirs.user_cache_path("mdpserve", ensure_exists=True)
    prefix = cache / "valkey"
    with (cache / "valkey.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two stacks may start at once
        if not (prefix / "installed").exists():
            _install(prefix)
            (prefix / "installed").touch()
    return str(prefix / "bin" / "valkey-server")


def _install(prefix: Path) -> None:
    log.warning("no Redis is on PATH, so installing conda-forge's valkey-server in %s", prefix)
    try:
        install_from_conda_forge([_PACKAGE], prefix)
    except Exception as error:  # rattler's errors share no base class
        raise Unavailable(
            f"could not install valkey-server ({error}); put valkey-server or redis-server 7 or "
            "newer on PATH, or give --redis"
        ) from None


def install_from_conda_forge(packages: list[str], prefix: Path) -> None:
    import asyncio

    import rattler

    downloads = platformdirs.user_cache_path("mdpserve") / "packages"

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    asyncio.run(install())
