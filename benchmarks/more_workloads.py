"""More discounted MDPs, unlike those in `workloads` in kind and structure.

`MORE_WORKLOADS[name](scale)` builds one; `shuffled` hides any model's natural order of states.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, stats

from benchmarks.workloads import Workload, all_pairs, from_outcomes


def shuffled(workload: Workload, seed: int = 0) -> Workload:
    """The same model with its states numbered at random."""
    renamed = np.random.default_rng(seed).permutation(workload.states)
    order = np.argsort(renamed[workload.state], kind="stable")
    rows = workload.transitions[order]
    matrix = sparse.csr_matrix((rows.data, renamed[rows.indices], rows.indptr), shape=rows.shape)
    matrix.sort_indices()
    state = renamed[workload.state[order]]
    return Workload(
        state, workload.action[order], workload.reward[order], matrix, workload.discount
    )


def windy(scale: float = 1, seed: int = 0) -> Workload:
    """Flight through a windy cube to any of a few pads: three dimensions, so factors fill in."""
    rng, side = np.random.default_rng(seed), max(3, int(42 * scale ** (1 / 3)))
    shape, n = (side,) * 3, side**3
    state, action = all_pairs(n, 6)
    steps = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    place = np.stack(np.unravel_index(state, shape), 1)
    wind = steps[place[:, 2] * 6 // side]
    meant, gust = place + steps[action], steps[rng.integers(6, size=n)[state]]
    ends = np.stack([meant, meant + wind, place + gust, place], 1)
    successors = np.ravel_multi_index(tuple(np.moveaxis(ends, 2, 0)), shape, mode="clip")
    landed = np.isin(state, rng.choice(n, 3, replace=False))
    successors[landed] = state[landed, None]
    reward = np.where(landed, 0.0, -1 - rng.random(n)[state])
    return from_outcomes(state, action, reward, successors, [0.6, 0.2, 0.1, 0.1], 0.995)


def admission(scale: float = 1, seed: int = 0) -> Workload:
    """Turn each arrival away or route it to one of four queues: a four-dimensional lattice."""
    size = max(2, int(15 * scale**0.25))
    state, action = all_pairs(size**4, 5)
    strides = size ** np.arange(4)
    lengths = state[:, None] // strides % size
    chosen = action[:, None] == np.arange(4)
    feasible = ~(chosen & (lengths == size - 1)).any(1)
    state, action, lengths, chosen = (x[feasible] for x in (state, action, lengths, chosen))
    successors = np.column_stack(
        [state + chosen @ strides, state[:, None] - strides * (lengths > 0)]
    )
    reward = 0.48 * 12 * chosen.any(1) - lengths @ [0.05, 0.08, 0.1, 0.15]
    return from_outcomes(state, action, reward, successors, [0.48, 0.07, 0.11, 0.15, 0.19], 0.998)


def savings(scale: float = 1, seed: int = 0) -> Workload:
    """A household picks next year's assets under income risk: hundreds of near-tied actions."""
    levels, incomes = max(2, int(600 * scale**0.5)), 7
    state, action = all_pairs(levels * incomes, levels)
    assets, shock = np.linspace(0, 20, levels), np.linspace(-0.6, 0.6, incomes)
    persistence = stats.norm.pdf(shock, 0.9 * shock[:, None], 0.2)
    persistence /= persistence.sum(1, keepdims=True)
    held, income = np.divmod(state, incomes)
    consumed = 1.015 * assets[held] + np.exp(shock[income]) - assets[action]
    state, action, income, consumed = (
        x[consumed > 0.01] for x in (state, action, income, consumed)
    )
    successors = action[:, None] * incomes + np.arange(incomes)
    return from_outcomes(state, action, np.log(consumed), successors, persistence[income], 0.98)


def layered(scale: float = 1, seed: int = 0) -> Workload:
    """Stages that are never revisited, then an absorbing end: one backward pass would do."""
    rng, width, layers = np.random.default_rng(seed), max(1, int(600 * scale)), 150
    end = width * layers
    state, action = all_pairs(end + 1, 5)
    ahead = state[:, None] // width + rng.choice([1, 1, 1, 2], size=(state.size, 4))
    successors = np.minimum(ahead * width + rng.integers(width, size=ahead.shape), end)
    probabilities = rng.dirichlet(np.ones(4), state.size)
    reward = np.where(state == end, 0.0, rng.normal(size=state.size))
    return from_outcomes(state, action, reward, successors, probabilities, 0.995)


def graph(scale: float = 1, seed: int = 0) -> Workload:
    """Walk a small-world graph for ever, with no chance at all: every policy ends in cycles."""
    rng, n = np.random.default_rng(seed), int(100_000 * scale)
    state, action = all_pairs(n, 5)
    near = (state + rng.integers(1, 30, state.size)) % n
    successors = np.where(rng.random(state.size) < 0.05, rng.integers(n, size=state.size), near)
    return from_outcomes(state, action, rng.random(state.size), successors[:, None], [1.0], 0.99)


def clustered(scale: float = 1, seed: int = 0) -> Workload:
    """Random clusters that are rarely left: mixes fast within each and slowly between them."""
    rng, size, clusters = np.random.default_rng(seed), max(2, int(500 * scale)), 60
    n = size * clusters
    state, action = all_pairs(n, 6)
    inside = state[:, None] // size * size + rng.integers(size, size=(state.size, 7))
    successors = np.column_stack([inside, rng.integers(n, size=state.size)])
    leak = 0.002 * rng.random((state.size, 1))
    probabilities = np.hstack([(1 - leak) * rng.dirichlet(np.ones(7), state.size), leak])
    reward = rng.random(state.size) + rng.random(clusters)[state // size]
    return from_outcomes(state, action, reward, successors, probabilities, 0.998)


MORE_WORKLOADS: dict[str, Callable[..., Workload]] = {
    build.__name__: build for build in (windy, admission, savings, layered, graph, clustered)
}
