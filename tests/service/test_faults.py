"""Real processes, real signals: no accepted job is lost, and each has one result."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import mdpserve as ms
from mdpserve.v1 import service_pb2 as api
from mdpserve.v1.job_pb2 import Task
from tests.deployment import deployed, eventually, is_gone, is_serving, stub
from tests.models import endless_learning, endless_plan, machine, steady_learning, unseen


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Shared, so each test leaves it as it found it: one of each process, and no job running."""
    with deployed(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.redis_process = cluster.start_redis()
        cluster.worker = cluster.start_worker()
        cluster.server = cluster.start_server(abandon_seconds=1)
        cluster.sdk = cluster.client(cluster.server, retry_seconds=30)
        eventually(lambda: cluster.sdk.info().live_workers, 380)
        yield cluster


@pytest.fixture(scope="module")
def undisturbed(cluster):
    return cluster.sdk.run(steady_learning())


def checkpointed(client, task):
    job = client.submit(task)
    status = eventually(lambda: (now := job.status()).solution_id and now)
    assert not status.done, "the job must last until it is disturbed"
    return job


def test_learning_survives_its_worker_being_stopped_killed_and_frozen(cluster, undisturbed):
    """One job meets each fault in turn, and still ends with the same bits."""
    job = checkpointed(cluster.sdk, steady_learning())
    cluster.worker.popen.terminate()
    assert cluster.worker.popen.wait(30) == 0
    assert (job.status().state, job.status().attempt) == ("queued", 1)

    cluster.worker.start()
    eventually(lambda: job.status().state == "running")
    frozen = cluster.worker
    frozen.signal_all(signal.SIGSTOP)
    cluster.worker = cluster.start_worker()
    eventually(lambda: (now := job.status()).attempt == 2 and now.state == "running")
    for child in cluster.worker.children():
        child.kill()

    solution = job.result()
    assert job.status().attempt == 3
    assert np.array_equal(solution.q_table, undisturbed.q_table)
    assert solution.learning.curve == undisturbed.learning.curve

    frozen.signal_all(signal.SIGCONT)
    eventually(lambda: [e for e in frozen.logs() if e.get("job_id") == job.id][3:])
    frozen.kill()
    assert job.status().solution_id == solution.id


def test_waiting_calls_carry_on_through_the_death_of_redis_and_of_the_server(cluster, undisturbed):
    client, address = cluster.sdk, cluster.server.address()
    stored = client.upload(unseen()[0])
    client.publish("survivor", client.solve(stored, discount=0.5))
    with ThreadPoolExecutor() as threads:
        blocked = threads.submit(client.run, steady_learning(), tags=["blocked"])
        (status,) = eventually(lambda: list(client.jobs(tags=["blocked"], state="running")))
        watched = threads.submit(lambda: [s.state for s in client.job(status.id).watch()])

        cluster.redis_process.kill()
        with pytest.raises(grpc.RpcError) as caught:
            stub(address).GetPolicy(api.GetPolicyRequest(name="survivor"))
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
        eventually(lambda: not is_serving(address))
        cluster.redis_process.start()
        eventually(lambda: is_serving(address))
        cluster.server.restart()

        assert np.array_equal(blocked.result().q_table, undisturbed.q_table)
        assert watched.result()[-1] in ("succeeded", "cancelled")
    assert client.published("survivor").action("only") == "stay"
    assert client.download(ms.StoredModel(stored.id)) == stored.content
    assert client.solve(machine(), discount=0.9, cache=False).converged


def test_a_worker_whose_children_died_together_still_outlives_its_redis(cluster):
    worker, task = cluster.worker, ms.Solve(machine(), discount=0.9, cache=False)
    assert cluster.sdk.run(task).converged
    time.sleep(0.5)  # until Celery knows that it is idle
    killed = worker.children()
    worker.signal_all(signal.SIGSTOP)  # so that it learns of both deaths at once
    for child in killed:
        child.kill()
    eventually(lambda: all(map(is_gone, killed)))
    worker.signal_all(signal.SIGCONT)
    eventually(lambda: len(set(worker.children()) - set(killed)) == len(killed))
    assert cluster.sdk.run(task, timeout=60).converged

    cluster.redis_process.restart()
    assert cluster.sdk.run(task, timeout=30).converged
    assert worker.popen.poll() is None


def test_a_job_that_keeps_killing_its_worker_fails_with_the_reason(cluster):
    job = cluster.sdk.submit(endless_plan())
    for attempt in range(1, 6):
        eventually(lambda n=attempt: (now := job.status()).attempt == n and now.state == "running")
        for child in cluster.worker.children():
            child.kill()
        cluster.redis.zadd("mdpserve:leases", {job.id: 0}, xx=True)  # spare the wait for its lapse
    with pytest.raises(ms.JobFailed, match="lost its worker on 5 attempts"):
        job.result()


def test_an_abandoned_call_frees_its_worker_and_keeps_its_best_answer(cluster):
    with pytest.raises(ms.DeadlineExceeded):
        cluster.sdk.run(endless_plan(), timeout=0.5, tags=["abandoned"])
    (status,) = eventually(lambda: list(cluster.sdk.jobs(tags=["abandoned"], state="cancelled")))
    assert cluster.sdk.job(status.id).result().error_bound > 0


def test_short_work_does_not_wait_for_long_jobs(cluster):
    client = cluster.sdk
    long_jobs = [client.submit(endless_learning(seed)) for seed in range(3)]
    eventually(lambda: client.info().running_jobs == 1)
    assert client.solve(machine(), discount=0.9, cache=False, timeout=60).converged
    brief = client.learn(machine(), method="q_learning", time_limit=1.5, discount=0.9, timeout=60)
    assert brief.termination == "time_limit"
    assert all(job.status().steps and not job.status().done for job in long_jobs)
    for job in long_jobs:
        job.cancel()
    assert all(job.result().learning.steps for job in long_jobs)


def test_with_no_worker_a_job_says_so_and_a_lost_message_is_replaced(cluster):
    cluster.worker.kill()
    job = cluster.sdk.submit(ms.Solve(machine(), discount=0.9, cache=False))
    eventually(lambda: "no worker is alive" in job.status().waiting_reason)
    assert cluster.redis.llen("mdpserve:celery") <= 3, "a healthy backlog is not sent again"
    cluster.redis.delete("mdpserve:celery")

    newer = cluster.sdk.submit(ms.Solve(machine(), discount=0.8, cache=False))
    task = Task.FromString(cluster.redis.hget(f"mdpserve:job:{newer.id}", "task"))
    task.solve.method = 99
    cluster.redis.hset(f"mdpserve:job:{newer.id}", "task", task.SerializeToString())

    cluster.worker.start()
    assert job.result().converged
    eventually(lambda: "newer worker" in newer.status().waiting_reason)
    assert newer.cancel().state == "cancelled"


def test_logs_carry_the_job_id_and_no_secret(cluster):
    job = cluster.sdk.submit(ms.Solve(machine(), discount=0.9, cache=False))
    job.result()
    for process in cluster.server, cluster.worker:
        eventually(lambda p=process: any(entry.get("job_id") == job.id for entry in p.logs()))
    assert not any("s3cret" in process.output.read_text() for process in cluster.processes)


def test_a_worker_says_that_it_cannot_reach_redis_and_keeps_trying(deployment):
    redis = deployment.start_redis()
    redis.kill()
    worker = deployment.start_worker()
    (entry,) = eventually(worker.logs, 380)
    assert (entry["level"], "cannot reach its Redis" in entry["message"]) == ("warning", True)
    redis.start()
    eventually(lambda: "worker ready" in worker.printed())
    assert "s3cret" not in worker.printed()
