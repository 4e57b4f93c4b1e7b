import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from mdpserve.cli import main
from tests.deployment import BIN

SHOP = """state,action,next_state,probability,reward
low,wait,low,1,0
low,order,high,1,-2
high,wait,low,0.5,6
high,wait,high,0.5,4
high,order,high,1,1
"""
# Value iteration needs trillions of sweeps to tell these two apart at the discount below.
ENDLESS = "state,action,next_state,probability,reward\na,stay,a,1,1\nb,stay,b,1,0\n"
ENDLESS_FLAGS = ["--discount=0.99999999999", "--method=value_iteration", "--no-cache"]


class Cli:
    """Runs the command in this process, or with `spawn` as its own."""

    endless = ("solve", "endless.csv", *ENDLESS_FLAGS)

    def __init__(self):
        self.spawned = []

    def __call__(self, *words, code=0, **variables):
        result = CliRunner().invoke(main, list(map(str, words)), env=variables)
        assert result.exit_code == code, result.output
        assert "Traceback" not in result.output
        return result

    def json(self, *words, **options):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self(*words, "--format=json", **options).stdout, parse_constant=refuse)

    def error(self, *words, code=2, **variables):
        result = self(*words, code=code, **variables)
        assert result.stdout == ""
        return result.stderr

    def spawn(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        self.spawned.append(subprocess.Popen([BIN / "mdpserve", *map(str, words)], **options))
        return self.spawned[-1]


@pytest.fixture
def cli(server_address, tmp_path, monkeypatch):
    """In an empty folder but for shop.csv and endless.csv, with the shared server named."""
    for name in [name for name in os.environ if name.startswith("MDPSERVE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MDPSERVE_SERVER", server_address)
    monkeypatch.chdir(tmp_path)
    Path("shop.csv").write_text(SHOP)
    Path("endless.csv").write_text(ENDLESS)
    yield (cli := Cli())
    for process in cli.spawned:
        with process:
            process.terminate()
