"""Loads every kernel before the worker takes jobs. `python -m` compiles them ahead of time."""

import logging
import multiprocessing

from mdpserve_worker.jit import cache_folder
from mdpserve_worker.learning import warm as learning
from mdpserve_worker.planning import warm as planning
from mdpserve_worker.sources import engine_version

log = logging.getLogger(__name__)


def warm_kernels() -> None:
    compiled = cache_folder() / f"compiled-{engine_version()}"
    if not compiled.exists():
        log.warning("compiling the kernels, which is slow but happens only once")
        beside = multiprocessing.get_context("fork").Process(target=learning.warm, daemon=True)
        beside.start()
        planning.warm()
        beside.join()
    planning.warm()
    learning.warm()
    if not compiled.exists():
        compiled.touch()


if __name__ == "__main__":
    warm_kernels()
