"""How much better a policy is than the logged behaviour, with an interval.

Both are evaluated on the model that the judging episodes suggest. The error of that estimate is, to
first order, a sum of one term for each episode, its influence. Their spread gives the interval.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mdpserve.arrays import Flags, Floats, ModelArrays, owners, sums
from mdpserve_worker.engine import Monitor
from mdpserve_worker.learning.fitting import Fit
from mdpserve_worker.learning.logs.counted import CountedLog
from mdpserve_worker.learning.simulation import margin_of_error

MIN_EPISODES = 40
MIN_VISITS = 2
"""One visit shows nothing of an action's spread."""
GRANTED_EVENTS = 4
MAX_TRAPPED_SHARE = 0.05
"""At discount 1, a log with more of its steps in loops with no exit has no totals to compare."""


class Gain(NamedTuple):
    """learning.proto describes each field."""

    estimate: float
    low: float
    high: float
    logged_utility: float
    episodes: int
    coverage: float


def held_out_episodes(count: int) -> Flags:
    """A fixed half, shuffled so that no pattern in the log's order can line up with it."""
    return np.random.Generator(np.random.PCG64(0)).permutation(count) < count // 2


def gain_over_behaviour(
    counted: CountedLog, weights: Floats, episodes: Flags, monitor: Monitor
) -> Gain | None:
    """`weights` is the policy, by the tally's pairs. It must not depend on these episodes."""
    judge = _Judge(counted, episodes, monitor)
    tally, fit = counted.tally, judge.fit
    behaviour, visits = fit.behaviour(), np.zeros(len(weights))
    visits[fit.pairs] = fit.visits
    if fit.with_exits(behaviour > 0)[1][judge.states].mean() > MAX_TRAPPED_SHARE:
        return None
    shown = sums(tally.pair_states, weights * (visits >= MIN_VISITS), tally.state_count)
    is_judged = shown > 1 - 1e-9
    policy = np.where(is_judged[fit.pair_states], weights[fit.pairs], behaviour)
    new, old = judge.worth(policy, is_judged), judge.worth(behaviour, np.zeros_like(is_judged))
    if monitor.stop_reason():
        return None
    count = len(new.influence)
    variance = np.square(new.influence - old.influence).sum() * count / (count - 1)
    stakes = np.square(new.leverage - old.leverage) * fit.visits * (fit.visits >= MIN_VISITS)
    variance += max(stakes @ judge.missing_spread(new), 0.0)
    margin = margin_of_error(np.sqrt(variance), count) + new.error + old.error
    gain = new.utility - old.utility
    gain = 0.0 - gain if counted.settings.criterion.minimize else gain
    coverage = float(is_judged[judge.states].mean())
    return Gain(gain, gain - margin, gain + margin, old.utility, count, coverage)


class _Worth(NamedTuple):
    utility: float
    error: float  # of the arithmetic
    influence: Floats  # [E]
    leverage: Floats  # [P] the weight of each of a pair's steps
    targets: Floats  # [N] each step's reward and what follows it
    q: Floats  # [P] their means


class _Judge:
    def __init__(self, counted: CountedLog, episodes: Flags, monitor: Monitor) -> None:
        log, self._counted, self._monitor = counted.log, counted, monitor
        lengths = np.diff(log.episode_offsets)
        rows = np.repeat(episodes, lengths)
        self.fit = Fit(counted.tally_of(rows, with_earlier=False), counted.assumed)
        places = np.zeros(len(counted.tally.pair_actions), np.intp)
        places[self.fit.pairs] = np.arange(len(self.fit.pairs))
        self.states, self._pairs = log.states[rows], places[counted.pairs[rows]]
        self._rewards, self._successors = log.rewards[rows], counted.successors[rows]
        self._first_rows = lengths[episodes].cumsum() - lengths[episodes]

    def worth(self, policy: Floats, is_chosen: Flags) -> _Worth:
        """In the states that are not `is_chosen`, the policy is itself counted from the log."""
        fit, discount = self.fit, self._counted.settings.criterion.factor
        answer = fit.evaluated(policy, self._monitor)
        first_states = self.states[self._first_rows]
        starts = np.bincount(first_states, minlength=len(is_chosen)) / len(first_states)
        model, is_trapped = fit.with_exits(policy > 0)
        occupancy = _occupancy(model, policy, starts, discount) * ~is_trapped

        is_own = is_chosen[fit.pair_states]
        expected = np.where(is_own, answer.q_table, answer.utilities[fit.pair_states])
        leverage = occupancy[fit.pair_states] * policy / fit.visits
        later = self._counted.worth_on_arrival(answer.utilities)[self._successors]
        targets = self._rewards + discount * later
        # A mean of few rows hugs them, which would understate their spread.
        widened = leverage * np.sqrt(1 + is_own / np.maximum(fit.visits - 1, 1))
        surprises = targets - expected[self._pairs]
        influence = np.add.reduceat(widened[self._pairs] * surprises, self._first_rows)
        from_starts = answer.utilities[first_states]
        influence += (from_starts - from_starts.mean()) / len(first_states)
        error = answer.error_bound or 0.0
        return _Worth(
            float(from_starts.mean()), error, influence, leverage, targets, answer.q_table
        )

    def missing_spread(self, worth: _Worth) -> Floats:
        """[P] what to add to each pair's variance, from the other pairs of its state.

        An action that never met a rare payoff looks certain. So each pair is granted as many of its
        state's steps as hold a few such events: their kurtosis is one over the events' chance.
        """
        fit, squares = self.fit, np.square(worth.targets - worth.q[self._pairs])
        own = sums(self._pairs, squares, len(fit.visits))
        fourths = sums(self._pairs, np.square(squares), len(fit.visits))
        pooled, fourths, freedom = (
            sums(fit.pair_states, each)[fit.pair_states] for each in (own, fourths, fit.visits - 1)
        )
        with np.errstate(all="ignore"):  # a state with no spread adds nothing
            granted = GRANTED_EVENTS * freedom * fourths / pooled**2
            missing = pooled / freedom - own / np.maximum(fit.visits - 1, 1)
            return np.nan_to_num(missing * granted / (granted + fit.visits))


def _occupancy(model: ModelArrays, policy: Floats, starts: Floats, discount: float) -> Floats:
    """[S] the discounted number of visits in an episode, near enough for an interval's width."""
    chances = discount * model.probabilities * policy[owners(model.transition_offsets)]
    chances[model.terminated] = 0.0
    rows = chances, model.next_states.copy(), model.transition_offsets[model.pair_offsets]
    onward = sparse.csc_array(rows, shape=(len(starts), len(starts)))
    onward.eliminate_zeros()
    total, now = np.zeros(len(starts)), starts
    for _ in range(max(200, min(20_000, 2 * 10**8 // (onward.nnz + len(starts))))):
        total += now
        after = onward @ now
        kept = after.sum() / now.sum()
        is_steady = kept < 1 and np.abs(after - kept * now).sum() < 0.01 * (1 - kept) * now.sum()
        if is_steady or after.sum() < 1e-6:
            break
        now = after
    # Once the distribution holds its shape, the rest is a geometric series.
    return total + after / max(1 - kept, 1e-9)
