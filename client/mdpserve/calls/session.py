"""One connection's work: sending tasks with all that they need, and fetching solutions."""

import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias
from uuid import UUID

from mdpserve.calls.requests import fill_settings
from mdpserve.calls.retries import Caller, Deadline
from mdpserve.calls.transport import complete
from mdpserve.errors import Error, InvalidInput, NotFound
from mdpserve.experience import Experience
from mdpserve.model import Model
from mdpserve.solution import Deferred, Solution
from mdpserve.stored import Source, StoredExperience, StoredModel, content_of
from mdpserve.tasks import Task
from mdpserve.v1 import service_pb2 as service
from mdpserve.v1 import solution_pb2
from mdpserve.wire import experiences, models
from mdpserve.wire.parts import LABELS, PART_BYTES
from mdpserve.wire.solutions import Tables, tables_from_parts

Tags: TypeAlias = Mapping[str, str] | Iterable[str]
"""Keys with values, or just keys."""
RequestId: TypeAlias = str | int | UUID | None

_INLINE_BYTES = 1 << 18
_EAGER_Q_ENTRIES = 1 << 19
_REMEMBERED_IDS = 10_000
_PACKED = solution_pb2.SOLUTION_VIEW_PACKED
_TABLES = (LABELS, *solution_pb2.PackedSolution.DESCRIPTOR.fields_by_name)


def tag_map(tags: Tags) -> dict[str, str]:
    if isinstance(tags, Mapping):
        return {str(key): str(value) for key, value in tags.items()}
    return dict.fromkeys([tags] if isinstance(tags, str) else map(str, tags), "")


def source_kind(source: Source) -> str:
    """The word that the service's names use for it."""
    if isinstance(source, Model | StoredModel):
        return "model"
    if isinstance(source, Experience | StoredExperience):
        return "experience"
    raise InvalidInput(f"expected a Model, an Experience or a stored one, not {type(source)}")


class Session:
    def __init__(self, caller: Caller, timeout: float | None) -> None:
        self.caller = caller
        self._timeout = timeout
        self._sent: set[str] = set()
        self._deferred: weakref.WeakSet[Deferred[Any]] = weakref.WeakSet()

    def deadline(self, seconds: float | None = None) -> Deadline:
        """For a call that should be quick."""
        return Deadline(self._timeout if seconds is None else seconds)

    async def call(self, method: str, timeout: float | None = None, /, **fields: Any) -> Any:
        """Make a quick call, given its request's fields."""
        try:
            request = getattr(service, f"{method}Request")(**fields)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{method}: {error}") from None
        return await self.caller.call(method, request, self.deadline(timeout))

    async def run(
        self, task: Task, request_id: RequestId, tags: Tags, deadline: Deadline
    ) -> Solution:
        method = task.kind.title()
        request = getattr(service, f"{method}Request")(view=_PACKED)
        _fill_options(request.options, task, request_id, tags)
        response = await self._send(method, request, request.task, task, deadline)
        return await self.solution(response.solution, task.source, deadline)

    async def submit(
        self, task: Task, request_id: RequestId, tags: Tags, ttl: float | None, deadline: Deadline
    ) -> Any:
        request = service.SubmitJobRequest(result_ttl_seconds=ttl)
        _fill_options(request.options, task, request_id, tags)
        message = getattr(request.task, task.kind)
        return (await self._send("SubmitJob", request, message, task, deadline)).job

    async def _send(
        self, method: str, request: Any, message: Any, task: Task, deadline: Deadline
    ) -> Any:
        """Refer to what the server probably has; where it doesn't, send the thing itself."""
        kind, content = source_kind(task.source), content_of(task.source)
        if f"{kind}_id" not in message.DESCRIPTOR.fields_by_name:
            raise InvalidInput(f"{task.kind} needs a model; to work from a log, use learn")
        is_small = content is not None and content.nbytes <= _INLINE_BYTES
        transport = self.caller.transport
        source_id = task.source.id if is_small else await transport.compute(lambda: task.source.id)
        must_send, by_value = is_small and source_id not in self._sent, False
        resent: set[str] = set()
        while True:
            message.Clear()
            fill_settings(message, task, by_value=by_value)
            await self._attach_large_inputs(message, deadline)
            setattr(message, f"{kind}_id", source_id)
            if must_send and is_small:
                getattr(message, kind).CopyFrom(_whole(content))
            elif must_send and content is not None:
                await self.upload(content, deadline, temporary=content is task.source)
            try:
                response = await self.caller.call(method, request, deadline)
            except NotFound as gone:
                lost = "source" if source_id in str(gone) else "input"
                if lost in resent or (lost == "source" and content is None):
                    raise
                resent.add(lost)
                must_send, by_value = lost == "source", "input" in resent
            else:
                if len(self._sent) > _REMEMBERED_IDS:
                    self._sent.clear()
                self._sent.add(source_id)
                return response

    async def _attach_large_inputs(self, message: Any, deadline: Deadline) -> None:
        for field, value in message.ListFields():
            if field.name == "warm_start":
                await self._attach_large_inputs(value, deadline)
            elif hasattr(value, "attachment_id") and value.ByteSize() > PART_BYTES:
                parts = _attachment_parts(value.SerializeToString(deterministic=True))
                stored = await self.caller.call("UploadAttachment", parts, deadline)
                value.Clear()
                value.attachment_id = stored.attachment_id

    async def upload(
        self, content: Model | Experience, deadline: Deadline, *, temporary: bool = False
    ) -> str:
        method = f"Upload{source_kind(content).title()}"
        request = getattr(service, f"{method}Request")

        def requests() -> Iterator[Any]:
            return (request(part=part, temporary=temporary) for _, part in _parts(content))

        stored_id: str = (await self.caller.call(method, requests, deadline)).info.id
        self._sent.add(stored_id)
        return stored_id

    async def download(self, stored: Source, deadline: Deadline) -> Any:
        kind = source_kind(stored)
        method = f"Download{kind.title()}"
        request = getattr(service, f"{method}Request")(**{f"{kind}_id": stored.id})
        parts = await self.caller.download(method, request, deadline)
        join = models.model_from_parts if kind == "model" else experiences.experience_from_parts
        return await self.caller.transport.compute(lambda: join(parts))

    async def fetch_solution(
        self, solution_id: str, source: Source | None, deadline: Deadline
    ) -> Solution:
        request = service.GetSolutionRequest(solution_id=solution_id, view=_PACKED)
        response = await self.caller.call("GetSolution", request, deadline)
        return await self.solution(response.solution, source, deadline)

    async def solution(
        self, first: solution_pb2.Solution, source: Source | None, deadline: Deadline
    ) -> Solution:
        """From the first part, which is all there is of a small solution."""
        content = None if source is None else content_of(source)
        model = content if isinstance(content, Model) else None
        later: dict[str, Deferred[Any]] = {}
        if first.tables_omitted:
            unwanted = {LABELS, "pair_offsets", "pair_actions"} if model else set()
            blocking = self.caller.transport.is_blocking
            is_kept = first.termination != solution_pb2.TERMINATION_IN_PROGRESS
            if blocking and is_kept and first.q_table_steps * first.pair_count > _EAGER_Q_ENTRIES:
                unwanted.add("q_table")
                later["q_table"] = self._defer(lambda: self._q_table(first))
            tables = await self._tables(first, [t for t in _TABLES if t not in unwanted], deadline)
            if model:
                layout = {n: getattr(model.arrays, n) for n in ("pair_offsets", "pair_actions")}
                arrays = tables.arrays | {name: array.view() for name, array in layout.items()}
                tables = Tables(tables.summary, model.states, model.actions, arrays)
        else:
            tables = tables_from_parts([first])
        for name, stored in _referred_to(first):
            if name == "model" and model:
                later[name] = Deferred.of(model)
            elif self.caller.transport.is_blocking:
                later[name] = self._defer(lambda s=stored: self.download(s, Deadline(None)))  # type: ignore[misc]
            else:
                later[name] = Deferred.of(await self.download(stored, deadline))
        return Solution(tables, later)

    async def _tables(
        self, first: solution_pb2.Solution, names: list[str], deadline: Deadline
    ) -> Tables:
        request = service.DownloadSolutionRequest(solution_id=first.id, view=_PACKED, tables=names)
        parts = await self.caller.download("DownloadSolution", request, deadline)
        return tables_from_parts([first, *parts[1:]])

    async def _q_table(self, first: solution_pb2.Solution) -> Any:
        return (await self._tables(first, ["q_table"], Deadline(None))).arrays["q_table"]

    def _defer(self, fetch: Callable[[], Any]) -> Deferred[Any]:
        deferred: Deferred[Any] = Deferred(lambda: complete(fetch()))
        self._deferred.add(deferred)
        return deferred

    async def close(self) -> None:
        """Solutions that are still in use get what they lack first, so that they keep working."""
        for deferred in list(self._deferred):
            with suppress(Error):  # using it later raises an error that says so
                deferred.get()
        await self.caller.transport.close()


def _referred_to(solution: solution_pb2.Solution) -> Iterator[tuple[str, Source]]:
    """The stored things that a solution may need."""
    if solution.q_table_steps < solution.criterion.horizon:
        yield "model", StoredModel(solution.source_id)
    if solution.learning.learned_model_id:
        yield "learned_model", StoredModel(solution.learning.learned_model_id)
    if solution.simulation.experience_id:
        yield "experience", StoredExperience(solution.simulation.experience_id)


def _fill_options(options: Any, task: Task, request_id: RequestId, tags: Tags) -> None:
    if isinstance(request_id, int | UUID):
        request_id = str(request_id)
    options.request_id = request_id or secrets.token_hex(16)
    options.skip_cache = not task.cache
    if tags:
        options.tags.update(tag_map(tags))


def _parts(content: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(content, Model):
        return models.model_parts(content)
    return experiences.experience_parts(content)


def _whole(content: Any) -> Any:
    return next(_parts(content))[1]


def _attachment_parts(data: bytes) -> Callable[[], Iterator[Any]]:
    return lambda: (
        service.UploadAttachmentRequest(part=data[start : start + PART_BYTES])
        for start in range(0, len(data), PART_BYTES)
    )
