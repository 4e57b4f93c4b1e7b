"""Who may call, and whether the server may listen where it was told to."""

import hashlib
import hmac
from typing import Any

import grpc

from mdpserve.calls.channel import is_local, read_pem
from mdpserve.errors import InvalidInput, PermissionDenied, Unauthenticated
from mdpserve_server.settings import Settings

_READ_ONLY = {"QueryPolicies", "GetPolicy", "ListPolicies", "GetServerInfo", "ServerReflectionInfo"}


def _digest(token: str) -> bytes:
    """Of a fixed length, so that comparing takes the same time whatever the token."""
    return hashlib.sha256(token.encode()).digest()


class Tokens:
    def __init__(self, settings: Settings) -> None:
        if not all(token.strip() for token in (*settings.token, *settings.query_token)):
            raise InvalidInput("a token cannot be empty")
        self._full = [_digest(token) for token in settings.token]
        self._query_only = [_digest(token) for token in settings.query_token]
        self.required = bool(self._full or self._query_only)

    def check(self, method: str, metadata: Any) -> None:
        scheme, _, token = dict(metadata).get("authorization", "").partition(" ")
        given = _digest(token.strip() if scheme.lower() == "bearer" else "")
        if sum(hmac.compare_digest(given, known) for known in self._full):
            return
        if not sum(hmac.compare_digest(given, known) for known in self._query_only):
            raise Unauthenticated("a valid token is needed, as `authorization: Bearer TOKEN`")
        if method not in _READ_ONLY:
            raise PermissionDenied(f"this token may only read policies, not call {method}")


def check_exposure(settings: Settings) -> None:
    port = settings.listen.rpartition(":")[2]
    if not settings.listen.startswith("unix:") and not (port.isdecimal() and int(port) < 65536):
        raise InvalidInput(f"--listen takes HOST:PORT or unix:PATH, not {settings.listen!r}")
    guarded = Tokens(settings).required or settings.tls_client_ca
    if not (guarded or settings.open or is_local(settings.listen)):
        raise InvalidInput(
            f"other machines could reach {settings.listen}: set --token (or MDPSERVE_TOKEN), "
            "or pass --open to let anyone in"
        )


def credentials(settings: Settings) -> grpc.ServerCredentials | None:
    key, chain, client_ca = map(
        read_pem, (settings.tls_key, settings.tls_cert, settings.tls_client_ca)
    )
    if key is None and chain is None and client_ca is None:
        return None
    if not key or not chain:
        raise InvalidInput("TLS needs both --tls-cert and --tls-key")
    return grpc.ssl_server_credentials([(key, chain)], client_ca, client_ca is not None)
