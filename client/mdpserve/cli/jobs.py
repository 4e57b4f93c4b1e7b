"""`mdpserve jobs`."""

from itertools import islice

import click

from mdpserve.cli import inline
from mdpserve.cli.answers import Keeping, check_publishing, deliver, keeping_flags
from mdpserve.cli.exits import Exit
from mdpserve.cli.flags import SECONDS, Group, Whole, option
from mdpserve.cli.output import Output, record_output, solution_output
from mdpserve.cli.progress import describe, follow
from mdpserve.cli.server import Connection, connection_flags
from mdpserve.errors import DeadlineExceeded
from mdpserve.jobs import JobStatus

_STATES = ("queued", "running", "succeeded", "failed", "cancelled")
_LISTED = ("id", "kind", "state", "create_time", "progress", "tags")

_timeout = option("timeout", "Stop waiting after so long.", type=SECONDS, metavar="SECONDS")


@click.group(cls=Group)
def jobs() -> None:
    """List a server's jobs, follow one, or fetch its answer."""


@jobs.command("list")
@option("state", "Only jobs in this state.", type=click.Choice(_STATES))
@option("tag", "Only jobs with this tag.", multiple=True, metavar="KEY=TEXT")
@option("limit", "At most so many; 0 lists all.", type=Whole(), default=50, show_default=True)
@record_output
@connection_flags
def list_jobs(
    state: str | None, tag: tuple[str, ...], limit: int, output: Output, connection: Connection
) -> None:
    """List jobs, newest first. This is the default."""
    with connection.connect() as client:
        found = client.jobs(state=state, tags=inline.tags(tag))
        rows = [_fields(job) | {"progress": _progress(job)} for job in islice(found, limit or None)]
        output.records(rows, _LISTED)
        if next(found, None):
            output.note("There are more; --limit 0 lists them all.")


@jobs.command()
@click.argument("job_id")
@record_output
@connection_flags
def show(job_id: str, output: Output, connection: Connection) -> None:
    """Show a job as it is now."""
    with connection.connect() as client:
        output.record(_fields(client.job(job_id).status()))


@jobs.command()
@click.argument("job_id")
@_timeout
@record_output
@connection_flags
def watch(job_id: str, timeout: float | None, output: Output, connection: Connection) -> Exit:
    """Follow a job to its end. Ctrl-C leaves it running."""
    with connection.connect() as client:
        job = client.job(job_id)
        try:
            follow(job.watch(timeout), quiet=False)
        except DeadlineExceeded:
            output.note(f"Stopped waiting after {timeout:g} s.")
        status = job.status()
        output.record(_fields(status))
        if status.error:
            raise status.error
        return Exit.DONE if status.state == "succeeded" else Exit.STOPPED_SHORT


@jobs.command()
@click.argument("job_id")
@option("now", "Do not wait: of a job that is learning, give its current policy.", is_flag=True)
@_timeout
@solution_output
@keeping_flags("save_model", "save_log")
@connection_flags
def result(
    job_id: str,
    now: bool,
    timeout: float | None,
    output: Output,
    keeping: Keeping,
    connection: Connection,
) -> Exit:
    """Wait for a job's answer. Ctrl-C leaves it running."""
    check_publishing(keeping)
    with connection.connect() as client:
        if now or job_id.startswith("solution-"):
            return deliver(client, client.solution(job_id), output, keeping)
        job = client.job(job_id)
        try:
            follow(job.watch(timeout), quiet=output.quiet)
        except DeadlineExceeded:
            if not job.status().done:
                output.note(f"No answer within {timeout:g} s; the job goes on.")
                return Exit.STOPPED_SHORT
        return deliver(client, job.result(), output, keeping)


@jobs.command()
@click.argument("job_ids", nargs=-1, required=True)
@connection_flags
def cancel(job_ids: tuple[str, ...], connection: Connection) -> None:
    """Stop jobs, keeping their best answers."""
    with connection.connect() as client:
        for job_id in job_ids:
            client.job(job_id).cancel()


@jobs.command()
@click.argument("job_ids", nargs=-1, required=True)
@connection_flags
def delete(job_ids: tuple[str, ...], connection: Connection) -> None:
    """Forget jobs that have ended."""
    with connection.connect() as client:
        for job_id in job_ids:
            client.job(job_id).delete()


def _fields(job: JobStatus) -> dict[str, object]:
    """The curve comes with the answer."""
    return {name: value for name, value in vars(job).items() if name != "curve"}


def _progress(job: JobStatus) -> str:
    return "" if (text := describe(job)) == job.state else text.removeprefix("queued: ")
