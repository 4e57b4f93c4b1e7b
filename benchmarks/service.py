"""What the service adds: small calls, large models and start-up, through each interface."""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

import mdpserve as ms
from benchmarks.ours import as_model
from benchmarks.workloads import dense, garnet, maze
from mdpserve.v1 import service_pb2 as api
from mdpserve.v1.service_pb2_grpc import MdpServiceStub

CLI = Path(sys.executable).parent / "mdpserve"


def seconds(call: Callable[[], object], repeats: int = 1) -> list[float]:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return times


def table(*rows: tuple[object, ...]) -> None:
    head, *body = rows
    for row in head, ("---",) * len(head), *body:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def calls_per_second(call: Callable[[], object], threads: int = 16, duration: float = 2) -> float:
    end = time.perf_counter() + duration

    def count(_: int) -> int:
        done = 0
        while time.perf_counter() < end:
            call()
            done += 1
        return done

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(count, range(threads))) / duration


def small_calls(client: ms.Client) -> None:
    model, large = as_model(garnet(25 / 200_000)), as_model(garnet())
    client.publish("small", client.solve(model, discount=0.99))
    client.publish("large", client.solve(large, discount=0.99))
    channel = grpc.insecure_channel(client.address)
    health, raw = health_pb2_grpc.HealthStub(channel), MdpServiceStub(channel)
    task: Any = {"model_id": model.id, "criterion": {"discount": 0.99}}
    query = api.QueryPoliciesRequest(queries=[{"name": "small", "states": ["3"]}])
    cached = api.SolveRequest(task=task)
    fresh = api.SolveRequest(task=task, options={"skip_cache": True})
    calls: dict[str, Callable[[], object]] = {
        "health check": lambda: health.Check(health_pb2.HealthCheckRequest()),
        "SDK: query, 25 states": lambda: client.published("small").action(3),
        "SDK: query, 200,000 states": lambda: client.published("large").action(123_456),
        "SDK: cached solve": lambda: client.solve(model, discount=0.99),
        "SDK: fresh solve": lambda: client.solve(model, discount=0.99, cache=False),
        "gRPC: query": lambda: raw.QueryPolicies(query),
        "gRPC: cached solve, labelled": lambda: raw.Solve(cached),
        "gRPC: fresh solve, labelled": lambda: raw.Solve(fresh),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(20):  # interleaved, so that the machine's drift falls on all alike
        for name, call in calls.items():
            times[name] += seconds(call, 105)[5:]
    rows = []
    for name, call in calls.items():
        median, p99 = 1000 * np.percentile(times[name], [50, 99])
        ratio = np.median(times[name]) / np.median(times["health check"])
        rate = calls_per_second(call)
        rows.append((name, f"{median:.2f} ms", f"{ratio:.1f}×", f"{p99:.2f} ms", f"{rate:,.0f}"))
    table(("Call", "Median", "Of a health check", "p99", "Per second, 16 threads"), *rows)


def features(client: ms.Client) -> None:
    """The whole call beside the worker's own time, with the model already stored."""
    rows = []
    for size, built in ("25 states", garnet(25 / 200_000)), ("200,000 states", garnet()):
        model = client.upload(as_model(built))
        plan = client.solve(model, discount=0.99)
        options: Any = {"discount": 0.99, "cache": False}
        tasks = {
            "solve": ms.Solve(model, **options),
            "solve, horizon 20": ms.Solve(model, horizon=20, cache=False),
            "solve, average": ms.Solve(model, average=True, cache=False),
            "evaluate": ms.Evaluate(model, plan, **options),
            "Q-learning, 1M steps": ms.Learn(model, method="q_learning", steps=10**6, **options),
            "simulate, 100 episodes": ms.Simulate(model, plan, episodes=100, **options),
        }
        for name, task in tasks.items():
            spent: list[float] = []
            times = seconds(lambda t=task, s=spent: s.append(client.run(t).compute_seconds), 9)
            whole, computing = np.median(times[4:]), np.median(spent[4:])
            rows.append((f"{name}, {size}", f"{computing * 1000:.1f} ms", f"{whole * 1000:.1f} ms"))
        client.publish("timed", plan)
        states = [n % built.states for n in range(10_000)]
        whole = np.median(seconds(lambda s=states: client.published("timed").actions(s), 5))
        rows.append((f"query 10,000 states, {size}", "", f"{whole * 1000:.1f} ms"))
    table(("Task", "Computing", "Whole SDK call"), *rows)


def transfer(client: ms.Client) -> None:
    """From the caller's arrays until a worker has them: a one-step solve, less its computing."""
    rows = []
    for name, build in ("garnet", garnet), ("maze", maze):
        rates = []
        for seed in range(1, 4):
            built, began = build(1, seed), time.perf_counter()
            model = as_model(built)
            solution = client.solve(model, horizon=1)
            taken = time.perf_counter() - began - solution.compute_seconds
            rates.append(model.nbytes / 1e6 / taken)
            client.delete(model)
        rows.append((name, f"{model.nbytes / 1e6:.0f} MB", f"{np.median(rates):.0f} MB/s"))
    table(("New model", "Size", "Caller to worker"), *rows)


@contextmanager
def peak_memory(others: set[psutil.Process]) -> Iterator[dict[str, int]]:
    """The largest resident size of each kind of process below this one, but for `others`."""
    peaks: dict[str, int] = {}
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(0.05):
            for process in set(psutil.Process().children(recursive=True)) - others:
                with suppress(psutil.Error):
                    command = " ".join(process.cmdline())
                    kind = next((k for k in ("worker", "server") if f"_{k}" in command), "Redis")
                    peaks[kind] = max(peaks.get(kind, 0), process.memory_info().rss)

    with ThreadPoolExecutor() as pool:
        pool.submit(watch)
        try:
            yield peaks
        finally:
            stop.set()


def scaling(_: ms.Client) -> None:
    rows = []
    for scale in 0.1, 1, 10:
        built = garnet(scale)
        model = as_model(built)
        others = set(psutil.Process().children(recursive=True))
        with ms.local() as client, peak_memory(others) as peaks:
            began = time.perf_counter()
            solution = client.solve(model, discount=0.99)
            whole = time.perf_counter() - began
            options: Any = {"method": "value_iteration", "max_iterations": 10}
            swept = client.solve(model, discount=0.99, **options)
        assert built.error_bound(solution.utilities) <= 1e-6
        count = model.arrays.transition_count
        sweep = swept.compute_seconds / swept.iterations
        sizes = (f"{peaks[kind] / 1e6:,.0f} MB" for kind in ("server", "worker", "Redis"))
        timings = (
            f"{whole:.2f} s",
            f"{solution.compute_seconds:.2f} s",
            f"{sweep / count * 1e9:.2f} ns",
        )
        rows.append((f"{count:,}", f"{model.nbytes / 1e6:,.0f} MB", *timings, *sizes))
    head = "Transitions", "Model", "Whole call", "Computing", "Sweep, per transition"
    table((*head, "Server", "Worker", "Redis"), *rows)


def logs(client: ms.Client) -> None:
    """Ten million rows, already stored, from random play on garnet."""
    rows = []
    for states in 100, 2000, 100_000:
        play: Any = {"episodes": 10**5, "max_episode_steps": 100, "seed": 1, "record": True}
        model = as_model(garnet(states / 200_000))
        log = client.simulate(model, "uniform", discount=0.95, **play).experience
        stored = client.upload(log)
        calls = (
            partial(client.learn, stored, method=method, discount=0.95, cache=False)
            for method in ("fitted_model", "q_learning", "td", "direct_estimation")
        )
        rows.append((f"{states:,}", *(f"{np.median(seconds(call, 3)):.1f} s" for call in calls)))
        client.delete(stored)
    table(("States", "Fitted model", "Q-learning", "TD", "Direct estimation"), *rows)


def long_jobs(client: ms.Client) -> None:
    """Q-learning for 20 s, and then a cancel."""
    rows = []
    for states in 100, 100_000:
        model = as_model(garnet(states / 200_000))
        job = client.submit(ms.Learn(model, method="q_learning", steps=10**15, discount=0.99))
        next(status for status in job.watch() if status.seconds > 20)
        began = time.perf_counter()
        job.cancel()
        ended = max(time.perf_counter() for _ in job.watch())
        report = job.result().learning
        share = f"{report.checkpoint_seconds / report.seconds:.1%}"
        rows.append((f"{states:,}", share, f"{ended - began:.2f} s"))
    table(("States", "Checkpoints and progress", "Cancel to end"), *rows)


def bandwidth(client: ms.Client) -> None:
    """A sweep of value iteration, beside summing a large array on every core."""
    pieces = np.array_split(np.ones(1 << 27), os.cpu_count() or 1)
    with ThreadPoolExecutor() as pool:
        peak = 2**30 / min(seconds(lambda: list(pool.map(np.max, pieces)), 10))
    rows = [("a plain read", f"{peak / 1e9:.0f} GB/s", "")]
    for build in dense, garnet:
        model = as_model(build())
        options: Any = {"method": "value_iteration", "max_iterations": 100, "cache": False}
        taken = min(client.solve(model, discount=0.99, **options).compute_seconds for _ in range(3))
        rate = 100 * model.nbytes / taken
        rows.append((build.__name__, f"{rate / 1e9:.0f} GB/s", f"{rate / peak:.0%}"))
    table(("Reading", "Rate", "Share"), *rows)


def command_line(client: ms.Client) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        as_model(garnet(25 / 200_000)).save(small)
        as_model(garnet(0.8)).save(large)
        server = "--server", client.address
        runs = {
            "small file, running server": (small, *server),
            "small file, embedded stack": (small,),
            "10 million rows, running server, JSON out": (large, *server, "--format", "json"),
        }
        rows = []
        for name, words in runs.items():
            command = [CLI, "solve", *words, "--discount", "0.99", "--no-cache"]
            times = seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True), 4)
            rows.append((name, f"{np.median(times[1:]):.2f} s"))
    table(("`mdpserve solve`", "Time"), *rows)


PARTS = {
    part.__name__: part
    for part in (small_calls, features, transfer, logs, long_jobs, bandwidth, command_line, scaling)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    with ms.local(listen="127.0.0.1:0") as local:
        for name in parser.parse_args().parts or PARTS:
            PARTS[name](local)
