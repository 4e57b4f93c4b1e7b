"""The package as users get it, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.deployment import ROOT
from tests.reference import expected, model_file


def run(*command, **options):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(command, capture_output=True, text=True, env=variables, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def installed(folder, *arguments):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", *arguments)
    shutil.copy(model_file("mdptoolbox_forest"), folder)
    return python


def assert_solves(folder, *arguments):
    command = "venv/bin/mdpserve", "solve", "model.csv", "--discount", "0.9", "--format", "json"
    answer = json.loads(run(*command, *arguments, cwd=folder))
    assert answer["utilities"] == pytest.approx(expected("mdptoolbox_forest")["utilities"])


def test_the_base_wheel_solves_against_a_server(tmp_path, server_address):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    python = installed(tmp_path, wheel)
    absent = (
        "import importlib.util as u; print([u.find_spec(n) for n in 'celery redis numba'.split()])"
    )
    assert run(python, "-c", absent).strip() == "[None, None, None]"
    assert_solves(tmp_path, "--server", server_address)
    for command in "mdpserve-server", "mdpserve-worker --redis unix:///none":
        ran = subprocess.run(f"venv/bin/{command}".split(), cwd=tmp_path, capture_output=True)
        assert b"`service` extra" in ran.stderr


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_installation_from_git_runs_the_whole_stack(tmp_path):
    url = f"git+file://localhost{ROOT}"  # pip before 24.1 refuses one with no host
    python = installed(tmp_path, "--no-deps", f"mdpserve[service] @ {url}")
    # Borrow this environment's libraries, to save minutes. Its own .pth files are not followed.
    own = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (own / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(python, "-c", "import mdpserve_worker as w; print(w.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(own)
    assert_solves(tmp_path)
