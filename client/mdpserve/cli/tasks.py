"""`solve`, `evaluate`, `learn` and `simulate`: read a file, run a job, show its answer."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from mdpserve.cli import inline, inputs
from mdpserve.cli.answers import Keeping, check_publishing, deliver, keeping_flags
from mdpserve.cli.exits import Exit
from mdpserve.cli.files import (
    Reading,
    column_flags,
    inferred_terminals,
    is_stored_id,
    reading_flags,
)
from mdpserve.cli.flags import SECONDS, Command, flag, section
from mdpserve.cli.output import Output, solution_output
from mdpserve.cli.progress import follow
from mdpserve.cli.server import Connection, connection_flags
from mdpserve.cli.settings import settings_flags
from mdpserve.client import Client
from mdpserve.errors import DeadlineExceeded, InvalidInput, JobFailed
from mdpserve.experience import Experience
from mdpserve.jobs import Job
from mdpserve.tables.headers import Choices
from mdpserve.tasks import Evaluate, Learn, Simulate, Solve, Task

_COLLECTED_TTL_SECONDS = 86_400  # its answer has been handed over, so it need not stay a week


@dataclass(frozen=True)
class Submission:
    detach: bool = flag(False, "Print the job's id and leave it running; see `mdpserve jobs`.")
    tag: tuple[str, ...] = flag((), "For finding the job again.", multiple=True, metavar="KEY=TEXT")
    request_id: str | None = flag(None, "The same id again joins the same job.")
    result_ttl: float | None = flag(
        None, "How long the server keeps the result.", type=SECONDS, metavar="SECONDS"
    )
    timeout: float | None = flag(
        None, "Cancel after so long, queueing included.", type=SECONDS, metavar="SECONDS"
    )

    def submit(self, client: Client, task: Task) -> Job:
        ttl = _COLLECTED_TTL_SECONDS if self.result_ttl is None and not self.detach else None
        return client.submit(
            task,
            request_id=self.request_id,
            tags=inline.tags(self.tag),
            result_ttl=ttl or self.result_ttl,
        )


@dataclass(frozen=True)
class _Run:
    kind: type[Task]
    file: str
    settings: dict[str, Any]
    output: Output
    keeping: Keeping
    submission: Submission
    reading: Reading
    columns: Choices
    connection: Connection

    def execute(self) -> Exit:
        self._check()
        with self.connection.opening() as ready:
            task = self._task(ready)
            job = self.submission.submit(ready(), task)
            if self.submission.detach:
                click.echo(job.id)
                return Exit.DONE
            return self._see_through(ready(), job)

    def _check(self) -> None:
        """What can be refused before a stack is started."""
        if not os.path.exists(self.file) and not is_stored_id(self.file):
            raise InvalidInput(f"there is no file {self.file}")
        if self.settings.keys().isdisjoint({"discount", "horizon", "average"}):
            raise InvalidInput("say what to optimise: --discount G, --horizon N or --average")
        if (self.output.step or 0) >= (self.settings.get("horizon") or 1):
            raise InvalidInput("--step counts from 0, and must be less than --horizon")
        if self.output.output and Path(self.output.output).resolve() == Path(self.file).resolve():
            raise InvalidInput(f"--output would overwrite {self.file}")
        check_publishing(self.keeping)
        ids = [v for v in self.settings.values() if isinstance(v, str) and inputs.is_result_id(v)]
        for needs_server, what in (
            (self.submission.detach, "--detach"),
            (self.keeping.publish, "--publish"),
            (ids or is_stored_id(self.file), "an id"),
        ):
            if needs_server:
                self.connection.require_server(what)
        keeping, output = self.keeping, self.output
        if self.kind is Simulate and (keeping.publish or output.plot or output.q):
            raise InvalidInput("a simulation has no policy or table to publish, plot or list")
        later = keeping.publish, keeping.save_model, keeping.save_log, output.plot, output.output
        if self.submission.detach and any(later):
            raise InvalidInput(
                "--detach does not wait for the answer: write, save, plot or publish it "
                "with `mdpserve jobs result ID`"
            )

    def _task(self, ready: Callable[[], Client]) -> Task:
        source = self.reading.source(self.file, self.columns, self.output)
        if isinstance(source, Experience) and self.kind in (Solve, Simulate):
            raise InvalidInput(
                f"{self.file} reads as a log, and {self.kind.kind} needs a model; use learn or, if "
                "it is a model's table with every outcome certain, give --probability-column none"
            )
        if terminals := inferred_terminals(source):
            self.output.note(terminals)

        def final_rewards(text: str) -> Any:
            is_id = inputs.is_result_id(text)
            return ready().solution(text) if is_id else inputs.values(text, "--final-rewards")

        readers: dict[str, Callable[[str], Any]] = {
            "policy": inputs.policy,
            "warm_start": inputs.warm_start,
            "final_rewards": final_rewards,
        }
        read = {n: readers[n](text) for n, text in self.settings.items() if n in readers}
        if self.keeping.save_log:
            read["record"] = True
        return self.kind(source, **(self.settings | read))

    def _see_through(self, client: Client, job: Job) -> Exit:
        cut_off = None
        try:
            updates = job.watch(self.submission.timeout)
            follow(updates, quiet=self.output.quiet, tolerance=self.settings.get("tolerance"))
        except (KeyboardInterrupt, DeadlineExceeded, BrokenPipeError) as cause:
            cut_off = Exit.INTERRUPTED if isinstance(cause, KeyboardInterrupt) else None
            job.cancel()
            self.output.note("Cancelling, and fetching the best answer so far.")
        try:
            solution = job.result()
        except JobFailed as failure:
            if job.status().state != "cancelled":
                raise
            self.output.note(f"{failure}.")
            return cut_off or Exit.STOPPED_SHORT
        code = deliver(client, solution, self.output, self.keeping)
        if self.connection.server and self.kind is Learn:
            self.output.note(f"To learn further: --warm-start {job.id}")
        return cut_off or code


def _command(kind: type[Task], description: str, *saving: str) -> click.Command:
    @click.command(kind.kind, cls=Command, help=description)
    @click.argument("file")
    @settings_flags(kind)
    @solution_output
    @keeping_flags(*saving)
    @section(Submission, "Job")
    @reading_flags
    @column_flags(logs=kind in (Evaluate, Learn))
    @connection_flags
    def run(**arguments: Any) -> Exit:
        return _Run(kind, **arguments).execute()

    return run


solve = _command(Solve, "Find an optimal policy for a model, with a bound on its error.")
evaluate = _command(Evaluate, "Find what a policy is worth, on a model or from a log.")
learn = _command(Learn, "Learn a policy from a log, or by sampling a model.", "save_model")
simulate = _command(Simulate, "Roll a policy out on a model.", "save_log")
