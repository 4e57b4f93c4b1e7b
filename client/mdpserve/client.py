"""The blocking client: AsyncClient's code, run over calls that never suspend."""

from collections.abc import Iterable, Iterator
from typing import Any, Self, overload

from mdpserve.async_client import AsyncClient
from mdpserve.calls.channel import DEFAULT_ADDRESS
from mdpserve.calls.session import Tags
from mdpserve.calls.transport import BlockingTransport, blocking, complete, iterate
from mdpserve.errors import Error
from mdpserve.experience import Experience
from mdpserve.jobs import Job, JobStatus
from mdpserve.model import Model
from mdpserve.published import PolicyInfo, PublishedPolicy
from mdpserve.solution import Solution
from mdpserve.stored import StoredExperience, StoredModel
from mdpserve.tasks import Task


class _NeverSuspending(AsyncClient):
    _transport = BlockingTransport


class Client:
    """A connection to a server, which threads may share. The options are AsyncClient's."""

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Any) -> None:
        self.address = address
        self._async = _NeverSuspending(address, **options)

    run = blocking(AsyncClient.run)
    solve = blocking(AsyncClient.solve)
    evaluate = blocking(AsyncClient.evaluate)
    learn = blocking(AsyncClient.learn)
    simulate = blocking(AsyncClient.simulate)
    solution = blocking(AsyncClient.solution)
    delete = blocking(AsyncClient.delete)
    publish = blocking(AsyncClient.publish)
    query = blocking(AsyncClient.query)
    info = blocking(AsyncClient.info)

    def submit(self, task: Task, **options: Any) -> Job:
        """Start a job that outlives its caller. The options are AsyncClient.submit's."""
        return Job(complete(self._async.submit(task, **options)))

    def job(self, job_id: str | Job) -> Job:
        return Job(self._async.job(job_id))

    def jobs(self, *, tags: Tags = (), state: str | None = None) -> Iterator[JobStatus]:
        """The jobs that have all these tags, newest first."""
        return iterate(self._async.jobs(tags=tags, state=state))

    def map(self, tasks: Iterable[Task], **options: Any) -> Iterator[Solution | Error]:
        """Each task's solution or error, lazily and in order. See AsyncClient.map."""
        return iterate(self._async.map(tasks, **options))

    @overload
    def upload(self, content: Model, *, timeout: float | None = None) -> StoredModel: ...
    @overload
    def upload(self, content: Experience, *, timeout: float | None = None) -> StoredExperience: ...
    def upload(self, content: Any, *, timeout: float | None = None) -> Any:
        """Store a model or a log, so that any process can use it by its id."""
        return complete(self._async.upload(content, timeout=timeout))

    @overload
    def download(self, stored: StoredModel, *, timeout: float | None = None) -> Model: ...
    @overload
    def download(self, stored: StoredExperience, *, timeout: float | None = None) -> Experience: ...
    def download(self, stored: Any, *, timeout: float | None = None) -> Any:
        return complete(self._async.download(stored, timeout=timeout))

    def published(self, name: str) -> PublishedPolicy:
        return PublishedPolicy(self._async.published(name))

    def policies(self, prefix: str = "") -> Iterator[PolicyInfo]:
        """The published policies whose names begin so, in order of name."""
        return iterate(self._async.policies(prefix))

    def close(self) -> None:
        """Solutions that are still in use first fetch what they lack, so they keep working."""
        complete(self._async.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
