from collections import namedtuple
from fractions import Fraction
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from mdpserve.building.rows import model_from_text_rows
from mdpserve.errors import InvalidInput
from mdpserve.model import Model
from tests.reference import TRAPS
from tests.sdk.support import outcomes, utilities

ROWS = [("b", "go", "a", 0.5, 1), ("a", "stop", "end", 1, 2), ("b", "go", "end", 0.5, 3)]
COLUMNS = ["state", "action", "next_state", "probability", "reward"]

# pymdptoolbox's forest, as P[action][state, next_state] and R[state, action].
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0.0, 0], [0, 1], [4, 2]])
R_BY_OUTCOME = np.repeat(R.T[:, :, None], 3, axis=2)


def test_rows_are_grouped_and_text_labels_keep_their_order():
    model = Model.from_transitions(iter(ROWS))
    assert (model.states, model.actions) == (["b", "a", "end"], ["go", "stop"])
    assert [row[:5] for row in outcomes(model)] == [ROWS[0], ROWS[2], ROWS[1]]
    assert (model.terminal_states, model.terminals_inferred) == (["end"], True)


def test_integer_labels_ascend():
    model = Model.from_transitions([(10, 1, 9, Fraction(1), 0), (9, 0, -1, 1, 0)])
    assert (model.states, model.actions.texts) == ([-1, 9, 10], None)


def test_an_ending_outcome_needs_no_next_state():
    model = Model.from_transitions([("a", "bet", "a", 0.5, 1), ("a", "bet", None, 0.5, 0, True)])
    assert utilities(model, 1) == {"a": pytest.approx(1)}


def test_declarations():
    model = Model.from_transitions(
        ROWS, terminal=["end"], start=["a", "b"], state_rewards={"end": 10}
    )
    assert not model.terminals_inferred
    assert model.arrays.start.tolist() == [0.5, 0.5, 0]
    assert utilities(model, 1) == {"end": 10, "a": 12, "b": 13}


def test_a_declared_terminal_state_may_idle():
    idling = Model.from_transitions([*ROWS, ("end", "stop", "end", 1, 0)], terminal=["end"])
    assert idling == Model.from_transitions(ROWS)


def test_declared_terminal_states_may_differ_only_in_case():
    assert Model.from_transitions([("a", "go", "A", 1, 0)], terminal=["A"]).terminal_states == ["A"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no transitions"),
        ([("a", "go", "b", 1)], {}, "row 0 .* optional sixth"),
        ([("a", "go", 1.5, 1, 0)], {}, "row 0: .* float 1.5"),
        ([("a", "go", "b", "half", 0)], {}, "'go'.*'half' is not a number"),
        ([("a", "go", "b", 1, None)], {}, "reward None is not a number"),
        ([("a", "go", "b", 1, 0, "False")], {}, "must be True or False"),
        ([("a", "go", None, 1, 0)], {}, "next_state is empty"),
        (ROWS, {"terminal": []}, "'end' has no actions, but is not declared"),
        (ROWS, {"terminal": ["end", "a"]}, "'a' is declared terminal, but its action 'stop'"),
        (ROWS, {"start": "c"}, "start names 'c'"),
        (ROWS, {"state_rewards": [1, 2, 3]}, "must map states"),
    ],
)
def test_bad_rows_are_explained(rows, options, message):
    with pytest.raises(InvalidInput, match=message):
        Model.from_transitions(rows, **options)


@pytest.mark.parametrize(
    "name", ["short_row", "negative_probability", "nan_reward", "mistyped_state"]
)
def test_traps_name_their_cause_from_rows_and_from_a_file(name, tmp_path):
    trap = next(trap for trap in TRAPS if trap["name"] == name)
    path = tmp_path / "model.csv"
    path.write_text("\n".join(",".join(map(str, row)) for row in [COLUMNS, *trap["rows"]]))
    for build in lambda: Model.from_transitions(trap["rows"]), lambda: Model.read(path):
        with pytest.raises(InvalidInput) as refusal:
            build()
        assert all(word in str(refusal.value) for word in trap["error_names"])


def test_text_rows_follow_a_given_order():
    columns = ["a"], ["go"], ["7"], [1], [0], None
    assert model_from_text_rows(*columns, state_order=["7", "x", "a"]).states == [7, "x", "a"]
    with pytest.raises(InvalidInput, match="state 7 is used, but is not in the list"):
        model_from_text_rows(*columns, state_order=["a"])


@pytest.mark.parametrize(
    "matrix", [np.array, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
def test_pairs_come_in_any_order_and_any_format(matrix):
    state, action = np.array([2, 0, 1, 0, 2, 1]), np.array([1, 0, 0, 1, 0, 1])
    transitions = matrix(P[action, state])
    expected = Model.from_mdptoolbox(P, R)
    assert Model.from_pairs(state, action, transitions, R[state, action]) == expected
    by_outcome = matrix(R_BY_OUTCOME[action, state])
    assert Model.from_pairs(state, action, transitions, by_outcome) == expected


def test_a_model_shares_no_memory_with_its_inputs():
    indices, rewards, matrix = np.int32([0, 1]), np.array([1.0, 2]), sparse.csr_array(np.eye(2))
    frame = dict(zip(COLUMNS, [indices, indices, indices, np.ones(2), rewards], strict=True))
    given = [*frame.values(), matrix.data, matrix.indices, matrix.indptr]
    for model in Model.from_pairs(indices, indices, matrix, rewards), Model.from_frame(frame):
        kept = model.named_arrays().values()
        assert not any(np.shares_memory(ours, theirs) for ours in kept for theirs in given)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], [0, 0], np.eye(2), [1, 1]), "state 0, action 0 is listed twice"),
        (([0, 2], [0, 0], np.eye(2), [1, 1]), "row 1: state index 2"),
        (([0, 1], [0, -1], np.eye(2), [1, 1]), "row 1: action index -1"),
        (([0, 1], [0], np.eye(2), [1, 1]), "action has 1 entries where 2"),
        (([0.5, 1], [0, 0], np.eye(2), [1, 1]), "must hold integers"),
        (([0, 1], [0, 0], [[1, 0], [1]], [1, 1]), "rectangular"),
        (([0, 1], [0, 0], np.eye(2), [1, -np.inf]), "state 1, action 0: the reward is -inf"),
    ],
)
def test_bad_pairs_are_explained(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        Model.from_pairs(*arguments)


def as_objects(matrices):
    array = np.empty(len(matrices), object)
    array[:] = [sparse.csr_matrix(matrix) for matrix in matrices]
    return array


@pytest.mark.parametrize("transitions", [P, P.tolist(), as_objects(P), tuple(as_objects(P))])
@pytest.mark.parametrize(
    "rewards", [R, R.tolist(), sparse.csr_array(R), R_BY_OUTCOME, list(as_objects(R_BY_OUTCOME))]
)
def test_every_form_of_mdptoolbox(transitions, rewards):
    values = utilities(Model.from_mdptoolbox(transitions, rewards), 0.9)
    assert list(values.values()) == pytest.approx([26.244, 29.484, 33.484])


def test_a_start_distribution_may_be_an_array():
    start = Model.from_mdptoolbox(P, R, start=np.array([0, 0.25, 0.75])).arrays.start
    assert start.tolist() == [0, 0.25, 0.75]


def test_a_reward_for_each_state():
    assert Model.from_mdptoolbox(P, [1, 2, 3]) == Model.from_mdptoolbox(P, [[1, 1], [2, 2], [3, 3]])


def test_axes_are_stated_and_never_guessed():
    swapped = P.swapaxes(0, 1), R_BY_OUTCOME.swapaxes(0, 1)
    assert Model.from_matrices(*swapped, axes="state,action,next_state") == Model.from_mdptoolbox(
        P, R
    )
    with pytest.raises(InvalidInput, match="along the axes action,state,next_state"):
        Model.from_mdptoolbox(*swapped)
    with pytest.raises(InvalidInput, match=r"shape \(2, 3\)"):
        Model.from_mdptoolbox(P, R.T)


def test_quantecon_bars_actions_with_minus_infinity():
    rewards, transitions = [[5, 10], [-1, -np.inf]], [[(0.5, 0.5), (0, 1)], [(0, 1), (9, np.nan)]]
    product = Model.from_quantecon(rewards, transitions)
    pairs = [5, 10, -1], sparse.csr_matrix([(0.5, 0.5), (0, 1), (0, 1)]), [0, 0, 1], [0, 1, 0]
    problem = SimpleNamespace(**dict(zip(["R", "Q", "s_indices", "a_indices"], pairs, strict=True)))
    assert product == Model.from_quantecon(*pairs) == Model.from_quantecon(problem)
    assert utilities(product, 0.95) == pytest.approx({0: -60 / 7, 1: -20})
    with pytest.raises(InvalidInput, match="state 1 has no actions"):
        Model.from_quantecon([[5, 10], [-np.inf] * 2], transitions)


def test_taxi_keeps_its_flags_and_its_start():
    model = Model.from_gymnasium(gymnasium.make("Taxi-v4"))
    assert utilities(model, 0.99)[1] == pytest.approx(9.62207, abs=1e-5)
    assert (len(model.states), np.count_nonzero(model.arrays.start)) == (500, 300)


def test_frozen_lake():
    model = Model.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert utilities(model, 0.99, 1000)[0] == pytest.approx(0.542026, abs=1e-6)


def test_environments_that_their_table_does_not_describe_are_refused():
    doubled = gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), lambda r: 2 * r)
    for env, message in [
        (gymnasium.make("Blackjack-v1"), "Experience.collect"),
        (gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (doubled, "TransformReward"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            Model.from_gymnasium(env)


Stock = namedtuple("Stock", "units tier")


def selling(stock):
    if stock.units:
        yield "sell", stock._replace(units=stock.units - 1), 1, 3
        yield "sell", stock._replace(units=99), 0, 0
        yield "dump", stock._replace(units=-1), 1, 4, True


def test_a_function_is_explored_from_its_start():
    model = Model.from_function(selling, Stock(2, "gold"))
    assert utilities(model, 1) == {(2, "gold"): 7, (1, "gold"): 4, (0, "gold"): 0}
    assert model.arrays.start.tolist() == [1, 0, 0]


def test_a_function_may_group_its_outcomes_by_action():
    model = Model.from_function(lambda n: {"down": [(n - 1, 1, 1)]} if n else None, [2, 0])
    assert utilities(model, 1) == {0: 0, 1: 1, 2: 2}


def test_exploring_stops_at_the_limit_and_at_a_bad_outcome():
    with pytest.raises(InvalidInput, match="more than 50 states"):
        Model.from_function(lambda n: [("up", n + 1, 1, 0)], 0, max_states=50)
    with pytest.raises(InvalidInput, match=r"state 0 gave .* float 0\.5"):
        Model.from_function(lambda n: [("up", n + 0.5, 1, 0)], 0)


def test_frames():
    pandas_frame = pd.DataFrame(ROWS, columns=COLUMNS)
    polars_frame = pl.DataFrame(ROWS, schema=COLUMNS, orient="row")
    for frame in [
        pandas_frame,
        pandas_frame.set_index(["state", "action"]),
        pandas_frame.astype({"state": "category", "reward": "Int64", "probability": object}),
        polars_frame.lazy(),
        polars_frame.with_columns(pl.col("state", "action").cast(pl.Categorical)),
    ]:
        assert Model.from_frame(frame) == Model.from_transitions(ROWS)
    renamed = pandas_frame.rename(columns={"reward": "profit"})
    assert Model.from_frame(renamed, reward="profit") == Model.from_transitions(ROWS)


def test_frames_with_tuples_or_several_columns_for_a_state():
    rows = [((1, "a"), 0, (2, "b"), 1, 5)]
    expected = Model.from_transitions(rows)
    assert Model.from_frame(pd.DataFrame(rows, columns=COLUMNS)) == expected
    assert Model.from_frame(expected.to_frame()) == expected
    spread = {"x": [1], "y": ["a"], "a": [0], "next_x": [2.0], "next_y": ["b"], "r": [5]}
    assert Model.from_frame(spread, state=["x", "y"], probability=None) == expected


def test_a_missing_value_in_a_frame_is_located():
    frame = pd.DataFrame(ROWS, columns=COLUMNS)
    frame.loc[1, "action"] = None
    with pytest.raises(InvalidInput, match="row 1, column 'action': the cell is empty"):
        Model.from_frame(frame)


def test_summary():
    summary = Model.from_transitions([*ROWS, ("a", "STOP", "end", 1, -4)]).summary()
    assert summary["terminal_examples"] == ["end"]
    assert [summary[k] for k in ("pairs", "transitions", "min_reward", "max_reward")] == [
        3,
        4,
        -4,
        3,
    ]
    assert summary["notes"] == ["'stop' and 'STOP' look alike, but are different actions"]


def test_a_near_miss_of_an_argument_is_named():
    row = {"state": 0, "action": 0, "next_state": 0, "probability": 1, "reward": 0}
    with pytest.raises(InvalidInput, match=r"row 0 is a dict.*from_frame"):
        Model.from_transitions([row])
    with pytest.raises(InvalidInput, match=r"gymnasium\.make\('Taxi-v4'\)"):
        Model.from_gymnasium("Taxi-v4")
