"""What every learner has, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, ModelArrays
from mdpserve_worker.engine import Answer, Monitor
from mdpserve_worker.learning.chance import key_of
from mdpserve_worker.learning.exploration import EXPLORATIONS
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.learning.tally import Sightings
from mdpserve_worker.learning.trail import UNSET, Rules, Trail, new_trails

State: TypeAlias = dict[str, NDArray[Any]]

LONGEST_HORIZON = 1000
"""Step sizes stay large for no longer than this horizon calls for."""


class Earlier(NamedTuple):
    """A warm start, in the present source's indices."""

    utilities: Floats  # [S] NaN where unknown
    keys: NDArray[np.int64]  # [K] state << 32 | action, ascending
    q: Floats  # [K]
    visits: Floats  # [K]
    chances: Floats | None  # [K]
    sightings: Sightings | None

    def by_pair(self, column: Floats, states: NDArray[Any], actions: NDArray[Any]) -> Floats:
        """The column's entries for these pairs, and 0 where it has none, or none that is finite."""
        wanted = states.astype(np.int64) << 32 | actions
        places = np.searchsorted(self.keys, wanted)
        found = np.append(column, 0.0)[places]
        return np.where((np.append(self.keys, -1)[places] == wanted) & np.isfinite(found), found, 0)


@dataclass(frozen=True, eq=False)
class Lesson:
    """What has been learned so far."""

    answer: Answer
    fitted: ModelArrays | None = None
    sightings: Sightings | None = None
    unknown_value: float | None = None


class Stepper(ABC):
    """Something that takes steps, and can stop after any of them and go on elsewhere."""

    def __init__(self) -> None:
        self.trails = new_trails()

    @property
    def trail(self) -> Trail:
        return self.trails[0]

    @abstractmethod
    def advance(self, steps: int, episodes: int) -> None:
        """Go on until the trail has this many steps or episodes."""

    @abstractmethod
    def state(self) -> State:
        """Every array that changes, itself and not a copy, but for the trail."""


class Learner(Stepper):
    def __init__(self, settings: LearnSettings, max_age: int, earlier: Earlier | None) -> None:
        super().__init__()
        self.settings = settings
        self.sign = -1.0 if settings.criterion.minimize else 1.0
        self.earlier_steps = 0 if earlier is None else int(earlier.visits.sum())
        has_schedule = settings.step_size is not None or settings.step_decay is not None
        self.rules = Rules(
            key=key_of(settings.seed or 0, self.earlier_steps),
            discount=settings.criterion.factor,
            max_age=max_age,
            update=0,
            exploration=EXPLORATIONS.index(settings.explores_by),
            temperature=float(settings.temperature or UNSET),
            step_size=float(settings.step_size or 1) if has_schedule else UNSET,
            step_decay=float(settings.step_decay or 0),
            trace_decay=float(settings.trace_decay or 0),
            policy_step_size=float(settings.policy_step_size or UNSET),
        )
        self._pace()

    def review(self, monitor: Monitor) -> bool:
        """Called at each of the curve's points. False if interrupted, and then called again."""
        self._pace()
        return True

    def utilities(self) -> Floats | None:
        """A passive learner's estimates."""
        return None

    @abstractmethod
    def lesson(self, monitor: Monitor | None) -> Lesson:
        """Changes nothing. Without a monitor it is for a checkpoint, and may cut corners."""

    def outward(self, values: Floats) -> Floats:
        return self.sign * values + 0.0  # adding zero turns -0.0 into 0.0

    def _pace(self) -> None:
        trail, leak = self.trail, 1 - self.rules.discount
        endings = (trail["endings"] + 1) / (trail["steps"] + 10)
        horizon = 1 / max(leak + endings * (1 - leak) / 4, 1 / LONGEST_HORIZON)
        # Longer returns lean less on the estimates, so errors drain sooner.
        reliance = max(1 - 0.9 * self.rules.trace_decay, 1 / self.rules.max_age)
        trail["patience"] = max(2 * horizon * reliance, 1.0)
