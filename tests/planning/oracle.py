"""Exact answers for tiny models, by trying every policy in rational arithmetic.

It shares no code and no method with the engine. Everything here maximises.
"""

import itertools
import math
from fractions import Fraction


class NoTotal(Exception):
    """A loop gains without end, or its rewards cancel out."""


class Oracle:
    def __init__(self, model, discount=1, minimize=False):
        self.discount, self.sign = Fraction(discount), -1 if minimize else 1
        self.count = model.state_count
        self.choices = [range(*model.pair_offsets[s : s + 2]) for s in range(self.count)]
        self.actions = model.pair_actions

        def reward(array, index):
            return 0 if array is None else self.sign * Fraction(array[index])

        self.at_end = [
            0 if self.choices[s] else reward(model.state_rewards, s) for s in range(self.count)
        ]
        self.rows, self.rewards = [], []
        for state, pairs in enumerate(self.choices):
            for pair in pairs:
                outcomes = range(*model.transition_offsets[pair : pair + 2])
                mass = sum(Fraction(model.probabilities[t]) for t in outcomes)
                row = [Fraction(0)] * self.count
                paid = reward(model.state_rewards, state) + reward(model.pair_rewards, pair)
                for t in outcomes:
                    chance = Fraction(model.probabilities[t]) / mass
                    paid += chance * reward(model.transition_rewards, t)
                    if model.terminated is None or not model.terminated[t]:
                        row[model.next_states[t]] += chance
                self.rows.append(row)
                self.rewards.append(paid)

    def weights_of(self, actions):
        """A policy is, for each state, {pair: chance}."""
        return [
            {pair: 1 for pair in pairs if self.actions[pair] == action}
            for pairs, action in zip(self.choices, actions, strict=True)
        ]

    def best(self, worth):
        """The highest worth in each state over all deterministic policies."""
        options = [[{pair: 1} for pair in pairs] or [{}] for pairs in self.choices]
        return [max(each) for each in zip(*map(worth, itertools.product(*options)), strict=True)]

    def chain(self, policy):
        rows = [
            [sum(w * self.rows[p][j] for p, w in weights.items()) for j in range(self.count)]
            for weights in policy
        ]
        rewards = [
            sum(w * self.rewards[p] for p, w in weights.items()) + at_end
            for weights, at_end in zip(policy, self.at_end, strict=True)
        ]
        return rows, rewards

    def values(self, policy):
        rows, rewards = self.chain(policy)
        if self.discount < 1:
            return solve_fixed_point([[self.discount * p for p in row] for row in rows], rewards)
        reach, classes = structure(rows)
        losing = set()
        for members, shares in classes:
            if any(rewards[s] for s in members):
                if dot(shares, rewards) >= 0:
                    raise NoTotal
                losing |= members
        values = solve_fixed_point(cut(rows, classes), rewards)
        return [-math.inf if reach[s] & losing else values[s] for s in range(self.count)]

    def gains(self, policy):
        return long_run_mean(*self.chain(policy))

    def bias(self, policy):
        rows, rewards = self.chain(policy)
        excess = [r - g for r, g in zip(rewards, long_run_mean(rows, rewards), strict=True)]
        for members, shares in structure(rows)[1]:
            # One of a class's equations is redundant: replace it by "the stationary mean is 0".
            state = min(members)
            rows[state] = [(j == state) - share for j, share in enumerate(shares)]
            excess[state] = 0
        return solve_fixed_point(rows, excess)

    def backup(self, values, policy=None):
        q = self.q(values)
        if policy is None:
            return [
                max((q[p] for p in pairs), default=self.at_end[s])
                for s, pairs in enumerate(self.choices)
            ]
        return [
            sum(w * q[p] for p, w in weights.items()) + self.at_end[s]
            for s, weights in enumerate(policy)
        ]

    def q(self, values):
        return [
            reward + self.discount * dot(row, values)
            for reward, row in zip(self.rewards, self.rows, strict=True)
        ]


def dot(weights, values):
    return sum(w * v for w, v in zip(weights, values, strict=True) if w)


def solve_fixed_point(rows, constants):
    """x = constants + rows x, by Gauss-Jordan elimination."""
    count = len(rows)
    table = [
        [Fraction((i == j) - p) for j, p in enumerate(row)] + [Fraction(constants[i])]
        for i, row in enumerate(rows)
    ]
    for i in range(count):
        pivot = next(k for k in range(i, count) if table[k][i])
        table[i], table[pivot] = table[pivot], table[i]
        table[i] = [entry / table[i][i] for entry in table[i]]
        for k in range(count):
            if k != i and (factor := table[k][i]):
                table[k] = [a - factor * b for a, b in zip(table[k], table[i], strict=True)]
    return [row[-1] for row in table]


def structure(rows):
    """What each state reaches, and each recurrent class with its stationary distribution."""
    states = range(len(rows))
    reach = [{s} | {j for j in states if rows[s][j]} for s in states]
    for via, s in itertools.product(states, states):
        if via in reach[s]:
            reach[s] |= reach[via]
    closed = {
        frozenset(reach[s])
        for s in states
        if all(s in reach[j] and sum(rows[j]) == 1 for j in reach[s])
    }
    classes = []
    for members in closed:
        first = min(members)
        inflow = [[rows[j][s] * (j in members and s != first) for j in states] for s in states]
        visits = solve_fixed_point(inflow, [int(s == first) for s in states])
        classes.append((members, [v / sum(visits) for v in visits]))
    return reach, classes


def cut(rows, classes):
    recurrent = {s for members, _ in classes for s in members}
    return [[0] * len(row) if s in recurrent else row for s, row in enumerate(rows)]


def long_run_mean(rows, rewards):
    classes = structure(rows)[1]
    means = {s: dot(shares, rewards) for members, shares in classes for s in members}
    return solve_fixed_point(cut(rows, classes), [means.get(s, 0) for s in range(len(rows))])
