"""A log with its tally, and what is assumed where it is silent."""

from functools import cached_property

import numpy as np

from mdpserve.arrays import (
    NOT_LOGGED,
    TERMINAL,
    UNKNOWN,
    ExperienceArrays,
    Flags,
    Floats,
    Indices,
    sums,
)
from mdpserve_worker.engine import Answer
from mdpserve_worker.jit import kernel
from mdpserve_worker.learning.fitting import Assumptions, default_unknown_value
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.learning.tally import Sightings, Tally


class CountedLog:
    """The tally also counts the `earlier` sightings, which belong to none of the log's rows.

    `is_counted` says that they include this log already.
    """

    def __init__(
        self,
        log: ExperienceArrays,
        state_count: int,
        settings: LearnSettings,
        earlier: Sightings | None = None,
        is_counted: bool = False,
    ) -> None:
        self.log, self.settings = log, settings
        counts = np.full(log.row_count, 0.0 if is_counted else 1.0)
        rewards = counts if is_counted else log.rewards
        rows = Sightings(log.states, log.actions, log.next_states, log.terminated, counts, rewards)
        self._sightings = rows.joined(earlier)
        self.tally, self._outcomes = Tally.of(self._sightings, state_count)
        tally, unknown = self.tally, settings.unknown_value
        if unknown is None:
            rewards = log.rewards
            if earlier is not None:
                rewards = np.append(rewards, earlier.reward_sums / earlier.counts)
            longest = int(np.diff(log.episode_offsets).max())
            unknown = default_unknown_value(settings.criterion, rewards, longest)
        # A terminal state never acts, and every step into it ends the episode. The last entry
        # catches NOT_LOGGED.
        is_terminal = np.zeros(state_count + 1, np.bool_)
        is_terminal[tally.next_states[tally.terminated]] = True
        is_terminal[tally.next_states[~tally.terminated]] = is_terminal[tally.pair_states] = False
        self.is_terminal = is_terminal[:-1]
        idle_worth = np.where(self.is_terminal, 0.0, unknown)
        self.assumed = Assumptions(settings.criterion, unknown, idle_worth)

    @cached_property
    def pairs(self) -> Indices:
        """[N] each row's pair in the tally."""
        return self.tally.pairs[self._outcomes[: self.log.row_count]]

    @cached_property
    def successors(self) -> Indices:
        """[N] each row's next state; S if it terminated, and S + 1 if nothing is known of it.

        A row that does not say borrows the next state of an earlier row of the same pair.
        """
        return self._successors(self.pairs, self.log.next_states, self.log.terminated)

    def earlier_rows(self) -> tuple[Indices, Floats, Indices]:
        """Pairs, rewards and successors, in a fixed shuffle, that stand for the earlier counts."""
        log, tally, own = self.log, self.tally, self._outcomes[: self.log.row_count]
        counts = np.rint(tally.counts - np.bincount(own, minlength=len(tally.counts)))
        totals = tally.reward_sums - sums(own, log.rewards, len(counts))
        outcomes = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
        np.random.Generator(np.random.PCG64(0)).shuffle(outcomes)
        pairs = tally.pairs[outcomes]
        successors = self._successors(
            pairs, tally.next_states[outcomes], tally.terminated[outcomes]
        )
        return pairs, totals[outcomes] / counts[outcomes], successors

    def _successors(self, pairs: Indices, next_states: Indices, terminated: Flags) -> Indices:
        states = self.tally.state_count
        successors = np.where(terminated, np.int32(states), next_states)
        if (successors == NOT_LOGGED).any():
            latest = np.full(len(self.tally.pair_actions), states + 1, np.int32)
            _borrow(pairs, successors, states, latest)
        return successors

    def worth_on_arrival(self, utilities: Floats) -> Floats:
        """[S + 2] what each successor is worth."""
        return np.append(utilities, [0.0, self.assumed.unknown_value])

    def tally_of(self, rows: Flags, *, with_earlier: bool) -> Tally:
        seen, size = self._sightings, len(self.tally.counts)
        kept = np.append(rows, np.full(len(seen.counts) - len(rows), with_earlier))
        outcomes = self._outcomes[kept].astype(np.intp)
        return self.tally.recounted(
            sums(outcomes, seen.counts[kept], size),
            sums(outcomes, seen.reward_sums[kept], size),
        )

    def answer(
        self, actions: Indices, utilities: Floats, q: Floats, chances: Floats | None = None
    ) -> Answer:
        """In the tally's layout. What `actions` and `utilities` say of idle states is replaced."""
        tally, log = self.tally, self.log
        acts = np.diff(tally.pair_offsets) > 0
        utilities = np.where(acts, utilities, self.assumed.idle_worth)
        marks = np.where(self.is_terminal, TERMINAL, UNKNOWN)
        is_stochastic = chances is not None and ((chances > 0) & (chances < 1)).any()
        return Answer(
            method=self.settings.method,
            termination="budget_spent",
            pair_offsets=tally.pair_offsets,
            pair_actions=tally.pair_actions,
            policy=np.where(acts, actions, marks).astype(np.int32),
            utilities=utilities,
            q_table=q,
            action_probabilities=chances if is_stochastic else None,
            visits=np.rint(tally.visits).astype(np.int64),
            start_utility=float(utilities[log.states[log.episode_offsets[:-1]]].mean()),
        )


@kernel
def _borrow(pairs: Indices, successors: Indices, terminated: int, latest: Indices) -> None:
    for is_filling in (False, True):  # the first pass leaves something for the earliest rows
        for row, successor in enumerate(successors):
            if successor == NOT_LOGGED:
                successors[row] = latest[pairs[row]] if is_filling else successor
            elif successor != terminated:
                latest[pairs[row]] = successor
