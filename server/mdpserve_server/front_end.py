"""The gRPC server, put together."""

import logging
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

import mdpserve.wire.statuses  # noqa: F401  (so that reflection can describe the error details)
from mdpserve.errors import InvalidInput, Unavailable
from mdpserve.v1 import service_pb2
from mdpserve_server import access, handlers
from mdpserve_server.admission import Admission
from mdpserve_server.calls.data import DataCalls
from mdpserve_server.calls.info import InfoCalls
from mdpserve_server.calls.jobs import JobCalls
from mdpserve_server.calls.policies import PolicyCalls
from mdpserve_server.calls.uploads import Uploads
from mdpserve_server.catalogue import Catalogue
from mdpserve_server.metrics import Metrics
from mdpserve_server.notifier import Notifier
from mdpserve_server.settings import Settings
from mdpserve_worker.store import Store

log = logging.getLogger(__name__)

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["MdpService"]
_REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
_STOP_GRACE_SECONDS = 3


class FrontEnd:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._notifier, self._uploads = Notifier(store.connection), Uploads(settings)
        self._metrics = Metrics(store.jobs, settings.metrics)
        self._health = health.HealthServicer()
        self._redis_is_up: bool | None = None
        # A waiting call holds a thread. They are cheap, and started only as needed.
        self._server = grpc.server(
            ThreadPoolExecutor(settings.max_concurrent_calls),
            maximum_concurrent_rpcs=settings.max_concurrent_calls,
            options=[
                ("grpc.so_reuseport", 0),  # or a second server would silently share the port
                ("grpc.max_receive_message_length", settings.max_message_bytes),
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
                # Notice callers that vanish without closing their connections.
                ("grpc.keepalive_time_ms", 30_000),
                ("grpc.keepalive_timeout_ms", 20_000),
                ("grpc.http2.ping_timeout_ms", 20_000),
                ("grpc.http2.max_pings_without_data", 0),
            ],
        )
        self._register_services()
        self.address = self._bind()

    def _register_services(self) -> None:
        settings, store = self._settings, self._store
        catalogue, tokens = Catalogue(store.objects, settings), access.Tokens(settings)
        servicers = [
            JobCalls(store.jobs, Admission(store, catalogue, settings), self._notifier, settings),
            DataCalls(store, catalogue, self._uploads, settings),
            PolicyCalls(store, settings),
            InfoCalls(store.jobs, settings),
        ]
        handlers.register(self._server, _SERVICE, servicers, tokens, self._metrics)
        names = _SERVICE.full_name, health.SERVICE_NAME, _REFLECTION.full_name
        reflector = reflection.ReflectionServicer(names)
        handlers.register(self._server, _REFLECTION, [reflector], tokens, self._metrics)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)  # needs no token

    def _bind(self) -> str:
        wanted, credentials = self._settings.listen, access.credentials(self._settings)
        try:
            if credentials is None:
                port = self._server.add_insecure_port(wanted)
            else:
                port = self._server.add_secure_port(wanted, credentials)
        except RuntimeError:
            raise InvalidInput(
                f"cannot listen on {wanted}: it is in use, or not an address of this machine"
                + (", or the TLS key does not fit its certificate" if credentials else "")
            ) from None
        return wanted if wanted.startswith("unix:") else f"{wanted.rpartition(':')[0]}:{port}"

    def start(self) -> None:
        if port := self._metrics.serve():
            log.info("serving metrics", extra={"port": port})
        self.keep_house()
        self._server.start()

    def keep_house(self) -> None:
        """Call about once a second."""
        self._uploads.cancel_stalled()
        try:
            self._store.jobs.tidy(
                cache_ttl_seconds=self._settings.cache_ttl_seconds,
                cache_bytes=self._settings.cache_bytes,
            )
            if not self._redis_is_up:
                for risk in self._store.connection.unsafe_settings():
                    log.warning("Redis is set up unsafely: %s", risk)
                self._note_redis(is_up=True)
        except Unavailable as error:
            if self._redis_is_up is not False:
                log.warning("%s", error)
                self._note_redis(is_up=False)

    def _note_redis(self, *, is_up: bool) -> None:
        self._redis_is_up = is_up
        statuses = health_pb2.HealthCheckResponse
        for service in "", _SERVICE.full_name:
            self._health.set(service, statuses.SERVING if is_up else statuses.NOT_SERVING)

    def stop(self) -> None:
        self._health.enter_graceful_shutdown()
        self._notifier.close()
        self._server.stop(_STOP_GRACE_SECONDS).wait()
