"""Tokens and TLS."""

import subprocess

import grpc
import pytest
import trustme
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import mdpserve as ms
from tests.deployment import BIN, deployed, eventually, flags, free_port, is_serving
from tests.models import machine


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca")
    issued = authority.issue_cert("127.0.0.1", "localhost")
    issued.cert_chain_pems[0].write_to_path(folder / "cert")
    issued.private_key_pem.write_to_path(folder / "key")
    return folder


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, pem):
    """Everything reaches Redis over TLS, with a password."""
    with deployed(tmp_path_factory.mktemp("guarded")) as guarded:
        port = free_port()
        files = {"tls_cert_file": pem / "cert", "tls_key_file": pem / "key"}
        guarded.start_redis(*flags({"tls_port": port, "tls_auth_clients": "no", **files}))
        guarded.tls_url = f"rediss://:s3cret-of-redis@127.0.0.1:{port}/2?ssl_ca_certs={pem}/"
        guarded.redis_url = guarded.tls_url + "ca"
        guarded.start_worker()
        guarded.server = guarded.start_server(token=["old", "new"], query_token="reader")
        yield guarded


def test_each_token_may_do_what_it_should(guarded):
    for token in "old", "new":
        client = guarded.client(guarded.server, token=token)
        client.publish("restock", client.solve(machine(), discount=0.9, timeout=380))
    reader = guarded.client(guarded.server, token="reader")
    assert reader.published("restock").action("worn") == "repair"
    for forbidden in (
        lambda: reader.solve(machine(), discount=0.9),
        lambda: reader.upload(machine()),
        lambda: list(reader.jobs()),
        reader.published("restock").delete,
    ):
        with pytest.raises(ms.PermissionDenied):
            forbidden()


@pytest.mark.parametrize("token", [None, "ne", "newer"])
def test_a_stranger_gets_only_health(guarded, token):
    stranger, address = guarded.client(guarded.server, token=token), guarded.server.address()
    for call in stranger.info, lambda: list(stranger.job("job-" + "0" * 32).watch()):
        with pytest.raises(ms.Unauthenticated):
            call()
    reflect = reflection_pb2_grpc.ServerReflectionStub(grpc.insecure_channel(address))
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        next(reflect.ServerReflectionInfo(iter([request])))
    assert is_serving(address)


def test_mutual_tls(guarded, pem):
    own = {"tls_cert": pem / "cert", "tls_key": pem / "key"}
    server = guarded.start_server(tls_client_ca=pem / "ca", **own)
    assert guarded.client(server, tls_ca=pem / "ca", **own).info().version
    for options in {}, {"tls_ca": pem / "ca"}, {"tls_ca": pem / "other-ca", **own}:
        with pytest.raises(ms.Unavailable):
            guarded.client(server, retry_seconds=0, **options).info()


def test_a_redis_that_cannot_be_trusted_or_entered_is_not_used(guarded):
    for url in guarded.tls_url + "other-ca", guarded.redis_url.replace("s3cret", "wrong-s3cret"):
        server = guarded.start_server(redis=url)
        with pytest.raises(ms.Unavailable) as caught:
            guarded.client(server, retry_seconds=0).info()
        assert not is_serving(server.address())
        assert "s3cret" not in str(caught.value) + eventually(server.printed)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--listen", "0.0.0.0:0"], "set --token"),
        (["--listen", "[::]:0"], "set --token"),
        (["--listen", "0.0.0.0:0", "--token", ""], "cannot be empty"),
        (["--listen", "127.0.0.1:0", "--redis", "http://:s3cret@127.0.0.1"], "Redis URL"),
    ],
)
def test_the_server_refuses_to_start_unsafely(arguments, words):
    ran = subprocess.run([BIN / "mdpserve-server", *arguments], capture_output=True, text=True)
    assert ran.returncode == 1
    assert words in ran.stderr
    assert "s3cret" not in ran.stderr


def test_the_sdk_sends_no_token_in_the_clear():
    """The refusal comes before any connection is tried."""
    with pytest.raises(ms.InvalidInput, match="unencrypted"):
        ms.Client("mdpserve.invalid:50051", token="secret")
