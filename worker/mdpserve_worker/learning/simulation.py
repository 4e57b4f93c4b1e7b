"""Rolls a policy out on a model."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from mdpserve.arrays import ExperienceArrays, Flags, Floats, Indices, ModelArrays
from mdpserve_worker.engine import TaskError
from mdpserve_worker.jit import step_kernel, unsigned
from mdpserve_worker.learning.chance import (
    ACTION,
    OUTCOME,
    START,
    Bits,
    Choices,
    draw_choice,
    key_of,
    random_bits,
)
from mdpserve_worker.learning.learner import State, Stepper
from mdpserve_worker.learning.settings import SimulateSettings
from mdpserve_worker.learning.trail import begin_episode, earn, end_episode, new_trails
from mdpserve_worker.learning.world import (
    World,
    acting_states,
    choices_of,
    first_state,
    spent_states,
    start_chances,
    take_step,
    world_of,
)
from mdpserve_worker.policy import Policy

NEGLIGIBLE = 1e-9
LONGEST_EPISODE = 100_000
AVERAGED_STEPS = 10_000
MAX_RECORDED_STEPS = 50_000_000
_MEAN, _SQUARES, _CUT_OFF, _STEPS = range(4)


class Summary(NamedTuple):
    """learning.proto describes each field."""

    episodes: int
    steps: int
    truncated_episodes: int
    mean_return: float | None = None
    low: float | None = None
    high: float | None = None
    standard_deviation: float | None = None


class _Terms(NamedTuple):
    key: Bits
    discount: float
    max_age: int
    rows_per_step: int  # of the choices; 0 if the policy is the same at every step
    is_average: bool  # so that an episode that ends is worth nothing in the long run
    has_horizon: bool  # so that arriving in a terminal state at the last step pays nothing


def margin_of_error(standard_error: float, samples: int) -> float:
    """Half of a 95% confidence interval."""
    return float(stdtrit(samples - 1, 0.975) * standard_error)


class Simulation(Stepper):
    def __init__(
        self, model: ModelArrays, policies: Sequence[Policy], settings: SimulateSettings
    ) -> None:
        super().__init__()
        criterion, self._model, self._settings = settings.criterion, model, settings
        criterion.check_policy_steps(len(policies))
        weights = (each.pair_weights(model.pair_offsets, model.pair_actions) for each in policies)
        # A log shows every step, so only then are those that can earn nothing more worth taking.
        is_over = ~acting_states(model)
        if len(policies) == 1 and not (settings.record and self._given_length()):
            only = next(weights)
            weights, is_over = (w for w in [only]), spent_states(model, only > 0)
        self._world = world_of(model, False, start_chances(model), is_over)
        self._choices = choices_of(self._world.pair_offsets, weights)
        self._terms = _Terms(
            key_of(settings.seed or 0),
            criterion.factor,
            self._given_length() or min(self._fading_length(), LONGEST_EPISODE),
            model.state_count + 1 if len(policies) > 1 else 0,
            bool(criterion.average),
            criterion.horizon is not None,
        )
        self._totals = np.zeros(4)

    def advance(self, steps: int, episodes: int) -> None:
        self._roll(
            self._totals, self.trails, np.empty(0, np.int32), np.empty(0, bool), steps, episodes
        )
        if self._settings.record and self.trail["steps"] > MAX_RECORDED_STEPS:
            raise TaskError(
                f"the log would pass the limit of {MAX_RECORDED_STEPS:,} steps: ask for fewer "
                "episodes, or set max_episode_steps"
            )

    def state(self) -> State:
        return {"totals": self._totals}

    def summary(self) -> Summary:
        criterion, episodes = self._settings.criterion, int(self.trail["episodes"])
        mean, squares, cut_off, steps = self._totals.tolist()
        has_faded = self._terms.max_age >= self._fading_length()
        is_whole = criterion.average or criterion.horizon is not None or has_faded
        summary = Summary(episodes, int(steps), 0 if is_whole else int(cut_off))
        scale = 1 / self._terms.max_age if criterion.average else 1.0
        if episodes < 2:
            return summary._replace(mean_return=mean * scale if episodes else None)
        mean, spread = mean * scale, scale * math.sqrt(squares / (episodes - 1))
        margin = margin_of_error(spread / math.sqrt(episodes), episodes)
        if has_faded and cut_off:  # so that even a model with no randomness is covered
            margin += 2 * NEGLIGIBLE * abs(mean)
        return summary._replace(
            mean_return=mean, low=mean - margin, high=mean + margin, standard_deviation=spread
        )

    def log(self) -> ExperienceArrays | None:
        """The episodes that have ended, run again now that their length is known."""
        model, world, steps = self._model, self._world, int(self._totals[_STEPS])
        if not steps:
            return None
        outcomes, is_last = np.empty(steps, np.int32), np.zeros(steps, np.bool_)
        self._roll(np.zeros(4), new_trails(), outcomes, is_last, steps, self.trail["episodes"])
        pairs = np.searchsorted(model.transition_offsets, outcomes, "right") - 1
        next_states, rewards = model.next_states[outcomes], world.pair_rewards[pairs]
        if len(world.outcome_rewards):
            rewards += world.outcome_rewards[outcomes]
        stopped = (
            np.zeros(steps, np.bool_) if model.terminated is None else model.terminated[outcomes]
        )
        # A log has no place for a terminal state's reward but the step before it.
        rewards += np.where(stopped, 0.0, self._terms.discount * world.final_worth[next_states])
        return ExperienceArrays(
            episode_offsets=np.append(0, np.flatnonzero(is_last) + 1).astype(np.int32),
            states=(np.searchsorted(model.pair_offsets, pairs, "right") - 1).astype(np.int32),
            actions=model.pair_actions[pairs],
            rewards=rewards,
            next_states=next_states,
            terminated=is_last & (stopped | spent_states(model)[next_states]),
        )

    def _roll(self, *arguments: Any) -> None:
        _roll_out(self._world, self._choices, self._terms, *arguments)

    def _given_length(self) -> int | None:
        settings = self._settings
        usual = AVERAGED_STEPS if settings.criterion.average else settings.criterion.horizon
        return settings.max_episode_steps or usual

    def _fading_length(self) -> int:
        discount = self._settings.criterion.factor
        if discount in (0, 1):
            return 2**62 if discount else 1
        return math.ceil(math.log(NEGLIGIBLE) / math.log(discount))


@step_kernel
def _roll_out(
    world: World,
    choices: Choices,
    terms: _Terms,
    totals: Floats,
    trails: NDArray[Any],
    outcomes: Indices,  # [steps] to be filled, or empty
    is_last: Flags,
    steps: int,
    episodes: int,
) -> None:
    trail, key = trails[0], terms.key
    step, state = trail.steps, unsigned(trail.state)
    # Episodes that are over at once take no step, but must not outlast the slice.
    for _ in range(steps - step + (episodes if len(outcomes) else 0)):
        if trail.episodes == episodes:
            break
        if trail.age == 0:
            begin_episode(trail)
            state = first_state(world, random_bits(key, trail.episodes, START))
        if not world.is_over[state]:
            row = trail.age * terms.rows_per_step + state
            pair = draw_choice(choices, row, random_bits(key, step, ACTION))
            outcome, state, reward = take_step(world, pair, random_bits(key, step, OUTCOME))
            earn(trail, reward, terms.discount)
            if len(outcomes):
                outcomes[step] = outcome
                is_last[step] = world.is_over[state] or trail.age == terms.max_age
            step += 1
        is_over, is_at_cap = world.is_over[state], trail.age == terms.max_age
        if is_over or is_at_cap:
            is_paid = not (is_at_cap and terms.has_horizon)
            end_episode(trail, is_over, world.final_worth[state] if is_paid else 0.0)
            if is_over and terms.is_average:
                trail.earned = 0.0
            surprise = trail.earned - totals[_MEAN]
            totals[_MEAN] += surprise / trail.episodes
            totals[_SQUARES] += surprise * (trail.earned - totals[_MEAN])
            totals[_CUT_OFF] += not is_over
            totals[_STEPS] = step
    trail.steps, trail.state = step, state
