"""The stack that a server runs for itself."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import mdpserve as ms
from tests.deployment import BIN, eventually, is_gone
from tests.models import endless_learning, machine


def started_by(action):
    before = set(psutil.Process().children())
    result = action()
    (server,) = set(psutil.Process().children()) - before
    return result, server


def child_running(server, *words):
    (child,) = (c for c in server.children() if any(w in " ".join(c.cmdline()) for w in words))
    return child


def test_a_local_stack_restarts_what_dies_and_leaves_nothing(client):
    local, server = started_by(ms.local)
    with local:
        assert client.info().live_workers == local.info().live_workers == 1, "two run at once"
        local.publish("kept", local.solve(machine(), discount=0.9))
        worker = child_running(server, "mdpserve_worker")
        child_running(server, "valkey-server", "redis-server").kill()
        worker.kill()
        assert local.solve(machine(), discount=0.8).converged
        first_stack = [server, *server.children(recursive=True)]

        def restart():
            server.kill()
            assert local.solve(machine(), discount=0.7).converged

        _, server = started_by(restart)
        assert local.published("kept").action("worn") == "repair"
        processes = [*first_stack, server, *server.children(recursive=True)]
    eventually(lambda: all(map(is_gone, processes)))
    assert not Path(local.address.removeprefix("unix:")).parent.exists()


def test_nothing_outlives_a_parent_that_is_killed():
    script = "import mdpserve; c = mdpserve.local(); print(c.address, flush=True); input()"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as parent:
        socket = Path(parent.stdout.readline().decode().strip().removeprefix("unix:"))
        processes = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(processes) >= 5
    eventually(lambda: all(map(is_gone, processes)) and not socket.parent.exists())


def test_all_is_there_after_the_whole_stack_is_killed(deployment, tmp_path):
    server = deployment.start_server(data_dir=tmp_path / "data")
    client = deployment.client(server, retry_seconds=60)
    stored = client.upload(machine())
    done = client.submit(ms.Solve(stored, discount=0.9))
    client.publish("kept", done.result())
    running = client.submit(endless_learning())
    eventually(lambda: running.status().solution_id)
    steps = running.peek().learning.steps

    second = subprocess.run(
        [BIN / "mdpserve-server", "--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"],
        capture_output=True,
        text=True,
    )
    assert "another mdpserve-server is using" in second.stderr

    processes = server.children()
    server.restart()
    assert done.result().action("worn") == client.published("kept").action("worn") == "repair"
    assert all(map(is_gone, processes))
    assert client.download(ms.StoredModel(stored.id)) == machine()
    eventually(lambda: (now := running.status()).attempt == 2 and now.state == "running")
    running.cancel()
    assert running.result().learning.steps >= steps


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME moves the folder on Linux only")
def test_two_servers_with_no_data_dir_each_keep_their_own(deployment, tmp_path):
    command = [BIN / "mdpserve-server", "--listen", "127.0.0.1:0"]
    variables = {"XDG_DATA_HOME": os.fspath(tmp_path)}
    servers = [deployment.spawn("server", command, env=variables) for _ in range(2)]
    first, second = (deployment.client(server) for server in servers)
    first.publish("mine", first.solve(machine(), discount=0.9))
    assert not list(second.policies())
    assert len(list(tmp_path.glob("mdpserve/stack-*/appendonlydir"))) == 2


def test_megabytes_given_for_bytes_are_refused(deployment, tmp_path):
    flags = "--listen=127.0.0.1:0", f"--data-dir={tmp_path}", "--redis-memory=512"
    server = deployment.spawn("server", [BIN / "mdpserve-server", *flags])
    assert server.popen.wait(60) == 1
    assert "--redis-memory is in bytes" in server.printed()
