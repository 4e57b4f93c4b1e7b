"""docker-compose.yml, validated, and each service's command run as a plain process."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import mdpserve as ms
from mdpserve_server.embedded.redis_binary import find_redis
from tests.deployment import BIN, ROOT, eventually, free_port
from tests.models import machine

SECRETS = {"MDPSERVE_TOKEN": "a-token", "REDIS_PASSWORD": "a-password"}

pytestmark = pytest.mark.skipif(
    not shutil.which("docker-compose") and not os.environ.get("CI"), reason="needs docker-compose"
)


def config(variables):
    return subprocess.run(
        ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]} | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("missing", SECRETS)
def test_there_is_no_default_secret(missing):
    ran = config({name: value for name, value in SECRETS.items() if name != missing})
    assert ran.returncode
    assert missing in ran.stderr


def test_each_service_runs_and_passes_its_health_check(deployment, tmp_path):
    services = json.loads(config(SECRETS).stdout)["services"]
    assert "ports" not in services["redis"]
    assert not {"ports", "container_name"} & set(services["worker"]), "or --scale would fail"

    # Stand-ins for what the containers and their network would provide.
    redis_port, port, tools = free_port(), free_port(), tmp_path / "bin"
    places = {
        "redis:6379": f"127.0.0.1:{redis_port}",
        "0.0.0.0:50051": f"127.0.0.1:{port}",
        "0.0.0.0:9090": "127.0.0.1:0",
    }
    tools.mkdir()
    server = Path(find_redis())
    cli = server.with_name(server.name.replace("server", "cli"))
    for name, command in {
        "valkey-server": f'{server} "$@" --bind 127.0.0.1 --port {redis_port}',
        "valkey-cli": f'{cli} -p {redis_port} "$@"',
    }.items():
        (tools / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (tools / name).chmod(0o700)

    def variables(service):
        found = {"PATH": f"{tools}:{BIN}:{os.environ['PATH']}"}
        for name, value in service["environment"].items():
            for inside, here in places.items():
                value = value.replace(inside, here)
            found[name] = value
        return found

    def is_healthy(service):
        form, *words = service["healthcheck"]["test"]
        command = ["sh", "-c", *words] if form == "CMD-SHELL" else words
        ran = subprocess.run(command, env=os.environ | variables(service), capture_output=True)
        return ran.returncode == 0

    for name, service in services.items():
        assert service["restart"] == "unless-stopped"
        assert not is_healthy(service)
        deployment.spawn(name, service["command"], env=variables(service), cwd=tmp_path)
        eventually(lambda service=service: is_healthy(service), 380)

    with ms.Client(f"127.0.0.1:{port}", token="a-token") as client:
        assert client.solve(machine(), discount=0.9).action("worn") == "repair"
    with ms.Client(f"127.0.0.1:{port}") as client, pytest.raises(ms.Unauthenticated):
        client.info()
    assert not any("unsafely" in process.printed() for process in deployment.processes)
