"""Time a peer's settings, and search them for its fastest right answer."""

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.checks import ACCURACY, Check
from benchmarks.peers import PEERS, Setting
from benchmarks.peers.process import PeerProcess
from benchmarks.problems import Problem

SETTINGS_FILE = Path(__file__).parent / "peers" / "settings.json"
TIME_CAP = 30.0
CUT_OFF = 1.25
"""The search drops a run once it has taken this many times the best of any peer so far."""
COLD_START = 0.05
"""Seconds allowed on top, since the run that is capped is also the warm-up."""
SEARCH_BUDGET = 0.3
TIGHTENINGS = 3


@dataclass(frozen=True)
class Timing:
    """A right answer's time, or else infinity and the fault."""

    seconds: float = math.inf
    fault: str = ""
    setting: Setting | None = None

    def __str__(self) -> str:
        return self.fault or f"{self.seconds:.3g} s"


def judge(seconds: float, error: float, setting: Setting | None = None) -> Timing:
    if error <= ACCURACY:
        return Timing(seconds, setting=setting)
    return Timing(fault=f"wrong by up to {error:.1e}", setting=setting)


def time_setting(
    peer: PeerProcess, setting: Setting, check: Check, cap: float, budget: float
) -> Timing:
    outcome = peer.time(setting, cap, budget)
    if isinstance(outcome, str):
        return Timing(fault=outcome)
    seconds, values = outcome
    return judge(seconds, check(values), setting)


def search(peer: PeerProcess, check: Check, best_rival: float) -> Timing:
    """The peer's best, tightening a setting's tolerance for as long as its answer is wrong."""
    timings: list[Timing] = []
    for setting in peer.settings:
        own_best = min((timing.seconds for timing in timings), default=math.inf)
        cap = min(TIME_CAP, own_best, CUT_OFF * best_rival) + COLD_START
        for _ in range(1 + TIGHTENINGS):
            timing = time_setting(peer, setting, check, cap, SEARCH_BUDGET)
            print(f"  {describe(setting)}: {timing}", file=sys.stderr)
            if not (timing.fault.startswith("wrong") and "tolerance" in setting):
                break
            setting = setting | {"tolerance": float(f"{setting['tolerance'] / 10:g}")}
        timings.append(timing)
    return min(timings, key=lambda timing: timing.seconds)


def describe(setting: Setting) -> str:
    return " ".join(f"{key}={value}" for key, value in setting.items())


def load_settings() -> dict[str, dict[str, Setting | None]]:
    """By problem and then peer. None means that all of its settings were cut off."""
    return json.loads(SETTINGS_FILE.read_text())


def save_settings(problem: str, timings: dict[str, Timing]) -> None:
    saved = load_settings() | {problem: {peer: best.setting for peer, best in timings.items()}}
    lines = [f"  {json.dumps(name)}: {json.dumps(saved[name])}" for name in sorted(saved)]
    SETTINGS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def tune(python: Path, problem: Problem, check: Check) -> dict[str, Timing]:
    """The best of each peer that has the problem's criterion."""
    timings: dict[str, Timing] = {}
    for name in PEERS:
        with PeerProcess(python, name, problem) as peer:
            if peer.settings:
                print(f" {name}", file=sys.stderr)
                best = min((timing.seconds for timing in timings.values()), default=math.inf)
                timings[name] = search(peer, check, best)
    return timings
