"""Stated limits, the cache's budget, and a full Redis."""

import asyncio
import re
import signal
import threading
import urllib.request

import grpc
import psutil
import pytest

import mdpserve as ms
from mdpserve.v1 import service_pb2 as api
from mdpserve.wire.models import model_parts
from tests.deployment import deployed, eventually, free_port, is_serving, stub
from tests.models import endless_plan, machine, unseen, workload

LIMITS = {
    "max_horizon_states": 3000,
    "max_query_states": 100,
    "max_queued_jobs": 3,
    "max_concurrent_uploads": 1,
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A deployment with tight limits."""
    with deployed(tmp_path_factory.mktemp("small")) as small:
        small.start_redis("--maxmemory", "40mb")
        small.worker, small.metrics = small.start_worker(), f"127.0.0.1:{free_port()}"
        small.server = small.start_server(
            metrics=small.metrics, cache_bytes=20_000, upload_idle_seconds=1, **LIMITS
        )
        small.sdk, small.raw = small.client(small.server), stub(small.server.address())
        eventually(lambda: small.sdk.info().live_workers, 380)
        yield small


def metric(small, series):
    with urllib.request.urlopen(f"http://{small.metrics}/metrics") as response:
        text = response.read().decode()
    return float(re.search(f"^mdpserve_{re.escape(series)} (.*)", text, re.MULTILINE)[1])


def status_of(call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request)
    return caught.value.code().name, caught.value.details()


def test_limits_are_stated_and_kept(small):
    assert LIMITS.items() <= small.sdk.info().limits.items()
    with pytest.raises(ms.LimitExceeded, match="1,001 × 3"):
        small.sdk.solve(machine(), horizon=1001)
    small.sdk.publish("limited", small.sdk.solve(machine(), discount=0.9))
    with pytest.raises(ms.LimitExceeded, match="101 states"):
        small.sdk.published("limited").actions(["good"] * 101)
    row = {"state": "s" * 1025, "action": "go", "next_state": "end"}
    parts = iter([api.UploadModelRequest(part={"transitions": [row]})])
    assert "1,024" in status_of(small.raw.UploadModel, parts)[1].replace("1024", "1,024")


def test_a_huge_declared_size_is_refused_before_memory_is_taken(deployment):
    deployment.start_redis()
    server = deployment.start_server()
    raw = stub(server.address())
    raw.GetServerInfo(api.GetServerInfoRequest())
    process = psutil.Process(server.popen.pid)
    cap = process.memory_info().vms + (700 << 20)
    process.rlimit(psutil.RLIMIT_AS, (cap, cap))
    for count, words in (10**12, "past the limit"), (249_000_000, "too little memory"):
        packed = {"state_count": 1, "transition_count": count, "probabilities": bytes(8)}
        parts = iter([api.UploadModelRequest(part={"packed": packed})])
        code, message = status_of(raw.UploadModel, parts)
        assert (code, words in message) == ("RESOURCE_EXHAUSTED", True)
    assert is_serving(server.address())


def test_a_stalled_upload_blocks_others_only_until_it_is_cleared(small):
    model, hang_up = workload("garnet", 0.01)[1], threading.Event()

    def stalling():
        yield api.UploadModelRequest(part=next(model_parts(model))[1])
        hang_up.wait()

    def other_upload_status():
        return status_of(small.raw.UploadModel, iter([]))[0]

    stalled = small.raw.UploadModel.future(stalling())
    eventually(lambda: stalled.done() or other_upload_status() == "RESOURCE_EXHAUSTED")
    assert small.client(small.server, retry_seconds=60).upload(machine()).id == machine().id
    assert stalled.done()
    hang_up.set()
    assert status_of(small.raw.GetModel, api.GetModelRequest(model_id=model.id))[0] == "NOT_FOUND"


def test_asyncio_uploads_that_are_refused_mid_send_are_tried_again(deployment):
    deployment.start_redis()
    address = deployment.start_server(max_concurrent_uploads=2).address()
    model = ms.examples.car_rental(17)

    async def upload():
        async with ms.AsyncClient(address, retry_seconds=120) as client:
            return await asyncio.gather(*(client.upload(model) for _ in range(24)))

    assert {stored.id for stored in asyncio.run(upload())} == {model.id}


def test_the_queue_has_a_limit(small):
    jobs = [small.sdk.submit(endless_plan())]
    eventually(lambda: jobs[0].status().seconds > 1.3)
    small.worker.signal_all(signal.SIGSTOP)
    try:
        jobs += [small.sdk.submit(endless_plan()) for _ in range(3)]
        with pytest.raises(ms.LimitExceeded, match="3 jobs"):
            small.sdk.submit(endless_plan())
        assert metric(small, 'queue_depth{lane="quick"}') == 3
    finally:
        for job in jobs:
            job.cancel()
        small.worker.signal_all(signal.SIGCONT)


def test_eviction_takes_only_what_is_cache(small):
    client = small.sdk
    kept = client.submit(ms.Solve(unseen()[0], discount=0.5))
    named, *cached = client.map((ms.Solve(machine(), horizon=h) for h in range(1, 60)), window=2)
    client.publish("evicted-around", kept.result())
    eventually(lambda: metric(small, "evictions_total") and metric(small, "cache_bytes") <= 20_000)
    with pytest.raises(ms.NotFound):
        client.solution(named.id)
    assert client.solve(machine(), horizon=59).cached
    assert kept.result().converged
    kept.delete()
    assert client.published("evicted-around").action("only") == "stay"
    gone = cached[4]
    assert client.evaluate(machine(), gone, horizon=6).utilities == pytest.approx(gone.utilities)


def test_a_full_redis_refuses_new_work_and_loses_nothing(small):
    client, stored = small.sdk, []
    running = client.submit(endless_plan())
    client.publish("before", client.solve(machine(), discount=0.9))

    def fill():
        for seed in range(100):
            stored.append(client.upload(workload("garnet", 0.02, seed)[1]))

    with pytest.raises(ms.LimitExceeded, match="Redis is full"):
        fill()
    small.redis.config_set("maxmemory", "10mb")  # now full beyond any reserve
    with pytest.raises(ms.LimitExceeded, match="Redis is full"):
        client.solve(machine(), discount=0.123)
    running.cancel()
    assert running.result().error_bound > 0
    assert client.published("before").action("worn") == "repair"
    for each in stored:
        assert client.download(each) == each.content
        client.delete(each)
    assert client.solve(machine(), discount=0.123).converged


def test_metrics_count_calls_jobs_and_cache_hits(small):
    series = 'calls_total{code="OK",method="Solve"}', "cache_hits_total", "job_seconds_count"
    model = unseen()[0]
    small.sdk.solve(machine(), discount=0.5)
    before = [metric(small, each) for each in series]
    for _ in range(3):
        small.sdk.solve(model, discount=0.5)
    assert [metric(small, s) - was for s, was in zip(series, before, strict=True)] == [3, 2, 1]
    assert (metric(small, "live_workers"), metric(small, "job_retries_total")) == (1, 0)
    assert metric(small, 'call_seconds_count{method="Solve"}') >= 4


def test_an_unused_model_expires(deployment):
    deployment.start_redis()
    server = deployment.start_server(model_ttl_seconds=0.1, cache_ttl_seconds=0.1)
    client = deployment.client(server)
    idle, needed = client.upload(machine()), client.upload(unseen()[0])
    client.submit(ms.Solve(needed, discount=0.5))
    eventually(lambda: not deployment.redis.exists(f"mdpserve:object:{idle.id}"))
    assert client.download(needed) == needed.content, "an unfinished job holds its model"
