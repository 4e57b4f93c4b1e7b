"""The one way that kernels are compiled: without the GIL, and cached on disk."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching

from mdpserve_worker.sources import PACKAGE, fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def cache_folder() -> Path:
    root = numba.config.CACHE_DIR or platformdirs.user_cache_path("mdpserve") / "kernels"
    folder = Path(root, f"numba-{numba.__version__}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class SourceKeyedLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Keys a kernel by the text of all that it calls.

    numba's own key is one file's path and time, which keeps stale code when a callee in another
    file changes, and compiles everything again for each installation.
    """

    def get_source_stamp(self) -> str:
        return fingerprint(Path(self._py_file))

    def get_cache_path(self) -> str:
        return str(cache_folder() / self.get_source_stamp())

    @classmethod
    def from_function(cls, function: Function, file: str) -> Any:
        return super().from_function(function, file) if PACKAGE in Path(file).parents else None


caching.CacheImpl._locator_classes.insert(0, SourceKeyedLocator)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    # Holding the GIL would stop the lease's heartbeat for the whole call.
    jit = numba.njit(nogil=True, cache=True, error_model="numpy", **options)
    return cast("Callable[[Function], Function]", jit)


kernel = _compiler()
"""IEEE arithmetic in the order written."""

fast_kernel = _compiler(fastmath={"reassoc", "contract"})
"""May reorder sums and fuse multiplications, but still honours infinities."""

inlined = _compiler(forceinline=True)
"""A small piece of a kernel's inner loop."""
