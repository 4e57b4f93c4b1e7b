"""What the side-by-side benchmarks share: their options and their Markdown."""

import argparse
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.peers.process import peer_versions


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peer-python",
        type=Path,
        required=True,
        help="a Python with benchmarks/peers/requirements.txt installed",
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work")
    return parser


def print_setup(peer_python: Path) -> None:
    memory = psutil.virtual_memory().total / 2**30
    ours = ", ".join(f"{name} {version(name)}" for name in ("mdpserve", "numba", "numpy"))
    print(f"Machine: {processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}.")
    print(f"Python {platform.python_version()}, {ours}.")
    print(f"Peers: {peer_versions(peer_python)}.")


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def busy_mark() -> str:
    """A warning for a row. One busy core can slow a threaded solver fivefold, so ratios mislead."""
    busy_cores = sum(psutil.cpu_percent(interval=0.2, percpu=True)) / 100
    return " (machine busy)" if busy_cores > 0.5 else ""


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
