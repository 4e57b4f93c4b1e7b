"""A container's health check: succeeds if the plaintext server on this host is serving."""

import os
import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from mdpserve.calls.channel import DEFAULT_ADDRESS, Endpoint


def is_serving() -> bool:
    port = os.environ.get("MDPSERVE_LISTEN", DEFAULT_ADDRESS).rpartition(":")[2]
    with Endpoint(f"localhost:{port}").open(grpc) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        try:
            answer = check(health_pb2.HealthCheckRequest(), timeout=5)
        except grpc.RpcError:
            return False
    return bool(answer.status == answer.SERVING)


if __name__ == "__main__":
    sys.exit(not is_serving())
