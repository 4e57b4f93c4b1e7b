"""Two iterations for a chain's equations. Each starts from zero and says if it met its goal."""

import math
from collections.abc import Callable

import numpy as np

from mdpserve.arrays import Floats
from mdpserve_worker.jit import fast_kernel
from mdpserve_worker.planning.linear.elimination import Factors, substitute
from mdpserve_worker.planning.progress import Progress, largest
from mdpserve_worker.planning.rows import Rows, expected, look_ahead
from mdpserve_worker.planning.threads import in_parallel, shard

SLOW_SWEEP = 0.8
"""The share of the residual that a sweep leaves in a chain that mixes slowly."""
PATIENCE = 40
GOOD_PROGRESS = 0.1


def is_slow(residuals: list[float]) -> bool:
    """Whether sweeps that have left these residuals show a chain that mixes slowly."""
    return len(residuals) > 4 and not residuals[-1] < residuals[-4] * SLOW_SWEEP**3


def would_overrun(residuals: list[float], goal: float, budget: float) -> bool:
    """Whether, at their present rate, they would need more sweeps than the budget."""
    lately = len(residuals) // 2
    rate = (residuals[-1] / residuals[-1 - lately]) ** (1 / lately)
    budget *= 1 + math.log10(residuals[0] / goal) / 6  # each digit costs the other means too
    return not (
        rate < 1 and residuals[-1] * rate ** min(budget, 2 * budget - len(residuals)) <= goal
    )


def sweep(
    rows: Rows,
    discount: float,
    rewards: Floats,
    goal: float,
    budget: Callable[[], float],
    progress: Progress,
) -> tuple[Floats, bool]:
    """Jacobi sweeps, each followed by the common shift that makes the residuals sum to zero.

    The shift removes the slowest error, so a chain that mixes fast is solved at any discount.
    If it mixes slowly, `budget` is asked how many sweeps are worth making.
    """
    moving = (rows.offsets[1:] != rows.offsets[:-1]).astype(np.float64)
    kept = discount * moving
    if not moving.all():
        kept = look_ahead(rows, np.zeros(len(rewards)), discount, moving)
    leak, cuts = float((moving - kept).sum()), shard(rows.offsets)
    lever = float(kept.sum() / moving.sum()) / leak if leak > 0 else 0.0
    values, swept = rewards.copy(), np.empty(len(rewards))
    shift, history = lever * float((rewards * moving).sum()), []
    while True:
        arrays = rows, discount, rewards, kept, values, shift, swept
        totals, sizes = zip(*in_parallel(_sweep, cuts, *arrays), strict=True)
        values, swept, shift = swept, values, lever * sum(totals)
        history.append(max(sizes))
        if history[-1] <= goal:
            return values, True
        if is_slow(history) and would_overrun(history, goal, budget()):
            return np.zeros(len(values)), False
        progress.check()


def bicgstab(
    rows: Rows,
    discount: float,
    factors: Factors,
    rewards: Floats,
    goal: float,
    progress: Progress,
) -> tuple[Floats, bool]:
    """Van der Vorst's stabilised biconjugate gradients, preconditioned by the factors.

    Gives up when PATIENCE steps have not brought the residual down to GOOD_PROGRESS of itself.
    """
    values, direction, image, trial, effect = np.zeros((5, len(rewards)))
    residual, shadow = rewards.copy(), rewards
    rho = alpha = omega = 1.0
    milestone = at_start = size = largest(rewards)
    steps_left = PATIENCE
    while steps_left and alpha and omega:
        rho = _turn(shadow, residual, image, direction, rho, alpha, omega)
        substitute(factors, direction, trial)
        alpha = _ratio(rho, _apply(rows, discount, trial, shadow, image)[0])
        if _advance(alpha, trial, image, values, residual) <= goal:
            return values, True
        substitute(factors, residual, trial)
        omega = _ratio(*_apply(rows, discount, trial, residual, effect))
        if (size := _advance(omega, trial, effect, values, residual)) <= goal:
            return values, True
        steps_left -= 1
        if size < milestone * GOOD_PROGRESS:
            milestone, steps_left = size, PATIENCE
        progress.check()
    return values if size < at_start else np.zeros(len(values)), False


def _ratio(top: float, bottom: float) -> float:
    """Zero where the method breaks down."""
    return top / bottom if bottom and math.isfinite(top / bottom) else 0.0


@fast_kernel
def _sweep(
    first: int,
    end: int,
    rows: Rows,
    discount: float,
    rewards: Floats,
    kept: Floats,
    values: Floats,
    shift: float,
    swept: Floats,
) -> tuple[float, float]:
    """Sweep the shifted values. Returns the sum of their residuals, and the largest."""
    total = largest = 0.0
    for state in range(np.uint32(first), np.uint32(end)):
        value = rewards[state] + discount * expected(rows, state, values) + shift * kept[state]
        swept[state] = value
        if rows.offsets[state] < rows.offsets[state + 1]:
            residual = value - values[state] - shift
            total += residual
            largest = max(largest, abs(residual))
    return total, largest


@fast_kernel
def _turn(
    shadow: Floats,
    residual: Floats,
    image: Floats,
    direction: Floats,
    old_rho: float,
    alpha: float,
    omega: float,
) -> float:
    rho = 0.0
    for state in range(len(residual)):
        rho += shadow[state] * residual[state]
    beta = rho / old_rho * alpha / omega
    for state in range(len(residual)):
        direction[state] = residual[state] + beta * (direction[state] - omega * image[state])
    return rho


@fast_kernel
def _apply(
    rows: Rows, discount: float, vector: Floats, other: Floats, image: Floats
) -> tuple[float, float]:
    """image = (I - discount × P) vector. Returns its products with `other` and with itself."""
    with_other = with_itself = 0.0
    for state in range(len(vector)):
        entry = image[state] = vector[state] - discount * expected(rows, state, vector)
        with_other += entry * other[state]
        with_itself += entry * entry
    return with_other, with_itself


@fast_kernel
def _advance(step: float, trial: Floats, image: Floats, values: Floats, residual: Floats) -> float:
    largest = 0.0
    for state in range(len(values) if step else 0):
        values[state] += step * trial[state]
        residual[state] -= step * image[state]
        largest = max(largest, abs(residual[state]))
    return largest if step else np.inf
