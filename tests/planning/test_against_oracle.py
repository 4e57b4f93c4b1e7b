"""Thousands of tiny random models: no bound is false, and each policy earns what is claimed."""

import math
from fractions import Fraction

import numpy as np
import pytest

from mdpserve.arrays import ModelArrays, owners
from mdpserve_worker.engine import TaskError
from mdpserve_worker.planning.linear import equations
from mdpserve_worker.policy import Policy
from tests.planning.models import evaluate, methods_for, solve
from tests.planning.oracle import NoTotal, Oracle

DISCOUNTS = [0, 0.3, 0.9, 0.99, 0.9999, 0.999999]


def random_model(rng):
    """Small whole rewards make ties and free loops; a third of the models mix 1e-9 with 1e9."""
    count = rng.integers(1, 6)
    choices = rng.choice(4, count, p=[0.2, 0.35, 0.35, 0.1])
    choices[rng.integers(count)] = rng.integers(1, 4)
    pair_offsets = np.append(0, choices.cumsum()).astype(np.int32)
    widths = rng.choice([1, 2, 3], pair_offsets[-1], p=[0.5, 0.35, 0.15])
    offsets = np.append(0, widths.cumsum()).astype(np.int32)
    chances = rng.choice([1, 1, 1, 2, 7, 0.01], offsets[-1])
    chances /= np.bincount(owners(offsets), chances)[owners(offsets)]
    palette = [[-2, -1, 0, 0, 1], [-3, -1, -1, 0], [0, 0, 0, 1], [-5, -3.3, -0.1, 0.7]]
    palette, mixed, scale = palette[rng.integers(4)], rng.random() < 1 / 3, rng.integers(-9, 10)

    def rewards(size):
        return rng.choice(palette, size) * 10.0 ** (rng.integers(-9, 10, size) if mixed else scale)

    form = rng.integers(5)
    return ModelArrays(
        pair_offsets=pair_offsets,
        pair_actions=np.concatenate([np.sort(rng.permutation(4)[:n]) for n in choices]).astype(
            np.int32
        ),
        transition_offsets=offsets,
        next_states=rng.integers(count, size=offsets[-1], dtype=np.int32),
        probabilities=chances,
        terminated=rng.random(offsets[-1]) < 0.25 if rng.random() < 0.5 else None,
        state_rewards=rewards(count) if form in (0, 4) else None,
        pair_rewards=rewards(len(widths)) if form in (1, 2, 4) else None,
        transition_rewards=rewards(offsets[-1]) if form in (3, 4) else None,
    )


def random_policy(rng, model):
    """The engine's form and the oracle's."""
    states = owners(model.pair_offsets)
    weights = rng.choice([0, 1.0, 2.0], model.pair_count)
    weights[model.pair_offsets[:-1][np.diff(model.pair_offsets) > 0]] += rng.random() < 0.3
    weights[np.bincount(states, weights)[states] == 0] = 1
    weights /= np.bincount(states, weights)[states]
    used = np.flatnonzero(weights)
    exact = [
        {p: Fraction(weights[p]) for p in used[states[used] == s]} for s in range(model.state_count)
    ]
    exact = [{p: w / sum(each.values()) for p, w in each.items()} for each in exact]
    return Policy(states[used], model.pair_actions[used], weights[used]), exact


def gap(found, exact, sign=1):
    return max(
        abs(Fraction(sign * f) - e)
        if math.isfinite(f) and math.isfinite(e)
        else (0 if sign * f == e else math.inf)
        for f, e in zip(found, exact, strict=True)
    )


def shortfall(best, earned):
    return max(0 if b == e else b - e for b, e in zip(best, earned, strict=True))


def scale_of(model, exact):
    rewards = (model.state_rewards, model.pair_rewards, model.transition_rewards)
    sizes = [abs(r).max() for r in rewards if r is not None]
    return max(*sizes, *(abs(float(value)) for value in exact if math.isfinite(value)), 0)


def check(answer, oracle, best, worth, *, finished=True):
    found = answer.utilities if answer.gains is None else answer.gains
    if finished:
        assert answer.termination == "converged"
        assert answer.error_bound is not None
    if answer.error_bound is not None:
        earned = worth(oracle.weights_of(answer.policy))
        assert gap(found, best, oracle.sign) <= answer.error_bound
        assert gap(found, earned, oracle.sign) <= answer.error_bound
        assert shortfall(best, earned) <= answer.policy_loss_bound


def misleading_start(rng, model):
    guesses = rng.choice([np.nan, np.inf, -np.inf, 0, 5, -1e4, 1e300], model.state_count)
    actions = rng.integers(-1, 4, model.state_count, dtype=np.int32)
    start = {"initial_utilities": guesses, "initial_policy": Policy.deterministic(actions)}
    start.pop(rng.choice([*start, ""]), None)
    return start


def check_every_method(rng, model, options):
    oracle = Oracle(model, options.get("discount", 1), options["minimize"])
    worth = oracle.gains if "average" in options else oracle.values
    try:
        best = oracle.best(worth)
        if all(best[s] == -math.inf for s in range(oracle.count) if oracle.choices[s]):
            raise NoTotal
    except NoTotal:
        with pytest.raises(TaskError, match="discount"):
            solve(model, **options)
        return
    for method in methods_for(options):
        if method == "value_iteration" and options.get("discount") == 0.999999:
            continue  # millions of sweeps
        answer = solve(model, method=method, **options)
        check(answer, oracle, best, worth)
        assert answer.error_bound <= 1e-6 * scale_of(model, best)
        if "average" in options:
            bias = oracle.bias(oracle.weights_of(answer.policy))
            assert gap(answer.utilities, bias, oracle.sign) <= 1e-8 * scale_of(model, bias)
        else:
            q, slack = oracle.q(best), 1e-14 * scale_of(model, best)
            assert gap(answer.q_table, q, oracle.sign) <= answer.error_bound + slack
        limit = int(rng.integers(1, 4))
        answer = solve(model, method=method, max_iterations=limit, **options)
        check(answer, oracle, best, worth, finished=False)
        assert answer.iterations <= limit
    method = rng.choice(["auto", "policy_iteration"] if scale_of(model, []) else ["auto"])
    check(
        solve(model, method=method, **options, **misleading_start(rng, model)), oracle, best, worth
    )


def random_options(rng, criterion):
    options = {
        "discounted": {"discount": DISCOUNTS[rng.integers(len(DISCOUNTS))]},
        "total": {"discount": 1},
        "average": {"average": True},
    }[criterion]
    return options | {"minimize": bool(rng.random() < 0.2)}


def seeds(block, size):
    for seed in range(block * size, (block + 1) * size):
        print("seed", seed)  # the last one shown is the one that failed
        yield np.random.default_rng(seed)


@pytest.fixture(params=range(4))
def block(request, monkeypatch):
    """The last block of seeds uses the iterative solvers that large models get."""
    if request.param % 4 == 3:
        monkeypatch.setattr(equations, "SMALL", 0)
    return request.param


@pytest.mark.parametrize(
    ("criterion", "size"), [("discounted", 100), ("total", 300), ("average", 100)]
)
def test_solving(criterion, size, block):
    for rng in seeds(block, size):
        check_every_method(rng, random_model(rng), random_options(rng, criterion))


@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
def test_evaluating(criterion, block):
    for rng in seeds(block, 80):
        model, options = random_model(rng), random_options(rng, criterion)
        policy, weights = random_policy(rng, model)
        oracle = Oracle(model, options.get("discount", 1), options["minimize"])
        worth = oracle.gains if criterion == "average" else oracle.values
        try:
            exact = worth(weights)
        except NoTotal:
            with pytest.raises(TaskError, match="discount"):
                evaluate(model, policy, **options)
            continue
        slow = options.get("discount") == 0.999999
        for method in ["auto", "linear_solve"] + ["iteration"] * (not slow):
            answer = evaluate(model, policy, method=method, **options)
            found = answer.utilities if answer.gains is None else answer.gains
            assert answer.termination == "converged"
            assert gap(found, exact, oracle.sign) <= answer.error_bound
        if criterion != "total":
            improved = worth(oracle.weights_of(answer.improved_policy))
            assert shortfall(exact, improved) <= 1e-6 * scale_of(model, exact)


def test_horizons(block):
    for rng in seeds(block, 80):
        model, horizon = random_model(rng), int(rng.integers(1, 7))
        options = {"discount": rng.choice([0, 0.9, 1]), "minimize": bool(rng.random() < 0.2)}
        oracle, final = Oracle(model, **options), rng.normal(size=model.state_count)
        policies, weights = zip(*(random_policy(rng, model) for _ in range(horizon)), strict=True)
        solved = solve(model, horizon=horizon, final_rewards=final, **options)
        judged = evaluate(model, *policies, horizon=horizon, final_rewards=final, **options)
        assert solved.termination == judged.termination == "converged"
        best = earned = given = [oracle.sign * Fraction(value) for value in final]
        for step in reversed(range(horizon)):
            best, given = oracle.backup(best), oracle.backup(given, weights[step])
            earned = oracle.backup(earned, oracle.weights_of(solved.policy[step]))
            assert gap(solved.utilities[step], best, oracle.sign) <= solved.error_bound
            assert shortfall(best, earned) <= solved.policy_loss_bound
            assert gap(judged.utilities[step], given, oracle.sign) <= judged.error_bound
