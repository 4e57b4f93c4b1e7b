"""The one form that every method works on: rewards by pair, always maximised."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpserve.arrays import TERMINAL, Flags, Floats, Indices, ModelArrays, owners
from mdpserve_worker.jit import fast_kernel
from mdpserve_worker.planning.rows import EPSILON, Rows, Unsigned, look_ahead, select
from mdpserve_worker.planning.settings import Criterion
from mdpserve_worker.planning.threads import MIN_SHARD_WORK, in_parallel, shard
from mdpserve_worker.planning.twins import Twins, find_twins

MANY_ACTIONS = 10
ABSENT = np.empty(0)
"""Stands for an array of zeros, in a form that needs no second compilation."""


@dataclass(frozen=True, eq=False)
class Problem:
    """S states and P pairs. A state with no pairs is worth 0.

    Here a policy is an array [S] of pair indices, with -1 for a state that has no pairs.
    """

    pair_offsets: Unsigned  # [S + 1]
    rows: Rows  # [P]
    rewards: Floats  # [P]
    reward_errors: Floats  # [P] or ABSENT: how far rounding may have moved each reward
    discount: float

    @classmethod
    def of(cls, model: ModelArrays, criterion: Criterion) -> "Problem":
        """Shares the model's arrays where it can. Outcomes that terminate get one more state."""
        pair_offsets, next_states = model.pair_offsets, model.next_states
        if model.terminated is not None:
            pair_offsets = np.append(pair_offsets, pair_offsets[-1])
            next_states = np.where(model.terminated, np.int32(model.state_count), next_states)
        offsets = model.transition_offsets.view(np.uint32)
        rows = Rows(offsets, next_states.view(np.uint32), model.probabilities)
        rewards, errors = _pair_rewards(model, rows, criterion)
        if criterion.minimize:
            rewards = -rewards
        return cls(pair_offsets.view(np.uint32), rows, rewards, errors, criterion.factor)

    @classmethod
    def chain(cls, rows: Rows, rewards: Floats, errors: Floats, discount: float) -> "Problem":
        """A Markov reward process: state s has just pair s."""
        return cls(np.arange(len(rewards) + 1, dtype=np.uint32), rows, rewards, errors, discount)

    @property
    def state_count(self) -> int:
        return len(self.pair_offsets) - 1

    @property
    def pair_count(self) -> int:
        return len(self.rewards)

    @property
    def transition_count(self) -> int:
        return len(self.rows.next_states)

    @cached_property
    def acts(self) -> Flags:
        """[S] whether the state has pairs."""
        return np.diff(self.pair_offsets) > 0

    @cached_property
    def has_choices(self) -> bool:
        return self.pair_count > int(np.count_nonzero(self.acts))

    @cached_property
    def owners(self) -> Indices:
        """[P] each pair's state."""
        return owners(self.pair_offsets.view(np.int32))

    @cached_property
    def shards(self) -> Sequence[int]:
        """Runs of states, one for each thread."""
        return shard(self.rows.offsets.take(self.pair_offsets))

    @cached_property
    def twins(self) -> Twins | None:
        """Shared rows, looked for only where many actions make backups the main cost."""
        plenty = self.pair_count > max(MANY_ACTIONS * self.state_count, MIN_SHARD_WORK // 10)
        long_rows = self.transition_count > 3 * self.pair_count
        return find_twins(self.rows) if plenty and long_rows else None

    def shortcut(self, values: Floats) -> tuple[Rows, Floats]:
        """Rows and a vector whose products are the same as those of `rows` and these values."""
        if not self.twins:
            return self.rows, values
        distinct, links = self.twins
        return links, look_ahead(distinct, np.zeros(len(distinct.offsets) - 1), 1.0, values)

    def first_policy(self) -> Indices:
        return np.where(self.acts, self.pair_offsets[:-1].view(np.int32), np.int32(TERMINAL))

    def paying(self, rewards: Floats, errors: Floats = ABSENT) -> "Problem":
        """The same moves with other rewards."""
        other = Problem(self.pair_offsets, self.rows, rewards, errors, self.discount)
        vars(other).update(vars(self) | vars(other))  # what is cached depends on the moves alone
        return other

    def rows_under(self, policy: Indices) -> Rows:
        """[S] the row that each state follows."""
        if self.pair_count == self.state_count and self.acts.all():
            return self.rows
        return select(self.rows, policy)

    def under(self, policy: Indices) -> "Problem":
        """The chain that the policy makes."""
        errors = pick(self.reward_errors, policy) if len(self.reward_errors) else ABSENT
        rewards = pick(self.rewards, policy)
        return Problem.chain(self.rows_under(policy), rewards, errors, self.discount)


def pick(by_pair: Floats, pairs: Indices) -> Floats:
    """The entries of these pairs, and 0 for a negative index."""
    if not len(by_pair):
        return np.zeros(len(pairs))
    picked = by_pair.take(pairs)
    picked[pairs < 0] = 0.0
    return picked


def terminal_rewards(model: ModelArrays) -> Floats:
    """[S] what each terminal state is worth, and 0 for the others; or ABSENT."""
    if model.state_rewards is None:
        return ABSENT
    return np.where(np.diff(model.pair_offsets) == 0, model.state_rewards, 0.0)


def _pair_rewards(model: ModelArrays, rows: Rows, criterion: Criterion) -> tuple[Floats, Floats]:
    """Each pair's expected reward, and a bound on its rounding error."""
    parts = [] if model.pair_rewards is None else [model.pair_rewards]
    errors = ABSENT
    if model.state_rewards is not None:
        parts.append(np.repeat(model.state_rewards, np.diff(model.pair_offsets)))
    # With a horizon, what a terminal state is worth depends on the step, so it is not paid here.
    arrivals = terminal_rewards(model) if criterion.horizon is None else ABSENT
    arrivals = np.append(criterion.factor * arrivals, 0.0) if arrivals.any() else ABSENT
    if model.transition_rewards is not None or len(arrivals):
        outcomes = ABSENT if model.transition_rewards is None else model.transition_rewards
        means, errors = np.empty(model.pair_count), np.empty(model.pair_count)
        in_parallel(_mean_rewards, shard(rows.offsets), rows, outcomes, arrivals, means, errors)
        parts.append(means)
    if len(parts) < 2:
        return (parts[0] if parts else np.zeros(model.pair_count)), errors
    rewards = parts[0]
    for part in parts[1:]:
        rewards = rewards + part
        errors = EPSILON * np.abs(rewards) + (errors if len(errors) else 0.0)
    return rewards, errors


@fast_kernel
def _mean_rewards(
    first: int,
    end: int,
    rows: Rows,
    outcomes: Floats,
    arrivals: Floats,
    means: Floats,
    errors: Floats,
) -> None:
    for pair in range(np.uint32(first), np.uint32(end)):
        begin, stop = rows.offsets[pair], rows.offsets[pair + 1]
        usual = outcomes[begin] if len(outcomes) else 0.0
        mass = total = size = variety = 0.0
        for t in range(begin, stop):
            reward = outcomes[t] if len(outcomes) else 0.0
            arrival = arrivals[rows.next_states[t]] if len(arrivals) else 0.0
            mass += rows.probabilities[t]
            total += rows.probabilities[t] * (reward + arrival)
            size += rows.probabilities[t] * (abs(reward) + abs(arrival))
            variety += abs(reward - usual) + abs(arrival)
        means[pair] = total / mass if variety else usual
        errors[pair] = (stop - begin + 3.0) * EPSILON * size if variety else 0.0
