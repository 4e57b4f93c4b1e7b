"""Models, logs, attachments and solutions, in and out."""

import hashlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

from grpc import ServicerContext

from mdpserve.errors import InvalidInput, LimitExceeded
from mdpserve.v1 import service_pb2 as api
from mdpserve.v1 import solution_pb2
from mdpserve.v1.experience_pb2 import Experience
from mdpserve.v1.model_pb2 import Model
from mdpserve.wire.parts import HEAD, WHOLE, Part
from mdpserve_server.answers import in_one_message, labelled_parts
from mdpserve_server.calls.uploads import Uploads
from mdpserve_server.catalogue import Catalogue
from mdpserve_server.ids import checked_id, resolve_solution
from mdpserve_server.settings import Settings
from mdpserve_worker.contents import PRIVATE, read_tables
from mdpserve_worker.store import Store

_MAX_ATTACHMENT_BYTES = 1 << 30


class DataCalls:
    def __init__(
        self, store: Store, catalogue: Catalogue, uploads: Uploads, settings: Settings
    ) -> None:
        self._store, self._catalogue, self._uploads = store, catalogue, uploads
        self._lifetime = settings.model_ttl_seconds

    def UploadModel(
        self, requests: Iterator[api.UploadModelRequest], context: ServicerContext
    ) -> api.UploadModelResponse:
        return api.UploadModelResponse(info=self._upload(requests, context))

    def GetModel(self, request: api.GetModelRequest, _: ServicerContext) -> api.GetModelResponse:
        return api.GetModelResponse(info=self._info(request.model_id, "model"))

    def DownloadModel(
        self, request: api.DownloadModelRequest, _: ServicerContext
    ) -> Iterator[api.DownloadModelResponse]:
        for part in self._store.objects.open(checked_id(request.model_id, "model")).parts():
            yield api.DownloadModelResponse(part=Model.FromString(part))

    def DeleteModel(
        self, request: api.DeleteModelRequest, _: ServicerContext
    ) -> api.DeleteModelResponse:
        self._store.objects.delete(checked_id(request.model_id, "model"))
        return api.DeleteModelResponse()

    def UploadExperience(
        self, requests: Iterator[api.UploadExperienceRequest], context: ServicerContext
    ) -> api.UploadExperienceResponse:
        return api.UploadExperienceResponse(info=self._upload(requests, context))

    def GetExperience(
        self, request: api.GetExperienceRequest, _: ServicerContext
    ) -> api.GetExperienceResponse:
        return api.GetExperienceResponse(info=self._info(request.experience_id, "log"))

    def DownloadExperience(
        self, request: api.DownloadExperienceRequest, _: ServicerContext
    ) -> Iterator[api.DownloadExperienceResponse]:
        for part in self._store.objects.open(checked_id(request.experience_id, "log")).parts():
            yield api.DownloadExperienceResponse(part=Experience.FromString(part))

    def DeleteExperience(
        self, request: api.DeleteExperienceRequest, _: ServicerContext
    ) -> api.DeleteExperienceResponse:
        self._store.objects.delete(checked_id(request.experience_id, "log"))
        return api.DeleteExperienceResponse()

    def _upload(self, requests: Iterator[Any], context: ServicerContext) -> Any:
        with self._uploads.receiving(requests, context) as received:
            first = next(received, None)
            if first is None:
                raise InvalidInput("the upload has no parts")
            parts = (request.part for request in chain([first], received))
            return self._catalogue.admit(parts, None if first.temporary else self._lifetime)

    def _info(self, given: str, kind: str) -> Any:
        return self._catalogue.look_up(checked_id(given, kind))

    def UploadAttachment(
        self, requests: Iterator[api.UploadAttachmentRequest], context: ServicerContext
    ) -> api.UploadAttachmentResponse:
        parts, size, digest = [], 0, hashlib.sha256()
        with self._uploads.receiving(requests, context) as received:
            for piece in filter(None, (request.part for request in received)):
                size += len(piece)
                if size > _MAX_ATTACHMENT_BYTES:
                    raise LimitExceeded(f"an attachment is at most {_MAX_ATTACHMENT_BYTES:,} bytes")
                digest.update(piece)
                parts.append(Part("bytes", piece))
            if not parts:
                raise InvalidInput("the attachment is empty")
            attachment_id = f"attachment-{digest.hexdigest()[:32]}"
            self._store.objects.make_room(size)
            self._store.objects.put(attachment_id, parts)
        return api.UploadAttachmentResponse(attachment_id=attachment_id)

    def GetSolution(
        self, request: api.GetSolutionRequest, _: ServicerContext
    ) -> api.GetSolutionResponse:
        solution_id, marks = resolve_solution(self._store, request.solution_id)
        solution = in_one_message(self._store.objects.open(solution_id).first_part, request.view)
        solution.MergeFrom(marks)
        return api.GetSolutionResponse(solution=solution)

    def DownloadSolution(
        self, request: api.DownloadSolutionRequest, _: ServicerContext
    ) -> Iterator[api.DownloadSolutionResponse]:
        def is_wanted(tag: str) -> bool:
            if request.tables:
                return tag in (WHOLE, HEAD, *request.tables) and not tag.startswith(PRIVATE)
            return not tag.startswith(PRIVATE)

        solution_id, marks = resolve_solution(self._store, request.solution_id)
        stored = self._store.objects.open(solution_id)
        parts: Iterator[solution_pb2.Solution]
        if request.view == solution_pb2.SOLUTION_VIEW_PACKED:
            parts = map(solution_pb2.Solution.FromString, stored.parts(is_wanted))
        elif request.view == solution_pb2.SOLUTION_VIEW_SUMMARY:
            parts = iter([in_one_message(stored.first_part, request.view)])
        else:
            parts = labelled_parts(read_tables(stored))
        first = next(parts)
        first.MergeFrom(marks)
        first.tables_omitted = False
        for part in chain([first], parts):
            yield api.DownloadSolutionResponse(part=part)
