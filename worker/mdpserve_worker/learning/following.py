"""Direct estimation, TD, REINFORCE and actor-critic, on a model."""

import math

import numpy as np

from mdpserve.arrays import Floats, ModelArrays, sums
from mdpserve_worker.engine import Monitor
from mdpserve_worker.learning.chance import Choices
from mdpserve_worker.learning.learner import Earlier, Lesson, State
from mdpserve_worker.learning.returns import (
    NEGLIGIBLE,
    POLICY_GRADIENT,
    TEMPORAL,
    WHOLE_RETURNS,
    Actor,
    Estimates,
    backlog_for,
    follow,
)
from mdpserve_worker.learning.sampling import Sampler
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.learning.world import choices_of
from mdpserve_worker.planning.bellman import first_best
from mdpserve_worker.planning.problem import ABSENT

_RULES: dict[str, dict[str, float]] = {
    "td": {"update": TEMPORAL},
    "direct_estimation": {
        "update": WHOLE_RETURNS,
        **dict.fromkeys(("trace_decay", "step_size", "step_decay"), 1.0),
    },
    "reinforce": {"update": POLICY_GRADIENT, "trace_decay": 1.0},
    "actor_critic": {"update": POLICY_GRADIENT},
}
_LEAST_INHERITED_CHANCE = 1e-4


class Follower(Sampler):
    def __init__(
        self,
        model: ModelArrays,
        settings: LearnSettings,
        weights: Floats | None,
        earlier: Earlier | None,
    ) -> None:
        super().__init__(model, settings, weights, earlier)
        rules = self.rules._replace(**_RULES[settings.method])  # type: ignore[arg-type]
        if (
            rules.update == WHOLE_RETURNS
            and not settings.max_episode_steps
            and 0 < rules.discount < 1
        ):
            # Or most steps would go to the tails.
            tail = int(math.log(NEGLIGIBLE) / math.log(rules.discount))
            rules = rules._replace(max_age=max(rules.max_age, tail))
        self.rules, self.backlog = rules, backlog_for(rules)
        values, visits = np.zeros(model.state_count + 1), self.inherited("visits")
        if earlier is not None:
            values[:-1] = np.nan_to_num(self.outward(earlier.utilities), posinf=0, neginf=0)
        state_visits = sums(self.pair_states, visits, len(values))
        self.estimates = Estimates(values, values.copy(), state_visits, self.inherited("q"), visits)
        if weights is None:
            self.actor = self._new_actor()
        else:
            self.actor = Actor(choices_of(self.world.pair_offsets, [weights]), ABSENT, ABSENT)

    def advance(self, steps: int, episodes: int) -> None:
        tables = self.actor, self.estimates, self.backlog, ABSENT
        follow(self.world, *tables, self.rules, self.trails, steps, episodes)

    def state(self) -> State:
        choices, preferences, mean_squares = self.actor
        policy = {"chances": choices.chances, "preferences": preferences, "squares": mean_squares}
        return self.estimates._asdict() | self.backlog._asdict() | policy

    def utilities(self) -> Floats | None:
        is_passive = self.weights is not None
        return self.outward(self.completed(self.estimates.averaged)) if is_passive else None

    def lesson(self, monitor: Monitor | None) -> Lesson:
        chances = self.actor.choices.chances if self.weights is None else self.weights
        _, values, _, q, visits = self.estimates
        pairs = first_best(self.model.pair_offsets, chances)
        return Lesson(self.answer(pairs, values, q, visits, chances))

    def _new_actor(self) -> Actor:
        odds = np.maximum(self.inherited("chances"), _LEAST_INHERITED_CHANCE)
        chances = odds / sums(self.pair_states, odds)[self.pair_states]
        every_pair = np.arange(len(odds), dtype=np.uint32)
        choices = Choices(self.world.pair_offsets, every_pair, chances)
        # A warm start's errors are of unknown size, so they are taken to be as large as its values.
        return Actor(choices, np.log(chances), np.square(self.estimates.values))
