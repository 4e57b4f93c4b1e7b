"""A job's progress, on stderr: a bar in a terminal, and elsewhere a line now and then."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from mdpserve.cli.exits import note
from mdpserve.jobs import JobStatus
from mdpserve.labels import shown
from mdpserve.reports import CurvePoint, curve_measure
from mdpserve.views.numbers import rounded_up

_USUAL_TOLERANCE = 1e-6
_GRACE_SECONDS = 0.3  # most jobs are over before a bar would be worth its import
_LINE_SECONDS = 5.0
_BARS = "▁▂▃▄▅▆▇█"


def describe(status: JobStatus) -> str:
    if status.state == "queued":
        return f"queued: {shown(status.waiting_reason or 'waiting for a worker', limit=None)}"
    parts = []
    if status.iteration:
        parts.append(f"iteration {status.iteration:,}")
    if status.error_bound is not None:
        parts.append(f"error ≤ {rounded_up(status.error_bound)}")
    if status.steps:
        parts.append(f"{status.steps:,} steps")
    return ", ".join(parts + _curve_words(status.curve)) or status.state


def _curve_words(curve: list[CurvePoint]) -> list[str]:
    name, values = curve_measure(curve)
    recent = np.array([value for _, value in values[-3 * len(_BARS) :]])
    if not len(recent) or not np.isfinite(recent).all():
        return []
    heights = np.interp(recent, (recent.min(), recent.max()), (0, len(_BARS) - 1))
    return [f"{name} {recent[-1]:.4g} {''.join(_BARS[round(h)] for h in heights)}"]


def follow(updates: Iterator[JobStatus], *, quiet: bool, tolerance: float | None = None) -> None:
    """Show the updates until they end."""
    began = time.monotonic()
    with ExitStack() as displays:
        show = None
        for status in updates:
            if quiet or status.done:
                continue
            if show is None and (
                status.waiting_reason or time.monotonic() - began > _GRACE_SECONDS
            ):
                show = displays.enter_context(_bar(tolerance)) if sys.stderr.isatty() else _Lines()
            if show:
                show(status)


class _Lines:
    """Ever fewer, so that a job of hours does not fill a log."""

    def __init__(self) -> None:
        self._pause, self._next = _LINE_SECONDS, 0.0

    def __call__(self, status: JobStatus) -> None:
        if time.monotonic() >= self._next:
            note(f"{status.seconds:.0f} s: {describe(status)}")
            self._next, self._pause = time.monotonic() + self._pause, min(1.5 * self._pause, 300)


@contextmanager
def _bar(tolerance: float | None) -> Iterator[Callable[[JobStatus], Any]]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=16),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    row = bar.add_task("", total=None)
    bounds: list[float] = []

    def show(status: JobStatus) -> None:
        if status.error_bound and math.isfinite(status.error_bound):
            bounds[1:] = [status.error_bound]
        done = status.fraction_done or _digits_won(bounds, tolerance or _USUAL_TOLERANCE)
        total = None if done is None else 1
        bar.update(row, description=describe(status), total=total, completed=min(done or 0, 0.999))

    with bar:
        yield show


def _digits_won(bounds: list[float], tolerance: float) -> float | None:
    """How far the bound has come from its first value to the tolerance, on a log scale."""
    if not bounds or bounds[0] <= tolerance:
        return None
    return max(math.log(bounds[0] / bounds[-1]) / math.log(bounds[0] / tolerance), 0)
