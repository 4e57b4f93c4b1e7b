"""Models large enough for the iterative solvers, threads, skipping and renumbering."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.checks import make_check
from benchmarks.more_workloads import shuffled
from benchmarks.ours import as_model
from benchmarks.problems import PROBLEMS, open_maze
from mdpserve.arrays import ModelArrays, owners
from mdpserve_worker.engine import TaskError
from mdpserve_worker.policy import Policy
from tests.planning.models import evaluate, solve

EVERY_PROBLEM = {name: build for group in PROBLEMS.values() for name, build in group.items()}


@pytest.mark.parametrize("name", EVERY_PROBLEM)
def test_each_benchmark_passes_its_independent_check(name):
    problem = EVERY_PROBLEM[name](0.2 if "shuffled" in name or "horizon" in name else 0.04)
    model, discount = as_model(problem.workload).arrays, problem.workload.discount
    if problem.criterion == "evaluation":
        policy = Policy.deterministic(problem.policy.astype(np.int32))
        answer = evaluate(model, policy, discount=discount)
    elif problem.criterion == "average":
        answer = solve(model, average=True)
    else:
        answer = solve(model, discount=discount, horizon=problem.horizon or None)
    found = answer.utilities if answer.gains is None else answer.gains
    assert answer.termination == "converged"
    assert make_check(problem)(found[0] if problem.horizon else found) <= 1e-6


def test_a_renumbered_model_answers_in_its_own_order():
    maze = shuffled(replace(open_maze(0.06), discount=1.0))
    model = as_model(maze).arrays
    answer, plain = solve(model, discount=1), solve(model, discount=1, method="policy_iteration")
    assert answer.q_table == pytest.approx(plain.q_table, abs=3e-6)
    earned = evaluate(model, Policy.deterministic(answer.policy), discount=1)
    assert earned.utilities == pytest.approx(plain.utilities, abs=3e-6)
    assert solve(model, discount=1, initial_utilities=answer.utilities).iterations <= 1

    goal = maze.state[(maze.transitions.max(1).toarray().ravel() == 1) & (maze.reward == 0)][-1]
    with pytest.raises(TaskError, match="unbounded") as caught:
        solve(as_model(replace(maze, reward=maze.reward + (maze.state == goal))).arrays, discount=1)
    assert caught.value.state == goal


def banded_model(rng):
    """Moves of a random reach, perhaps one way; some rewards are 0 and some outcomes end."""
    count, reach = int(rng.choice([150, 1000, 6000])), int(rng.choice([1, 3, 40, 5000]))
    choices = rng.integers(1, 5, count) * (rng.random(count) >= rng.choice([0, 0.002, 0.05]))
    pair_offsets = np.append(0, choices.cumsum()).astype(np.int32)
    offsets = np.append(0, rng.integers(1, rng.choice([2, 4, 12]), pair_offsets[-1]).cumsum())
    pairs = owners(offsets)
    moves = rng.integers(rng.choice([-reach, 0]), reach + 1, len(pairs))
    chances = rng.random(len(pairs)) ** rng.choice([1, 4]) + 1e-4
    rewards = -rng.random(len(offsets) - 1) * (rng.random(len(offsets) - 1) < rng.choice([0.3, 1]))
    return ModelArrays(
        pair_offsets=pair_offsets,
        pair_actions=(np.arange(pair_offsets[-1]) - pair_offsets[owners(pair_offsets)]).astype(
            "i4"
        ),
        transition_offsets=offsets.astype(np.int32),
        next_states=((owners(pair_offsets)[pairs] + moves) % count).astype(np.int32),
        probabilities=chances / np.bincount(pairs, chances)[pairs],
        terminated=rng.random(len(pairs)) < 0.002,
        pair_rewards=rewards * 10.0 ** rng.integers(-3, 4),
    )


@pytest.mark.parametrize("seed", range(60))
def test_auto_agrees_with_plain_policy_iteration(seed):
    rng = np.random.default_rng(seed)
    model, discount = banded_model(rng), [0.9, 0.99, 0.9999, 1, None][seed % 5]
    options = {"discount": discount, "average": discount is None}
    answers = [solve(model, method=method, **options) for method in ("auto", "policy_iteration")]
    # Some of these take 10^300 steps to end, where either may say that rounding defeated it.
    assert answers[0].termination == "converged" or answers[1].termination == "rounding_limit"
    assert answers[0].termination == "converged" or discount in (1, None)
    found, plain = (a.gains if discount is None else a.utilities for a in answers)
    assert found == pytest.approx(plain, rel=0, abs=sum(a.error_bound or 1e300 for a in answers))
