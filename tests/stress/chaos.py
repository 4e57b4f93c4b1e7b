"""Mixed jobs through random kills of servers, workers and Redis. Each must end right, and once."""

import argparse
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import mdpserve as ms
from tests.deployment import deployed, eventually
from tests.models import case, machine, workload


def mixed_tasks(count, rng):
    models = [
        machine(),
        case("aima_4x3_4e"),
        workload("garnet", 0.02)[1],
        workload("maze", 0.02)[1],
    ]
    for seed in range(count):
        model, options = rng.choice(models), {"discount": rng.uniform(0.5, 0.99), "cache": False}
        yield rng.choices(
            [
                ms.Solve(model, **options),
                ms.Evaluate(model, "uniform", **options),
                ms.Simulate(model, "uniform", episodes=200, seed=seed, **options),
                ms.Learn(model, method="sarsa", steps=10**6, seed=seed, **options),
                ms.Learn(machine(), method="q_learning", steps=2 * 10**8, seed=seed, **options),
            ],
            [40, 20, 10, 18, 12],
        )[0]


def essence(solution):
    if solution.simulation:
        return solution.simulation.mean_return
    return solution.q_table if solution.learning else solution.utilities


def is_right(found, reference):
    """Seeded work must match bit for bit, and plans within the bounds that they claim."""
    slack = 0 if found.seed is not None else found.error_bound + reference.error_bound
    return not found.stopped_short and np.abs(essence(found) - essence(reference)).max() <= slack


def wreak_havoc(victims, kills, rng, done):
    """Returns what it did, and goes on until there were enough kills and the work is done."""
    dealt, order = Counter(), []
    while (
        sum(count for name, count in dealt.items() if "kill" in name) < kills or not done.is_set()
    ):
        time.sleep(rng.uniform(1.5, 4.5))
        order = order or rng.sample(["redis", "server", "worker", "child", "freeze", "stop"], 6)
        fault, worker = order.pop(), rng.choice(victims["worker"])
        if fault == "child":
            for child in worker.children()[:1]:
                child.kill()
                dealt["killed worker child"] += 1
        elif fault == "freeze":
            worker.signal_all(signal.SIGSTOP)
            time.sleep(rng.choice([1, 10]))
            worker.signal_all(signal.SIGCONT)
            dealt["froze worker"] += 1
        elif fault == "stop":
            worker.popen.terminate()
            worker.popen.wait(30)
            worker.start()
            dealt["stopped worker"] += 1
        else:
            victim = rng.choice(victims[fault])
            victim.kill()
            time.sleep(rng.uniform(0, 1.5))
            victim.start()
            dealt[f"killed {fault}"] += 1
    return dealt


def run(deployment, jobs, kills, seed):
    rng = random.Random(seed)
    victims = {"redis": [deployment.start_redis()]}
    victims["worker"] = [deployment.start_worker() for _ in range(2)]
    victims["server"] = [deployment.start_server() for _ in range(2)]
    clients = [deployment.client(server, retry_seconds=120) for server in victims["server"]]
    eventually(lambda: clients[0].info().live_workers == 2, 400)
    tasks = list(mixed_tasks(jobs, rng))
    references = list(clients[0].map(tasks))
    print(f"{jobs} undisturbed results are in; now again, with faults", flush=True)

    def see_through(number):
        time.sleep(max(0, began + number / jobs * kills * 5 - time.monotonic()))
        client = clients[number % 2]
        if number % 3 == 0:
            return None, client.run(tasks[number])
        job = client.submit(tasks[number], tags=["chaos"])
        return job, job.result()

    before, began, done = clients[0].info(), time.monotonic(), threading.Event()
    ended_before = float(deployment.redis.hget("mdpserve:counters", "jobs:succeeded"))
    with ThreadPoolExecutor(65) as threads:
        havoc = threads.submit(wreak_havoc, victims, kills, rng, done)
        try:
            results = list(threads.map(see_through, range(jobs)))
        finally:
            done.set()
    seconds = time.monotonic() - began

    right = sum(is_right(found, ref) for (_, found), ref in zip(results, references, strict=True))
    kept = all(job.status().solution_id == found.id for job, found in results if job)
    eventually(lambda: clients[0].info().live_workers == before.live_workers)
    counters = {
        k.decode(): float(v) for k, v in deployment.redis.hgetall("mdpserve:counters").items()
    }
    published = int(counters["jobs:succeeded"] - ended_before)
    print(f"seed {seed}, {seconds:.0f} s: {dict(havoc.result())}")
    print(f"{right} of {jobs} right; {published} results published")
    print(f"{counters.get('job_retries', 0):.0f} attempts lost their worker")
    return right == published == jobs and kept


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("jobs", 500), ("kills", 30), ("seed", 1):
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as folder, deployed(Path(folder)) as deployment:
        raise SystemExit(not run(deployment, **vars(parser.parse_args())))
