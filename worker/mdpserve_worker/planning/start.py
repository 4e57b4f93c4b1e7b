"""Where a method begins."""

from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices
from mdpserve_worker.planning.bellman import Estimate, best_pairs
from mdpserve_worker.planning.policy_values import policy_values
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Interrupted, Progress, largest

LONGEST_EPISODE = 1e12
"""Guesses beyond this many times the largest reward are cut down, so that none overflows."""


class Hint(NamedTuple):
    """A warm start. It may be partial or wrong, and changes only how long the method takes."""

    values: Floats | None = None  # [S] NaN where unknown
    pairs: Flags | None = None  # [P] those that the suggested policy takes

    def merged(self, origins: Indices) -> "Hint":
        """For a problem whose pairs have these origins."""
        if self.pairs is None:
            return self
        return Hint(self.values, self.pairs[origins] & (origins >= 0))

    def policy(self, problem: Problem) -> Indices:
        if self.pairs is None:
            return problem.first_policy()
        return best_pairs(problem, np.where(self.pairs, np.inf, problem.rewards))

    def guess(self, problem: Problem) -> Floats:
        if self.values is None:
            return np.zeros(problem.state_count)
        limit = largest(problem.rewards) / max(1 - problem.discount, 1 / LONGEST_EPISODE)
        known = np.isfinite(self.values) & problem.acts
        return np.where(known, np.clip(self.values, -limit, limit), 0.0)

    def start(self, problem: Problem, progress: Progress) -> Estimate:
        values, policy = self.guess(problem), self.policy(problem)
        if self.values is None and self.pairs is not None:
            try:
                return Estimate(*policy_values(problem, policy, progress))
            except Interrupted:
                pass
        return Estimate(values, policy)


COLD = Hint()
