import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import garnet
from mdpserve.arrays import ExperienceArrays, ModelArrays
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.labels import MAX_LABEL_BYTES, Labels
from mdpserve.model import Model
from mdpserve.validation import faults
from tests.sdk.support import outcomes

STATES, ACTIONS = Labels(["depot", "road", "end"]), Labels(["ship", "wait"])
ARRAYS = ModelArrays(
    pair_offsets=np.int32([0, 2, 3, 3]),
    pair_actions=np.int32([0, 1, 1]),
    transition_offsets=np.int32([0, 2, 3, 5]),
    next_states=np.int32([1, 2, 0, 1, 2]),
    probabilities=np.array([0.25, 0.75, 1, 0.5, 0.5]),
    terminated=np.array([False, True, False, False, False]),
    state_rewards=np.array([0.0, 1, 2]),
    pair_rewards=np.array([1.0, 0, 0]),
    transition_rewards=np.array([1.0, 2, 3, 4, 5]),
    start=np.array([0.5, 0.5, 0]),
)
LOG = ExperienceArrays(
    episode_offsets=np.int32([0, 2, 3]),
    states=np.int32([0, 1, 1]),
    actions=np.int32([0, 1, 1]),
    rewards=np.array([1.0, 2, 3]),
    next_states=np.int32([1, 2, -1]),
    terminated=np.array([False, True, False]),
)


@pytest.fixture(params=[2, faults.BLOCK], ids=["many blocks", "one block"])
def _any_block_size(request, monkeypatch):
    monkeypatch.setattr(faults, "BLOCK", request.param)


def model_with(**changes):
    arrays = replace(ARRAYS, **{name: np.asarray(values) for name, values in changes.items()})
    return Model(arrays, STATES, ACTIONS)


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("pair_offsets", [0, 2, 3], "3 entries where 4"),
        ("pair_offsets", [1, 2, 3, 3], "begin with 0"),
        ("pair_offsets", [0, 9, 3, 3], "falls from 9 to 3"),
        ("transition_offsets", [0, 2, 3, 6], "ends with 6"),
        ("transition_offsets", [0, 2, 2, 5], "'depot', action 'wait': .* sum to 0,"),
        ("pair_actions", [1, 0, 1], "'depot', action 'ship' is out of order"),
        ("pair_actions", [1, 1, 1], "'depot', action 'wait' is listed twice"),
        ("pair_actions", [0, 1, 2], "'road': action index 2"),
        ("next_states", [1, 2, 0, 1, -1], "'road', action 'wait': next state index -1"),
        ("next_states", [1, 2, 0, 1, 2**32], "4294967296"),
        ("next_states", [1.0, 2, 0, 1, 2], "float64"),
        ("probabilities", [0.25, 0.75, 1, 0.5, 0.4], "'road', action 'wait': .* sum to 0.9,"),
        ("probabilities", [0.25, 0.75002, 1, 0.5, 0.5], "sum to 1.00002"),
        ("probabilities", [1.2, -0.2, 1, 0.5, 0.5], "'ship', next state 'end': .* -0.2"),
        ("probabilities", [0.25, np.nan, 1, 0.5, 0.5], "nan"),
        ("probabilities", [1e308, 1e308, 1, 0.5, 0.5], "sum to inf"),
        ("probabilities", [0, 0, 1, 0.5, 0.5], "sum to 0,"),
        ("terminated", np.uint8([0, 2, 0, 0, 0]).view(bool), r"terminated\[1\] is 2"),
        ("state_rewards", [0, np.inf, 0], "'road': the reward is inf"),
        ("pair_rewards", [0, 1e308, 0], "'wait': the reward 1e\\+308 would overflow"),
        ("transition_rewards", [0, 0, np.nan, 0, 0], "'depot', action 'wait'.* nan"),
        ("start", [0.5, 0.4, 0], "sum to 0.9"),
        ("start", [1.5, -0.5, 0], "'road': the probability is -0.5"),
    ],
)
def test_a_fault_in_a_model_is_named(field, values, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        model_with(**{field: values})
    assert refusal.value.violations


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (["a", "a"], "two actions have the label 'a'"),
        (["a", ""], "empty label"),
        (["a", "é" * (MAX_LABEL_BYTES // 2 + 1)], "1,026 bytes"),
        (["a", "\ud800"], "valid Unicode"),
        (2**31 - 1, "at most 3 are used"),
    ],
)
def test_a_bad_label_is_named(actions, message):
    with pytest.raises(InvalidInput, match=message):
        Model(ARRAYS, STATES, Labels(actions))


@pytest.mark.usefixtures("_any_block_size")
def test_many_faults_give_ten_violations_and_a_count():
    with pytest.raises(InvalidInput, match="24 more") as refusal:
        Model.from_transitions([(state, "\x1b[2J", 0, 0.5, 0) for state in range(25)])
    assert len(refusal.value.violations) == 10
    assert "\x1b" not in str(refusal.value)


@pytest.mark.usefixtures("_any_block_size")
def test_the_canonical_form():
    arrays = model_with(
        probabilities=[1, 0, 1, 0.5, 0.5], transition_rewards=[1, 9, 3, 4, 4], state_rewards=[0] * 3
    ).arrays
    assert arrays.transition_offsets.tolist() == [0, 1, 2, 4]
    assert arrays.pair_rewards.tolist() == [2, 3, 4]
    assert arrays.transition_rewards is arrays.state_rewards is arrays.terminated is None


def test_the_id_follows_the_content():
    model = Model(ARRAYS, Labels(3), ACTIONS)
    assert model.id == "model-24d79aeba4c0865fb607335230c9a011"  # stored ids must not change
    assert model == Model(ARRAYS, Labels(["0", "1", "2"]), ACTIONS)
    changed = [model_with(**{name: np.ones(3) / 3}) for name in ("state_rewards", "start")]
    others = [Model(ARRAYS, Labels(["1", "0", "2"]), ACTIONS), model_with(), *changed]
    assert len({each.id for each in [model, *others]}) == 5


@pytest.mark.usefixtures("_any_block_size")
def test_normalising_twice_changes_nothing():
    rng = np.random.default_rng(0)
    for width in [1, 2, 3, 7, 50, 300]:
        rows = rng.dirichlet(np.ones(width), width) * rng.uniform(0.999991, 1.000009, (width, 1))
        start = dict(enumerate(rows[0]))
        once = Model.from_pairs(range(width), [0] * width, rows, np.ones(width), start=start)
        assert Model(once.arrays, once.states, once.actions).id == once.id
        assert once.arrays.probabilities.reshape(width, -1).sum(1) == pytest.approx(1, abs=1e-14)


def test_five_place_thirds_are_accepted_and_the_input_is_left_alone():
    given = np.array([0.33333, 0.66666, 1, 0.5, 0.5])
    assert model_with(probabilities=given).arrays.probabilities[0] == pytest.approx(1 / 3, 1e-15)
    assert given[0] == 0.33333


def test_canonical_arrays_are_kept_and_checked_in_little_memory():
    work = garnet(0.2)
    model = Model.from_pairs(work.state, work.action, work.transitions, work.reward)
    tracemalloc.start()
    again = Model(model.arrays, model.states, model.actions)
    assert again.id
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.nbytes / 30
    for name, array in again.named_arrays().items():
        assert array is getattr(model.arrays, name)
        assert array.flags.writeable


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("episode_offsets", [0, 2, 2, 3], "episode 1 has no rows"),
        ("states", [0, 1, 3], "episode 1, step 0: state index 3"),
        ("actions", [0, -1, 1], "action index -1"),
        ("next_states", [1, -2, 0], "next state index -2"),
        ("next_states", [2, 2, 0], "leads to state 'end', but the next step is in state 'road'"),
        ("next_states", [-1, 2, 0], "leads to no logged state"),
        ("terminated", [True, False, False], "is terminated, but the episode goes on"),
        ("rewards", [0, np.nan, 0], "'road', action 'wait'.* nan"),
    ],
)
def test_a_fault_in_a_log_is_named(field, values, message):
    with pytest.raises(InvalidInput, match=message):
        Experience(replace(LOG, **{field: np.array(values)}), STATES, ACTIONS)


def damaged(arrays, rng):
    name = rng.choice(list(vars(arrays)))
    values = getattr(arrays, name).copy()
    match rng.integers(5):
        case 0:
            values = np.resize(values, rng.integers(7))
        case 1:
            raw = values.view(np.uint8)
            raw[rng.integers(len(raw))] = rng.integers(256)
        case 2:
            values = [None, values[:, None], values.astype(str), list(values)][rng.integers(4)]
        case _:
            values[rng.integers(len(values))] = rng.integers(-2, 6)
    return replace(arrays, **{name: values})


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize(("kind", "arrays"), [(Model, ARRAYS), (Experience, LOG)])
def test_damaged_arrays_are_refused_or_sound(kind, arrays):
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(2000):
        try:
            content = kind(damaged(arrays, rng), STATES, ACTIONS)
        except InvalidInput:
            continue
        accepted += 1
        assert kind(content.arrays, content.states, content.actions).id == content.id
        assert content.arrays.next_states.max() < len(STATES)
        assert kind is Experience or all(0 < row[3] <= 1 for row in outcomes(content))
    assert 100 < accepted < 1900


def test_building_a_model_imports_no_heavy_library():
    script = """
import sys, mdpserve.examples, mdpserve.experience, mdpserve.files
mdpserve.examples.grid_world().summary()
print({"polars", "pandas", "scipy", "numba", "gymnasium"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
