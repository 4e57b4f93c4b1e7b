"""What can reach what, whatever the probabilities and rewards."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpserve.arrays import Flags, Indices
from mdpserve_worker.jit import kernel
from mdpserve_worker.planning.problem import Problem
from mdpserve_worker.planning.progress import Progress
from mdpserve_worker.planning.rows import Rows, Unsigned

UNREACHED = -1


class Entrances(NamedTuple):
    """The pairs that may lead into each state."""

    offsets: Unsigned  # [S + 1]
    pairs: Unsigned  # [T]
    owners: Indices  # [P]


class Loops(NamedTuple):
    """Maximal end components: sets of states in which a policy can stay, and move, for ever."""

    pairs: Flags  # [P] whether the pair stays in its state's loop
    leaders: Indices  # [S] one state that stands for the whole loop; outside loops, the state


class Graph:
    """Questions about a problem's moves. Each is limited to the `allowed` pairs."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @cached_property
    def stops(self) -> Flags:
        """[P] the pairs whose row is empty."""
        return np.diff(self._problem.rows.offsets) < 1

    @cached_property
    def _entrances(self) -> Entrances:
        problem = self._problem
        offsets = np.zeros(problem.state_count + 2, np.uint32)
        pairs = np.empty(problem.transition_count, np.uint32)
        _reverse(problem.rows, offsets, pairs)
        return Entrances(offsets[:-1], pairs, problem.owners)

    def ends(self, allowed: Flags) -> Flags:
        """[S] the states that are terminal or can stop at once."""
        ends = ~self._problem.acts
        ends[self._problem.owners[allowed & self.stops]] = True
        return ends

    def distances(self, allowed: Flags, targets: Flags) -> Indices:
        """[S] the fewest steps in which a target may be reached, or UNREACHED."""
        distances = targets.astype(np.int32) - 1
        _search_back(self._entrances, allowed, distances, np.empty(len(targets), np.uint32))
        return distances

    def approach(self, allowed: Flags, targets: Flags, policy: Indices) -> Indices:
        """The policy, changed to head for the targets in the other states that can reach them."""
        policy = policy.copy()
        distances = self.distances(allowed, targets)
        _descend(self._problem.pair_offsets, self._problem.rows, allowed, distances, policy)
        return policy

    def surely_reaching(self, allowed: Flags, targets: Flags, progress: Progress) -> Flags:
        """[P] the allowed pairs that keep a target reachable with probability 1."""
        allowed = allowed.copy()
        while (lost := self.distances(allowed, targets) == UNREACHED).any():
            allowed &= ~lost[self._problem.owners]
            if not self._confine(allowed, lost.astype(np.int32), targets):
                break
            progress.check()
        return allowed

    def loops(self, allowed: Flags, progress: Progress) -> Loops:
        problem, allowed = self._problem, allowed & ~self.stops
        nowhere = np.zeros(problem.state_count, np.bool_)
        self._confine(allowed, np.zeros(problem.state_count, np.int32), nowhere)
        while allowed.any():
            leaders = components(problem, allowed)
            if not self._confine(allowed, leaders, nowhere):
                return Loops(allowed, leaders)
            progress.check()
        return Loops(allowed, np.arange(problem.state_count, dtype=np.int32))

    def taken_by(self, policy: Indices) -> Flags:
        """[P] the policy's pairs."""
        taken = np.zeros(self._problem.pair_count, np.bool_)
        taken[policy[policy >= 0]] = True
        return taken

    def made_to_end(self, policy: Indices, allowed: Flags | None = None) -> Indices:
        """The policy, changed in just the states from which it would never end."""
        problem, taken = self._problem, self.taken_by(policy)
        ending = self.distances(taken, self.ends(taken)) != UNREACHED
        if ending.all():
            return policy
        if allowed is None:
            allowed = np.ones(problem.pair_count, np.bool_)
        stops = np.flatnonzero(allowed & self.stops & ~ending[problem.owners])
        policy = policy.copy()
        policy[problem.owners[stops]] = stops
        return self.approach(allowed, ending | self.ends(allowed), policy)

    def _confine(self, allowed: Flags, groups: Indices, safe: Flags) -> bool:
        problem = self._problem
        return _confine(problem.pair_offsets, problem.rows, self._entrances, allowed, groups, safe)


def components(problem: Problem, allowed: Flags) -> Indices:
    """[S] one state that stands for each state's strongly connected component."""
    leaders = np.full(problem.state_count, UNREACHED, np.int32)
    work = np.zeros((6, problem.state_count), np.uint32)
    _tarjan(problem.pair_offsets, problem.rows, allowed, leaders, *work)
    return leaders


@kernel
def _reverse(rows: Rows, offsets: Unsigned, pairs: Unsigned) -> None:
    for state in rows.next_states:
        offsets[state + 2] += 1
    for state in range(2, len(offsets)):
        offsets[state] += offsets[state - 1]
    for pair in range(len(rows.offsets) - 1):
        for t in range(rows.offsets[pair], rows.offsets[pair + 1]):
            slot = rows.next_states[t] + 1
            pairs[offsets[slot]] = pair
            offsets[slot] += 1


@kernel
def _search_back(entrances: Entrances, allowed: Flags, distances: Indices, queue: Unsigned) -> None:
    head = tail = 0
    for state in range(len(distances)):
        if distances[state] == 0:
            queue[tail] = state
            tail += 1
    while head < tail < len(queue):
        state = queue[head]
        head += 1
        for i in range(entrances.offsets[state], entrances.offsets[state + 1]):
            pair = entrances.pairs[i]
            owner = entrances.owners[pair]
            if distances[owner] == UNREACHED and allowed[pair]:
                distances[owner] = distances[state] + 1
                queue[tail] = owner
                tail += 1


@kernel
def _descend(
    pair_offsets: Unsigned, rows: Rows, allowed: Flags, distances: Indices, policy: Indices
) -> None:
    """Of the pairs that may get nearer, take the nearest on average: a lucky slip is too slow."""
    for state in range(len(policy)):
        if distances[state] <= 0:
            continue
        least = np.inf
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            if not allowed[pair]:
                continue
            mean, nearer = 0.0, False
            for t in range(rows.offsets[pair], rows.offsets[pair + 1]):
                distance = distances[rows.next_states[t]]
                distance = len(policy) if distance == UNREACHED else distance
                mean += rows.probabilities[t] * distance
                nearer |= distance < distances[state]
            if nearer and mean < least:
                least, policy[state] = mean, pair


@kernel
def _confine(
    pair_offsets: Unsigned,
    rows: Rows,
    entrances: Entrances,
    allowed: Flags,
    groups: Indices,
    safe: Flags,
) -> bool:
    """Forbid pairs that may leave their group, or enter an unsafe state that has no way on."""
    ways_on = np.zeros(len(groups), np.int32)
    dead_ends = np.empty(len(groups), np.int32)
    count, changed = 0, False
    for state in range(len(groups)):
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            if not allowed[pair]:
                continue
            moves = leaves = False
            for t in range(rows.offsets[pair], rows.offsets[pair + 1]):
                moves |= rows.next_states[t] != state
                leaves |= groups[rows.next_states[t]] != groups[state]
            if leaves:
                allowed[pair], changed = False, True
            elif moves:
                ways_on[state] += 1
        if ways_on[state] == 0 and not safe[state]:
            dead_ends[count] = state
            count += 1
    while count:
        count -= 1
        state = dead_ends[count]
        for i in range(entrances.offsets[state], entrances.offsets[state + 1]):
            pair = entrances.pairs[i]
            owner = entrances.owners[pair]
            if allowed[pair] and owner != state:
                allowed[pair], changed = False, True
                ways_on[owner] -= 1
                if ways_on[owner] == 0 and not safe[owner]:
                    dead_ends[count] = owner
                    count += 1
    return changed


@kernel
def _tarjan(
    pair_offsets: Unsigned,
    rows: Rows,
    allowed: Flags,
    leaders: Indices,
    found_at: Unsigned,
    earliest: Unsigned,
    next_pair: Unsigned,
    next_transition: Unsigned,
    path: Unsigned,
    waiting: Unsigned,
) -> None:
    clock = waiting_count = 0
    for root in range(len(leaders)):
        depth = -1 if found_at[root] else 0
        path[0] = root
        while depth >= 0:
            state = path[depth]
            if not found_at[state]:
                clock += 1
                found_at[state] = earliest[state] = clock
                next_pair[state] = pair_offsets[state]
                next_transition[state] = rows.offsets[pair_offsets[state]]
                waiting[waiting_count] = state
                waiting_count += 1
            pair, t = np.int64(next_pair[state]), np.int64(next_transition[state])
            while pair < pair_offsets[state + 1]:
                if t == rows.offsets[pair + 1] or not allowed[pair]:
                    pair += 1
                    t = np.int64(rows.offsets[pair])
                    continue
                successor = rows.next_states[t]
                if not found_at[successor]:
                    break
                if leaders[successor] == UNREACHED:
                    earliest[state] = min(earliest[state], earliest[successor])
                t += 1
            if pair < pair_offsets[state + 1]:
                next_pair[state], next_transition[state] = pair, t
                depth += 1
                path[depth] = rows.next_states[t]
                continue
            depth -= 1
            while earliest[state] == found_at[state] and leaders[state] == UNREACHED:
                waiting_count -= 1
                leaders[waiting[waiting_count]] = state
