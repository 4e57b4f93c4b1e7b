"""TD and Q-learning on a log, whose rows they go through in order, again and again."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Flags, Floats, Indices, sums
from mdpserve_worker.engine import Monitor
from mdpserve_worker.jit import inlined, prefetch, step_kernel
from mdpserve_worker.learning import returns
from mdpserve_worker.learning.action_values import (
    Q_LEARNING,
    Table,
    later_worth,
    learn_step,
    minds_free_loops,
    new_table,
    settle,
)
from mdpserve_worker.learning.chance import Choices
from mdpserve_worker.learning.fitting import Fit, shares, trusted_pairs
from mdpserve_worker.learning.free_loops import FreeLoops
from mdpserve_worker.learning.learner import Earlier, Learner, Lesson, State
from mdpserve_worker.learning.logs.counted import CountedLog
from mdpserve_worker.learning.settings import DEFAULT_MIN_VISITS, DEFAULT_STEPS
from mdpserve_worker.learning.trail import Rules, Trail
from mdpserve_worker.planning.bellman import first_best
from mdpserve_worker.planning.problem import ABSENT, pick
from mdpserve_worker.planning.rows import Unsigned


class _Tape(NamedTuple):
    """Rewards and values are to be maximised."""

    states: Unsigned  # [N]
    pairs: Unsigned
    rewards: Floats
    successors: Unsigned
    is_last: Flags
    is_fixed: Flags  # [S + 2] the state's worth is not learned
    fixed_worth: Floats


class Replay(Learner):
    """Replays earlier logs' counts, then the given rows or all. Tables follow the tally."""

    def __init__(self, counted: CountedLog, earlier: Earlier | None, rows: Flags | None = None):
        log, tally = counted.log, counted.tally
        super().__init__(counted.settings, int(np.diff(log.episode_offsets).max()), earlier)
        self._counted, self._earlier = counted, earlier
        self._tally = tally if rows is None else counted.tally_of(rows, with_earlier=True)
        is_last = np.zeros(log.row_count, np.bool_)
        is_last[log.episode_offsets[1:] - 1] = True
        is_fixed = sums(tally.pair_states, self._tally.visits, tally.state_count + 2) == 0
        if self.rules.discount == 1:
            is_fixed[:-2] |= self._fit.with_exits(self._fit.visits > 0)[1]
        kept = slice(None) if rows is None else rows
        steps: list[NDArray[Any]] = [
            c[kept] for c in (log.states, counted.pairs, log.rewards, counted.successors, is_last)
        ]
        if earlier is not None and earlier.sightings is not None:
            seen = counted.earlier_rows()
            before: list[NDArray[Any]] = [
                tally.pair_states[seen[0]],
                *seen,
                np.ones(len(seen[0]), np.bool_),
            ]
            steps = [np.concatenate(both) for both in zip(before, steps, strict=True)]
        states, pairs, rewards, successors, is_last = steps
        self._tape = _Tape(
            states.view(np.uint32),
            pairs.view(np.uint32),
            self.outward(rewards),
            successors.view(np.uint32),
            is_last,
            is_fixed,
            self.outward(counted.worth_on_arrival(counted.assumed.idle_worth)),
        )

    @cached_property
    def _fit(self) -> Fit:
        return Fit(self._tally, self._counted.assumed)

    @property
    def default_steps(self) -> int:
        rows = len(self._tape.states)
        return -(-DEFAULT_STEPS // rows) * rows

    def _inherited(self, column: str) -> Floats:
        tally, earlier = self._tally, self._earlier
        if earlier is None:
            return np.zeros(len(tally.pair_actions))
        found = earlier.by_pair(getattr(earlier, column), tally.pair_states, tally.pair_actions)
        return self.outward(found) if column == "q" else found

    def _lesson(self, pairs: Indices, values: Floats, q: Floats, chances: Floats | None) -> Lesson:
        tape, tally, counted = self._tape, self._tally, self._counted
        values = np.where(tape.is_fixed[:-2], tape.fixed_worth[:-2], values)
        actions = tally.pair_actions[pairs]
        answer = counted.answer(actions, self.outward(values), self.outward(q), chances)
        return Lesson(answer, None, tally.sightings(), counted.assumed.unknown_value)


class QReplay(Replay):
    def __init__(self, counted: CountedLog, earlier: Earlier | None, rows: Flags | None = None):
        super().__init__(counted, earlier, rows)
        self.rules, tally = self.rules._replace(update=Q_LEARNING), self._tally
        min_visits = self.settings.min_visits or DEFAULT_MIN_VISITS
        self._trusted = trusted_pairs(tally.pair_states, tally.visits, min_visits)
        self._loops, leaks = None, ABSENT
        if self.rules.discount == 1:
            fit, leaks = self._fit, np.zeros(len(tally.visits))
            self._trusted[fit.pairs] = trusted = fit.trusted(min_visits)
            problem, leaks[fit.pairs] = fit.bounded(trusted)
            self._loops = FreeLoops(problem, fit.pairs, trusted)
        # The other pairs go last, in no state's range: they are learned, but never the best.
        self._order = np.argsort(~self._trusted, kind="stable")
        self._places = np.argsort(self._order).astype(np.uint32)
        self._leaks = leaks[self._order] if leaks.any() else ABSENT
        self._tape = self._tape._replace(pairs=self._places[self._tape.pairs])
        offsets = np.append(0, self._trusted.cumsum())[tally.pair_offsets].astype(np.uint32)
        q, visits = self._inherited("q")[self._order], self._inherited("visits")[self._order]
        self._table = new_table(offsets, q, visits, self.rules)

    def advance(self, steps: int, episodes: int) -> None:
        _replay_q(self._tape, self._table, self._leaks, self.rules, self.trails, steps, episodes)

    def review(self, monitor: Monitor) -> bool:
        if self._loops is not None and len(self._loops.pairs) and minds_free_loops(self.rules):
            worth = self._loops.worth(self._table.averaged[self._places])
            settle(self._table, self._places[self._loops.pairs], worth)
        return super().review(monitor)

    def state(self) -> State:
        return self._table.state()

    def greedy_weights(self) -> Floats:
        """[P] the policy's chances, in the states that the rows show."""
        pairs, weights = self._greedy(), np.zeros(len(self._trusted))
        weights[pairs[pairs >= 0]] = 1.0
        return weights * self._trusted

    def lesson(self, monitor: Monitor | None) -> Lesson:
        q, pairs = self._table.averaged[self._places], self._greedy()
        return self._lesson(pairs, pick(q, pairs), q, None)

    def _greedy(self) -> Indices:
        q = self._table.averaged[self._places]
        pairs = first_best(self._tally.pair_offsets, np.where(self._trusted, q, -np.inf))
        return pairs if self._loops is None else self._loops.made_to_finish(pairs, q)


class TdReplay(Replay):
    def __init__(self, counted: CountedLog, earlier: Earlier | None) -> None:
        super().__init__(counted, earlier)
        self.rules = self.rules._replace(update=returns.TEMPORAL)
        values, visits = np.zeros(self._tally.state_count), self._inherited("visits")
        if earlier is not None:
            values = np.nan_to_num(self.outward(earlier.utilities), posinf=0, neginf=0)
        state_visits = sums(self._tally.pair_states, visits, len(values))
        q, nothing = self._inherited("q"), np.empty(0, np.uint32)
        self._estimates = returns.Estimates(values, values.copy(), state_visits, q, visits)
        self._backlog = returns.backlog_for(self.rules)
        self._actor = returns.Actor(Choices(nothing, nothing, ABSENT), ABSENT, ABSENT)

    def advance(self, steps: int, episodes: int) -> None:
        tables = self._actor, self._estimates, self._backlog
        _replay_td(self._tape, *tables, self.rules, self.trails, steps, episodes)

    def state(self) -> State:
        return self._estimates._asdict() | self._backlog._asdict()

    def lesson(self, monitor: Monitor | None) -> Lesson:
        behaviour = shares(self._tally.pair_states, self._tally.visits)
        pairs = first_best(self._tally.pair_offsets, behaviour)
        return self._lesson(pairs, self._estimates.averaged, self._estimates.q, behaviour)


@inlined
def _count_row(tape: _Tape, trail: Trail, row: int) -> int:
    """Returns the next row."""
    trail.steps += 1
    trail.episodes += tape.is_last[row]
    trail.endings += tape.is_fixed[tape.successors[row]]
    return row + 1 if row + 1 < len(tape.states) else 0


@step_kernel
def _replay_q(
    tape: _Tape,
    table: Table,
    leaks: Floats,  # [P] or ABSENT
    rules: Rules,
    trails: NDArray[Any],
    steps: int,
    episodes: int,
) -> None:
    trail = trails[0]
    row = trail.steps % len(tape.states)
    while trail.steps < steps and trail.episodes < episodes:
        if row + 8 < len(tape.states):  # the rows to come are known, so memory need not be awaited
            soon = tape.pairs[row + 8]
            prefetch(table.q.scores, table.q.pair_offsets[tape.states[row + 8]])
            prefetch(table.q.scores, soon)
            prefetch(table.visits, soon)
            prefetch(table.averaged, soon)
        state, pair, following = tape.states[row], tape.pairs[row], tape.successors[row]
        is_fixed = tape.is_fixed[following]
        if is_fixed:
            later = tape.fixed_worth[following]
        else:
            later = later_worth(table, rules, trail, following, pair, 0)
        if len(leaks):
            later += leaks[pair] * (tape.fixed_worth[-1] - tape.rewards[row] - later)
        learn_step(table, rules, trail, state, pair, tape.rewards[row], later, is_fixed, 0)
        row = _count_row(tape, trail, row)


@step_kernel
def _replay_td(
    tape: _Tape,
    actor: returns.Actor,
    estimates: returns.Estimates,
    backlog: returns.Backlog,
    rules: Rules,
    trails: NDArray[Any],
    steps: int,
    episodes: int,
) -> None:
    trail = trails[0]
    row = trail.steps % len(tape.states)
    while trail.steps < steps and trail.episodes < episodes:
        returns.note_step(
            backlog, rules, trail, tape.states[row], tape.pairs[row], tape.rewards[row]
        )
        following = tape.successors[row]
        is_fixed = tape.is_fixed[following]
        if is_fixed or tape.is_last[row] or trail.uncredited == len(backlog.states):
            later = tape.fixed_worth[following] if is_fixed else estimates.values[following]
            returns.credit(actor, estimates, backlog, rules, trail, later)
        row = _count_row(tape, trail, row)
