"""The demo, and the clients in other languages, against a real server."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deployment import ROOT

DEBIAN_GO_LIBRARIES = Path("/usr/share/gocode")
# U(good) = 10 + 0.9 (0.7 U(good) + 0.3 U(worn)), and U(worn) = -2 + 0.9 U(good).
GOOD = 9.46 / 0.127


def need(*tools, in_ci=True):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        give_up = pytest.fail if in_ci and os.environ.get("CI") == "true" else pytest.skip
        give_up(f"not on PATH: {', '.join(missing)}")


def run(*command, folder=None, **variables):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def examples(tmp_path, server_address, monkeypatch):
    """A copy that has the proto beside it, and nothing else of the project."""
    monkeypatch.setenv("MDPSERVE_SERVER", server_address)
    shutil.copytree(ROOT / "proto", tmp_path / "proto")
    built = shutil.ignore_patterns("node_modules", "mdpservev1")
    return shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=built)


def check_transcript(printed):
    lines = printed.splitlines()
    assert lines[0] == f"solved: good -> run, worth {GOOD:.4f}"
    assert lines[-3:] == [
        "learning: JOB_STATE_SUCCEEDED, 20000000 steps",
        "served: good -> run",
        "served: worn -> service",
    ]


def test_the_demo():
    words = run(sys.executable, ROOT / "examples/demo.py").split()
    assert "1 ↑ 0.7453 ← 0.6953 ← 0.6514 ← 0.4279" in " ".join(words)


def test_grpcurl(examples):
    need("grpcurl")
    solving, rest = run(examples / "grpcurl/client.sh").removeprefix("Solving").split("Learning")
    learning, serving = rest.split("Serving")
    assert json.loads(solving)["solution"]["answers"][0]["utility"] == pytest.approx(GOOD)
    assert "JOB_STATE_SUCCEEDED" in learning
    assert [a["action"] for a in json.loads(serving)["policies"][0]["answers"]] == [
        "run",
        "service",
    ]


def test_node(examples):
    need("node", "npm")
    run("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", folder=examples / "node")
    check_transcript(run("node", "client.js", folder=examples / "node"))


def test_go(examples, tmp_path):
    """Built on Debian's packaged libraries, so that it needs no module proxy."""
    need("go", "protoc", "protoc-gen-go", "protoc-gen-go-grpc", in_ci=False)
    needed = {
        "golang-google-grpc-dev": "google.golang.org/grpc",
        "golang-github-golang-protobuf-1-5-dev": "github.com/golang/protobuf/proto/registry.go",
    }
    for package, path in needed.items():
        if not (DEBIAN_GO_LIBRARIES / "src" / path).exists():
            pytest.skip(f"Debian's {package} is not installed")
    folder = examples / "go"
    run(folder / "generate.sh")
    shutil.copytree(folder / "mdpservev1", tmp_path / "src/example.com/mdpclient/mdpservev1")
    gopath = f"{tmp_path}{os.pathsep}{DEBIAN_GO_LIBRARIES}"
    check_transcript(
        run(
            "go", "run", "main.go", folder=folder, GO111MODULE="off", GOPATH=gopath, CGO_ENABLED="0"
        )
    )


def solve_by_hand(address, probability):
    need("grpcurl")
    request = """{"task": {"criterion": {"discount": 1}, "model": {"transitions": [
        {"state": "home", "action": "walk", "next_state": "work", "reward": 2, "probability": P}
    ]}}}""".replace("P}", f"{probability}}}")
    command = ["grpcurl", "-plaintext", "-d", request, address, "mdpserve.v1.MdpService/Solve"]
    return subprocess.run(command, capture_output=True, text=True)


def test_hand_typed_json_gets_a_labelled_answer(server_address):
    home, work = json.loads(solve_by_hand(server_address, 1).stdout)["solution"]["answers"]
    assert (home["state"], home["action"], home["utility"]) == ("home", "walk", 2)
    assert (work["state"], work["kind"]) == ("work", "ANSWER_KIND_TERMINAL")


def test_a_bad_model_is_refused_by_state_action_and_number(server_address):
    refusal = solve_by_hand(server_address, 0.85).stderr
    assert "Code: InvalidArgument" in refusal
    (message,) = (line for line in refusal.splitlines() if "Message:" in line)
    assert all(part in message for part in ("'home'", "'walk'", "0.85"))
    assert "google.rpc.BadRequest" in refusal
