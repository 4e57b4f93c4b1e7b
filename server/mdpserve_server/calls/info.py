"""What the server says of itself."""

from importlib import metadata

from grpc import ServicerContext

from mdpserve.labels import MAX_LABEL_BYTES
from mdpserve.v1 import service_pb2 as api
from mdpserve_server.settings import Settings
from mdpserve_worker.store.jobs import Jobs


class InfoCalls:
    def __init__(self, jobs: Jobs, settings: Settings) -> None:
        self._jobs = jobs
        self._version = metadata.version("mdpserve")
        limits = vars(settings) | {"max_label_bytes": MAX_LABEL_BYTES}
        self._limits = api.Limits(**{n: limits[n] for n in api.Limits.DESCRIPTOR.fields_by_name})

    def GetServerInfo(
        self, request: api.GetServerInfoRequest, _: ServicerContext
    ) -> api.GetServerInfoResponse:
        now = self._jobs.statistics()
        return api.GetServerInfoResponse(
            version=self._version,
            limits=self._limits,
            live_workers=now.live_workers,
            queued_jobs=now.queued_quick + now.queued_long,
            running_jobs=now.running,
        )
