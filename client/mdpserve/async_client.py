"""All that a client does, written once. `Client` runs the same code without an event loop."""

from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, overload

from mdpserve import published
from mdpserve.calls.channel import DEFAULT_ADDRESS, Endpoint, File
from mdpserve.calls.inputs import reference
from mdpserve.calls.retries import Caller, Deadline
from mdpserve.calls.session import RequestId, Session, Tags, source_kind, tag_map
from mdpserve.calls.transport import AsyncioTransport, Transport
from mdpserve.errors import Error, InvalidInput, Unauthenticated, Unavailable
from mdpserve.experience import Experience
from mdpserve.jobs import AsyncJob, Job, JobStatus
from mdpserve.labels import Key, shown
from mdpserve.model import Model
from mdpserve.published import Answers, AsyncPublishedPolicy, PolicyInfo
from mdpserve.reports import ServerInfo
from mdpserve.solution import Solution
from mdpserve.stored import AnyModel, Source, StoredExperience, StoredModel
from mdpserve.tasks import Evaluate, Learn, Simulate, Solve, Task
from mdpserve.v1.job_pb2 import Job as JobMessage
from mdpserve.wire.enums import set_word

_RUN_OPTIONS = "timeout", "request_id", "tags"


class AsyncClient:
    """A connection to a server, for asyncio. Make it inside the loop that will use it."""

    _transport: type[Transport] = AsyncioTransport

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: bool = False,
        tls_ca: File | None = None,
        tls_cert: File | None = None,
        tls_key: File | None = None,
        allow_cleartext_token: bool = False,
        timeout: float | None = 30.0,
        retry_seconds: float = 3.0,
        patience_seconds: float = 300.0,
    ) -> None:
        """`timeout` is the deadline of calls that should be quick, and they ride out an outage of
        `retry_seconds`. Calls that wait for a job ride out `patience_seconds`.
        """
        self.address = address
        endpoint = Endpoint(address, token, tls, tls_ca, tls_cert, tls_key, allow_cleartext_token)
        caller = Caller(self._transport(endpoint), retry_seconds, patience_seconds)
        self._session = Session(caller, timeout)
        self._unfinished_maps: dict[int, deque[AsyncJob | Error]] = {}

    async def run(
        self,
        task: Task,
        *,
        timeout: float | None = None,
        request_id: RequestId = None,
        tags: Tags = (),
    ) -> Solution:
        """Wait for a task's solution. If the caller goes away, the job is soon cancelled."""
        deadline = Deadline(timeout, patient=True)
        return await self._session.run(_checked(task), request_id, tags, deadline)

    async def solve(self, /, model: AnyModel, **options: Any) -> Solution:
        """Run `Solve(model, **options)`. The options of `run` are accepted too."""
        return await self._run_new(Solve, model, **options)

    async def evaluate(self, /, source: Source, policy: Any = None, **options: Any) -> Solution:
        """Run `Evaluate(source, policy, **options)`."""
        return await self._run_new(Evaluate, source, policy, **options)

    async def learn(self, /, source: Source, **options: Any) -> Solution:
        """Run `Learn(source, **options)`."""
        return await self._run_new(Learn, source, **options)

    async def simulate(self, /, model: AnyModel, policy: Any = None, **options: Any) -> Solution:
        """Run `Simulate(model, policy, **options)`."""
        return await self._run_new(Simulate, model, policy, **options)

    async def _run_new(self, kind: type[Task], *arguments: Any, **options: Any) -> Solution:
        run_options = {name: options.pop(name) for name in _RUN_OPTIONS if name in options}
        try:
            task = kind(*arguments, **options)
        except TypeError as error:
            raise InvalidInput(str(error).replace(".__init__()", "")) from None
        return await self.run(task, **run_options)

    async def submit(
        self,
        task: Task,
        *,
        request_id: RequestId = None,
        tags: Tags = (),
        result_ttl: float | None = None,
        timeout: float | None = None,
    ) -> AsyncJob:
        """Start a job that outlives its caller. Its result is kept for `result_ttl` seconds.

        The same `request_id` again gives the same job.
        """
        return await self._submit(task, Deadline(timeout), request_id, tags, result_ttl)

    async def _submit(
        self,
        task: Task,
        deadline: Deadline,
        request_id: RequestId = None,
        tags: Tags = (),
        result_ttl: float | None = None,
    ) -> AsyncJob:
        job = await self._session.submit(_checked(task), request_id, tags, result_ttl, deadline)
        return AsyncJob(self._session, job.id, task.source)

    def job(self, job_id: str | Job | AsyncJob) -> AsyncJob:
        return AsyncJob(self._session, job_id.id if isinstance(job_id, Job | AsyncJob) else job_id)

    async def jobs(self, *, tags: Tags = (), state: str | None = None) -> AsyncGenerator[JobStatus]:
        """The jobs that have all these tags, newest first."""
        wanted = JobMessage()
        if state is not None:
            set_word(wanted, "state", state)
        async for page in self._pages("ListJobs", tags=tag_map(tags), state=wanted.state):
            for job in page.jobs:
                yield JobStatus.from_proto(job)

    async def map(
        self, tasks: Iterable[Task], *, window: int = 32, tags: Tags = ()
    ) -> AsyncGenerator[Solution | Error]:
        """Each task's solution or error, in order, with at most `window` of them under way.

        Tasks are drawn as needed; if that raises, the earlier outcomes come first. Leaving the loop
        early cancels the tasks that were started, at the latest when the client closes.
        """
        if window < 1:
            raise InvalidInput(f"window must be at least 1, not {window}")
        started: deque[AsyncJob | Error] = deque()
        self._unfinished_maps[id(started)] = started
        failures: list[Exception] = []
        try:
            for task in _until_failure(tasks, failures):
                try:
                    started.append(
                        await self._submit(task, Deadline(None, patient=True), tags=tags)
                    )
                except Error as error:
                    started.append(_of_one_task(error))
                if len(started) == window:
                    yield await _collect(started)
            while started:
                yield await _collect(started)
            if failures:
                raise failures[0]
        finally:
            await _cancel(started)
            del self._unfinished_maps[id(started)]

    async def solution(self, solution_id: str) -> Solution:
        """A solution that the server still has, by its id or its job's."""
        return await self._session.fetch_solution(solution_id, None, Deadline(None))

    @overload
    async def upload(self, content: Model, *, timeout: float | None = None) -> StoredModel: ...
    @overload
    async def upload(
        self, content: Experience, *, timeout: float | None = None
    ) -> StoredExperience: ...
    async def upload(self, content: Model | Experience, *, timeout: float | None = None) -> Source:
        """Store a model or a log, so that any process can use it by its id."""
        if not isinstance(content, Model | Experience):
            raise InvalidInput(f"expected a Model or an Experience, not {type(content)}")
        stored_id = await self._session.upload(content, Deadline(timeout))
        if isinstance(content, Model):
            return StoredModel(stored_id, content)
        return StoredExperience(stored_id, content)

    @overload
    async def download(self, stored: StoredModel, *, timeout: float | None = None) -> Model: ...
    @overload
    async def download(
        self, stored: StoredExperience, *, timeout: float | None = None
    ) -> Experience: ...
    async def download(self, stored: Source, *, timeout: float | None = None) -> Any:
        return await self._session.download(stored, Deadline(timeout))

    async def delete(self, stored: Source) -> None:
        """Remove a model or a log from the server. Refused while a job needs it."""
        kind = source_kind(stored)
        await self._session.call(f"Delete{kind.title()}", **{f"{kind}_id": stored.id})
        if isinstance(stored, StoredModel | StoredExperience):
            stored.content = None  # or its next use would bring it back

    async def publish(
        self,
        name: str,
        solution: Any,
        *,
        if_version: int | None = None,
        allow_stopped_short: bool = False,
    ) -> PolicyInfo:
        """Serve a solution (or a job's, or either's id) under a name that does not expire.

        With `if_version`, only if that is the present version; 0 means that the name is free.
        """
        if (solution_id := reference(solution)) is None:
            raise InvalidInput(
                f"publish takes a solution, a job or an id, not {shown(repr(solution))}; "
                "to serve a policy of your own, evaluate it and publish that solution"
            )
        response = await self._session.call(
            "PublishPolicy",
            name=name,
            solution_id=solution_id,
            if_version=if_version,
            allow_stopped_short=allow_stopped_short,
        )
        return PolicyInfo.from_proto(response.policy)

    def published(self, name: str) -> AsyncPublishedPolicy:
        return AsyncPublishedPolicy(self._session, name)

    async def query(
        self, /, questions: Mapping[str, Iterable[Key]], **options: Any
    ) -> dict[str, Answers]:
        """Ask several policies at once: `{name: states}`. Takes PublishedPolicy.query's options."""
        return await published.query(self._session, questions, **options)

    async def policies(self, prefix: str = "") -> AsyncGenerator[PolicyInfo]:
        """The published policies whose names begin so, in order of name."""
        async for page in self._pages("ListPolicies", prefix=prefix):
            for policy in page.policies:
                yield PolicyInfo.from_proto(policy)

    async def _pages(self, method: str, **fields: Any) -> AsyncGenerator[Any]:
        page = await self._session.call(method, **fields)
        yield page
        while page.next_page_token:
            page = await self._session.call(method, page_token=page.next_page_token, **fields)
            yield page

    async def info(self) -> ServerInfo:
        """The server's version, limits and load."""
        return ServerInfo.from_proto(await self._session.call("GetServerInfo"))

    async def close(self) -> None:
        # A generator that was left cleans up only when it is collected, which may be too late.
        for started in list(self._unfinished_maps.values()):
            await _cancel(started)
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _checked(task: Task) -> Task:
    if not isinstance(task, Solve | Evaluate | Learn | Simulate):
        raise InvalidInput(f"expected a Solve, Evaluate, Learn or Simulate, not {type(task)}")
    return task


def _of_one_task(error: Error) -> Error:
    """An error that every task would meet ends the batch."""
    if isinstance(error, Unavailable | Unauthenticated):
        raise error
    return error


def _until_failure(tasks: Iterable[Task], failures: list[Exception]) -> Iterator[Task]:
    try:
        for task in tasks:  # noqa: UP028 (`yield from` would close the caller's generator)
            yield task
    except Exception as failure:
        failures.append(failure)


async def _cancel(started: deque[AsyncJob | Error]) -> None:
    with suppress(Error):
        for job in list(started):
            if isinstance(job, AsyncJob):
                await job.cancel()


async def _collect(started: deque[AsyncJob | Error]) -> Solution | Error:
    """Take the oldest item's outcome. It leaves the queue last, so that an interrupt cancels it."""
    item = started[0]
    if isinstance(item, Error):
        outcome: Solution | Error = item
    else:
        try:
            outcome = await item.result()
        except Error as error:
            outcome = _of_one_task(error)
        with suppress(Error):  # it expires anyway
            await item.delete()
    started.popleft()
    return outcome
