"""Where the server is, and how to reach it safely."""

import ipaddress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from mdpserve.errors import InvalidInput

File: TypeAlias = str | PathLike[str]

DEFAULT_ADDRESS = "localhost:50051"
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # Notice a frozen server or a dead link during a long wait.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Retries are ours, with request ids.
    ("grpc.enable_retries", 0),
)


def is_local(address: str) -> bool:
    """Whether traffic to or from HOST:PORT stays on this machine."""
    if address.startswith("unix:"):
        return True
    host = address.rpartition(":")[0].strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def read_pem(file: File | None) -> bytes | None:
    try:
        return None if file is None else Path(file).read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None


@dataclass(frozen=True)
class Endpoint:
    """A server's address and the caller's credentials."""

    address: str
    token: str | None = field(default=None, repr=False)
    tls: bool = False
    tls_ca: File | None = None
    tls_cert: File | None = None
    tls_key: File | None = None
    allow_cleartext_token: bool = False

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InvalidInput("tls_cert and tls_key go together")
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise InvalidInput("the token must be printable ASCII, with no line break")
        if self.token and not (
            self._secure or is_local(self.address) or self.allow_cleartext_token
        ):
            raise InvalidInput(
                f"the token would go to {self.address} unencrypted: use tls=True, "
                "or allow_cleartext_token=True on a network that you trust"
            )

    @property
    def _secure(self) -> bool:
        return self.tls or self.tls_ca is not None or self.tls_cert is not None

    @property
    def metadata(self) -> tuple[tuple[str, str], ...] | None:
        return (("authorization", f"Bearer {self.token}"),) if self.token else None

    def open(self, api: Any) -> Any:
        """A channel from `api`, which is `grpc` or `grpc.aio`."""
        # A proxy named in the environment would carry a local call, and its token, off the machine.
        options = (*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(self.address))))
        if not self._secure:
            return api.insecure_channel(self.address, options)
        files = map(read_pem, (self.tls_ca, self.tls_key, self.tls_cert))
        return api.secure_channel(self.address, grpc.ssl_channel_credentials(*files), options)
