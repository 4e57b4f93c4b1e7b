"""The model that a tally suggests, and what planning makes of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import NOT_LOGGED, Flags, Floats, Indices, ModelArrays, owners, sums
from mdpserve_worker.engine import Answer, Monitor, TaskError, Unattended
from mdpserve_worker.learning.tally import Tally
from mdpserve_worker.planning.evaluate import evaluate
from mdpserve_worker.planning.graph import UNREACHED, Graph, components
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.settings import Criterion, EvaluateSettings, SolveSettings
from mdpserve_worker.planning.solve import solve
from mdpserve_worker.policy import Policy


def default_unknown_value(criterion: Criterion, rewards: Floats, longest_episode: int) -> float:
    worst = rewards.max(initial=0) if criterion.minimize else rewards.min(initial=0)
    steps = longest_episode if criterion.factor == 1 else 1 / (1 - criterion.factor)
    return float(worst * steps)


@dataclass(frozen=True, eq=False)
class Assumptions:
    """What is taken to hold where the tally is silent."""

    criterion: Criterion
    unknown_value: float
    idle_worth: Floats  # [S] what each state is worth if it was not seen acting
    may_rest: bool = False  # a loop that pays nothing is worth 0, even with no seen exit


class Fit:
    """A model of the pairs that were seen. Planning on it never fails for want of data."""

    def __init__(self, tally: Tally, assumed: Assumptions) -> None:
        self.assumed = assumed
        self.pairs: Indices = np.flatnonzero(tally.visits).astype(np.int32)
        """Each of the model's pairs among the tally's."""
        self.visits = tally.visits[self.pairs]
        self.model = _fitted(tally, self.pairs, assumed)

    @cached_property
    def pair_states(self) -> Indices:
        return owners(self.model.pair_offsets)

    def behaviour(self) -> Floats:
        """[P] the share of its state's visits that each pair had."""
        return shares(self.pair_states, self.visits)

    def trusted(self, min_visits: int) -> Flags:
        """[P] the pairs to choose from."""
        trusted = trusted_pairs(self.pair_states, self.visits, min_visits)
        if self.assumed.criterion.factor == 1:  # a rarely seen way out is better than none
            trusted |= self._doomed(trusted)[self.pair_states]
        return trusted

    def bounded(self, allowed: Flags) -> tuple[Problem, Floats]:
        """At discount 1: the problem that `solved` plans on, and [P] the leaks that it needed."""
        model, criterion = self.with_exits(allowed)[0], self.assumed.criterion
        if (leaks := self._leaks(model, allowed)).any():
            try:
                solve(_only(model, allowed), SolveSettings(criterion=criterion))
                leaks[:] = 0.0
            except TaskError:
                model = self._with_leaks(model, leaks)
        return Problem.of(model, criterion), leaks

    def solved(self, monitor: Monitor, min_visits: int = 1, start: Floats | None = None) -> Answer:
        """The best policy among the trusted pairs, with the Q values of all."""
        criterion, trusted = self.assumed.criterion, self.trusted(min_visits)
        model = self.with_exits(trusted)[0]

        def plan(model: ModelArrays) -> Answer:
            settings = SolveSettings(criterion=criterion)
            answer = solve(_only(model, trusted), settings, monitor, initial_utilities=start)
            if trusted.all():
                return answer
            q = _q_values(model, criterion.factor, answer.utilities)
            return replace(
                answer, q_table=q, pair_offsets=model.pair_offsets, pair_actions=model.pair_actions
            )

        try:
            return plan(model)
        except TaskError:
            if criterion.factor < 1:
                raise
            return plan(self._with_leaks(model, self._leaks(model, trusted)))

    def evaluated(self, weights: Floats, monitor: Monitor, start: Floats | None = None) -> Answer:
        """The policy that gives each pair this chance."""
        model = self.with_exits(weights > 0)[0]
        policy = Policy.of_weights(self.pair_states, model.pair_actions, weights)
        settings = EvaluateSettings(criterion=self.assumed.criterion)
        return evaluate(model, [policy], settings, monitor, initial_utilities=start)

    def with_exits(self, allowed: Flags) -> tuple[ModelArrays, Flags]:
        """At discount 1, the loops that the allowed pairs never leave get the unknown value.

        One that pays nothing is worth 0 instead, if other pairs were seen to leave it.
        Returns the model so changed, and which states are in such loops.
        """
        model, trapped = self.model, np.zeros(self.model.state_count, np.bool_)
        if self.assumed.criterion.factor < 1 or not (trapped := self._doomed(allowed)).any():
            return model, trapped
        inside = allowed & trapped[self.pair_states]
        leaders, pair_of = components(self.problem, inside), owners(model.transition_offsets)
        group = leaders[self.pair_states[pair_of]]
        trapped &= ~np.isin(
            leaders[:-1], group[inside[pair_of] & (group != leaders[model.next_states])]
        )
        cut = allowed & trapped[self.pair_states]
        is_unknown = self._doomed(np.ones_like(allowed))
        is_unknown |= np.isin(
            leaders[:-1], leaders[self.pair_states[cut & (self.problem.rewards != 0)]]
        )
        worth = np.where(is_unknown, self.assumed.unknown_value, 0.0)[self.pair_states[pair_of]]
        assert model.terminated is not None and model.transition_rewards is not None  # noqa: PT018
        return replace(
            model,
            terminated=model.terminated | cut[pair_of],
            pair_rewards=None if model.pair_rewards is None else model.pair_rewards * ~cut,
            transition_rewards=np.where(cut[pair_of], worth, model.transition_rewards),
        ), trapped

    @cached_property
    def problem(self) -> Problem:
        return Problem.of(self.model, self.assumed.criterion)

    def _doomed(self, allowed: Flags) -> Flags:
        """[S] the states that can reach no end."""
        problem, graph = self.problem, Graph(self.problem)
        havens = graph.ends(allowed)
        if self.assumed.may_rest:
            free = graph.loops(allowed & (problem.rewards == 0), Progress(Unattended()))
            havens[problem.owners[free.pairs]] = True
        doomed: Flags = graph.distances(allowed, havens) == UNREACHED
        return doomed[: self.model.state_count]

    def _leaks(self, model: ModelArrays, allowed: Flags) -> Floats:
        """A loop that gains for ever is taken to have ended on the visit after its last."""
        problem = Problem.of(model, self.assumed.criterion)
        leaky = Graph(problem).loops(allowed, Progress(Unattended())).pairs & (problem.rewards > 0)
        return leaky / (self.visits + 1)

    def _with_leaks(self, model: ModelArrays, leak: Floats) -> ModelArrays:
        leaky = leak > 0
        places = model.transition_offsets[1:][leaky]
        kept = model.probabilities * np.repeat(1 - leak, np.diff(model.transition_offsets))
        assert model.terminated is not None and model.transition_rewards is not None  # noqa: PT018
        return replace(
            model,
            transition_offsets=model.transition_offsets + _offsets(leaky),
            next_states=np.insert(model.next_states, places, self.pair_states[leaky]),
            probabilities=np.insert(kept, places, leak[leaky]),
            terminated=np.insert(model.terminated, places, True),
            transition_rewards=np.insert(
                model.transition_rewards, places, self.assumed.unknown_value
            ),
        )


def shares(pair_states: Indices, visits: Floats) -> Floats:
    totals = sums(pair_states, visits)[pair_states]
    return np.divide(visits, totals, out=np.zeros(len(visits)), where=totals > 0)


def trusted_pairs(pair_states: Indices, visits: Floats, min_visits: int) -> Flags:
    """Those seen often enough; or in a state that has none such, all that were seen."""
    enough = visits >= min_visits
    return enough | (visits > 0) & (sums(pair_states, enough)[pair_states] == 0)


def _fitted(tally: Tally, pairs: Indices, assumed: Assumptions) -> ModelArrays:
    seen = slice(None) if tally.counts.all() else np.flatnonzero(tally.counts)
    pair_of, next_states, ended = tally.pairs[seen], tally.next_states[seen], tally.terminated[seen]
    counts = tally.counts[seen]
    rewards, pair_rewards = tally.reward_sums[seen] / counts, None
    if (unsaid := next_states == NOT_LOGGED).any():
        # A step that was cut off before its next state was logged went wherever the pair's other
        # unterminated steps did. If there are none, it went somewhere unknown.
        def by_pair(amounts: Floats) -> Floats:
            return sums(pair_of, amounts, len(tally.visits))

        lost, going_on = unsaid & ~ended, ~unsaid & ~ended
        known = by_pair(counts * going_on)[pair_of]
        blind = lost & (known == 0)
        extra = by_pair(counts * lost)[pair_of] / np.where(going_on, known, np.inf)
        shifted = counts * (extra - (lost & ~blind))
        pair_rewards = -by_pair(shifted * rewards)[pairs] / tally.visits[pairs]
        rewards = rewards + blind * (assumed.criterion.factor * assumed.unknown_value)
        next_states = np.where(unsaid, tally.pair_states[pair_of], next_states)
        kept = ~lost | blind
        pair_of, next_states, rewards = pair_of[kept], next_states[kept], rewards[kept]
        counts, ended = (counts + shifted)[kept], (ended | blind)[kept]
    pair_offsets = np.searchsorted(pairs, tally.pair_offsets).astype(np.int32)
    idle_worth = np.where(np.diff(pair_offsets) == 0, assumed.idle_worth, 0.0)
    return ModelArrays(
        pair_offsets=pair_offsets,
        pair_actions=tally.pair_actions[pairs],
        transition_offsets=_offsets(np.bincount(pair_of, minlength=len(tally.visits))[pairs]),
        next_states=next_states,
        probabilities=counts / tally.visits[pair_of],
        terminated=ended,
        state_rewards=idle_worth if idle_worth.any() else None,
        pair_rewards=pair_rewards,
        transition_rewards=rewards,
    )


def _offsets(lengths: NDArray[Any]) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _only(model: ModelArrays, kept: Flags) -> ModelArrays:
    if kept.all():
        return model
    lengths = np.diff(model.transition_offsets)
    outcomes = np.repeat(kept, lengths)
    by_outcome = "next_states", "probabilities", "terminated", "transition_rewards"
    return replace(
        model,
        pair_offsets=_offsets(kept)[model.pair_offsets],
        pair_actions=model.pair_actions[kept],
        transition_offsets=_offsets(lengths[kept]),
        pair_rewards=None if model.pair_rewards is None else model.pair_rewards[kept],
        **{name: getattr(model, name)[outcomes] for name in by_outcome},
    )


def _q_values(model: ModelArrays, discount: float, utilities: Floats) -> Floats:
    later = np.where(model.terminated, 0.0, discount * utilities[model.next_states])  # type: ignore[arg-type]
    worth = model.probabilities * (model.transition_rewards + later)
    q: Floats = np.add.reduceat(worth, model.transition_offsets[:-1])
    return q if model.pair_rewards is None else q + model.pair_rewards
