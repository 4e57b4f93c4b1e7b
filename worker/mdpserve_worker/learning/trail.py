"""Where a run has got to, and the fixed rules that it runs by."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpserve_worker.jit import inlined
from mdpserve_worker.learning.chance import Bits

Trail: TypeAlias = Any
"""One record of TRAIL. Kernels take it in an array of one, through which they can change it."""
TRAIL = np.dtype(
    [
        ("steps", np.int64),
        ("episodes", np.int64),
        ("endings", np.int64),  # episodes that were not cut off
        # The episode under way. Its age is 0 between episodes.
        ("age", np.int64),
        ("state", np.int64),
        ("pair", np.int64),
        ("earned", np.float64),
        ("weight", np.float64),  # the discount so far
        ("is_scouting", np.int64),
        ("scouted_steps", np.int64),
        ("uncredited", np.int64),  # steps whose returns are not yet known
        ("tail", np.float64),  # what was earned after the last of those
        ("tail_weight", np.float64),
        # The returns since the curve's last point.
        ("return_sum", np.float64),
        ("return_count", np.int64),
        ("surveyed_at", np.int64),  # the step at which the whole tally was last looked at
        # Schedules, which change only at the curve's points.
        ("epsilon", np.float64),
        ("patience", np.float64),
    ],
    align=True,
)
UNSET = -1.0


class Rules(NamedTuple):
    key: Bits
    discount: float
    max_age: int
    update: int  # one of the kernel's own constants
    exploration: int
    temperature: float  # or UNSET
    step_size: float  # or UNSET, for the default schedule
    step_decay: float
    trace_decay: float
    policy_step_size: float  # or UNSET


def new_trails() -> NDArray[Any]:
    return np.zeros(1, TRAIL)


@inlined
def step_size(rules: Rules, trail: Trail, count: float) -> float:
    """For an entry's `count`th update.

    An error takes about a horizon's worth of updates to drain, so the default stays large that
    long. Plain 1/count would need a number of updates that is exponential in the horizon.
    """
    if rules.step_size == UNSET:
        return trail.patience / (trail.patience + count - 1)
    return rules.step_size / count**rules.step_decay if rules.step_decay else rules.step_size


@inlined
def averaging_step(rules: Rules, count: float) -> float:
    """The share of an entry in its running average, which forgets the early ones."""
    return 5 / (count + 4) if rules.step_size == UNSET else 1.0


@inlined
def begin_episode(trail: Trail) -> None:
    trail.earned, trail.weight = 0.0, 1.0


@inlined
def earn(trail: Trail, reward: float, discount: float) -> None:
    trail.earned += trail.weight * reward
    trail.weight = trail.weight * discount if trail.weight > 1e-200 else 0.0  # denormals are slow
    trail.age += 1


@inlined
def end_episode(trail: Trail, is_over: bool, final_worth: float) -> None:
    trail.earned += trail.weight * final_worth
    if not trail.is_scouting:
        trail.return_sum += trail.earned
        trail.return_count += 1
    trail.episodes += 1
    trail.endings += is_over
    trail.age = 0
