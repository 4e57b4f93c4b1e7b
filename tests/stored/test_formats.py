"""What any release stored opens whole in this one."""

import shutil
from pathlib import Path

import pytest

import mdpserve as ms
from mdpserve_worker.store.connection import FORMAT
from tests.models import machine


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_redis_opens(number, deployment):
    (data := deployment.folder / "data").mkdir()
    shutil.copy(Path(__file__).with_name(f"format-{number}.aof"), data / "appendonly.aof")
    client = deployment.client(deployment.start_server(data_dir=data, slots=1))
    results = {status.tags["name"]: client.job(status.id).result() for status in client.jobs()}

    assert client.download(ms.StoredModel(results["plan"].source_id)) == machine()
    assert results["plan"].utilities == pytest.approx(
        client.solve(machine(), discount=0.9).utilities
    )
    assert results["horizon"].policy_by_step.shape == (3, 3)
    assert results["q"].learning.curve[-1].steps == results["q"].visits.sum() == 10**5
    assert results["queued"].converged

    policy = client.published("machine")
    assert policy.action("worn") == "repair"
    policy.roll_back()
    assert policy.action("worn") == "run"

    fitted = results["fitted"]
    assert client.download(ms.StoredExperience(fitted.source_id)).arrays.row_count == 3
    assert fitted.learned_model.states == fitted.states
    more = ms.Experience.from_arrays(["a"], ["x"], [9.0], ["end"], [True])
    assert client.learn(more, discount=0.5, warm_start=fitted).q("a") == {"x": 5, "y": 4}
