"""Runs in the peers' environment: loads one problem into one peer, then times settings on request.

Requests and replies are pickled over stdin and stdout; `process.PeerProcess` is the other end.
"""

import importlib
import multiprocessing
import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.peers.stopwatch import Stopwatch

MEMORY_CAP = 12 * 2**30
MOST_RUNS = 5

Solve = Callable[[Stopwatch], np.ndarray]


def time_runs(solve: Solve, cap: float, budget: float, replies: Connection) -> None:
    """The first run warms up. It stands alone only if it used up the budget for repeating."""
    stopwatch, times = Stopwatch(cap), list[float]()
    while len(times) < MOST_RUNS and sum(times) < budget:
        values = solve(stopwatch)
        times.append(stopwatch.seconds)
        stopwatch = Stopwatch()
    replies.send((min(times), values))


def trial(solve: Solve, cap: float, budget: float) -> tuple[float, np.ndarray] | str:
    """The best time and the answer, or why there is none. Forked, so the model outlives a kill."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=time_runs, args=(solve, cap, budget, sender)
    )
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        return f"over {cap:.2g} s" if child.exitcode == -signal.SIGALRM else "failed"
    finally:
        child.join()


def main(name: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Some peers print as they work.

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    peer = importlib.import_module(f"benchmarks.peers.{name}")
    problem, model = pickle.load(sys.stdin.buffer), None
    reply(peer.settings(problem))
    while sys.stdin.buffer.peek():
        setting, cap, budget = pickle.load(sys.stdin.buffer)
        model = model or peer.load(problem)
        reply(trial(partial(peer.solve, problem, model, setting), cap, budget))


if __name__ == "__main__":
    main(sys.argv[1])
