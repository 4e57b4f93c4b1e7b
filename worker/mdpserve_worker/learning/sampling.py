"""What the learners that sample a model have in common."""

from functools import cached_property

import numpy as np

from mdpserve.arrays import TERMINAL, Flags, Floats, Indices, ModelArrays, owners, sums
from mdpserve_worker.engine import Answer, TaskError
from mdpserve_worker.learning.fitting import Assumptions, default_unknown_value
from mdpserve_worker.learning.learner import Earlier, Learner
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.learning.tally import Tally
from mdpserve_worker.learning.world import (
    acting_states,
    spent_states,
    start_chances,
    step_rewards,
    world_of,
)
from mdpserve_worker.planning.bellman import first_best


class Sampler(Learner):
    """`weights` is a passive learner's policy, as each pair's chance."""

    def __init__(
        self,
        model: ModelArrays,
        settings: LearnSettings,
        weights: Floats | None,
        earlier: Earlier | None,
    ) -> None:
        usual = 100 if model.start is None else min(max(4 * model.state_count, 1000), 100_000)
        super().__init__(settings, settings.max_episode_steps or usual, earlier)
        self.model, self.weights, self.earlier = model, weights, earlier
        self.pair_states = owners(model.pair_offsets)
        starts, is_over = (
            start_chances(model),
            spent_states(model, None if weights is None else weights > 0),
        )
        if is_over[starts > 0].all():
            is_over = ~acting_states(model)
        if is_over[starts > 0].all():
            raise TaskError(
                "every episode starts in a terminal state, so there is nothing to learn"
            )
        self.world = world_of(model, settings.criterion.minimize, starts * ~is_over, is_over)
        self.is_over = is_over

    def inherited(self, column: str) -> Floats:
        """[P] the warm start's `q` (inward), `visits` or `chances`; zeros if it has none."""
        if self.earlier is None or (entries := getattr(self.earlier, column)) is None:
            return np.zeros(self.model.pair_count)
        found = self.earlier.by_pair(entries, self.pair_states, self.model.pair_actions)
        return self.outward(found) if column == "q" else found

    def tally(self, counts: Floats) -> Tally:
        """From how often each of the model's outcomes came up."""
        model, (pair_rewards, outcome_rewards) = self.model, step_rewards(self.model)
        rewards = pair_rewards[self._outcome_pairs] + (
            outcome_rewards if len(outcome_rewards) else 0
        )
        ended = np.zeros(len(counts), np.bool_) if model.terminated is None else model.terminated
        layout = model.pair_offsets, model.pair_actions, self._outcome_pairs, model.next_states
        return Tally(*layout, ended, counts.copy(), counts * rewards)

    def assumptions(self, tally: Tally) -> Assumptions:
        seen, criterion = tally.counts > 0, self.settings.criterion
        rewards = tally.reward_sums[seen] / tally.counts[seen]
        unknown = default_unknown_value(criterion, rewards, self.rules.max_age)
        idle_worth = np.where(self.is_over, self.outward(self.world.final_worth[:-1]), unknown)
        return Assumptions(criterion, unknown, idle_worth, may_rest=True)

    def is_survey_due(self) -> bool:
        """Reading the whole tally should not dwarf the steps between two readings."""
        size = self.model.transition_count + self.model.state_count
        return bool(self.trail["steps"] - self.trail["surveyed_at"] > size // 4)

    def best_tried(self, scores: Floats, visits: Floats) -> Indices:
        """[S] the best pair among those that were tried, if any were."""
        is_tried = visits > 0
        is_fresh = sums(self.pair_states, is_tried)[self.pair_states] == 0
        return first_best(self.model.pair_offsets, np.where(is_tried | is_fresh, scores, -np.inf))

    def answer(
        self,
        pairs: Indices,
        values: Floats,
        q: Floats,
        visits: Floats,
        chances: Floats | None = None,
    ) -> Answer:
        """From inward values, and the pair that each state takes."""
        model = self.model
        utilities = self.outward(self.completed(values))
        if self.weights is not None and not ((self.weights > 0) & (self.weights < 1)).any():
            chances = None
        return Answer(
            method=self.settings.method,
            termination="budget_spent",
            pair_offsets=model.pair_offsets,
            pair_actions=model.pair_actions,
            policy=np.where(pairs < 0, np.int32(TERMINAL), model.pair_actions[pairs]),
            utilities=utilities,
            q_table=self.outward(q),
            action_probabilities=None if chances is None else chances.copy(),
            visits=visits.astype(np.int64),
            start_utility=None if model.start is None else float((model.start * utilities).sum()),
        )

    def completed(self, values: Floats) -> Floats:
        """[S] the values, with what the states that end an episode are worth."""
        return np.where(self.is_over, self.world.final_worth[:-1], values[: len(self.is_over)])

    def unseen(self, visits: Floats) -> tuple[Flags, Flags]:
        """The states that never acted though they could; and the untried pairs of the others."""
        is_seen = sums(self.pair_states, visits, self.model.state_count) > 0
        return ~is_seen & ~self.is_over, (visits == 0) & is_seen[self.pair_states]

    @cached_property
    def _outcome_pairs(self) -> Indices:
        return owners(self.model.transition_offsets)
