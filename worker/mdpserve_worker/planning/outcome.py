"""Words what was found for a problem in the model's own terms."""

import math
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import TERMINAL, Floats, Indices, ModelArrays
from mdpserve_worker.engine import Answer, TaskError, Termination
from mdpserve_worker.planning.problem import Problem, terminal_rewards
from mdpserve_worker.planning.progress import DEFAULT_TOLERANCE, Progress
from mdpserve_worker.planning.settings import Criterion


class Outcome(NamedTuple):
    """What was found for a problem. With a horizon, each array has a row for each step."""

    values: Floats
    policy: Indices
    q: Floats
    error: float
    loss: float = math.inf
    gains: Floats | None = None


class Terms:
    """Converts between a model's terms and its problem's: the sign, and the added state."""

    def __init__(self, model: ModelArrays, criterion: Criterion) -> None:
        self.problem = Problem.of(model, criterion)
        self._model, self._criterion = model, criterion

    def inward(self, utilities: Floats) -> Floats:
        values = np.zeros(self.problem.state_count)
        values[: len(utilities)] = -utilities if self._criterion.minimize else utilities
        return values

    def final_values(self, final_rewards: Floats | None) -> Floats:
        if final_rewards is None:
            return np.zeros(self.problem.state_count)
        if not np.isfinite(final_rewards).all():
            state = int(np.argmin(np.isfinite(final_rewards)))
            raise TaskError(
                f"the final reward of state {{state}} is {final_rewards[state]}: it must be finite",
                state=state,
            )
        return self.inward(final_rewards)

    def terminal_values(self) -> Floats:
        rewards = terminal_rewards(self._model)
        return self.inward(rewards) if len(rewards) else rewards

    def actions(self, policy: Indices) -> Indices:
        pairs = policy[..., : self._model.state_count]
        if not self._model.pair_count:
            return np.full(pairs.shape, TERMINAL, np.int32)
        actions = self._model.pair_actions.take(pairs)
        actions[pairs < 0] = TERMINAL
        return actions

    def answer(self, outcome: Outcome, progress: Progress) -> Answer:
        model, count = self._model, self._model.state_count
        utilities = self._outward(outcome.values[..., :count])
        if self._criterion.horizon is None and model.state_rewards is not None:
            utilities = utilities + terminal_rewards(model)
        gains = None if outcome.gains is None else self._outward(outcome.gains[:count])
        judged = utilities if gains is None else gains
        return Answer(
            method=progress.method,
            termination=self._termination(outcome.error, judged, progress),
            iterations=progress.iterations,
            pair_offsets=model.pair_offsets,
            pair_actions=model.pair_actions,
            policy=self.actions(outcome.policy),
            utilities=utilities,
            q_table=self._outward(outcome.q),
            gains=gains,
            error_bound=float(outcome.error) if outcome.error < math.inf else None,
            policy_loss_bound=float(outcome.loss) if outcome.loss < math.inf else None,
            start_utility=self._from_start(judged if judged.ndim == 1 else judged[0]),
        )

    def _outward(self, values: Floats) -> Floats:
        # Subtracting from zero, unlike negating, never makes -0.0.
        return 0.0 - values if self._criterion.minimize else np.ascontiguousarray(values)

    def _from_start(self, utilities: Floats) -> float | None:
        if (start := self._model.start) is None:
            return None
        return float((start[start > 0] * utilities[start > 0]).sum())

    def _termination(self, error: float, judged: Floats, progress: Progress) -> Termination:
        if error <= progress.target(_largest_finite(judged)):
            return "converged"
        if reason := progress.cut_short():
            return reason
        model = self._model
        numbers = judged, model.state_rewards, model.pair_rewards, model.transition_rewards
        scale = max(_largest_finite(array) for array in numbers if array is not None)
        near_enough = progress.tolerance is None and error <= DEFAULT_TOLERANCE * scale
        return "converged" if near_enough else "rounding_limit"


def _largest_finite(numbers: Floats) -> float:
    size = float(max(numbers.max(initial=0), -numbers.min(initial=0)))
    return size if size < math.inf else _largest_finite(numbers[np.isfinite(numbers)])
