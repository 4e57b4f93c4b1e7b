"""Jobs, published policies and server info."""

import pytest
import trustme

from tests.deployment import eventually

SOLVE = "solve", "shop.csv", "--discount=0.9"


def test_a_detached_job_from_start_to_end(cli, server_address):
    job = cli(*cli.endless, "--detach", "--tag=team=cli").stdout.strip()
    eventually(lambda: cli.json("jobs", job)["iteration"])
    (listed,) = cli.json("jobs", "--tag=team=cli", "--state=running")
    assert (listed["id"], listed["tags"]) == (job, {"team": "cli"})
    assert "the job goes on" in cli.error("jobs", "result", job, "--timeout=0.05", code=4)
    cli.error("jobs", "delete", job, code=5)

    cli("jobs", "--server", server_address, "cancel", job, MDPSERVE_SERVER=None)
    assert cli.json("jobs", "watch", job, code=4)["state"] == "cancelled"
    assert cli.json("jobs", "result", job, code=4)["utilities"]["a"] > 1
    cli("jobs", "delete", job)
    assert job not in cli("jobs").stdout


def test_a_failed_job_gives_its_error(cli):
    job = cli("solve", "shop.csv", "--discount=1", "--detach").stdout.strip()
    assert "unbounded" in cli.error("jobs", "result", job)
    assert "unbounded" in cli.json("jobs", "show", job)["error"]


def test_a_timeout_cancels(cli):
    assert "Cancelling" in cli(*cli.endless, "--timeout=0.3", "--tag=late", code=4).stderr
    assert [job["state"] for job in cli.json("jobs", "--tag=late")] == ["cancelled"]


def test_a_policy_from_publishing_to_deleting(cli):
    def served():
        (answer,) = cli.json("policies", "query", "cli/shop", "low")
        return answer["action"], answer["version"]

    assert "version 1" in cli(*SOLVE, "--publish=cli/shop").stderr
    assert served() == ("order", 1)
    job = cli("solve", "shop.csv", "--discount=0", "--detach").stdout.strip()
    cli("jobs", "watch", job)
    cli.error("policies", "publish", "cli/shop", job, "--if-version=7", code=5)
    cli("policies", "publish", "cli/shop", job, "--if-version=1")
    assert served() == ("wait", 2)
    cli("policies", "rollback", "cli/shop")
    assert served() == ("order", 1)
    assert [v["serving"] for v in cli.json("policies", "versions", "cli/shop")] == [True, False]
    assert [p["name"] for p in cli.json("policies", "list", "cli/shop")] == ["cli/shop"]
    cli("policies", "delete", "cli/shop")
    assert cli.json("policies", "list", "cli/shop") == []


def test_a_query_tells_an_action_from_terminal_and_unknown(cli):
    cli("example", "grid_world", "-o", "grid.csv")
    cli("solve", "grid.csv", "--discount=1", "--publish=cli/grid")
    words = "policies", "query", "cli/grid", "[1,1]", "[4, 3]", "-1"
    assert "state -1" in cli.error(*words)
    start, end, other = cli.json(*words, "--allow-unknown", "--q")
    assert [start["kind"], end["kind"], other["kind"]] == ["action", "terminal", "unknown"]
    assert start["q"]["up"] == pytest.approx(0.745308, abs=1e-6)


def test_info(cli):
    assert cli.json("info")["live_workers"] == 1
    assert "max_transitions" in cli("info").stdout


def test_tokens_and_tls(cli, deployment):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("both.pem")
    deployment.start_redis()
    files = {"tls_cert": "both.pem", "tls_key": "both.pem", "tls_client_ca": "ca.pem"}
    address = deployment.start_server(token="sesame", **files).address()
    words = (
        "info",
        "--server",
        address,
        "--tls-ca=ca.pem",
        "--tls-cert=both.pem",
        "--tls-key=both.pem",
    )
    assert cli.json(*words, MDPSERVE_TOKEN="sesame")["live_workers"] == 0
    assert "a valid token is needed" in cli.error(*words, "--token=barley", code=5)
