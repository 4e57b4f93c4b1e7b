import csv
import dataclasses
import io
import json
from pathlib import Path

import polars as pl
import pytest

import mdpserve as ms
from mdpserve.cli import main
from mdpserve.cli.settings import MEANINGS
from tests.reference import expected, model_file

SOLVE = "solve", "shop.csv", "--discount=0.9"
EVALUATE = "evaluate", "shop.csv", "--discount=0.9"
HEADER = "state,action,next_state,probability,reward\n"
# U(high) = 5 + 0.45 (U(low) + U(high)), and U(low) = -2 + 0.9 U(high).
BEST = {"low": -2 + 0.9 * 4.1 / 0.145, "high": 4.1 / 0.145}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_table_shows_arrows_the_bound_and_the_inferred_terminals(cli):
    result = cli("solve", model_file("aima_4x3_4e"), "--discount", 1)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "x1y1 up 0.745308" in lines
    top = lines.index("3 → 0.8516 → 0.9078 → 0.9578 ■ 0.0000")
    assert lines[top + 2] == "1 ↑ 0.7453 ← 0.6953 ← 0.6514 ← 0.4279"
    assert "Each utility is within" in result.stdout
    assert "terminal, having no actions: 'x4y3', 'x4y2'" in result.stderr


def test_json_and_csv_hold_the_very_numbers(cli, client):
    solution = client.solve(ms.Model.read("shop.csv"), discount=0.9)
    exact = dict(zip(solution.states, solution.utilities.tolist(), strict=True))
    document = cli.json(*SOLVE)
    assert document["utilities"] == exact == pytest.approx(BEST)
    assert document["policy"] == {"low": "order", "high": "wait"}
    assert document["q_table"]["high"] == solution.q("high")
    assert (document["converged"], document["error_bound"]) == (True, solution.error_bound)
    rows = rows_of(cli(*SOLVE, "--format=csv").stdout)
    assert {row["state"]: float(row["utility"]) for row in rows} == exact


def test_a_files_name_gives_its_format(cli):
    assert cli(*SOLVE, "-o", "answer.json").stdout == ""
    assert json.loads(Path("answer.json").read_text())["policy"]["low"] == "order"


@pytest.mark.parametrize("name", ["a.tsv", "a.parquet"])
def test_tsv_and_parquet(cli, name):
    def written(*words):
        cli(*words, "-o", name)
        return pl.read_csv(name, separator="\t") if name == "a.tsv" else pl.read_parquet(name)

    assert dict(written(*SOLVE)["state", "utility"].rows()) == pytest.approx(BEST)
    assert written("check", "shop.csv")["states"].item() == 2
    assert written("simulate", *SOLVE[1:], "--policy=uniform")["episodes"].item() == 1000
    assert written("jobs", "--limit=1")["state"].item() == "succeeded"


def test_a_data_file_that_cannot_be_written_is_refused_before_the_job(cli):
    assert "cannot write .xlsx files" in cli.error(*cli.endless, "-o", "a.xlsx")


def test_an_endless_timeout(cli):
    assert cli.json(*SOLVE, "--timeout=inf", "--no-cache")["utilities"] == pytest.approx(BEST)


def test_unused_columns_are_named(cli):
    Path("m.csv").write_text(HEADER.replace("\n", ",note\n") + "a,go,a,1,1,x\n")
    for words in ["check"], ["solve", "--discount=0.5"]:
        assert "Columns not used: 'note'." in cli(*words, "m.csv").stderr
    assert "not used" not in cli(*SOLVE).stderr


def test_a_table_taken_for_the_wrong_kind_says_how_to_read_it(cli):
    Path("m.csv").write_text("state,action,next_state,reward\na,go,a,1\n")
    words = "solve", "m.csv", "--discount=0.5"
    assert "--probability-column none" in cli.error(*words)
    assert cli.json(*words, "--probability-column=none")["utilities"] == pytest.approx({"a": 2})
    Path("l.csv").write_text("step,state,action,reward,next_state,prob\n0,a,go,1,a,0.3\n")
    words = "learn", "l.csv", "--discount=0.5"
    assert "if it is a log, give --episode-column none" in cli.error(*words)
    assert cli.json(*words, "--episode-column=none")["utilities"] == pytest.approx({"a": 2})


@pytest.mark.parametrize("other", ["2.0", "1.5"])
def test_a_policy_of_whole_floats_fits_its_model(cli, other):
    Path("m.csv").write_text(f"{HEADER}0.0,1.0,0.0,1,1\n0.0,{other},0.0,1,3\n")
    Path("p.csv").write_text("state,action\n0.0,1.0\n")
    answer = cli.json("evaluate", "m.csv", "--discount=0.5", "--policy=p.csv")
    assert answer["utilities"] == pytest.approx({"0": 2})


def test_infinite_utilities_are_strict_json(cli):
    Path("trap.csv").write_text(f"{HEADER}a,in,trap,1,0\na,out,end,1,1\ntrap,stay,trap,1,-1\n")
    document = cli.json("solve", "trap.csv", "--discount=1")
    assert document["utilities"] == {"a": 1, "trap": "-Infinity", "end": 0}
    assert document["q_table"]["a"]["in"] == "-Infinity"
    assert "-inf" in cli("solve", "trap.csv", "--discount=1").stdout


def test_a_long_table_is_shortened_on_screen_but_not_in_a_file(cli):
    words = "solve", model_file("sutton_gambler"), "--discount=1"
    assert "Showing 30 of 101 rows" in cli(*words).stdout
    cli(*words, "-o", "all.txt")
    assert Path("all.txt").read_text().count("capital") == 101


def test_horizon_and_average(cli):
    by_step = cli.json("solve", "shop.csv", "--horizon=2", "--final-rewards=low=100")
    assert by_step["utilities"] == [
        {"low": 100, "high": 82.5},
        {"low": 100, "high": 55},
        {"low": 100, "high": 0},
    ]
    assert len(by_step["policy"]) == len(by_step["q_table"]) == 2
    assert cli.json("solve", "shop.csv", "--average")["gains"]["low"] == pytest.approx(8 / 3)


def test_the_uniform_policy_shows_all_its_arrows(cli):
    words = "evaluate", model_file("sutton_4x4"), "--discount=1", "--policy=uniform"
    assert "↑→↓← -22.0000" in cli(*words).stdout


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        (None, "low=order, high=wait"),
        (None, '{"low": "order", "high": {"wait": 1}}'),
        ("p.json", '{"low": "order", "high": "wait"}'),
        ("p.csv", "My policy\nState;Action\nlow;order\n\nhigh;wait\n"),
        ("p.csv", "state,action,probability\nlow,order,100%\nhigh,wait,1\nhigh,order,0\n"),
    ],
)
def test_forms_of_a_policy(cli, name, policy):
    if name:
        Path(name).write_text(policy)
    assert cli.json(*EVALUATE, "--policy", name or policy)["utilities"] == pytest.approx(BEST)


@pytest.mark.parametrize(
    "saving",
    [["-o", "s.json"], ["-o", "s.csv"], ["--q", "-o", "s.csv"], ["-o", "s.tsv"], ["-o", "s.pq"]],
)
@pytest.mark.parametrize(
    "task",
    [
        ["solve", "--discount=0.9"],
        ["solve", "--horizon=3"],
        ["evaluate", "--discount=0.9", "--policy=uniform"],
    ],
)
def test_a_saved_answer_is_a_policy(cli, task, saving):
    cli("example", "grid_world", "-o", "grid.csv")
    cli(*task, "grid.csv", *saving)
    again = cli.json("evaluate", "grid.csv", task[1], "--policy", saving[-1])
    first = cli.json(*task, "grid.csv")
    steps = (lambda each: each) if first["horizon"] else (lambda each: [each])
    assert steps(again["utilities"]) == list(map(pytest.approx, steps(first["utilities"])))


@pytest.mark.parametrize("saved", ["s.json", "s.csv", None])
def test_an_earlier_answer_gives_utilities(cli, saved):
    earlier = saved or cli.json(*SOLVE)["id"]
    cli(*SOLVE, "-o", saved or "-")
    backup = cli.json(*SOLVE, "--horizon=1", "--final-rewards", earlier)
    assert backup["utilities"][0] == pytest.approx(BEST)
    slow = *SOLVE, "--method=value-iteration", "--no-cache"
    assert cli.json(*slow, "--warm-start", earlier)["iterations"] < cli.json(*slow)["iterations"]


def test_an_inline_warm_start_is_a_policy_or_utilities(cli):
    def iterations(start):
        words = "--method=policy_iteration", "--no-cache", f"--warm-start={start}"
        return cli.json(*SOLVE, *words)["iterations"]

    assert iterations("low=order,high=wait") < iterations("low=wait,high=order")
    assert iterations("low=23.4,high=28.3") < iterations("low=99.5,high=0")


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("missing.csv", "there is no file 'missing.csv'"),
        ("low=order,high", "'high' is not of the form STATE=VALUE"),
        ("low=order,low=wait", "gives 'low' twice"),
        ("low=fly,high=wait", "'fly' in state 'low'"),
        ('{"low": ', "not valid JSON"),
        ("twice.csv", "line 3 gives state 'low' again"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(cli, policy, cause):
    Path("twice.csv").write_text("state,action\nlow,wait\nlow,order\nhigh,wait\n")
    assert cause in cli.error(*EVALUATE, "--policy", policy)


def test_named_columns_terminals_and_start(cli):
    Path("m.csv").write_text("x,y,do,next_x,next_y,p,gain\n0,0,go,0,1,1,2\n0,1,go,1,1,1,3\n")
    words = ["solve", "m.csv", "--discount=1", "--state-column=x", "--state-column=y"]
    words += ["--action-column=do"]
    assert "--reward-column NAME" in cli.error(*words)
    words += ["--reward-column=gain", "--start=[0,0]=0.5,[0, 1]=0.5"]
    document = cli.json(*words, "--terminal=[1,1]", "--state-rewards=[1,1]=10")
    assert document["start_utility"] == 14
    assert "not a state" in cli.error(*words, "--terminal=[1,1],[7,7]")


def test_a_stored_model_stands_for_a_file(cli, client):
    stored = client.upload(ms.Model.read("shop.csv"))
    assert cli.json("solve", stored.id, "--discount=0.9")["utilities"] == pytest.approx(BEST)


def test_variables_stand_for_flags_which_override_them(cli):
    variables = {"MDPSERVE_DISCOUNT": "0", "MDPSERVE_MINIMIZE": "1"}
    assert cli.json("solve", "shop.csv", **variables)["utilities"] == {"low": -2, "high": 1}
    assert cli.json(*SOLVE, **variables)["discount"] == 0.9


@pytest.mark.parametrize("task", [ms.Solve, ms.Evaluate, ms.Learn, ms.Simulate])
def test_every_option_of_a_task_has_a_flag_with_help(task):
    names = {field.name for field in dataclasses.fields(task)} - {"source", "record"}
    assert names <= {param.name for param in main.commands[task.kind].params}
    assert names <= MEANINGS.keys()


def test_check_summarises_and_converts(cli):
    summary = cli.json("check", model_file("aima_4x3_4e"), "--save", "world.npz")
    assert (summary["states"], summary["terminal_examples"]) == (11, ["x4y3", "x4y2"])
    solved = cli.json("solve", "world.npz", "--discount=1")
    assert solved["utilities"] == pytest.approx(expected("aima_4x3_4e")["utilities"])
    Path("bad.csv").write_text(f"{HEADER}a,go,b,0.7,1\n")
    assert "line 2 (state 'a', action 'go')" in cli.error("check", "bad.csv")


def test_examples(cli):
    assert "gambler  goal=100" in cli("example").stdout
    Path("g.csv").write_text(cli("example", "gambler", "goal=8", "heads=0.25").stdout)
    assert cli.json("solve", "g.csv", "--discount=1")["utilities"]["4"] == pytest.approx(0.25)
    assert "it has goal, heads" in cli.error("example", "gambler", "gaol=8")
    assert "give numbers" in cli.error("example", "gambler", "goal=lots")
