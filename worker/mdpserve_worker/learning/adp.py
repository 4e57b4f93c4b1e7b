"""Adaptive dynamic programming: count outcomes, and now and then plan on the model they suggest."""

from abc import abstractmethod

import numpy as np

from mdpserve.arrays import Floats, Indices, ModelArrays, sums
from mdpserve_worker.engine import Answer, Monitor
from mdpserve_worker.learning import returns
from mdpserve_worker.learning.control import Control
from mdpserve_worker.learning.fitting import Fit, shares
from mdpserve_worker.learning.learner import Earlier, Lesson, State
from mdpserve_worker.learning.sampling import Sampler
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.learning.tally import Sightings, Tally
from mdpserve_worker.learning.world import choices_of
from mdpserve_worker.planning.bellman import first_best
from mdpserve_worker.planning.problem import ABSENT
from mdpserve_worker.planning.threads import one_thread
from mdpserve_worker.policy import Policy


class _Planner(Sampler):
    """Plans at the curve's points, starting from its last plan, so ever more rarely."""

    counts: Floats

    def _prepare(self) -> None:
        model = self.model
        self._remembered = self._still_possible(self.earlier.sightings) if self.earlier else None
        self._values, self._q = np.zeros(model.state_count), self.inherited("q")
        self._pairs = first_best(model.pair_offsets, self._q)

    def review(self, monitor: Monitor) -> bool:
        if self.is_survey_due():
            _, fit, plan = self._plan(monitor)
            if plan.termination in ("cancelled", "time_limit"):
                return False
            self._pairs[:], self._values[:], self._q[:] = self._spread(fit, plan)
            self.trail["surveyed_at"] = self.trail["steps"]
            self._adopt(self._in_model(fit))
        return super().review(monitor)

    def _plan_state(self) -> State:
        plan: State = {"plan_pairs": self._pairs, "plan_values": self._values, "plan_q": self._q}
        return {**plan, "counts": self.counts}

    def lesson(self, monitor: Monitor | None) -> Lesson:
        if monitor is None:
            tally = self._whole_tally()
            answer = self._answer(tally, self._pairs, self._values, self._q)
            return Lesson(answer, sightings=tally.sightings())
        tally, fit, plan = self._plan(monitor)
        answer = self._answer(tally, *self._spread(fit, plan))
        return Lesson(answer, fit.model, tally.sightings(), fit.assumed.unknown_value)

    @abstractmethod
    def _solve(self, fit: Fit, monitor: Monitor, start: Floats) -> Answer: ...

    def _adopt(self, tried: Indices) -> None:
        """Act on the new plan."""

    def _plan(self, monitor: Monitor) -> tuple[Tally, Fit, Answer]:
        tally = self._whole_tally()
        fit = Fit(tally, self.assumptions(tally))
        with one_thread():  # so that the result does not depend on the worker's cores
            return tally, fit, self._solve(fit, monitor, self.outward(self._values))

    def _whole_tally(self) -> Tally:
        tally = self.tally(self.counts)
        if self._remembered is None:
            return tally
        return Tally.of(tally.sightings().joined(self._remembered), tally.state_count)[0]

    def _spread(self, fit: Fit, plan: Answer) -> tuple[Indices, Floats, Floats]:
        """The plan in the model's own layout."""
        q, pairs = np.zeros(self.model.pair_count), self._pairs.copy()
        q[self._in_model(fit)] = self.outward(plan.q_table)
        policy = Policy.deterministic(plan.policy)
        pairs[policy.states] = self._find(policy.states, policy.actions)
        return pairs, self.outward(plan.utilities), q

    def _answer(self, tally: Tally, pairs: Indices, values: Floats, q: Floats) -> Answer:
        visits = np.zeros(self.model.pair_count)
        visits[self._find(tally.pair_states, tally.pair_actions)] = tally.visits
        if self.weights is not None:
            pairs = first_best(self.model.pair_offsets, self.weights)
        return self.answer(pairs, values, q, visits, self.weights)

    def _in_model(self, fit: Fit) -> Indices:
        return self._find(fit.pair_states, fit.model.pair_actions)

    def _find(self, states: Indices, actions: Indices) -> Indices:
        return Policy(states, actions, ABSENT).pairs(
            self.model.pair_offsets, self.model.pair_actions
        )

    def _still_possible(self, seen: Sightings | None) -> Sightings | None:
        if seen is None:
            return None
        return seen.where((self._find(seen.states, seen.actions) >= 0) & ~self.is_over[seen.states])


class ActiveAdp(_Planner, Control):
    def __init__(
        self, model: ModelArrays, settings: LearnSettings, earlier: Earlier | None
    ) -> None:
        Control.__init__(self, model, settings, earlier)
        self._prepare()

    def state(self) -> State:
        return Control.state(self) | self._plan_state()

    def _needs_counts(self) -> bool:
        return True

    def _solve(self, fit: Fit, monitor: Monitor, start: Floats) -> Answer:
        return fit.solved(monitor, start=start)

    def _adopt(self, tried: Indices) -> None:
        q = self.table.q
        q.scores[:] = self._values[self.pair_states]  # an untried pair may be as good as the best
        q.scores[tried] = self._q[tried]
        q.best[:-1] = self._pairs.clip(0)


class PassiveAdp(_Planner):
    def __init__(
        self, model: ModelArrays, settings: LearnSettings, weights: Floats, earlier: Earlier | None
    ) -> None:
        super().__init__(model, settings, weights, earlier)
        self.rules = self.rules._replace(update=returns.NO_UPDATE)
        self.counts, self._chances = np.zeros(model.transition_count), weights
        self._actor = returns.Actor(choices_of(self.world.pair_offsets, [weights]), ABSENT, ABSENT)
        self._unused = returns.Estimates(*[ABSENT] * 5), returns.backlog_for(self.rules)
        self._prepare()

    def advance(self, steps: int, episodes: int) -> None:
        tables = self._actor, *self._unused, self.counts
        returns.follow(self.world, *tables, self.rules, self.trails, steps, episodes)

    def state(self) -> State:
        return self._plan_state()

    def utilities(self) -> Floats:
        return self.outward(self.completed(self._values))

    def _solve(self, fit: Fit, monitor: Monitor, start: Floats) -> Answer:
        """The policy's chances are shared out among those of its actions that have been seen."""
        chances = shares(fit.pair_states, self._chances[self._in_model(fit)])
        is_covered = sums(fit.pair_states, chances)[fit.pair_states] > 0
        return fit.evaluated(np.where(is_covered, chances, fit.behaviour()), monitor, start)
