"""Saves a small Redis in the present stored format. Run it once, when a new format is released."""

import shutil
import tempfile
from pathlib import Path

import mdpserve as ms
from mdpserve_worker.store.connection import FORMAT
from tests.deployment import deployed, eventually
from tests.models import machine

DECADES = 10**9
STEPS = {"state": list("aab"), "action": list("xyx"), "reward": [1.0, 2.0, 4.0]}
ENDS = {"episode": [0, 1, 1], "next_state": ["end", "b", "end"], "terminated": [True, False, True]}


def write(deployment):
    redis = deployment.start_redis("--aof-use-rdb-preamble", "no")
    worker = deployment.start_worker(name="writer")
    server = deployment.start_server(model_ttl_seconds=DECADES, result_ttl_seconds=DECADES)
    client = deployment.client(server)
    model = client.upload(machine())
    log = client.upload(ms.Experience.from_frame(STEPS | ENDS))
    tasks = {
        "short-sighted": ms.Solve(model, discount=0.1),
        "plan": ms.Solve(model, discount=0.9),
        "horizon": ms.Solve(model, horizon=3),
        "q": ms.Learn(model, method="q_learning", discount=0.9, steps=10**5, seed=1),
        "fitted": ms.Learn(log, discount=0.5),
    }
    for name, task in tasks.items():
        solution = client.submit(task, tags={"name": name}).result()
        if name in ("short-sighted", "plan"):
            client.publish("machine", solution)
    worker.kill()
    client.submit(ms.Solve(model, discount=0.5), tags={"name": "queued"})
    server.kill()
    deployment.redis.bgrewriteaof()
    eventually(lambda: not deployment.redis.info("persistence")["aof_rewrite_in_progress"])
    redis.kill()
    (whole,) = deployment.folder.glob("appendonlydir/*.base.aof")
    shutil.copy(whole, Path(__file__).with_name(f"format-{FORMAT}.aof"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, deployed(Path(folder)) as deployment:
        write(deployment)
