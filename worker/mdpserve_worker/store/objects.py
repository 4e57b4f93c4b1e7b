"""Models, logs, solutions and attachments, each kept as a list of tagged parts."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from mdpserve.errors import Conflict, LimitExceeded, NotFound, Unavailable
from mdpserve.wire.parts import Part
from mdpserve_worker.store.connection import (
    FORMAT,
    PREFIX,
    Argument,
    Connection,
    check_format,
    store_is_full,
)

_BRIEF_SECONDS = 10.0  # for the job that is about to need an object to take hold of it
_STAGING_SECONDS = 120
_OVERHEAD_BYTES = 600  # of Redis's own, so that many small results still fill the cache's budget


def missing(object_id: str) -> NotFound:
    return NotFound(f"{object_id[:80]!r} does not exist, or has expired")


def _timer(lifetime: float | None) -> tuple[int, int]:
    return int(1000 * (_BRIEF_SECONDS if lifetime is None else lifetime)), int(lifetime is not None)


@dataclass(frozen=True)
class StoredObject:
    """An object that has been opened: its first part is at hand, and the rest are read on use."""

    id: str
    info: bytes
    tags: list[str]
    first_part: bytes
    connection: Connection

    def parts(self, wanted: Callable[[str], bool] = lambda tag: True) -> Iterator[bytes]:
        for index, tag in enumerate(self.tags):
            if wanted(tag):
                yield self._part(index) if index else self.first_part

    def _part(self, index: int) -> bytes:
        part: bytes | None = self.connection.command("HGET", f"{PREFIX}object:{self.id}", index)
        if part is None:
            raise missing(self.id)
        return part


class Objects:
    """Parts are about 1 MiB, because one large value stalls every other client of Redis."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def make_room(self, size: int) -> None:
        """Evict from the cache until `size` more bytes fit, or refuse."""
        if self._connection.run("make_room", size) == b"full":
            raise store_is_full()

    def put(
        self,
        object_id: str,
        parts: Iterable[Part],
        *,
        info: bytes = b"",
        lifetime: float | None = None,
        accepted: bool = False,
        disposable: bool = False,
    ) -> None:
        """Store an object, unless it is there already.

        It stays for `lifetime` seconds after each use, or briefly, and is cache after that; a
        `disposable` one is dropped instead. The output of `accepted` work may overfill Redis.
        """
        parts = iter(parts)
        first_two = list(islice(parts, 2))
        fields: list[Argument] = ["format", FORMAT, "info", info]
        if len(first_two) == 1:
            staging, tags, size = "", [first_two[0].tag], len(first_two[0].data)
            fields += [0, first_two[0].data]
        else:
            staging = f"staging:{secrets.token_hex(16)}"
            tags, size = self._stage(staging, chain(first_two, parts), accepted)
        fields += ["tags", " ".join(tags), "bytes", size + _OVERHEAD_BYTES]
        fields += ["disposable", 1] if disposable else []
        flags = int(not accepted), *_timer(lifetime)
        status = self._connection.run("put", object_id, staging, len(tags), *flags, *fields)
        if status == b"full":
            raise store_is_full()
        if status == b"incomplete":
            raise Unavailable("Redis lost part of the data while it was being stored")

    def renew(self, object_id: str, lifetime: float | None) -> bool:
        """What `put` does for an object that is there already. False if it isn't."""
        return bool(self._connection.run("renew_object", object_id, *_timer(lifetime)))

    def _stage(self, staging: str, parts: Iterable[Part], accepted: bool) -> tuple[list[str], int]:
        tags: list[str] = []
        size = 0
        try:
            for index, part in enumerate(parts):
                try:
                    self._connection.command("HSET", PREFIX + staging, index, part.data)
                except LimitExceeded:
                    if not accepted:
                        raise
                    self._connection.run("stage", staging, index, part.data)
                self._connection.command("EXPIRE", PREFIX + staging, _STAGING_SECONDS)
                tags.append(part.tag)
                size += len(part.data)
        except BaseException:
            with suppress(Unavailable):
                self._connection.command("UNLINK", PREFIX + staging)
            raise
        return tags, size

    def open(self, object_id: str) -> StoredObject:
        """Counts as a use."""
        stored_format, info, tags, first_part = self._connection.run("open", object_id)
        if stored_format is None:
            raise missing(object_id)
        check_format(stored_format, object_id)
        return StoredObject(object_id, info, tags.decode().split(), first_part, self._connection)

    def info(self, object_id: str) -> bytes | None:
        """The description stored with an object, if the object exists."""
        info: bytes | None = self._connection.command("HGET", f"{PREFIX}object:{object_id}", "info")
        return info

    def delete(self, object_id: str) -> None:
        status, *holder = self._connection.run("delete_object", object_id)
        if status == b"missing":
            raise missing(object_id)
        if status == b"in_use":
            raise Conflict(f"{object_id} is in use by {holder[0].decode()}; cancel that job first")
