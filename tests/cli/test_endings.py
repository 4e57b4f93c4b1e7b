"""Exit codes, signals, pipes and the terminal."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deployment import eventually

SOLVE = "solve", "shop.csv", "--discount=0.9"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["solve", "none.csv", "--discount=1"], "there is no file none.csv"),
        (["solve", "shop.csv"], "--discount G, --horizon N or --average"),
        (["solve", "shop.csv", "--discount=2"], "from 0 to 1"),
        (["solve", "shop.csv", "--discount=1"], "unbounded"),
        ([*SOLVE, "--method=magic"], "value_iteration"),
        ([*SOLVE, "--max-iterations=1.5"], "not a whole number"),
        ([*SOLVE, "-o", "no/such/answer.csv"], "there is no folder no/such"),
        ([*SOLVE, "-o", "./shop.csv"], "would overwrite shop.csv"),
        ([*SOLVE, "--horizon=2", "--step=2"], "less than --horizon"),
        ([*SOLVE, "--plot=answer.xyz"], ".png"),
        ([*SOLVE, "--detach", "--publish=x"], "jobs result"),
        (["jobs", "show", "job-1"], "there is no job"),
    ],
)
def test_bad_input(cli, words, cause):
    assert cause in cli.error(*words, code=2)


@pytest.mark.parametrize("words", [[*SOLVE, "--detach"], [*SOLVE, "--publish=x"], ["jobs"]])
def test_what_a_throwaway_stack_cannot_do_is_refused(cli, words):
    assert "needs a server that keeps running" in cli.error(*words, MDPSERVE_SERVER=None)


def test_an_unreachable_server(cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert address in cli.error("--server", address, *SOLVE, code=3)


def test_stopping_short_still_gives_the_answer(cli):
    result = cli(*cli.endless, "--max-iterations=1e1", "--format=json", "--publish=no", code=4)
    assert json.loads(result.stdout)["termination"] == "iteration_limit"
    assert "Stopped short" in result.stderr
    assert "Not published" in result.stderr
    assert "no" not in [policy["name"] for policy in cli.json("policies")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_job_and_shows_its_best_answer(cli, client, number):
    tag = f"signal-{number}"
    process = cli.spawn(*cli.endless, "--format=json", "--tag", tag, preexec_fn=_heed_ctrl_c)
    assert "iteration" in eventually(
        lambda: (s := process.stderr.readline()).count("error ≤") and s
    )
    process.send_signal(number)
    answer, notes = process.communicate()
    assert process.returncode == 130
    assert json.loads(answer)["termination"] == "cancelled"
    assert "Traceback" not in notes
    assert [job.state for job in client.jobs(tags=[tag])] == ["cancelled"]


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it


def test_a_terminal_gets_a_bar_and_stdout_only_the_answer(cli):
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = cli.spawn(*cli.endless, "--format=json", stderr=theirs, env=variables)
    os.close(theirs)
    seen = b""
    while "error ≤".encode() not in seen:
        seen += os.read(ours, 4096)
    process.terminate()
    assert "━".encode() in seen
    assert json.loads(process.communicate()[0])["stopped_short"]
    os.close(ours)


def test_a_closed_pipe_is_quiet(cli):
    reading, writing = os.pipe()
    os.close(reading)
    process = cli.spawn(*SOLVE, stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_with_no_server_it_runs_its_own(cli, monkeypatch):
    monkeypatch.delenv("MDPSERVE_SERVER")
    process = cli.spawn(*SOLVE, "--format=csv")
    answer, _ = process.communicate()
    assert process.returncode == 0
    assert answer.splitlines()[1].startswith("low,order,23.448")


def test_it_needs_only_the_base_install(cli):
    script = """
import sys
sys.modules.update(dict.fromkeys(["celery", "matplotlib", "numba", "pandas", "redis", "scipy"]))
from mdpserve.cli import main
assert not {"polars", "rich"} & sys.modules.keys()
main()
"""
    command = [sys.executable, "-c", script, *SOLVE]
    solved = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "23.4483" in solved.stdout
    refused = subprocess.run([*command, "--plot=p.png"], capture_output=True, text=True)
    assert (refused.returncode, "plots need matplotlib" in refused.stderr) == (2, True)
    assert not Path("p.png").exists()
