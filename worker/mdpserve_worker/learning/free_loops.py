"""What a Q table needs at discount 1, where waiting for nothing ties with finishing."""

import numpy as np

from mdpserve.arrays import Flags, Floats, Indices
from mdpserve_worker.engine import Unattended
from mdpserve_worker.planning.bellman import best_pairs
from mdpserve_worker.planning.graph import UNREACHED, Graph
from mdpserve_worker.planning.problem import Problem, pick
from mdpserve_worker.planning.progress import Progress

_SLACKS = 0, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 1, 1e9
"""The regrets that are tried in turn, as shares of the largest value."""


class FreeLoops:
    """The loops that pay nothing, by the moves that were seen.

    `places` is where each of the seen problem's pairs lies in the caller's Q table.
    """

    def __init__(self, seen: Problem, places: Indices, allowed: Flags | None = None) -> None:
        self._seen, self._places, self._graph = seen, places, Graph(seen)
        self._allowed = np.ones(seen.pair_count, np.bool_) if allowed is None else allowed
        free = self._graph.loops(self._allowed & (self._seen.rewards == 0), Progress(Unattended()))
        self._is_inside, self._loop_of = free.pairs, free.leaders[seen.owners]
        self.pairs = places[free.pairs]

    def worth(self, q: Floats) -> Floats:
        """For each of `pairs`: its loop's best way out, or 0 for staying.

        Any higher value would be as steady under the updates, so luck has to be taken out.
        """
        best, exits = np.zeros(self._seen.state_count), self._allowed & ~self._is_inside
        np.maximum.at(best, self._loop_of[exits], q[self._places[exits]])
        return best[self._loop_of[self._is_inside]]

    def made_to_finish(self, greedy: Indices, q: Floats) -> Indices:
        """[S] the greedy pairs, changed at the least regret where they would never end.

        It stays in a free loop only if no way out looks worth more than nothing.
        """
        seen, graph, rests = self._seen, self._graph, self._is_inside.copy()
        rests[self._is_inside] = self.worth(q) == 0
        q = np.where(self._allowed, q[self._places], -np.inf)
        policy, values = best_pairs(seen, np.where(rests, np.inf, q)), pick(q, best_pairs(seen, q))
        havens = ~seen.acts
        havens[seen.owners[rests]] = True
        regrets = values[seen.owners] - q
        for slack in np.abs(values).max() * np.array(_SLACKS):
            finishing = graph.distances(graph.taken_by(policy), havens) != UNREACHED
            if finishing.all():
                break
            policy = graph.approach(regrets <= slack, finishing, policy)
        policy = policy[: len(greedy)]
        return np.where(policy < 0, greedy, self._places[policy])
