"""Model files as people save them."""

import gzip

import pytest

from mdpserve import files
from mdpserve.errors import InvalidInput
from mdpserve.model import Model
from tests.reference import CASE_NAMES, expected, model_file
from tests.sdk.support import outcomes

HEADER = "state,action,next_state,probability,reward\n"
BODY = "café,go,café,0.8,-1250.5\ncafé,go,home,0.2,3\nhome,rest,café,1,0\n"
CLEAN = HEADER + BODY
MODEL = Model.from_transitions(
    [
        ("café", "go", "café", 0.8, -1250.5),
        ("café", "go", "home", 0.2, 3),
        ("home", "rest", "café", 1, 0),
    ]
)


def each_line(change, separator=","):
    return "".join(separator.join(change(line.split(","))) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped": CLEAN.replace(",", ";").replace(".", ",").replace("1250,5", "1.250,50 €"),
    "tabs": CLEAN.replace(",", "\t"),
    "title": 'sep=,\n"Our state, action plan" 5"\n,,,,\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "stray spaces": each_line(lambda cells: [f" {cell}\u00a0" for cell in cells]),
    "quoted": each_line(lambda cells: [f'"{cell}"' for cell in cells]),
    "spaced quotes": each_line(lambda cells: [f'"{cell}" ' for cell in cells], ", "),
    "words": "State,ACTION,Next State,Probability (%),Reward ($)\n" + BODY,
    "symbols": "s,a,s',p,r\n" + BODY,
    "craam": '"idstatefrom","idaction","idstateto","probability","reward"\n' + BODY,
    "reordered": each_line(reversed),
    "added": each_line(lambda cells: [*cells[:2], '5" pipe', *cells[2:], '"a,\tb"']),
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "index": "," + HEADER + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.split())),
    "fractions": CLEAN.replace("0.8", "80%").replace("0.2", "1/5"),
    "accounts": CLEAN.replace("-1250.5", '"($1,250.50)"'),
    "minus sign": CLEAN.replace("-", "−"),
    "accents": CLEAN.replace("é", "e\u0301", 2),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="model [1].csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return files.read(path, **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_files_model(form, read):
    assert read(FORMS[form]) == MODEL


def test_compressed_text(read):
    assert read(gzip.compress(CLEAN.encode()), "model.CSV.gz") == MODEL


@pytest.mark.parametrize("name", CASE_NAMES)
def test_published_cases(name):
    model = Model.read(model_file(name))
    assert len(outcomes(model)) == len(model_file(name).read_text().splitlines()) - 1
    assert set(expected(name).get("utilities", ())) <= set(model.states)


def test_labels_are_text(read):
    model = read(HEADER + '007,null,7,1,0\n7,1e3,NA,1,0\nNA,true,"[1,""a""]",1,0\n')
    assert model.states == ["007", 7, "NA", (1, "a")]
    assert model.actions == ["null", "1e3", "true"]


@pytest.mark.parametrize("form", ["{:.1f}", "{:.18e}"])
def test_whole_floats_are_integers(form, read):
    rows = [(0, -1, 12, 1, 5), (12, 0, 0, 1, 7)]
    model = read(HEADER + "".join(",".join(map(form.format, row)) + "\n" for row in rows))
    assert model == Model.from_transitions(rows)
    assert model.states.find(form.format(12)) == 1


def test_whole_floats_among_other_labels_are_text(read):
    model = read(HEADER + "0.0,1.0,1.0,1,0\n1.0,1.5,end,1,0\n")
    assert (model.states, model.actions) == (["0.0", "1.0", "end"], ["1.0", "1.5"])


@pytest.mark.parametrize("brackets", ["()", "[]"])
def test_a_tuple_spaced_in_two_ways_is_a_slip(brackets, read):
    text = HEADER + '"(0, 1)",go,"(0, 1)",1,1\n"(0,1)",stay,"(0, 1)",1,1\n'
    text = text.translate(str.maketrans("()", brackets))
    with pytest.raises(InvalidInput, match=r"line 3, column 'state': .*0,1.* looks like .*0, 1"):
        read(text)
    assert len(read(text.replace("0,1", "0,2")).states) == 2


def test_a_terminated_column(read):
    model = read("state,action,next_state,p,reward,done\n0,go,0,0.5,1,\n0,go,,0.5,2,TRUE\n")
    assert outcomes(model) == [(0, "go", 0, 0.5, 1, False), (0, "go", 0, 0.5, 2, True)]


@pytest.mark.parametrize(
    ("cells", "decimal", "rewards"),
    [
        (["1,200", "0,5"], None, [1.2, 0.5]),
        (["1,200", "0.5"], None, [1200, 0.5]),
        (["1.200", "0.5"], None, [1.2, 0.5]),
        (["1.200", "2.000,5"], None, [1200, 2000.5]),
        (["1,200", "1"], ",", [1.2, 1]),
        (["1.200", "1"], ",", [1200, 1]),
        (["1,200", "1"], ".", [1200, 1]),
        (["1 200,5", "12,5 %"], None, [1200.5, 0.125]),
        (["1,200", "1"], None, None),
        (["1.200", "1"], None, None),
        (["1.200", "0,5"], None, None),
    ],
)
def test_the_decimal_mark_is_shown_or_stated_but_never_guessed(cells, decimal, rewards, read):
    text = HEADER.replace(",", ";") + "".join(f"a;{i};a;1;{c}\n" for i, c in enumerate(cells))
    if rewards is None:
        with pytest.raises(InvalidInput, match=r"line 2 .*'reward'.* decimals or thousands"):
            read(text)
    else:
        assert read(text, decimal=decimal).arrays.pair_rewards.tolist() == rewards


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "no rows"),
        (BODY, "no line names the columns"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("reward", "cost"), "name their column as reward and minimize"),
        (CLEAN.replace("probability", "weight"), "neither a model's probability nor"),
        (CLEAN.replace("reward", "reward,Reward"), "columns 5 .* and 6 .* could each be"),
        (
            "Title\n\n" + CLEAN.replace("0.2", "n/a"),
            "line 5 .*'probability': 'n/a' is not a number",
        ),
        (HEADER + '\n"a\nb",go,c,1,0\nc,go,c,1,\n', "line 5 .*'reward': the cell is empty"),
        (CLEAN.replace("0.8", "80"), "line 2 .* '80' is not a probability"),
        (CLEAN.replace("0.8", "4/0"), "'4/0' is not a number"),
        (CLEAN.replace("0.2", "0.1"), "line 2 .*'café', action 'go'.* sum to 0.9,"),
        (CLEAN.replace("0.2", "0,2"), "line 3 has more cells"),
        (CLEAN + "Total,,,2,-1247.5\n", "line 5, column 'action': .* a total"),
        (CLEAN.replace("home,0.2", ",0.2"), "line 3, column 'next_state'"),
        (CLEAN.replace(",3", ',3,"note'), "line 3: a cell opens with a quote"),
        (CLEAN.replace(",3", ",\x1b[2J"), r"'\\x1b\[2J' is not a number"),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_cause(content, message, read):
    with pytest.raises(InvalidInput, match=rf"model \[1\]\.csv: .*{message}"):
        read(content)


def test_options_that_cannot_apply_are_refused(read, tmp_path):
    with pytest.raises(InvalidInput, match="no column is named 'profit'"):
        read(CLEAN, reward="profit")
    with pytest.raises(InvalidInput, match="'rewrad' is not a column's role"):
        read(CLEAN, rewrad="reward")
    with pytest.raises(InvalidInput, match="the options are for tables"):
        read("{}", "model.json", start="a")
    with pytest.raises(InvalidInput, match="save the sheet as CSV"):
        read(b"PK", "model.xlsx")
    with pytest.raises(InvalidInput, match=r"absent\.csv: No such file"):
        Model.read(tmp_path / "absent.csv")
