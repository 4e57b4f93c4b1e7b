"""When to stop: the tolerance, the iteration limit and the monitor."""

import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mdpserve.arrays import Floats
from mdpserve_worker.engine import Monitor, TaskError, Termination, Unattended
from mdpserve_worker.planning.rows import BATCH_WORK

if TYPE_CHECKING:
    from mdpserve_worker.planning.policy_values import Latest

DEFAULT_TOLERANCE = 1e-6
GRACE_SECONDS = 0.25
"""How long work that has no partial result, such as a proof, may go on after a stop."""


class Interrupted(Exception):
    """The monitor asked to stop, and the grace has run out."""


@dataclass
class Effort:
    """What the run's earlier linear equations needed, so that cheaper means are not retried."""

    has_distances: bool = True  # unless the model is known to be a tangle, where all is near
    mixes_slowly: bool = False
    sweeps_suffice: bool = True
    fineness: int = 1  # of the factors, as an index into linear.equations.CUTOFFS
    out_of_room: bool = False  # finer factors did not fit
    core_share: float = 1.0  # of the states, those that needed factors
    latest: "Latest | None" = None


class Progress:
    """One run's iterations, and its reasons to end."""

    def __init__(
        self,
        monitor: Monitor,
        method: str = "auto",
        tolerance: float | None = None,
        max_iterations: int | None = None,
    ) -> None:
        self.method = method  # `auto` replaces this with its choice
        self.tolerance = tolerance
        self.iterations = 0
        self.wanted_residual = 0.0  # what a method should aim for, as far as is known yet
        self.effort = Effort()
        self._monitor = monitor
        self._limit = math.inf if max_iterations is None else max_iterations
        self._reason: Termination | None = None
        self._grace_ends: float | None = None

    def aside(self, tolerance: float | None) -> "Progress":
        """For an inner solve, which stops with this run but neither counts nor reports."""
        return Progress(_Inner(self), tolerance=tolerance)

    def target(self, largest_utility: float) -> float:
        """The error bound to aim for."""
        if self.tolerance is not None:
            return self.tolerance
        # The floor ends the chase when every utility tends to zero.
        return max(DEFAULT_TOLERANCE * min(1.0, largest_utility), 1e-60)

    def next_batch(self, work: int) -> int:
        """Count and return the iterations to run before the next look, each costing `work`."""
        wanted = min(self.iterations // 8, BATCH_WORK // (work + 1), self.iterations_left)
        count = max(1, int(wanted))
        self.iterations += count
        return count

    @property
    def iterations_left(self) -> float:
        return self._limit - self.iterations

    def report(self, error_bound: float | None) -> None:
        self._monitor.report(self.iterations, error_bound)

    def stopped(self) -> bool:
        """Whether to return the best answer so far."""
        return self._interrupted() or self.iterations >= self._limit

    def check(self) -> None:
        """Raise Interrupted once a stop has waited out the grace. The next step gets its own."""
        if not self._interrupted():
            return
        if self._grace_ends is None:
            self._grace_ends = time.monotonic() + GRACE_SECONDS
        elif time.monotonic() > self._grace_ends:
            self._grace_ends = None
            raise Interrupted

    def cut_short(self) -> Termination | None:
        """The limit that the run has met, if any."""
        return self._reason or ("iteration_limit" if self.iterations >= self._limit else None)

    def _interrupted(self) -> bool:
        self._reason = self._reason or self._monitor.stop_reason()
        return self._reason is not None


class Patience:
    """Tells slow progress from none, by comparing residuals as the sweeps double in number."""

    def __init__(self, state_count: int) -> None:
        self._sweeps = 0
        # News may need a sweep for each state to cross the model.
        self._due = state_count + 1000
        self._residual = math.inf

    def is_due(self, sweeps: int) -> bool:
        """Count these sweeps, and say whether it is time to compare."""
        self._sweeps += sweeps
        due = self._sweeps >= self._due
        if due:
            self._due = 2 * self._sweeps
        return due

    def has_run_out(self, residual: float) -> bool:
        earlier, self._residual = self._residual, residual
        return not residual < earlier


class _Inner(Unattended):
    def __init__(self, outer: Progress) -> None:
        self._outer = outer

    def stop_reason(self) -> Termination | None:
        self._outer.check()
        return None


def largest(values: Floats) -> float:
    """The largest magnitude, which must be finite."""
    size = float(max(values.max(), -values.min())) if len(values) else 0.0
    if not math.isfinite(size):
        raise TaskError(
            f"the utilities overflow {np.finfo(np.float64).max:.3g}: scale the rewards down"
        )
    return size
