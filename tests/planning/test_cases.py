"""The published models and the traps, under every method that applies."""

import numpy as np
import pytest

from mdpserve_worker.engine import TaskError
from tests.planning.models import case_rows, evaluate, from_rows, methods_for, solve
from tests.reference import CASE_NAMES, TRAPS, expected

TOO_MANY_POLICIES = {"cliff_walking", "qvbs_consensus_k2_pmin", "sutton_4x4", "sutton_gambler"}
SOLVABLE_TRAPS = [trap for trap in TRAPS if "error_names" not in trap]


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, method) for name in CASE_NAMES for method in methods_for(expected(name)["options"])],
)
def test_published_case(name, method):
    model, case = from_rows(case_rows(name)), expected(name)
    if method == "policy_search" and name in TOO_MANY_POLICIES:
        with pytest.raises(TaskError, match="deterministic policies"):
            solve(model, method=method, **case["options"])
        return
    answer = solve(model, method=method, **case["options"])
    assert answer.termination == "converged"
    assert answer.error_bound <= 1e-6
    utilities, policy = np.atleast_2d(answer.utilities)[0], np.atleast_2d(answer.policy)[0]
    for state, utility in case.get("utilities", {}).items():
        assert abs(utilities[model.states[state]] - utility) <= answer.error_bound + 1e-10
    if "gain" in case:
        assert answer.gains == pytest.approx(case["gain"], abs=1e-9)
    for state, actions in case["optimal_actions"].items():
        assert model.action(policy, state) in actions


@pytest.mark.parametrize(
    ("trap", "method"),
    [
        pytest.param(trap, method, id=f"{trap['name']}-{method}")
        for trap in SOLVABLE_TRAPS
        for method in methods_for(trap["options"])
    ],
)
def test_trap(trap, method):
    model = from_rows(trap["rows"])
    answer = solve(model, method=method, **trap["options"])
    assert answer.termination == "converged"
    for field in ("utilities", "gains"):
        for state, value in trap.get(field, {}).items():
            found = np.atleast_2d(getattr(answer, field))[0, model.states[state]]
            assert found == pytest.approx(float(value), abs=1e-6)
    for step, choices in {0: trap.get("policy", {}), **trap.get("policy_at_step", {})}.items():
        for state, action in choices.items():
            assert model.action(np.atleast_2d(answer.policy)[int(step)], state) == action


@pytest.mark.parametrize("method", methods_for({"discount": 1}))
@pytest.mark.parametrize(
    ("name", "words", "states"),
    [("unbounded", "unbounded", ["casino"]), ("rewards_cancel", "cancel", ["market", "holding"])],
)
def test_trap_with_no_total(name, words, states, method):
    model = from_rows(next(trap["rows"] for trap in TRAPS if trap["name"] == name))
    with pytest.raises(TaskError, match=words + ".*discount.*average reward") as failure:
        solve(model, method=method, discount=1)
    assert "{state}" in str(failure.value)
    assert list(model.states)[failure.value.state] in states


@pytest.mark.parametrize("threshold", expected("aima_4x3_4e")["living_reward_thresholds"])
def test_the_4x3_policy_changes_at_each_living_reward(threshold):
    for side, nudge in (("below", -1e-6), ("above", 1e-6)):
        living = threshold["r"] + nudge
        rows = case_rows("aima_4x3_4e")
        model = from_rows([[*row[:4], living if row[4] == "-0.04" else row[4]] for row in rows])
        assert model.action(solve(model, discount=1).policy, threshold["state"]) == threshold[side]


@pytest.mark.parametrize("method", ["auto", "iteration", "linear_solve"])
def test_suttons_random_walk(method):
    rows, case = case_rows("sutton_4x4"), expected("sutton_4x4")
    model = from_rows(rows)
    uniform = model.policy({row[0]: dict.fromkeys(model.actions, 0.25) for row in rows})
    answer = evaluate(model, uniform, discount=1, method=method)
    for state, value in case["published"]["uniform_random_policy_values"].items():
        assert abs(answer.utilities[model.states[state]] - value) <= answer.error_bound <= 1e-6
    for state, actions in case["optimal_actions"].items():
        assert model.action(answer.improved_policy, state) in actions
    assert (answer.action_probabilities == 0.25).all()
