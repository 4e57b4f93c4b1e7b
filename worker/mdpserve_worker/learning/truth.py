"""What planning, which may read the whole model, says of a learned policy."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Floats, ModelArrays, owners
from mdpserve_worker.engine import Answer, Monitor, TaskError
from mdpserve_worker.learning.world import acting_states, start_chances
from mdpserve_worker.planning.evaluate import evaluate
from mdpserve_worker.planning.settings import Criterion, EvaluateSettings, SolveSettings
from mdpserve_worker.planning.solve import solve
from mdpserve_worker.policy import Policy


class TrueWorth(NamedTuple):
    """learning.proto describes each field."""

    utility: float
    optimal_utility: float | None = None
    loss: float | None = None
    mean_loss: float | None = None
    max_loss: float | None = None


def true_utilities(
    model: ModelArrays, criterion: Criterion, policy: Policy | None, monitor: Monitor
) -> Floats | None:
    """The policy's, or the optimal ones; None if the monitor left no time."""
    if policy is None:
        answer = solve(model, SolveSettings(criterion=criterion), monitor)
    else:
        answer = evaluate(model, [policy], EvaluateSettings(criterion=criterion), monitor)
    return None if answer.termination in ("cancelled", "time_limit") else answer.utilities


def require_an_end(model: ModelArrays, utilities: Floats) -> None:
    endless = np.isinf(utilities) & (start_chances(model) > 0)
    if endless.any():
        raise TaskError(
            "the policy may never end from state {state}, so at discount 1 its total is infinite "
            "and sampling cannot estimate it: use a discount below 1",
            state=int(np.argmax(endless)),
        )


def true_worth(
    model: ModelArrays,
    criterion: Criterion,
    answer: Answer,
    known: Floats | None,
    is_passive: bool,
    monitor: Monitor,
) -> TrueWorth | None:
    """`known` is the policy's true utilities if it was given, and else the optimal ones."""
    own, best = (known, None) if is_passive else (None, known)
    if own is None:
        own = true_utilities(model, criterion, _policy_of(answer), monitor)
    if own is None:
        return None
    if best is None:
        with suppress(TaskError):  # a given policy has a worth even where no best one exists
            best = true_utilities(model, criterion, None, monitor)
    starts = start_chances(model)

    def from_start(values: Floats) -> float:
        return float((starts[starts > 0] * values[starts > 0]).sum())

    if best is None:
        return TrueWorth(from_start(own))
    gaps = np.subtract(best, own, out=np.zeros(len(own)), where=best != own)
    losses = np.maximum(-gaps if criterion.minimize else gaps, 0.0)
    by_state = float(losses[acting_states(model)].mean()), float(losses.max())
    return TrueWorth(from_start(own), from_start(best), from_start(losses), *by_state)


def _policy_of(answer: Answer) -> Policy:
    if answer.action_probabilities is None:
        return Policy.deterministic(answer.policy)
    states = owners(answer.pair_offsets)
    return Policy.of_weights(states, answer.pair_actions, answer.action_probabilities)
