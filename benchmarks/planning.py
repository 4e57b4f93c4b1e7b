"""Time mdpserve's planning beside each peer's best setting, checking every answer to 1e-6."""

import math
import sys
from pathlib import Path
from statistics import geometric_mean

import mdpserve as ms
from benchmarks.checks import Check, make_check
from benchmarks.ours import time_ours
from benchmarks.peers import PEERS, Setting
from benchmarks.peers.process import PeerProcess
from benchmarks.problems import PROBLEMS, Builder, Problem
from benchmarks.report import busy_mark, make_parser, print_header, print_row, print_setup
from benchmarks.tuning import (
    CUT_OFF,
    TIME_CAP,
    Timing,
    describe,
    load_settings,
    save_settings,
    time_setting,
    tune,
)

REPEAT_BUDGET = 2.0
OUR_COLUMNS = ["mdpserve", "Ratio", "Call, model stored", "Call with upload"]
COLUMNS = ["Model", "Transitions", *PEERS, "Best peer's setting", *OUR_COLUMNS]
LEGEND = f"""
Ratio is the best peer's time over mdpserve's `compute_seconds`. Peers' times leave out building
the model. "cut off" means that in tuning no setting of that peer was right within {CUT_OFF} times
the best peer's time, and a dash that it lacks the criterion."""


def time_peer(
    python: Path, name: str, setting: Setting | None, problem: Problem, check: Check
) -> Timing:
    if setting is None:
        return Timing(fault="cut off")
    with PeerProcess(python, name, problem) as peer:
        return time_setting(peer, setting, check, TIME_CAP, REPEAT_BUDGET)


def compare(client: ms.Client, python: Path, name: str, problem: Problem) -> float | None:
    """Prints the problem's row and returns its ratio: 0 if we are wrong, None if all peers are."""
    label = name + busy_mark()
    check = make_check(problem)
    peers = {
        peer: time_peer(python, peer, setting, problem, check)
        for peer, setting in load_settings()[name].items()
    }
    best = min(peers.values(), key=lambda timing: timing.seconds)
    ours = time_ours(client, problem, check)
    ratio = best.seconds / ours.compute.seconds if math.isfinite(best.seconds) else None
    print_row(
        [
            label,
            f"{problem.workload.transitions.nnz:,}",
            *(peers.get(peer, "–") for peer in PEERS),
            describe(best.setting or {}),
            ours.compute,
            f"{ratio:.1f}×" if ratio else "none",
            ours.stored_call,
            ours.call_with_upload,
        ]
    )
    return 0 if ours.compute.fault else ratio


def choose(names: list[str]) -> dict[str, dict[str, Builder]]:
    chosen = {
        group: {name: build for name, build in builders.items() if {group, name} & set(names)}
        for group, builders in PROBLEMS.items()
    }
    return {group: builders for group, builders in chosen.items() if builders}


def main() -> None:
    known = [*PROBLEMS, *(name for builders in PROBLEMS.values() for name in builders)]
    parser = make_parser(__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=known, default=known, help="models or groups of them"
    )
    parser.add_argument(
        "--tune", action="store_true", help="first search for each peer's best setting, and save it"
    )
    options = parser.parse_args()
    groups, python = choose(options.models), options.peer_python

    if options.tune:
        for builders in groups.values():
            for name, build in builders.items():
                print(name + busy_mark(), file=sys.stderr)
                problem = build(options.scale)
                save_settings(name, tune(python, problem, make_check(problem)))

    print_setup(python)
    print(LEGEND)
    all_right = True
    with ms.local() as client:
        for group, builders in groups.items():
            print_header(f"Planning: {group}, scale {options.scale:g}", COLUMNS)
            ratios = [
                compare(client, python, name, build(options.scale))
                for name, build in builders.items()
            ]
            all_right &= 0 not in ratios
            if counted := [ratio for ratio in ratios if ratio]:
                mean, worst = geometric_mean(counted), min(counted)
                print(f"\nGeometric mean of {len(counted)}: {mean:.1f}×. Worst: {worst:.1f}×.")
    if not all_right:
        sys.exit("mdpserve gave a wrong answer.")


if __name__ == "__main__":
    main()
