"""Real Redis, servers and workers as separate processes, for tests to kill, freeze and restart."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import psutil
import redis
from grpc_health.v1 import health_pb2, health_pb2_grpc

import mdpserve as ms
from mdpserve.v1.service_pb2_grpc import MdpServiceStub
from mdpserve_server.embedded.redis_binary import find_redis

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parent.parent


def eventually(condition, seconds=60):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        with suppress(ms.Unavailable, redis.ConnectionError, redis.BusyLoadingError):
            if value := condition():
                return value
        time.sleep(0.03)
    raise AssertionError(f"still false after {seconds} s")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def flags(settings):
    words = []
    for name, value in settings.items():
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{name.replace('_', '-')}", *([] if each is True else [str(each)])]
    return words


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process:
    """A command in a process group of its own, with all that it prints kept in a file."""

    def __init__(self, command, output, env=None, **options):
        self.command, self.output = [str(word) for word in command], output
        self.options = options | {"env": os.environ | (env or {})}
        self.start()

    def start(self):
        with self.output.open("a") as output:
            self._printed_before = output.tell()
            self.popen = subprocess.Popen(
                self.command, stdout=output, stderr=output, start_new_session=True, **self.options
            )

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def kill(self):
        if self.popen.returncode is None:
            self.signal_all(signal.SIGKILL)
            self.popen.wait()

    def restart(self):
        self.kill()
        self.start()

    def printed(self):
        return self.output.read_bytes()[self._printed_before :].decode(errors="replace")

    def logs(self):
        lines = self.output.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def address(self):
        """Waits for a server to say where it listens."""

        def announced():
            assert self.popen.poll() is None, self.printed()
            lines = self.printed().splitlines()
            return next((line.split()[-1] for line in lines if line.startswith("listening on")), "")

        return eventually(announced, 380)


class Deployment:
    def __init__(self, folder):
        self.folder, self.processes, self.clients = folder, [], []

    def spawn(self, name, command, **options):
        output = self.folder / f"{name}-{len(self.processes)}.log"
        self.processes.append(Process(command, output, **options))
        return self.processes[-1]

    def start_redis(self, *options, password="s3cret-of-redis"):
        port = free_port()
        self.redis_url = f"redis://:{password}@127.0.0.1:{port}/0"
        settings = {"port": port, "bind": "127.0.0.1", "requirepass": password, "dir": self.folder}
        settings |= {"appendonly": "yes", "appendfsync": "no", "save": ""}
        process = self.spawn("redis", [find_redis(), *flags(settings), *options])
        self.redis = redis.Redis.from_url(self.redis_url)
        eventually(self.redis.ping)
        return process

    def start_server(self, prefix=(), **settings):
        """Embedded if given a data_dir."""
        settings = {"listen": f"127.0.0.1:{free_port()}"} | settings
        if "data_dir" not in settings:
            settings.setdefault("redis", self.redis_url)
        server = self.spawn("server", [*prefix, BIN / "mdpserve-server", *flags(settings)])
        server.address()
        return server

    def start_worker(self, prefix=(), **settings):
        settings = {"redis": self.redis_url, "slots": 1} | settings
        return self.spawn("worker", [*prefix, BIN / "mdpserve-worker", *flags(settings)])

    def client(self, server, **options):
        self.clients.append(ms.Client(server.address(), **options))
        return self.clients[-1]

    def close(self):
        for process in self.processes:
            process.kill()
        for client in self.clients:
            client.close()


@contextmanager
def deployed(folder):
    deployment = Deployment(folder)
    try:
        yield deployment
    finally:
        deployment.close()


def stub(address):
    return MdpServiceStub(grpc.insecure_channel(address))


def is_serving(address):
    with grpc.insecure_channel(address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == answer.SERVING
