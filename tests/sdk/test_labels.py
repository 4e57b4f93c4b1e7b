import random
from collections import namedtuple

import numpy as np
import pytest

from mdpserve.errors import InvalidInput
from mdpserve.files.cells import spreadsheet_safe, without_guard
from mdpserve.labels import Labels, decode, encode, shown

PIECES = ["0", "7", "-", "[", "]", '"', ",", "\\", " ", "é", "a", "true", ".", "\n", "٣", "'", "="]


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(7)))


def random_key(rng, depth=0):
    kind = rng.randrange(4 if depth < 3 else 2)
    if kind < 2:
        return random_text(rng) if kind else rng.randint(-(10**20), 10**20)
    if kind == 2:
        return encode(random_key(rng, depth + 1))
    return tuple(random_key(rng, depth + 1) for _ in range(rng.randrange(3)))


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (7, "7"),
        (-7, "-7"),
        ("7", '"7"'),
        ("007", "007"),
        ("-0", "-0"),
        ("NA", "NA"),
        ('"low"', '"low"'),
        ((3, "gold"), '[3,"gold"]'),
        (((1,), "é"), '[[1],"é"]'),
        ("[1,2]", '"[1,2]"'),
        ("[1, 2]", "[1, 2]"),
        ("[true]", "[true]"),
        ("[1.5]", "[1.5]"),
    ],
)
def test_documented_spellings(key, text):
    assert (encode(key), decode(text)) == (text, key)


def test_encode_and_decode_are_inverses():
    rng = random.Random(0)
    for _ in range(10_000):
        key, text = random_key(rng), random_text(rng)
        assert decode(encode(key)) == key
        assert encode(decode(text)) == text


@pytest.mark.parametrize("text", ["9" * 5000, "[" * 5000, "[" * 40 + "]" * 40, '["\\ud800"]', ""])
def test_awkward_texts_are_strings(text):
    assert decode(text) == text == encode(text)


def test_numpy_scalars_and_named_tuples_are_keys():
    point = namedtuple("point", "x name")(np.int8(3), np.str_("gold"))
    assert encode(point) == '[3,"gold"]'


@pytest.mark.parametrize("key", [1.5, None, [1, 2], b"a", (1, 2.0)])
def test_other_types_are_refused(key):
    with pytest.raises(InvalidInput, match="an integer, a string or a tuple"):
        encode(key)


def test_unlabelled_labels_are_their_indices():
    labels = Labels(10**9)
    assert (labels.texts, labels[-1], labels.text(5), labels[1:3]) == (None, 10**9 - 1, "5", [1, 2])
    assert [labels.find(key) for key in (7, "7", "007", -1, 10**9)] == [7, 7, -1, -1, -1]


def test_finding_is_exact_first_and_then_forgiving():
    labels = Labels(["7", '"7"', '"8"', "9", "café", "nai\u0308ve"])
    keys = [7, "7", 8, "9", "cafe\u0301", "naïve", "Café"]
    assert [labels.find(key) for key in keys] == [0, 1, 2, 3, 4, 5, -1]


def test_labels_equal_their_keys():
    assert Labels(["a", "[1,2]"]) == ["a", (1, 2)]
    assert Labels(2) == (0, 1)
    assert Labels(2) == Labels(["0", "1"]) != Labels(["1", "0"])


def test_shown_text_has_no_control_characters():
    assert shown("\x1b[31mé\n\u202e") == "\\x1b[31mé\\n\\u202e"
    assert len(shown("x" * 1000)) == 80


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "'=1"])
def test_formulas_are_guarded(text):
    assert spreadsheet_safe(text) == f"'{text}"


def test_the_guard_spares_plain_text_and_can_be_undone():
    plain = ["low", "-3", "-1.5e-07", "'tis", "a=b"]
    assert list(map(spreadsheet_safe, plain)) == plain
    rng = random.Random(1)
    for text in (random_text(rng) for _ in range(5000)):
        assert without_guard(spreadsheet_safe(text)) == text
