"""Reads what a job needs from the store, and keeps recent models decoded."""

import io
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from cachetools import LRUCache
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from mdpserve.arrays import ExperienceArrays, ModelArrays
from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels
from mdpserve.v1 import experience_pb2, inputs_pb2, model_pb2
from mdpserve.wire.experiences import unpack_experience
from mdpserve.wire.models import unpack_model
from mdpserve.wire.solutions import Tables
from mdpserve_worker.contents import PRIVATE, read_tables
from mdpserve_worker.store.objects import Objects

Arrays = TypeVar("Arrays", ModelArrays, ExperienceArrays)
Attachable = TypeVar("Attachable", inputs_pb2.Policy, inputs_pb2.StateValues)

_BYTES_PER_LABEL = 130  # a Python string, and its place in the index


@dataclass(frozen=True, eq=False)
class Source(Generic[Arrays]):
    """A model or a log, which the server validated when it stored it."""

    id: str
    basis: model_pb2.Basis.ValueType
    arrays: Arrays
    states: Labels
    actions: Labels

    @property
    def nbytes(self) -> int:
        arrays = sum(array.nbytes for array in vars(self.arrays).values() if array is not None)
        return int(arrays + self.states.nbytes + _BYTES_PER_LABEL * len(self.states.texts or ()))


class Library:
    def __init__(self, objects: Objects, memory: int) -> None:
        self._objects = objects
        self._recent: LRUCache[str, Source[Any]] = LRUCache(memory, lambda s: s.nbytes + 4096)

    def source(self, source_id: str) -> Source[Any]:
        source = self._recent.get(source_id)
        if source is None:
            source = self._read_source(source_id)
            if self._recent.getsizeof(source) <= self._recent.maxsize:
                self._recent[source_id] = source
        return source

    def _read_source(self, source_id: str) -> Source[Any]:
        stored = self._objects.open(source_id)
        if source_id.startswith("log-"):
            log = unpack_experience(map(experience_pb2.Experience.FromString, stored.parts()))
            return Source(source_id, model_pb2.BASIS_LOG, *log)
        model = unpack_model(map(model_pb2.Model.FromString, stored.parts()))
        return Source(source_id, model_pb2.ModelInfo.FromString(stored.info).basis, *model)

    def solution(self, solution_id: str) -> Tables:
        tables = read_tables(self._objects.open(solution_id))
        if "policy" not in tables.arrays:
            raise InvalidInput(f"{solution_id} is a simulation's result, which holds no policy")
        return tables

    def private_arrays(self, solution_id: str, name: str) -> dict[str, NDArray[Any]]:
        """The arrays that a worker stored with a solution under this name, if any."""
        data = b"".join(self._objects.open(solution_id).parts(lambda tag: tag == PRIVATE + name))
        return dict(np.load(io.BytesIO(data), allow_pickle=False)) if data else {}

    def attached(self, message: Attachable) -> Attachable:
        """The message itself, or the one that it points to."""
        if not message.attachment_id:
            return message
        try:
            found = message.FromString(b"".join(self._objects.open(message.attachment_id).parts()))
        except DecodeError:
            found = message
        if found.attachment_id or len(message.ListFields()) > 1:
            kind = message.DESCRIPTOR.name
            raise InvalidInput(f"attachment_id must stand alone, and name a serialized {kind}")
        return found
