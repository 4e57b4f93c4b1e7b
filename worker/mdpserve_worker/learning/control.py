"""Q-learning, double Q-learning, SARSA and expected SARSA, on a model."""

import numpy as np

from mdpserve.arrays import Floats, Indices, ModelArrays
from mdpserve_worker.engine import Monitor, Unattended
from mdpserve_worker.learning.action_values import (
    DOUBLE_Q,
    EXPECTED_SARSA,
    SARSA,
    UPDATES,
    Table,
    act,
    rank_all,
)
from mdpserve_worker.learning.exploration import OPTIMISTIC, default_epsilon, first_novelty, ranked
from mdpserve_worker.learning.fitting import Fit
from mdpserve_worker.learning.learner import Earlier, Lesson, State
from mdpserve_worker.learning.sampling import Sampler
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.planning.bellman import best_pairs
from mdpserve_worker.planning.graph import UNREACHED, Graph
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress


class Control(Sampler):
    def __init__(
        self, model: ModelArrays, settings: LearnSettings, earlier: Earlier | None
    ) -> None:
        super().__init__(model, settings, None, earlier)
        self.rules = self.rules._replace(update=UPDATES.index(settings.method))
        q, visits, offsets = self.inherited("q"), self.inherited("visits"), self.world.pair_offsets
        halves = np.tile(q, (2, 1)) if self.rules.update == DOUBLE_Q else np.empty((2, 0))
        self.table = Table(ranked(offsets, q), q.copy(), visits, halves)
        is_optimistic = self.rules.exploration == OPTIMISTIC
        self.novelty = ranked(offsets, first_novelty(visits) if is_optimistic else np.empty(0))
        for scores in self.table.q, *[self.novelty] * is_optimistic:
            rank_all(scores)
        self.counts = np.zeros(model.transition_count if self._needs_counts() else 0)
        self._set_epsilon()

    def advance(self, steps: int, episodes: int) -> None:
        tables = self.table, self.novelty, self.counts
        act(self.world, *tables, self.rules, self.trails, steps, episodes)

    def review(self, monitor: Monitor) -> bool:
        self._set_epsilon()
        return super().review(monitor)

    def state(self) -> State:
        novelty: State = {"novelty": self.novelty.scores, "most_novel": self.novelty.best}
        return {**self.table.state(), **novelty, "counts": self.counts}

    def lesson(self, monitor: Monitor | None) -> Lesson:
        _, q, visits, _ = self.table
        pairs = self.best_tried(q, visits)
        values = pick(q, pairs)
        if self.counts.any():
            pairs = self._made_to_finish(pairs, values)
        return Lesson(self.answer(pairs, values, q, visits))

    def _needs_counts(self) -> bool:
        return self.rules.discount == 1

    def _set_epsilon(self) -> None:
        steps, given = self.earlier_steps + self.trail["steps"], self.settings.epsilon
        usual = default_epsilon(self.model.pair_count, steps)
        if self.rules.exploration == OPTIMISTIC and self.rules.update in (SARSA, EXPECTED_SARSA):
            usual /= 30  # these two learn the cost of random actions, and scouts leave little need
        self.trail["epsilon"] = usual if given is None else given

    def _made_to_finish(self, pairs: Indices, values: Floats) -> Indices:
        """At discount 1, waiting ties with finishing, and noise decides which looks better.

        Where the greedy policy would never end, by the moves that were seen, it is changed at the
        least regret. It stays in a free loop only if no way out looks worth more than nothing.
        """
        tally = self.tally(self.counts)
        fit = Fit(tally, self.assumptions(tally))
        seen = Problem.of(fit.model, self.settings.criterion)
        graph, q = Graph(seen), self.table.averaged[fit.pairs]
        free = graph.loops(seen.rewards == 0, Progress(Unattended()))
        loop_of = free.leaders[seen.owners]
        rests = free.pairs & ~np.isin(loop_of, loop_of[~free.pairs & (q > 0)])
        policy = best_pairs(seen, np.where(rests, np.inf, q))
        havens = ~seen.acts
        havens[seen.owners[rests]] = True
        regrets = values[seen.owners] - q
        for slack in np.abs(values).max() * np.array([0, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 1]):
            finishing = graph.distances(graph.taken_by(policy), havens) != UNREACHED
            if finishing.all():
                break
            policy = graph.approach(regrets <= slack, finishing, policy)
        policy = policy[: len(pairs)]
        return np.where(policy < 0, pairs, fit.pairs[policy])
