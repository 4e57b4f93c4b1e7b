"""The server's settings."""

from dataclasses import dataclass

import click

from mdpserve.errors import InvalidInput
from mdpserve_worker.logs import LEVELS
from mdpserve_worker.options import FILE, POSITIVE, SECONDS, flag

_DAY = 86_400.0
_MIB = 1 << 20
_LEAST_REDIS_MEMORY = 32 * _MIB  # Redis itself, and the parts of an upload on their way in


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Serve mdpserve over gRPC. Without --redis, also run Redis and a worker."""

    listen: str = flag("127.0.0.1:50051", "HOST:PORT (port 0 picks one), or unix:PATH.")
    redis: str | None = flag(None, "redis://, rediss:// or unix:// URL of the workers' Redis.")
    data_dir: str | None = flag(
        None, "Where the embedded Redis keeps its data.  [default: the user's data folder]"
    )
    slots: int | None = flag(
        None, "Long jobs that the embedded worker runs at once.  [default: the cores]", POSITIVE
    )
    redis_memory: int | None = flag(
        None, "Bytes that the embedded Redis may use.  [default: half the memory]", POSITIVE
    )

    token: tuple[str, ...] = flag((), "A bearer token; repeat it for several.", multiple=True)
    query_token: tuple[str, ...] = flag(
        (), "A token that may only read published policies.", multiple=True
    )
    open: bool = flag(False, "Let anyone who can reach the address in, with no token.")
    tls_cert: str | None = flag(None, "PEM certificate chain; turns TLS on.", FILE)
    tls_key: str | None = flag(None, "PEM private key.", FILE)
    tls_client_ca: str | None = flag(None, "Demand client certificates from this PEM CA.", FILE)
    metrics: str | None = flag(None, "HOST:PORT at which to serve Prometheus metrics.")
    log_level: str = flag("info", "The least that is logged.", click.Choice(LEVELS))

    max_transitions: int = flag(
        250_000_000, "In a model; also rows in a log.", click.IntRange(1, 2**31 - 2)
    )
    max_horizon_states: int = flag(100_000_000, "Horizon × states.", POSITIVE)
    max_query_states: int = flag(100_000, "States in one policy query.", POSITIVE)
    max_queued_jobs: int = flag(100_000, "Jobs waiting for a worker.", POSITIVE)
    max_concurrent_uploads: int = flag(16, "Uploads at once.", POSITIVE)
    max_concurrent_calls: int = flag(2000, "Calls at once, waiting ones included.", POSITIVE)
    max_message_bytes: int = flag(16 * _MIB, "In one message.", click.IntRange(4 * _MIB, 1 << 28))

    model_ttl_seconds: float = flag(7 * _DAY, "How long an unused upload stays.", SECONDS)
    result_ttl_seconds: float = flag(7 * _DAY, "How long a submitted job's result stays.", SECONDS)
    cache_ttl_seconds: float = flag(_DAY, "How long an unused cached result stays.", SECONDS)
    cache_bytes: int = flag(1024 * _MIB, "Room in Redis for cached results.", POSITIVE)
    policy_memory: int = flag(1024 * _MIB, "Bytes for policies held ready to query.", POSITIVE)
    abandon_seconds: float = flag(20.0, "How long a job outlives its blocked caller.", SECONDS)
    upload_idle_seconds: float = flag(60.0, "How long an upload may send nothing.", SECONDS)

    # For ms.local(): stop when standard input closes, and then remove this folder.
    attached: str | None = flag(None, "", hidden=True)

    def __post_init__(self) -> None:
        if self.redis_memory is not None and self.redis_memory < _LEAST_REDIS_MEMORY:
            raise InvalidInput(
                f"--redis-memory is in bytes, and must be at least {_LEAST_REDIS_MEMORY}; "
                f"for 512 MiB, give {512 * _MIB}"
            )
