"""Drives a learner through its budget in short slices, and keeps its curve."""

import math
import time
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mdpserve.arrays import Floats
from mdpserve_worker.engine import Monitor
from mdpserve_worker.learning.learner import Learner, State, Stepper

AnyStepper = TypeVar("AnyStepper", bound=Stepper)

SLICE_SECONDS = 0.02
UNLIMITED = 2**60


class Point(NamedTuple):
    steps: float
    episodes: float
    mean_return: float  # or NaN
    utility_error: float  # or NaN


class Run(Generic[AnyStepper]):
    """Where the slices end changes nothing that is learned."""

    def __init__(self, stepper: AnyStepper, steps: int | None, episodes: int | None) -> None:
        self.stepper = stepper
        self._max_steps, self._max_episodes = steps or UNLIMITED, episodes or UNLIMITED
        self._slice = 4096

    @property
    def steps(self) -> int:
        return int(self.stepper.trail["steps"])

    @property
    def episodes(self) -> int:
        return int(self.stepper.trail["episodes"])

    @property
    def fraction_done(self) -> float:
        return max(self.steps / self._max_steps, self.episodes / self._max_episodes)

    @property
    def is_done(self) -> bool:
        return self.steps >= self._max_steps or self.episodes >= self._max_episodes

    def advance(self, monitor: Monitor) -> None:
        self._take_slice(UNLIMITED)

    def state(self) -> State:
        return {"trails": self.stepper.trails, **self.stepper.state()}

    def restore(self, saved: State) -> None:
        for name, array in Run.state(self).items():
            array[...] = saved[name]

    def _take_slice(self, at_most: int) -> None:
        before, began = self.steps, time.perf_counter()
        self.stepper.advance(
            min(before + self._slice, at_most, self._max_steps), self._max_episodes
        )
        rate = (self.steps - before) / (time.perf_counter() - began)
        self._slice = max(min(int(rate * SLICE_SECONDS), 4 * self._slice), 64)


class Course(Run[Learner]):
    """A learner's run."""

    def __init__(self, learner: Learner, steps: int | None, episodes: int | None) -> None:
        super().__init__(learner, steps, episodes)
        self.points: list[Point] = []
        self.true_utilities: Floats | None = None
        """The given policy's if the learner is passive, and else the best policy's."""

    def advance(self, monitor: Monitor) -> None:
        milestone = round(16 * 2 ** (len(self.points) / 8))
        if self.steps < milestone:
            self._take_slice(milestone)
        elif self.stepper.review(monitor):
            self.points.append(self.point(self.stepper.utilities()))
            self.stepper.trail["return_sum"] = self.stepper.trail["return_count"] = 0

    def point(self, utilities: Floats | None) -> Point:
        trail, mean_return, error = self.stepper.trail, math.nan, math.nan
        if trail["return_count"]:
            mean_return = self.stepper.sign * trail["return_sum"] / trail["return_count"] + 0.0
        if utilities is not None and self.true_utilities is not None:
            errors = (utilities - self.true_utilities)[np.isfinite(self.true_utilities)]
            error = math.sqrt(np.square(errors).sum() / max(len(errors), 1))
        return Point(self.steps, self.episodes, mean_return, error)

    def state(self) -> State:
        truth = {} if self.true_utilities is None else {"truth": self.true_utilities}
        return {**super().state(), "points": np.array(self.points), **truth}

    def restore(self, saved: State) -> None:
        super().restore(saved)
        self.points = [Point(*row) for row in saved["points"].tolist()]
        self.true_utilities = saved.get("truth")
