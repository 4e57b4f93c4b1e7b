"""Many clients at once, each on its own connection: no error but a stated limit, level memory."""

import argparse
import asyncio
import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import psutil

import mdpserve as ms
from tests.deployment import deployed
from tests.models import case, unseen

ALLOWED_GROWTH = 1.15


async def keep_calling(address, rng, end, latencies, errors):
    model = case("aima_4x3_4e")
    async with ms.AsyncClient(address) as client:

        async def submitted():
            job = await client.submit(ms.Solve(unseen()[0], discount=0.5))
            await job.result()
            await job.delete()

        calls = {
            "query": lambda: client.published("load").actions(["x1y1", "x3y2"]),
            "cached solve": lambda: client.solve(model, discount=1),
            "fresh solve": lambda: client.solve(model, discount=rng.random()),
            "new model, submitted": submitted,
        }
        while time.monotonic() < end:
            (name,) = rng.choices(list(calls), [12, 4, 3, 1])
            began = time.perf_counter()
            try:
                await calls[name]()
            except ms.Error as error:
                errors[type(error).__name__] += 1
            latencies[name].append(time.perf_counter() - began)


async def sample_memory(server, end, samples):
    while time.monotonic() < end:
        await asyncio.sleep(1)
        samples["server"].append(psutil.Process(server.popen.pid).memory_info().rss)
        sizes = Counter()
        for child in server.children():
            sizes["Redis" if "server" in child.name() else "workers"] += child.memory_info().rss
        for name, size in sizes.items():
            samples[name].append(size)


async def run(server, clients, seconds):
    address, end = server.address(), time.monotonic() + seconds
    async with ms.AsyncClient(address) as client:
        await client.publish("load", await client.solve(case("aima_4x3_4e"), discount=1))
    latencies, errors, memory = defaultdict(list), Counter(), defaultdict(list)
    await asyncio.gather(
        sample_memory(server, end, memory),
        *(keep_calling(address, random.Random(n), end, latencies, errors) for n in range(clients)),
    )
    total = sum(map(len, latencies.values()))
    print(f"{clients} clients, {total / seconds:.0f} calls a second, errors: {dict(errors)}")
    for name, times in latencies.items():
        median, p99 = 1000 * np.percentile(times, [50, 99])
        print(f"  {name}: {len(times)} calls, median {median:.0f} ms, p99 {p99:.0f} ms")
    is_level = True
    for name, sizes in memory.items():
        middle, last = sizes[len(sizes) // 2] / 1e6, sizes[-1] / 1e6
        print(f"  {name}: {middle:.0f} MB half way, {last:.0f} MB at the end")
        is_level &= last <= ALLOWED_GROWTH * middle
    return is_level and set(errors) <= {"LimitExceeded", "Busy"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    # A blocking call's job is kept for a minute, so memory can be level only after that.
    for name, default in ("clients", 200), ("seconds", 150):
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as folder, deployed(Path(folder)) as deployment:
        # A small cache, so that it is full, and its budget at work, for most of the run.
        server = deployment.start_server(data_dir=Path(folder, "data"), cache_bytes=4 << 20)
        raise SystemExit(not asyncio.run(run(server, **vars(parser.parse_args()))))
