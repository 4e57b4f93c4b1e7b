"""The one way that kernels are compiled: without the GIL, and cached on disk."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba.core import caching
from numba.extending import intrinsic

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

if llvmlite.binding.get_process_triple().startswith("x86"):
    # LLVM turns conditional moves in loops into branches, which picking a maximum mispredicts.
    llvmlite.binding.set_option("mdpserve", "-x86-cmov-converter=false")


def _compiler(**options: Any) -> Callable[[Function], Function]:
    # Holding the GIL would stop the lease's heartbeat for the whole call.
    jit = numba.njit(nogil=True, cache=True, error_model="numpy", **options)
    return cast("Callable[[Function], Function]", jit)


unsigned = cast("Callable[[Any], int]", np.uint32)
"""In a kernel, an index that need not be checked for being negative."""

kernel = _compiler()
"""IEEE arithmetic in the order written."""

fast_kernel = _compiler(fastmath={"reassoc", "contract"})
"""May reorder sums and fuse multiplications, but still honours infinities."""

# numba counts references to each array at each call, inlined or not, which would triple the cost
# of a tiny step. Without its runtime it does not, but then a kernel cannot allocate.
step_kernel = _compiler(_nrt=False)
"""A loop of many tiny steps, in IEEE arithmetic."""

inlined = _compiler(_nrt=False, forceinline=True)
"""A small piece of any kernel's inner loop."""


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, flat_index)` starts to load an entry without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = context.cast(builder, arguments[1], index, numba.int64)
        address = builder.bitcast(builder.gep(data, [place]), ir.IntType(8).as_pointer())
        to_read, keep_near, as_data = map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[to_read.type] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, to_read, keep_near, as_data])

    return numba.void(array, index), emit
