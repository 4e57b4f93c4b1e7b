"""The connection to Redis, its script, and its failures as our own errors."""

import hashlib
from collections.abc import Iterator
from importlib import resources
from typing import Any, TypeAlias

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mdpserve.errors import Conflict, InvalidInput, LimitExceeded, Unavailable

Argument: TypeAlias = str | bytes | int

PREFIX = "mdpserve:"
CELERY_QUEUE = PREFIX + "celery"
CELERY_TASK = "mdpserve.work"
FORMAT = 1
"""The newest format of stored records that this release reads."""

_SCRIPT = (
    "".join(
        resources.files(__package__).joinpath("lua", f"{name}.lua").read_text("utf-8")
        for name in ("common", "objects", "jobs", "leases", "policies")
    )
    + "return operations[ARGV[1]](unpack(ARGV, 2))"
)
_SCRIPT_ID = hashlib.sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()
_AWAY = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, OSError)
_TIMEOUT_SECONDS = 3


def store_is_full() -> LimitExceeded:
    return LimitExceeded(
        "the service's Redis is full; nothing was lost. Delete jobs, models or policies, "
        "wait for them to expire, or raise its maxmemory"
    )


def check_format(stored: bytes, what: str) -> None:
    if int(stored) > FORMAT:
        raise Conflict(f"{what} is in format {int(stored)}, which needs a newer mdpserve")


class Connection:
    """Thread-safe, and safe to use on both sides of a fork."""

    def __init__(self, url: str) -> None:
        try:
            self._pool = redis.ConnectionPool.from_url(
                url,
                protocol=2,
                max_connections=1 << 16,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            # The cause may quote the password.
            raise InvalidInput(
                "the Redis URL must look like redis://[:PASSWORD@]HOST:PORT/DB, "
                "rediss://... for TLS, or unix://PATH"
            ) from None

    def command(self, *arguments: Argument) -> Any:
        """Send one command on a bare connection, which takes half the time of a client's call."""
        try:
            connection: Any = self._pool.get_connection()
            try:
                connection.send_command(*arguments)
                return connection.read_response()
            finally:
                self._pool.release(connection)
        except redis.AuthenticationError:
            raise Unavailable("Redis refused the service's password") from None
        except _AWAY as error:
            raise Unavailable("the service cannot reach its Redis") from error
        except redis.exceptions.OutOfMemoryError:
            raise store_is_full() from None

    def run(self, operation: str, *arguments: Argument) -> Any:
        """Call one of the operations in lua/."""
        try:
            return self.command("EVALSHA", _SCRIPT_ID, 0, operation, *arguments)
        except redis.exceptions.NoScriptError:
            return self.command("EVAL", _SCRIPT, 0, operation, *arguments)

    def unsafe_settings(self) -> list[str]:
        """The ways in which this Redis is set up to lose accepted work."""
        info = self.command("INFO", "memory", "persistence").decode()
        needs = {
            "aof_enabled:1": "appendonly is off, so a restart loses jobs, models and policies",
            "maxmemory_policy:noeviction": "maxmemory-policy is not noeviction, so it drops jobs",
        }
        return [risk for setting, risk in needs.items() if setting not in info]

    def events(self) -> Iterator[str | None]:
        """The id of each job that changes, and None once listening has begun."""
        try:
            with redis.Redis(connection_pool=self._pool).pubsub() as subscription:
                subscription.subscribe(PREFIX + "events")
                while True:
                    message = subscription.get_message(timeout=_TIMEOUT_SECONDS)
                    if message is None:
                        subscription.ping()  # a half-open socket fails only when written to
                    elif message["type"] == "message":
                        yield message["data"].decode()
                    elif message["type"] == "subscribe":
                        yield None
        except _AWAY as error:
            raise Unavailable("the service cannot reach its Redis") from error
