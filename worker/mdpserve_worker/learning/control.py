"""Q-learning, double Q-learning, SARSA and expected SARSA, on a model."""

import numpy as np

from mdpserve.arrays import ModelArrays
from mdpserve_worker.engine import Monitor
from mdpserve_worker.learning.action_values import (
    EXPECTED_SARSA,
    SARSA,
    UPDATES,
    act,
    minds_free_loops,
    new_table,
    rank_all,
    settle,
)
from mdpserve_worker.learning.exploration import OPTIMISTIC, default_epsilon, first_novelty, ranked
from mdpserve_worker.learning.fitting import Fit
from mdpserve_worker.learning.free_loops import FreeLoops
from mdpserve_worker.learning.learner import Earlier, Lesson, State
from mdpserve_worker.learning.rehearsal import walkers_for
from mdpserve_worker.learning.sampling import Sampler
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.planning.problem import pick


class Control(Sampler):
    def __init__(
        self, model: ModelArrays, settings: LearnSettings, earlier: Earlier | None
    ) -> None:
        super().__init__(model, settings, None, earlier)
        self.rules = self.rules._replace(update=UPDATES.index(settings.method))
        q, visits, offsets = self.inherited("q"), self.inherited("visits"), self.world.pair_offsets
        self.table = new_table(offsets, q, visits, self.rules)
        is_optimistic = self.rules.exploration == OPTIMISTIC
        self.novelty = ranked(offsets, first_novelty(visits) if is_optimistic else np.empty(0))
        if is_optimistic:
            rank_all(self.novelty)
        self.counts = np.zeros(model.transition_count if self._needs_counts() else 0)
        self._walkers = walkers_for(self.world, self.rules)
        self._set_epsilon()

    def advance(self, steps: int, episodes: int) -> None:
        tables = self.table, self.novelty, self.counts, self._walkers
        act(self.world, *tables, self.rules, self.trails, steps, episodes)

    def review(self, monitor: Monitor) -> bool:
        self._set_epsilon()
        if minds_free_loops(self.rules) and self.is_survey_due():
            loops = self._free_loops()
            settle(self.table, loops.pairs, loops.worth(self.table.averaged))
            self.trail["surveyed_at"] = self.trail["steps"]
        return super().review(monitor)

    def state(self) -> State:
        novelty: State = {"novelty": self.novelty.scores, "most_novel": self.novelty.best}
        return {**self.table.state(), **novelty, "counts": self.counts}

    def lesson(self, monitor: Monitor | None) -> Lesson:
        q, visits = self.table.averaged, self.table.visits
        pairs = self.best_tried(q, visits)
        values = pick(q, pairs)
        if self.counts.any():
            pairs = self._free_loops().made_to_finish(pairs, q)
        return Lesson(self.answer(pairs, values, q, visits))

    def _needs_counts(self) -> bool:
        return self.rules.discount == 1

    def _set_epsilon(self) -> None:
        steps, given = self.earlier_steps + self.trail["steps"], self.settings.epsilon
        usual = default_epsilon(self.model.pair_count, steps)
        if self.rules.exploration == OPTIMISTIC and self.rules.update in (SARSA, EXPECTED_SARSA):
            usual /= 30  # these two learn the cost of random actions, and scouts leave little need
        self.trail["epsilon"] = usual if given is None else given

    def _free_loops(self) -> FreeLoops:
        tally = self.tally(self.counts)
        fit = Fit(tally, self.assumptions(tally))
        return FreeLoops(fit.problem, fit.pairs)
