"""Named policies."""

import pytest

import mdpserve as ms
from mdpserve.v1 import service_pb2 as api
from mdpserve.v1 import solution_pb2
from tests.deployment import stub
from tests.models import machine, ring, unseen


@pytest.fixture
def name(request):
    return f"tests/{request.node.name}"


def test_versions_are_replaced_and_rolled_back(client, name):
    hasty, patient = (client.solve(machine(), discount=g) for g in (0.1, 0.9))
    policy = client.published(name)
    assert client.publish(name, hasty, if_version=0).version == 1
    assert client.publish(name, client.solve(machine(), discount=0.1, cache=False)).version == 1
    with pytest.raises(ms.Conflict, match="at version 1, not 5"):
        client.publish(name, patient, if_version=5)
    assert client.publish(name, patient, if_version=1).version == 2
    assert policy.action("worn") == "repair"
    assert policy.roll_back().version == 1
    answers = policy.query(["worn"])
    assert (answers.version, answers.actions) == (1, ["run"])
    with pytest.raises(ms.Conflict, match="no version before 1"):
        policy.roll_back()
    assert policy.roll_back(2).version == 2
    policy.delete()
    with pytest.raises(ms.NotFound, match=name):
        policy.action("worn")


def test_only_the_latest_versions_are_kept(client, name):
    for n in range(23):
        info = client.publish(name, client.solve(machine(), discount=n / 100))
    assert [each.version for each in info.versions] == list(range(4, 24))


def test_a_state_is_an_action_terminal_or_unknown(client, server_address, name):
    solution = client.solve(machine(), discount=0.9)
    client.publish(name, solution)
    answers = client.published(name).query(["worn", "scrap"], utilities=True, q=True)
    assert answers.actions == ["repair", None]
    assert answers.utilities == [solution.utility("worn"), 0]
    assert answers.q == [solution.q("worn"), {}]
    with pytest.raises(ms.UnknownState, match="'shiny'"):
        client.published(name).actions(["good", "shiny"])
    assert client.published(name).query(["shiny"], allow_unknown=True).unknown == ["shiny"]

    request = api.QueryPoliciesRequest(queries=[{"name": name, "states": ["scrap", "shiny"]}])
    terminal, unknown = stub(server_address).QueryPolicies(request).policies[0].answers
    assert terminal.kind == solution_pb2.ANSWER_KIND_TERMINAL
    assert unknown.kind == solution_pb2.ANSWER_KIND_UNKNOWN
    assert not terminal.HasField("action")
    assert not unknown.HasField("action")


def test_one_query_takes_several_policies_with_typed_keys(client, name):
    typed = ms.Model.from_transitions([((3, "gold"), 0, "7", 1, 1), ("7", (1, 2), 7, 1, 1)])
    client.publish(f"{name}/typed", client.solve(typed, discount=1))
    client.publish(f"{name}/mixed", client.evaluate(machine(), "uniform", discount=0.9))
    found = client.query({f"{name}/typed": [(3, "gold"), "7", 7], f"{name}/mixed": ["worn"]})
    assert found[f"{name}/typed"].actions == [0, (1, 2), None]
    assert found[f"{name}/mixed"].probabilities == [{"run": 0.5, "repair": 0.5}]
    assert [p.name for p in client.policies(f"{name}/")] == [f"{name}/mixed", f"{name}/typed"]


def test_policies_are_listed_across_pages(client, name):
    solution = client.solve(machine(), discount=0.9)
    names = [f"{name}/{n:03}" for n in range(205)]
    for each in names:
        client.publish(each, solution)
    assert [policy.name for policy in client.policies(name)] == names


def test_a_horizon_needs_the_step(client, name):
    client.publish(name, client.solve(machine(), horizon=6))
    policy = client.published(name)
    assert [policy.action("worn", step=t) for t in (0, 5)] == ["repair", "run"]
    for step in None, 6:
        with pytest.raises(ms.InvalidInput, match="step from 0 to 5"):
            policy.action("worn", step=step)


def test_a_plan_that_stopped_short_is_published_only_on_request(client, name):
    short = client.solve(ring(), discount=0.999, method="value_iteration", max_iterations=2)
    with pytest.raises(ms.Conflict, match="iteration_limit"):
        client.publish(name, short)
    assert client.publish(name, short, allow_stopped_short=True).version == 1


def test_a_policy_needs_neither_its_model_nor_its_job(client, name):
    stored = client.upload(unseen()[0])
    job = client.submit(ms.Solve(stored, discount=0.5))
    job.result()
    client.publish(name, job)
    job.delete()
    client.delete(stored)
    assert client.published(name).action("only") == "stay"


@pytest.mark.parametrize("bad", ["", "two words", "x" * 257, "line\n"])
def test_a_bad_name_is_refused(client, bad):
    with pytest.raises(ms.InvalidInput, match="name"):
        client.publish(bad, client.solve(machine(), discount=0.9))
