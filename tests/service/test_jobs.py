"""Submitting, following, cancelling and batching."""

import asyncio
import secrets
import sys
import uuid

import pytest

import mdpserve as ms
from tests.deployment import eventually
from tests.models import endless_plan, machine, unseen


def test_a_job_is_found_again_by_its_id_and_its_tags(client, server_address):
    model, utility = unseen()
    team = secrets.token_hex(4)
    job = client.submit(ms.Solve(model, discount=0.5), tags={"team": team})
    with ms.Client(server_address) as other:
        assert other.job(job.id).result(timeout=60).utility("only") == pytest.approx(utility)
    (status,) = client.jobs(tags={"team": team}, state="succeeded")
    assert (status.id, status.kind, status.attempt) == (job.id, "solve", 1)
    assert (status.expire_time - status.end_time).days == 7
    assert not list(client.jobs(tags={"team": team}, state="failed"))
    job.delete()
    with pytest.raises(ms.NotFound):
        job.status()


def test_jobs_are_listed_newest_first_across_pages(client):
    tag = secrets.token_hex(4)
    client.solve(machine(), discount=0.5)
    ids = [client.submit(ms.Solve(machine(), discount=0.5), tags=[tag]).id for _ in range(230)]
    assert [status.id for status in client.jobs(tags=[tag])] == ids[::-1]


def test_a_request_id_makes_one_job_and_fits_one_task(client):
    request = secrets.token_hex(8)
    task = ms.Solve(machine(), discount=0.7, cache=False)
    job = client.submit(task, request_id=request)
    assert client.submit(task, request_id=request).id == job.id
    assert client.run(task, request_id=request).id == job.result().id
    with pytest.raises(ms.InvalidInput, match="different task"):
        client.submit(ms.Solve(machine(), discount=0.6), request_id=request)


def test_a_watched_plan_reports_its_bound_and_keeps_its_answer_when_cancelled(client):
    task = endless_plan()
    job = client.submit(task)
    with pytest.raises(ms.DeadlineExceeded):
        job.result(timeout=0.01)
    for status in job.watch():
        if status.state == "running" and status.error_bound is not None:
            assert status.iteration > 0
            with pytest.raises(ms.Conflict, match=job.id):
                client.delete(task.source)
            with pytest.raises(ms.Conflict, match="cancel it first"):
                job.delete()
            job.cancel()
            break
    solution = job.result()
    assert (job.status().state, solution.termination) == ("cancelled", "cancelled")
    assert solution.error_bound > 0
    assert solution.stopped_short


def test_a_failed_job_says_why(client):
    casino = ms.Model.from_transitions([("casino", "spin", "casino", 1, 1)])
    job = client.submit(ms.Solve(casino, discount=1))
    with pytest.raises(ms.NoSolution, match="casino"):
        job.result()
    assert job.status().state == "failed"


def test_a_result_goes_when_its_stated_time_is_up(client):
    job = client.submit(ms.Solve(machine(), discount=0.3), result_ttl=0.3, tags=["brief"])
    eventually(lambda: not list(client.jobs(tags=["brief"])))
    with pytest.raises(ms.NotFound):
        job.result()


def test_a_model_that_has_gone_is_sent_again(client, server_address):
    model, utility = unseen()
    stored = client.upload(model)
    with ms.Client(server_address) as other:
        for source in stored, model:
            other.delete(ms.StoredModel(stored.id))
            solution = client.solve(source, discount=0.5, cache=False)
            assert solution.utility("only") == pytest.approx(utility)
    client.delete(stored)
    with pytest.raises(ms.NotFound):
        client.solve(stored, discount=0.5, cache=False)


def test_map_is_lazy_and_ordered_with_an_error_for_each_bad_item(client):
    drawn = []

    def tasks():
        for n in range(1000):
            drawn.append(n)
            yield ms.Solve(machine(), discount=2 if n == 3 else n / 1000)

    results = client.map(tasks(), window=4)
    first = [next(results) for _ in range(10)]
    results.close()
    assert len(drawn) == 13
    assert isinstance(first.pop(3), ms.InvalidInput)
    assert [solution.discount for solution in first] == [n / 1000 for n in range(10) if n != 3]


def test_leaving_a_map_cancels_what_it_started(client):
    tag = secrets.token_hex(4)
    results = client.map([ms.Solve(machine(), discount=0.2), endless_plan()], tags=[tag])
    next(results)
    results.close()
    eventually(lambda: [status.state for status in client.jobs(tags=[tag])] == ["cancelled"])


def test_closing_a_client_cancels_its_unfinished_maps(client, server_address):
    tag = secrets.token_hex(4)
    tasks = [ms.Solve(machine(), discount=0.2), endless_plan()]

    async def leave():
        async with ms.AsyncClient(server_address) as other:
            async for _ in other.map(tasks, tags=[tag]):
                break

    asyncio.run(leave())
    with ms.Client(server_address) as other:
        next(kept := other.map(tasks, tags=[tag]))
    eventually(lambda: [status.state for status in client.jobs(tags=[tag])] == ["cancelled"] * 2)
    kept.close()


def test_map_gives_what_it_started_before_its_tasks_raise(client):
    results = client.map(ms.Solve(machine(), discount=1 / n) for n in (2, 4, 0))
    assert [next(results).discount, next(results).discount] == [0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("timeout", [float("inf"), sys.maxsize, 1e10, 1e9 - 1])
def test_a_huge_timeout_is_no_deadline(client, timeout):
    model, utility = unseen()
    task = ms.Solve(model, discount=0.5)
    assert client.run(task, timeout=timeout).utility("only") == pytest.approx(utility)
    job = client.submit(task, timeout=timeout)
    assert list(job.watch(timeout))[-1].state == "succeeded"
    assert job.result(timeout).utility("only") == pytest.approx(utility)


@pytest.mark.parametrize("request_id", [uuid.uuid4(), 0])
def test_ids_in_their_usual_types(client, request_id):
    task = ms.Solve(machine(), discount=0.7)
    job = client.submit(task, request_id=request_id)
    assert client.job(job).status().id == client.submit(task, request_id=str(request_id)).id


def test_a_policy_of_ones_own_is_published_through_its_evaluation(client):
    with pytest.raises(ms.InvalidInput, match="evaluate it and publish that"):
        client.publish("own", {"worn": "run"})
    client.publish("own", client.evaluate(machine(), {"worn": "run"}, discount=0.9))
    assert client.published("own").action("worn") == "run"


def test_the_asyncio_client(server_address):
    async def use():
        async with ms.AsyncClient(server_address) as client:
            stored = await client.upload(machine())
            swept = await asyncio.gather(*(client.solve(stored, discount=g) for g in (0.1, 0.9)))
            job = await client.submit(ms.Solve(stored, horizon=2))
            states = [status.state async for status in job.watch()]
            mapped = [s async for s in client.map(ms.Solve(stored, horizon=h) for h in (1, 2))]
            await client.publish("async/machine", swept[1])
            with pytest.raises(ms.InvalidInput, match="discount"):
                await client.solve(stored)
            assert [s.action("worn") for s in swept] == ["run", "repair"]
            assert states[-1] == "succeeded"
            assert mapped[0].utility("good") == 10
            assert await client.published("async/machine").actions(["worn"]) == ["repair"]
            assert await client.download(stored) == machine()

    asyncio.run(use())


@pytest.mark.parametrize(
    ("blocking", "waiting"),
    [
        (ms.Client, ms.AsyncClient),
        (ms.Job, ms.AsyncJob),
        (ms.PublishedPolicy, ms.AsyncPublishedPolicy),
    ],
)
def test_both_clients_have_the_same_surface(blocking, waiting):
    assert [n for n in dir(blocking) if n[0] != "_"] == [n for n in dir(waiting) if n[0] != "_"]
