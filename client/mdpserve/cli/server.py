"""Reaching a server, or starting one for the length of the command."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import click

from mdpserve.calls.channel import DEFAULT_ADDRESS
from mdpserve.cli.flags import Command, flag, section
from mdpserve.cli.output import Output, record_output
from mdpserve.client import Client
from mdpserve.errors import InvalidInput
from mdpserve.launcher import local


@dataclass(frozen=True, repr=False)
class Connection:
    server: str | None = flag(
        None, "The server. Without one, a task starts its own for the while.", metavar="HOST:PORT"
    )
    token: str | None = flag(None, "A bearer token; MDPSERVE_TOKEN keeps it out of `ps`.")
    tls: bool = flag(False, "Use TLS, trusting the usual authorities.")
    tls_ca: str | None = flag(None, "Use TLS, trusting this PEM certificate.", metavar="FILE")
    tls_cert: str | None = flag(None, "A client certificate.", metavar="FILE")
    tls_key: str | None = flag(None, "Its private key.", metavar="FILE")
    allow_cleartext_token: bool = flag(False, "Send the token to another host without TLS.")

    def require_server(self, what: str) -> None:
        if not self.server:
            raise InvalidInput(
                f"{what} needs a server that keeps running: start `mdpserve-server`, then give "
                f"--server {DEFAULT_ADDRESS} or set MDPSERVE_SERVER"
            )

    def connect(self) -> Client:
        self.require_server(f"`{click.get_current_context().command_path}`")
        options = asdict(self)
        return Client(options.pop("server"), **options)

    @contextmanager
    def opening(self) -> Iterator[Callable[[], Client]]:
        """Gives a function that waits for the client, so a file can be read as the stack starts."""
        if self.server:
            with self.connect() as client:
                yield lambda: client
            return
        starting: Future[Client] = Future()
        # A daemon, so that bad input is not kept waiting: the stack ends when this process does.
        threading.Thread(target=_start_local, args=[starting], daemon=True).start()
        try:
            yield starting.result
        finally:
            starting.add_done_callback(_stop_local)


def _start_local(starting: Future[Client]) -> None:
    try:
        starting.set_result(local())
    except Exception as error:
        starting.set_exception(error)


def _stop_local(started: Future[Client]) -> None:
    if started.exception() is None:
        started.result().close()


connection_flags = section(Connection, "Server")


@click.command(cls=Command)
@record_output
@connection_flags
def info(output: Output, connection: Connection) -> None:
    """Show a server's version, load and limits."""
    with connection.connect() as client:
        output.record(asdict(client.info()))
