"""Runs the examples in the README and the docs: `python` and `sh` blocks, in each page's order."""

import os
import re
import shutil
import subprocess

import pytest

import mdpserve as ms
from tests.deployment import BIN, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, server_address, tmp_path, monkeypatch):
    blocks = BLOCK.findall(page.read_text())
    script = "".join(code for language, code in blocks if language == "sh")
    if "grpcurl" in script and not shutil.which("grpcurl") and not os.environ.get("CI"):
        pytest.skip("needs grpcurl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MDPSERVE_SERVER", server_address)
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    # A stack for each example would take seconds; other tests cover ms.local() itself.
    monkeypatch.setattr(ms, "local", lambda: ms.Client(server_address))
    ran = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
