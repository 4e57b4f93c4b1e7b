"""From a caller's task to a job that is ready to queue."""

import hashlib
import secrets
from collections.abc import Iterator
from typing import Any

from mdpserve.errors import InvalidInput, LimitExceeded
from mdpserve.v1 import inputs_pb2
from mdpserve.v1.experience_pb2 import ExperienceInfo
from mdpserve.v1.job_pb2 import Job, Task
from mdpserve.v1.service_pb2 import RunOptions
from mdpserve_server.catalogue import Catalogue
from mdpserve_server.ids import checked_id, resolve_solution
from mdpserve_server.settings import Settings
from mdpserve_worker.contents import Info
from mdpserve_worker.store import Store
from mdpserve_worker.store.jobs import Submission
from mdpserve_worker.task_settings import has_unknown_fields, settings_of

_MAX_TAGS, _MAX_TEXT_BYTES = 32, 256
# Work past these cannot end within the quick lane's second, so it need not try.
_QUICK_BYTES, _QUICK_STEPS, _QUICK_EPISODES = 64 << 20, 3e7, 1e6


class Admission:
    def __init__(self, store: Store, catalogue: Catalogue, settings: Settings) -> None:
        self._store, self._catalogue, self._settings = store, catalogue, settings

    def prepare(self, task: Task, options: RunOptions, ttl_seconds: float) -> Submission:
        """Check the task, and change it to name by id all that it needs."""
        _check_options(options)
        kind = task.WhichOneof("kind")
        if kind is None:
            raise InvalidInput("the task must be one of solve, evaluate, learn and simulate")
        body = getattr(task, kind)
        if body.WhichOneof("source") is None:
            raise InvalidInput("the task names nothing to work on: give a model or a model_id")
        settings_of(task)
        source = self._stored_source(body)
        if has_unknown_fields(task):
            raise InvalidInput("the task has options that this server is too old to know")
        self._check_horizon(body.criterion.horizon, source)
        if body.criterion.HasField("horizon") and not body.criterion.HasField("discount"):
            body.criterion.discount = 1
        fingerprint = _digest(task)
        inputs = [source.id, *self._resolve_references(body)]
        is_random = kind in ("learn", "simulate") and not isinstance(source, ExperienceInfo)
        is_unseeded = is_random and not body.HasField("seed")
        if is_unseeded:
            body.seed = secrets.randbits(53)  # drawn here, so that every attempt has the same one
        request = options.request_id.encode() or secrets.token_bytes(16)
        job_id = f"job-{hashlib.sha256(request).hexdigest()[:32]}"
        return Submission(
            head=Job(id=job_id, kind=kind, source_id=source.id, tags=options.tags),
            fingerprint=fingerprint,
            task=task.SerializeToString(),
            task_key="" if options.skip_cache or is_unseeded else _cache_key(task, kind),
            inputs=inputs,
            lane="long" if _is_long(kind, body, source) else "quick",
            ttl_seconds=ttl_seconds,
        )

    def _stored_source(self, body: Any) -> Info:
        field = body.WhichOneof("source")
        if field.endswith("_id"):
            kind = "model" if field == "model_id" else "log"
            return self._catalogue.recall(checked_id(getattr(body, field), kind))
        info = self._catalogue.admit(iter([getattr(body, field)]), lifetime=None)
        setattr(body, f"{field}_id", info.id)
        return info

    def _check_horizon(self, horizon: int, source: Info) -> None:
        limit = self._settings.max_horizon_states
        if horizon * source.state_count > limit:
            raise LimitExceeded(
                f"horizon × states is {horizon:,} × {source.state_count:,}, "
                f"past the limit of {limit:,}"
            )

    def _resolve_references(self, message: Any) -> Iterator[str]:
        for field, value in message.ListFields():
            if field.name == "solution_id":
                message.solution_id, _ = resolve_solution(self._store, value)
                yield message.solution_id
            elif field.name == "attachment_id":
                yield checked_id(value, "attachment")
            elif isinstance(
                value, inputs_pb2.Policy | inputs_pb2.StateValues | inputs_pb2.WarmStart
            ):
                yield from self._resolve_references(value)


def _check_options(options: RunOptions) -> None:
    if len(options.tags) > _MAX_TAGS:
        raise InvalidInput(f"a job takes at most {_MAX_TAGS} tags, not {len(options.tags)}")
    for text in options.request_id, *options.tags, *options.tags.values():
        if len(text.encode()) > _MAX_TEXT_BYTES:
            raise InvalidInput(f"a request id or a tag is at most {_MAX_TEXT_BYTES} bytes long")


def _digest(task: Task) -> str:
    return hashlib.sha256(task.SerializeToString(deterministic=True)).hexdigest()[:32]


def _cache_key(task: Task, kind: str) -> str:
    """Only whole results are cached, so a time limit matters only where it is the budget."""
    timeless = Task()
    timeless.CopyFrom(task)
    if kind != "learn":
        getattr(timeless, kind).ClearField("time_limit")
    return _digest(timeless)


def _is_long(kind: str, body: Any, source: Info) -> bool:
    if source.size_bytes > _QUICK_BYTES:
        return True
    if kind != "learn" or 0 < body.time_limit <= 1:
        return False
    only_timed = body.time_limit > 0 and not (body.steps or body.episodes)
    return bool(only_timed or body.steps > _QUICK_STEPS or body.episodes > _QUICK_EPISODES)
