"""The methods that take a log whole: they fit a model to it, and plan on that."""

from dataclasses import replace

import numpy as np

from mdpserve.arrays import NOT_LOGGED, ExperienceArrays, Flags, Floats, Indices, owners, sums
from mdpserve_worker.engine import Answer, Monitor
from mdpserve_worker.jit import kernel
from mdpserve_worker.learning.fitting import Fit, shares
from mdpserve_worker.learning.learner import Lesson
from mdpserve_worker.learning.logs.counted import CountedLog
from mdpserve_worker.learning.settings import DEFAULT_MIN_VISITS, LearnSettings
from mdpserve_worker.learning.tally import Sightings, Tally
from mdpserve_worker.policy import Policy

_PHANTOM = 2.0**-40
"""The count of a step that was never seen, but that a policy needs in the model."""


def best_on_fitted_model(counted: CountedLog, monitor: Monitor) -> Lesson:
    fit = Fit(counted.tally, counted.assumed)
    return _lesson(counted, fit, _solved(counted, fit, monitor), counted.tally.sightings())


def policy_from_rows(counted: CountedLog, rows: Flags, monitor: Monitor) -> Floats:
    """[P] the chances of the policy that just these rows, and the earlier logs, lead to."""
    fit = Fit(counted.tally_of(rows, with_earlier=True), counted.assumed)
    return weights_in(counted.tally, Policy.deterministic(_solved(counted, fit, monitor).policy))


def weights_in(tally: Tally, policy: Policy) -> Floats:
    """[P] the policy's chances of the tally's pairs. They fall short of 1 where it takes others."""
    pairs, weights = (
        policy.pairs(tally.pair_offsets, tally.pair_actions),
        np.zeros(len(tally.visits)),
    )
    weights[pairs[pairs >= 0]] = policy.probabilities[pairs >= 0]
    return weights


def counted_for(
    log: ExperienceArrays,
    state_count: int,
    settings: LearnSettings,
    policy: Policy,
    earlier: Sightings | None,
    is_counted: bool = False,
) -> CountedLog:
    """With a pair for each action that the policy takes unseen. It is worth the unknown value."""
    counted = CountedLog(log, state_count, settings, earlier, is_counted)
    tally, assumed = counted.tally, counted.assumed
    is_unseen = policy.pairs(tally.pair_offsets, tally.pair_actions) < 0
    is_unseen &= np.diff(tally.pair_offsets)[policy.states] > 0
    if not (count := np.count_nonzero(is_unseen)):
        return counted
    phantoms = Sightings(
        policy.states[is_unseen],
        policy.actions[is_unseen],
        np.full(count, NOT_LOGGED, np.int32),
        np.ones(count, np.bool_),
        np.full(count, _PHANTOM),
        np.full(count, _PHANTOM * assumed.unknown_value),
    )
    settings = replace(settings, unknown_value=assumed.unknown_value)
    return CountedLog(log, state_count, settings, phantoms.joined(earlier))


def policy_on_fitted_model(counted: CountedLog, policy: Policy, monitor: Monitor) -> Lesson:
    """Where the policy is silent, it follows the logged behaviour."""
    fit, weights = Fit(counted.tally, counted.assumed), weights_in(counted.tally, policy)
    is_covered = sums(fit.pair_states, weights)[fit.pair_states] > 0
    plan = fit.evaluated(np.where(is_covered, weights, fit.behaviour()), monitor)
    seen = counted.tally.sightings()
    return _lesson(counted, fit, plan, seen.where(seen.counts > _PHANTOM))


def direct_estimates(counted: CountedLog, monitor: Monitor) -> Lesson:
    """Each state's mean reward-to-go, with a cut-off return completed by its last state's estimate.

    Those estimates depend on each other, so they are found together: each row is taken as one
    undiscounted step, which pays its reward-to-go and with some weight goes on to the last state.
    """
    log, tally, criterion = counted.log, counted.tally, counted.settings.criterion
    returns, weights = rewards_to_go(log, criterion.factor)
    last = counted.successors[log.episode_offsets[1:] - 1][owners(log.episode_offsets)]
    is_cut = last < tally.state_count
    returns += weights * (last > tally.state_count) * counted.assumed.unknown_value
    weights *= is_cut
    # Rows seldom share a pair and a last state, so they are only sorted, not counted together.
    pair_count, far = len(tally.visits), np.flatnonzero(weights)
    keys = np.sort(counted.pairs[far].astype(np.int64) << 32 | far)
    far, pairs = keys.astype(np.int32), (keys >> 32).astype(np.int32)
    every_pair = np.arange(pair_count, dtype=np.int32)
    places, going_on = np.searchsorted(pairs, every_pair), weights[far]
    steps = replace(  # each pair has one outcome that stops, and then those that go on
        tally,
        pairs=np.insert(pairs, places, every_pair),
        next_states=np.insert(last[far], places, tally.pair_states),
        terminated=np.insert(np.zeros(len(far), np.bool_), places, True),
        counts=np.insert(going_on, places, sums(counted.pairs, 1 - weights, pair_count)),
        reward_sums=np.insert(
            going_on * returns[far],
            places,
            sums(counted.pairs, (1 - weights) * returns, pair_count),
        ),
    )
    assumed = replace(counted.assumed, criterion=replace(criterion, discount=1.0))
    fit = Fit(steps, assumed)
    behaviour = shares(tally.pair_states, tally.visits)
    lesson = _lesson(counted, fit, fit.evaluated(behaviour, monitor), None)
    return replace(lesson, fitted=None)


def rewards_to_go(log: ExperienceArrays, discount: float) -> tuple[Floats, Floats]:
    """[N] what each row's episode goes on to earn, and the discount at its end."""
    returns, weights = np.empty(log.row_count), np.empty(log.row_count)
    _rewards_to_go(log.episode_offsets, log.rewards, discount, returns, weights)
    return returns, weights


def _solved(counted: CountedLog, fit: Fit, monitor: Monitor) -> Answer:
    return fit.solved(monitor, counted.settings.min_visits or DEFAULT_MIN_VISITS)


def _lesson(counted: CountedLog, fit: Fit, plan: Answer, seen: Sightings | None) -> Lesson:
    answer = counted.answer(plan.policy, plan.utilities, plan.q_table, plan.action_probabilities)
    if plan.termination in ("cancelled", "time_limit"):
        answer = replace(answer, termination=plan.termination)
    if plan.improved_policy is not None:
        improved = np.where(answer.policy < 0, answer.policy, plan.improved_policy)
        answer = replace(answer, improved_policy=improved)
    return Lesson(answer, fit.model, seen, counted.assumed.unknown_value)


@kernel
def _rewards_to_go(
    offsets: Indices, rewards: Floats, discount: float, returns: Floats, weights: Floats
) -> None:
    for episode in range(len(offsets) - 1):
        total, weight = 0.0, 1.0
        for row in range(offsets[episode + 1] - 1, offsets[episode] - 1, -1):
            total = returns[row] = rewards[row] + discount * total
            weight = weights[row] = discount * weight if weight > 1e-18 else 0.0
