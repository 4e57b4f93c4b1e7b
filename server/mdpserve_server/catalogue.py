"""Takes models and logs in, within the server's limits, and remembers their sizes."""

import threading
from collections.abc import Iterator
from itertools import chain
from typing import Any

from cachetools import LRUCache

from mdpserve.errors import LimitExceeded
from mdpserve.v1.experience_pb2 import ExperienceInfo
from mdpserve.v1.model_pb2 import Model, ModelInfo
from mdpserve.wire.experiences import experience_from_parts
from mdpserve.wire.models import model_from_parts
from mdpserve.wire.parts import PART_BYTES, check_counts
from mdpserve_server.settings import Settings
from mdpserve_worker.contents import Info, describe, put_content
from mdpserve_worker.store.objects import Objects, missing

_MAX_TYPED_BYTES = 1 << 28  # rows become Python objects, at twenty times their size


class Catalogue:
    def __init__(self, objects: Objects, settings: Settings) -> None:
        self._objects, self._limit = objects, settings.max_transitions
        self._lock = threading.Lock()
        self._known: LRUCache[str, Info] = LRUCache(10_000)

    def admit(self, parts: Iterator[Any], lifetime: float | None) -> Info:
        """Validate and store a Model or an Experience, given its parts."""
        first = next(parts)
        is_model = isinstance(first, Model)
        check_counts(first.packed, self._limit)
        least_bytes = (
            12 * first.packed.transition_count if is_model else 21 * first.packed.row_count
        )
        if least_bytes > PART_BYTES:
            self._objects.make_room(least_bytes)
        parts = self._within_limit(chain([first], parts), "transitions" if is_model else "steps")
        content = model_from_parts(parts) if is_model else experience_from_parts(parts)
        info = describe(content)
        if content.nbytes <= PART_BYTES or not self._objects.renew(info.id, lifetime):
            if content.nbytes > PART_BYTES:
                self._objects.make_room(content.nbytes)
            put_content(self._objects, content, info, lifetime=lifetime)
        return self._remember(info)

    def _within_limit(self, parts: Iterator[Any], field: str) -> Iterator[Any]:
        rows = typed_bytes = 0
        for part in parts:
            rows += len(getattr(part, field))
            if rows > self._limit:
                raise LimitExceeded(f"there are more {field} than the limit of {self._limit:,}")
            typed_bytes += 0 if part.HasField("packed") else part.ByteSize()
            if typed_bytes > _MAX_TYPED_BYTES:
                raise LimitExceeded(
                    f"rows and labels are limited to {_MAX_TYPED_BYTES:,} bytes; send it packed"
                )
            yield part

    def recall(self, content_id: str) -> Info:
        """Sizes never change, so this may describe something that has since expired."""
        with self._lock:
            info = self._known.get(content_id)
        return info or self.look_up(content_id)

    def look_up(self, content_id: str) -> Info:
        stored = self._objects.info(content_id)
        if stored is None:
            raise missing(content_id)
        kind = ModelInfo if content_id.startswith("model-") else ExperienceInfo
        return self._remember(kind.FromString(stored))

    def _remember(self, info: Info) -> Info:
        with self._lock:
            self._known[info.id] = info
        return info
