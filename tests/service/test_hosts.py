"""Two servers and two workers, each in a network namespace of its own, sharing one Redis."""

import os
import secrets
import shutil
import subprocess

import numpy as np
import pytest

import mdpserve as ms
from mdpserve.folders import private_folder
from mdpserve_server.embedded.redis_binary import find_redis
from tests.deployment import eventually, flags
from tests.models import machine, steady_learning

HOSTS = "server1", "server2", "worker1", "worker2"
SUBNET = "198.18.0"  # exists only inside the namespaces made here


class Network:
    """A bridge in Redis's namespace, and a cable from it to each host."""

    def __init__(self):
        self._prefix, self._made = f"mdp{secrets.token_hex(3)}", []

    def build(self):
        self._add("redis")
        self.ip("redis", "link add hub up type bridge")
        self.ip("redis", f"address add {SUBNET}.1/24 dev hub")
        for number, host in enumerate(HOSTS, 2):
            self._add(host)
            self.ip("redis", f"link add {host} type veth peer eth0 netns {self._prefix}{host}")
            self.ip("redis", f"link set {host} master hub up")
            self.ip(host, f"address add {SUBNET}.{number}/24 dev eth0")
            self.ip(host, "link set eth0 up")

    def _add(self, host):
        subprocess.run(["ip", "netns", "add", self._prefix + host], check=True)
        self._made.append(host)

    def ip(self, host, command):
        subprocess.run(["ip", "-n", self._prefix + host, *command.split()], check=True)

    def on(self, host):
        return ["ip", "netns", "exec", self._prefix + host]

    def remove(self):
        for host in self._made:
            subprocess.run(["ip", "netns", "delete", self._prefix + host], check=True)


@pytest.fixture
def network():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    network = Network()
    try:
        try:
            network.build()
        except subprocess.CalledProcessError:
            pytest.skip("this machine does not allow network namespaces")
        yield network
    finally:
        network.remove()


@pytest.fixture
def sockets():
    folder = private_folder()
    yield folder
    shutil.rmtree(folder)


def test_a_job_goes_on_when_its_worker_is_cut_off(network, sockets, deployment):
    settings = {"bind": f"{SUBNET}.1", "requirepass": "shared", "dir": deployment.folder}
    deployment.spawn("redis", [*network.on("redis"), find_redis(), *flags(settings)])
    deployment.redis_url = f"redis://:shared@{SUBNET}.1"
    workers = {host: deployment.start_worker(network.on(host), name=host) for host in HOSTS[2:]}
    first, second = (
        deployment.client(deployment.start_server(network.on(h), listen=f"unix:{sockets / h}"))
        for h in HOSTS[:2]
    )
    eventually(lambda: first.info().live_workers == 2, 380)

    job = first.submit(steady_learning())
    eventually(lambda: job.status().solution_id)

    def messages(host):
        return [entry["message"] for entry in workers[host].logs() if entry.get("job_id") == job.id]

    (cut_off,) = filter(messages, workers)
    network.ip("redis", f"link set {cut_off} down")
    undisturbed = second.run(steady_learning())
    solution = second.job(job.id).result()
    assert job.status().attempt == 2
    assert np.array_equal(solution.q_table, undisturbed.q_table)

    network.ip("redis", f"link set {cut_off} up")
    eventually(lambda: messages(cut_off)[1:] and second.info().live_workers == 2)
    assert "job ended" not in messages(cut_off)
    assert job.status().solution_id == solution.id

    for discount, action in (0.1, "run"), (0.9, "repair"):
        first.publish("shared", second.run(ms.Solve(machine(), discount=discount)))
        assert second.published("shared").action("worn") == action
