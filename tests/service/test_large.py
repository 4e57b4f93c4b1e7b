"""Models, inputs and solutions that do not fit in one message."""

import pickle

import numpy as np
import pytest

import mdpserve as ms
from mdpserve.v1 import service_pb2 as api
from tests.deployment import stub
from tests.models import workload


@pytest.fixture(scope="module")
def garnet():
    return workload("garnet", 1)


def test_garnet_is_solved_and_its_solution_outlives_the_client(server_address, garnet):
    built, model = garnet
    with ms.Client(server_address) as client:
        solution = client.solve(model, discount=built.discount)
        assert client.download(ms.StoredModel(model.id)) == model
    assert built.error_bound(solution.utilities) <= 1e-6
    q = built.reward + built.discount * (built.transitions @ solution.utilities)
    assert abs(pickle.loads(pickle.dumps(solution)).q_table - q).max() <= 1e-6


def test_large_policies_and_utilities_go_as_attachments(client, garnet):
    built, model = garnet
    chances = np.full(len(built.state), 1 / 8)
    final = np.arange(built.states, dtype=float)
    backup = client.evaluate(model, chances, horizon=1, final_rewards=final)
    q = built.reward + built.transitions @ final
    assert np.allclose(backup.utilities, q.reshape(-1, 8).mean(1), rtol=1e-12)


def test_q_values_of_a_horizon_too_long_to_keep_them(client):
    built, model = workload("garnet", 0.01)
    job = client.submit(ms.Solve(model, horizon=300, discount=0.9))
    for plan in job.result(), client.job(job.id).result():
        q = built.reward + 0.9 * (built.transitions @ plan.utilities_by_step[291])
        assert list(plan.q(5, step=290).values()) == pytest.approx(q[40:48])


def test_many_labels_go_both_ways_and_stream_as_labelled_answers(client, server_address):
    keys = [("a long name for a shelf" * 4, n) for n in range(40_000)]
    model = ms.Model.from_transitions((key, "sell", "gone", 1, key[1]) for key in keys)
    solution = client.solution(client.solve(model, discount=1).id)
    assert solution.utility(keys[-1]) == 39_999

    raw = stub(server_address)
    summary = raw.GetSolution(api.GetSolutionRequest(solution_id=solution.id)).solution
    assert summary.tables_omitted
    parts = raw.DownloadSolution(api.DownloadSolutionRequest(solution_id=solution.id))
    answers = [answer for response in parts for answer in response.part.answers]
    assert [answer.utility for answer in answers] == solution.utilities.tolist()
