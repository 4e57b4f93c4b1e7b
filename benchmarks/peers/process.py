"""A peer in a subprocess, holding one problem."""

import pickle
import subprocess
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks.peers import PEERS, Setting
from benchmarks.problems import Problem

ROOT = Path(__file__).parents[2]


class PeerProcess:
    def __init__(self, python: Path, name: str, problem: Problem) -> None:
        self._process = subprocess.Popen(
            [python.absolute(), "-m", "benchmarks.peers.host", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=ROOT,
        )
        self.settings: list[Setting] = self._ask(problem)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._process.communicate()

    def time(self, setting: Setting, cap: float, budget: float) -> tuple[float, np.ndarray] | str:
        """The best time in `budget` seconds of repeats and the answer, or why there is none."""
        try:
            return self._ask((setting, cap, budget))
        except (EOFError, BrokenPipeError):
            return "failed"

    def _ask(self, request: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        pickle.dump(request, requests)
        requests.flush()
        return pickle.load(replies)


def peer_versions(python: Path) -> str:
    script = f"from importlib.metadata import version; print(*map(version, {PEERS}))"
    versions = subprocess.check_output([python, "-c", script], text=True).split()
    return ", ".join(f"{name} {version}" for name, version in zip(PEERS, versions, strict=True))
