"""Planning through the whole stack."""

import numpy as np
import pandas as pd
import pytest

import mdpserve as ms
from tests.models import case, endless_plan, machine, ring, unseen, workload
from tests.reference import CASE_NAMES, TRAPS, expected

SUMS = ["policy_iteration", "modified_policy_iteration", "linear_program", "policy_search"]


def methods_for(options):
    if "horizon" in options:
        return ["auto", "value_iteration", "backward_induction"]
    return ["auto", "value_iteration", *(SUMS[:1] if options.get("average") else SUMS)]


@pytest.mark.parametrize("name", CASE_NAMES)
def test_published_cases(client, name):
    model, truth = case(name), expected(name)
    policies = np.prod(np.diff(model.arrays.pair_offsets).clip(1), dtype=float)
    for method in methods_for(truth["options"]):
        if method == "policy_search" and policies > 2e6:
            continue
        solution = client.solve(model, method=method, **truth["options"])
        assert solution.converged, method
        for state, actions in truth["optimal_actions"].items():
            assert solution.action(state) in actions, method
            found = solution.gain(state) if "gain" in truth else solution.utility(state)
            exact = truth["gain"] if "gain" in truth else truth["utilities"][state]
            assert abs(found - exact) <= solution.error_bound + 1e-11 <= 1.1e-6, method


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap["name"])
def test_traps(client, trap):
    def solve(method):
        model = ms.Model.from_transitions((*row[:4], float(row[4])) for row in trap["rows"])
        return client.solve(model, method=method, **trap["options"])

    for method in methods_for(trap["options"]):
        if "error_names" in trap:
            with pytest.raises(ms.InvalidInput) as caught:
                solve(method)
            assert all(word in str(caught.value) for word in trap["error_names"]), method
            continue
        solution = solve(method)
        assert solution.converged, method
        for state, utility in trap.get("utilities", {}).items():
            assert solution.utility(state) == pytest.approx(float(utility), abs=1e-6), method
        for state, gain in trap.get("gains", {}).items():
            assert solution.gain(state) == pytest.approx(gain, abs=1e-6), method
        for step, policy in ({0: trap.get("policy", {})} | trap.get("policy_at_step", {})).items():
            assert {state: solution.action(state, step=int(step)) for state in policy} == policy


def test_the_4x3_policy_changes_at_each_threshold(client):
    rows = case("aima_4x3_4e").to_frame().rows()
    for change in expected("aima_4x3_4e")["living_reward_thresholds"]:
        for side, shift in ("below", -1e-4), ("above", 1e-4):
            living = change["r"] + shift
            model = ms.Model.from_transitions(
                (*row[:4], living if row[4] == -0.04 else row[4]) for row in rows
            )
            assert client.solve(model, discount=1).action(change["state"]) == change[side]


@pytest.mark.parametrize("method", ["auto", "iteration", "linear_solve"])
def test_the_random_policy_on_the_4x4_grid(client, method):
    solution = client.evaluate(case("sutton_4x4"), "uniform", discount=1, method=method)
    assert [solution.utility(f"r0c{c}") for c in (1, 2, 3)] == pytest.approx([-14, -20, -22])
    assert solution.improved_action("r0c1") == "left"
    assert solution.probabilities("r0c1") == dict.fromkeys(["up", "right", "down", "left"], 0.25)


def test_a_policy_in_each_of_its_forms(client):
    model = machine()
    best = client.solve(model, discount=0.9)
    job = client.submit(ms.Solve(model, discount=0.9))
    job.result()
    chances = [1.0, 0.0, 1.0]
    for policy in {"worn": "repair"}, {"worn": {"repair": 1}}, best, job, best.policy, chances:
        assert client.evaluate(model, policy, discount=0.9).utilities == pytest.approx(
            best.utilities
        )


def test_pandas_inputs_are_matched_by_label(client):
    model = ms.Model.from_transitions((s, a, s, 1, 10 * s + a) for s in (0, 1) for a in (0, 1))
    backwards = pd.Series({1: 0, 0: 1})
    for policy in backwards, [backwards], pd.DataFrame({1: [0, 1], 0: [1, 0]}, index=[1, 0]):
        assert client.evaluate(model, policy, horizon=1).utilities.tolist() == [1, 10]
    assert client.solve(model, horizon=1, final_rewards=backwards).utilities.tolist() == [2, 11]
    warm = {"method": "value_iteration", "warm_start": pd.Series({1: 22.0, 0: 2.0})}
    assert client.solve(model, discount=0.5, **warm).iterations == 0
    gappy = pd.Series({"scrap": None, "worn": "repair", "good": "run"})
    assert client.evaluate(machine(), gappy, discount=0).utility("worn") == -5
    with pytest.raises(ms.InvalidInput, match="gives state 1 twice"):
        client.evaluate(model, pd.Series([0, 1], index=[1, 1]), horizon=1)


def test_a_plan_that_changes_with_time_is_evaluated_step_by_step(client):
    plan = client.solve(machine(), horizon=6)
    assert (plan.action("worn"), plan.action("worn", step=5)) == ("repair", "run")
    for policy in plan, plan.policy_by_step, [plan.policy_by_state(t) for t in range(6)]:
        worth = client.evaluate(machine(), policy, horizon=6)
        assert worth.utilities_by_step == pytest.approx(plan.utilities_by_step)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({}, "state 'worn', which has several"),
        ({"worn": "fly"}, "action 'fly' in state 'worn'"),
        ({"worn": "run", "good": "repair"}, "action 'repair' in state 'good'"),
        ({"worn": "run", "wron": "run"}, "state 'wron'"),
        ({"worn": {"run": 0.5, "repair": 0.3}}, "'worn' sum to 0.8"),
        ({"worn": {"run": -0.5, "repair": 1.5}}, "include -0.5"),
        ([0, 7, -1], "action index 7"),
        ([0, 1], "needs 3"),
    ],
)
def test_a_bad_policy_is_named(client, policy, words):
    with pytest.raises(ms.InvalidInput, match=words):
        client.evaluate(machine(), policy, discount=0.9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"discount": 1.5}, "1.5"),
        ({"discount": "high"}, "discount must be a number"),
        ({"horizon": -2}, "horizon must be a whole number"),
        ({"discount": 0.9, "method": "magic"}, "policy_iteration"),
        ({"average": True, "method": "linear_program"}, "linear_program"),
        ({"discount": 0.9, "final_rewards": {"good": 1}}, "horizon"),
        ({"horizon": 1, "final_rewards": {"good": float("nan")}}, "'good'"),
        ({"discount": 0.9, "time_limit": 0}, "time_limit"),
        ({"discount": 0.9, "epsilon": 0.1}, "epsilon"),
    ],
)
def test_a_bad_option_is_named(client, options, words):
    with pytest.raises(ms.InvalidInput, match=words):
        client.solve(machine(), **options)


def test_one_step_from_given_utilities_is_a_bellman_backup(client):
    worth = {"good": 100, "worn": 50}
    backup = client.solve(machine(), horizon=1, final_rewards=worth)
    assert backup.q("worn") == {"run": 29, "repair": 95}
    mixed = {"worn": {"run": 0.5, "repair": 0.5}}
    assert client.evaluate(machine(), mixed, horizon=1, final_rewards=worth).utility("worn") == 62


def test_state_rewards_and_the_start_distribution(client):
    model = ms.Model.from_transitions(
        [("a", "go", "b", 1, 0), ("b", "go", "end", 1, 0)],
        terminal=["end"],
        start={"a": 0.5, "b": 0.5},
        state_rewards={"a": 1, "end": 8},
    )
    solution = client.solve(model, discount=0.5)
    assert solution.utilities == pytest.approx([3, 4, 8])
    assert solution.start_utility == pytest.approx(3.5)
    assert solution.action("end") is None
    with pytest.raises(ms.UnknownState, match="nowhere"):
        solution.action("nowhere")


def test_the_same_task_again_comes_from_the_cache(client):
    model, utility = unseen()
    first = client.solve(model, discount=0.5)
    again = client.solve(model, discount=0.5, time_limit=60)
    assert (first.cached, again.cached, again.id) == (False, True, first.id)
    assert again.q("only") == pytest.approx({"stay": utility})
    assert client.submit(ms.Solve(model, discount=0.5)).result().cached
    assert not client.solve(model, discount=0.5, cache=False).cached
    assert not client.solve(model, discount=0.5, minimize=True).cached


@pytest.mark.parametrize(
    ("limit", "termination"),
    [({"max_iterations": 3}, "iteration_limit"), ({"time_limit": 0.05}, "time_limit")],
)
def test_a_limit_gives_the_best_answer_with_a_true_bound_and_is_not_cached(
    client, limit, termination
):
    options = {"discount": endless_plan().discount}
    exact = client.solve(ring(), method="policy_iteration", **options)
    for _ in range(2):
        short = client.solve(ring(), method="value_iteration", **options, **limit)
        assert (short.termination, short.converged, short.cached) == (termination, False, False)
    assert abs(short.utilities - exact.utilities).max() <= short.error_bound + exact.error_bound


def test_a_warm_start_saves_iterations(client):
    _, model = workload("maze", 0.002)
    options = {"discount": 0.99, "cache": False}
    cold = client.solve(model, method="value_iteration", **options)
    assert cold.convergence[-1] == (cold.iterations, cold.error_bound)
    by_label = dict(enumerate(cold.utilities)) | {"elsewhere": 1.0}
    for start in cold, cold.id, cold.utilities, by_label:
        warm = client.solve(model, method="value_iteration", warm_start=start, **options)
        assert warm.iterations < cold.iterations / 4
    cold = client.solve(model, method="policy_iteration", **options)
    for start in cold.policy, cold.policy_by_state():
        warm = client.solve(model, method="policy_iteration", warm_start=start, **options)
        assert warm.iterations < cold.iterations
        assert warm.utilities == pytest.approx(cold.utilities, abs=1e-6)
