import csv
import json
import random

import numpy as np
import pytest

from mdpserve import examples, files
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.model import Model
from tests.sdk.support import episodes, same_outcomes

NAMES = ["007", "7", 7, -3, "NA", 'a,"b";\tc', "x\ny", "=1+1", "'=x", "-", (1, ("é",)), "1.0"]
AWKWARD = Model.from_transitions(
    [(name, name, to, p, 1 / 7, to == 7) for name in NAMES for to, p in [(7, 1 / 3), ("-", 2 / 3)]]
)
RICH = Model.from_transitions(
    [(" a", "go\0", " A", 0.1, 1e-300), (" a", "go\0", " a", 0.9, -2, True)],
    terminal=[" A"],
    start=" a",
    state_rewards={" A": 5},
)
LOG = Experience.from_arrays(
    ["=a", (1, 2), "007"], [0, 1, 0], [0.1, -2, 1 / 3], episode=[1, 1, 2], done=[0, 1, 0]
)
TABLES = ["csv", "tsv", "parquet"]


def saved_and_read(content, path):
    content.save(path)
    return files.read(path)


@pytest.mark.parametrize("suffix", ["npz", "json"])
@pytest.mark.parametrize("content", [AWKWARD, RICH, LOG, examples.gambler(10)])
def test_npz_and_json_lose_nothing(content, suffix, tmp_path):
    assert saved_and_read(content, tmp_path / f"saved.{suffix}").id == content.id


@pytest.mark.parametrize("suffix", TABLES)
@pytest.mark.parametrize("content", [AWKWARD, LOG, examples.gambler(10), examples.grid_world()])
def test_tables_read_back_the_same(content, suffix, tmp_path):
    assert saved_and_read(content, tmp_path / f"saved.{suffix}").id == content.id


def test_a_table_keeps_everything_but_a_custom_order(tmp_path):
    model = Model.from_pairs([1], [0], [[1, 0]], [2], states=["end", "start"])
    assert same_outcomes(saved_and_read(model, tmp_path / "saved.csv"), model)


def test_a_log_survives_as_a_frame():
    assert episodes(Experience.from_frame(LOG.to_frame())) == episodes(LOG)


def test_no_saved_cell_is_a_formula(tmp_path):
    AWKWARD.save(tmp_path / "saved.csv")
    with (tmp_path / "saved.csv").open(newline="", encoding="utf-8") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-3"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (Model.from_transitions([(0, 0, 1, 1, 0)], start=0), "start distribution"),
        (Model.from_transitions([(0, 0, 1, 1, 0)], state_rewards={1: 1}), "state rewards"),
        (Model.from_transitions([("a ", 0, 1, 1, 0)]), "the label 'a '"),
        (Model.from_transitions([("a", 0, "A", 1, 0)], terminal=["A"]), "only in case"),
        (Model.from_transitions([(1, 0, "1.0", 1, 0)]), "3.0, which reads as 3"),
        (Model.from_transitions([("1.0", 0, "2.0", 1, 0)]), "3.0, which reads as 3"),
        (Model.from_pairs([0], [0], [[1]], [0], actions=["1.0", "1.5"]), "3.0, which reads as 3"),
        (Model.from_transitions([("[0, 1]", 0, (0, 1), 1, 0)]), "read as a slip"),
        (Model.from_pairs([0], [0], [[1, 0]], [0]), "terminal state 1"),
        (Experience.from_arrays(["low", "LOW"], [0, 0], [0, 0]), "both 'low' and 'LOW'"),
    ],
)
def test_what_a_table_cannot_hold_is_refused_and_the_old_file_stays(content, message, tmp_path):
    path = tmp_path / "saved.csv"
    path.write_text("old")
    with pytest.raises(InvalidInput, match=message):
        content.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_hand_typed_json(tmp_path):
    path = tmp_path / "model.json"
    row = {"state": "a", "action": "go", "nextState": "b", "reward": 2}
    path.write_text("\ufeff" + json.dumps({"transitions": [row]}), encoding="utf-8")
    assert Model.read(path) == Model.from_transitions([("a", "go", "b", 1, 2)])
    with pytest.raises(InvalidInput, match="this is a model, not a log"):
        Experience.read(path)


def test_hand_typed_steps_may_mix_accents_but_not_spellings(tmp_path):
    def read(*states):
        steps = [{"state": state, "action": "go"} for state in states]
        (tmp_path / "log.json").write_text(json.dumps({"steps": steps}))
        return Experience.read(tmp_path / "log.json")

    assert read("café", "cafe\u0301").states == ["café"]
    with pytest.raises(InvalidInput, match="'low' and ' Low' look like one label"):
        read("low", " Low")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"transitions": [,]}', "line 2, column 17"),
        ("[]", "transitions"),
        ('{"transitions": [{"rewrad": 1}]}', "rewrad"),
        ('{"start": {"a": 1, "a": 0}}', "'a' appears twice"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(5),
)
def test_bad_json_is_explained(text, message, tmp_path):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        Model.read(tmp_path / "model.json")


def header(**fields):
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mdpserve": None}, "not saved by mdpserve"),
        ({"mdpserve": header(version=2)}, "format version 2"),
        ({"mdpserve": header(version=1, kind="model", states=[1])}, "list of labels"),
        ({"probabilities": None}, "lacks the array 'probabilities'"),
        ({"discount": np.ones(1)}, "unknown array"),
        ({"probabilities": np.array([{}], object)}, "allow_pickle"),
    ],
)
def test_a_foreign_archive_is_explained(change, message, tmp_path):
    path = tmp_path / "model.npz"
    RICH.save(path)
    with np.load(path) as archive:
        members = dict(archive) | change
    np.savez(path, **{name: array for name, array in members.items() if array is not None})
    with pytest.raises(InvalidInput, match=message):
        Model.read(path)


def damaged_bytes(data, rng):
    at = rng.randrange(len(data))
    insert = rng.choice([b"", b'"', b",", b"\n", b"-", b"\0", b"9e999", rng.randbytes(1)])
    return data[:at] + insert + data[at + rng.choice([0, 1, len(insert), 20]) :]


def damaged_json(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(
            [None, -1, 10**400, 1e99, "", "AAAA", "\ud800", "NaN", [], [[]], {}, True]
        )
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = damaged_json(value[key], rng)
    return value


def refusals(path, versions):
    """How many of the files are refused. Any error but InvalidInput fails the test."""
    count = 0
    for data in versions:
        path.write_bytes(data)
        try:
            files.read(path)
        except InvalidInput:
            count += 1
    return count


@pytest.mark.parametrize("suffix", ["npz", "json", "csv"])
@pytest.mark.parametrize("content", [AWKWARD, LOG])
def test_damaged_files_raise_only_invalid_input(content, suffix, tmp_path):
    path, rng = tmp_path / f"saved.{suffix}", random.Random(0)
    content.save(path)
    data = path.read_bytes()
    assert refusals(path, (damaged_bytes(data, rng) for _ in range(150))) > 50


@pytest.mark.filterwarnings("ignore:Bool value")
def test_json_of_the_wrong_shape_raises_only_invalid_input(tmp_path):
    path, rng = tmp_path / "saved.json", random.Random(0)
    step = {"state": "a", "action": "go", "next_state": "b", "reward": 1, "terminated": False}
    typed = {
        "transitions": [step],
        "states": ["a", "b"],
        "terminal_states": ["b"],
        "start": {"a": 1},
    }
    texts = [json.dumps(typed), json.dumps({"steps": [step]})]
    for content in RICH, LOG:
        content.save(path)
        texts.append(path.read_text())
    versions = (json.dumps(damaged_json(json.loads(text), rng)).encode() for text in texts * 200)
    assert refusals(path, versions) > 400
