"""Named policies and their versions."""

from collections.abc import Sequence
from typing import Any

from mdpserve.errors import Conflict, NotFound
from mdpserve.v1.published_pb2 import PublishedPolicy
from mdpserve_worker.store.connection import PREFIX, Connection, check_format
from mdpserve_worker.store.objects import missing


class Policies:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def publish(
        self, name: str, solution_id: str, digest: str, if_version: int | None
    ) -> PublishedPolicy:
        """Add a version, unless the present one has the same digest."""
        reply = self._connection.run("publish", name, solution_id, digest, _optional(if_version))
        if reply[0] == b"missing":
            raise missing(solution_id)
        return _changed(name, reply, if_version)

    def roll_back(
        self, name: str, to_version: int | None, if_version: int | None, request_id: str
    ) -> PublishedPolicy:
        reply = self._connection.run(
            "roll_back", name, _optional(to_version), _optional(if_version), request_id
        )
        if reply[0] == b"missing":
            raise _unpublished(name)
        if reply[0] == b"not_kept":
            wanted = f"before {int(reply[1])}" if to_version is None else to_version
            raise Conflict(f"policy {name!r} has no version {wanted} to roll back to")
        return _changed(name, reply, if_version)

    def get(self, name: str) -> PublishedPolicy:
        fields = self._connection.command("HGETALL", f"{PREFIX}policy:{name}")
        if not fields:
            raise _unpublished(name)
        return _policy(name, fields)

    def present_versions(self, names: Sequence[str]) -> list[tuple[int, str]]:
        """Each name's version and solution id, all as of one moment."""
        records = self._connection.run("present_versions", " ".join(names))
        for name, (_, solution_id) in zip(names, records, strict=True):
            if solution_id is None:
                raise _unpublished(name)
        return [(int(version), solution_id.decode()) for version, solution_id in records]

    def page(self, prefix: str, size: int, token: str) -> tuple[list[PublishedPolicy], str]:
        start = f"({token}" if token >= prefix and token else f"[{prefix}"
        records = self._connection.run("list_policies", start, f"({prefix}\x7f", size)
        policies = [_policy(name.decode(), fields) for name, fields in records]
        return policies, policies[-1].name if len(policies) == size else ""

    def delete(self, name: str) -> None:
        if self._connection.run("delete_policy", name) == b"missing":
            raise _unpublished(name)


def _optional(version: int | None) -> str:
    return "" if version is None else str(version)


def _unpublished(name: str) -> NotFound:
    return NotFound(f"no policy is published as {name!r}")


def _changed(name: str, reply: list[Any], if_version: int | None) -> PublishedPolicy:
    if reply[0] == b"moved":
        raise Conflict(f"policy {name!r} is at version {int(reply[1])}, not {if_version}")
    return _policy(name, reply[1])


def _policy(name: str, flat: list[bytes]) -> PublishedPolicy:
    fields = dict(zip(flat[::2], flat[1::2], strict=True))
    check_format(fields[b"format"], f"policy {name!r}")
    policy = PublishedPolicy(name=name, version=int(fields[b"present"]))
    for number in sorted(int(field) for field in fields if field.isdigit()):
        solution_id, _, milliseconds = fields[b"%d" % number].decode().split()
        version = policy.versions.add(version=number, solution_id=solution_id)
        version.publish_time.FromMilliseconds(int(milliseconds))
    return policy
