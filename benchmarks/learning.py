"""Steps per second of Q-learning and SARSA, beside mdplib's C++. Both learn on one core."""

import sys
from pathlib import Path
from statistics import geometric_mean

import mdpserve as ms
from benchmarks.ours import RUNS, as_model
from benchmarks.peers.process import PeerProcess
from benchmarks.problems import Problem
from benchmarks.report import busy_mark, make_parser, print_header, print_row, print_setup
from benchmarks.tuning import TIME_CAP
from benchmarks.workloads import garnet

STEPS = {100: 20_000_000, 2000: 20_000_000, 100_000: 5_000_000}
"""By number of states."""
MDPLIB_METHODS = {"q_learning": "qlearning", "sarsa": "sarsa"}
GARNET_STATES = 200_000
REPEAT_BUDGET = 2.0


def peer_rate(peer: PeerProcess, method: str, steps: int) -> float:
    """Less a run of one step, which is the time that it takes to copy the model in."""

    def seconds(steps: int) -> float:
        setting = {"method": MDPLIB_METHODS[method], "steps": steps}
        outcome = peer.time(setting, TIME_CAP, REPEAT_BUDGET)
        if isinstance(outcome, str):
            sys.exit(f"mdplib's {method}: {outcome}")
        return outcome[0]

    return steps / (seconds(steps) - seconds(1))


def our_rate(
    client: ms.Client, model: ms.StoredModel, discount: float, method: str, steps: int
) -> float:
    solutions = (
        client.learn(model, method=method, steps=steps, seed=1, discount=discount, cache=False)
        for _ in range(RUNS)
    )
    return steps / min(solution.learning.seconds for solution in solutions)


def compare(client: ms.Client, python: Path, states: int, steps: int) -> list[float]:
    """Prints a row for each method, and returns their ratios."""
    workload, ratios = garnet(states / GARNET_STATES), []
    stored = client.upload(as_model(workload))
    with PeerProcess(python, "mdplib", Problem(workload, "discounted")) as peer:
        for method in MDPLIB_METHODS:
            label = method + busy_mark()
            theirs = peer_rate(peer, method, steps)
            ours = our_rate(client, stored, workload.discount, method, steps)
            ratios.append(ours / theirs)
            rates = [f"{rate / 1e6:.3g}" for rate in (theirs, ours)]
            print_row([f"{workload.states:,}", label, f"{steps:,}", *rates, f"{ratios[-1]:.1f}×"])
    client.delete(stored)
    return ratios


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--states", nargs="+", type=int, choices=STEPS, default=list(STEPS))
    options = parser.parse_args()
    print_setup(options.peer_python)
    print_header(
        "Learning on garnet, in millions of steps a second",
        ["States", "Method", "Steps", "mdplib", "mdpserve", "Ratio"],
    )
    ratios = []
    with ms.local() as client:
        for states in options.states:
            steps = int(STEPS[states] * options.scale)
            ratios += compare(client, options.peer_python, states, steps)
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}×. Worst: {min(ratios):.1f}×.")


if __name__ == "__main__":
    main()
