"""`mdpserve policies`."""

from typing import Any

import click

from mdpserve.cli import inline
from mdpserve.cli.answers import Keeping
from mdpserve.cli.flags import Group, Whole, option, section
from mdpserve.cli.output import Output, record_output
from mdpserve.cli.server import Connection, connection_flags
from mdpserve.labels import Key, encode
from mdpserve.published import Answers, PolicyInfo

_LISTED = ("name", "version", "publish_time", "solution_id")


@click.group(cls=Group)
def policies() -> None:
    """Publish policies under names, and query them."""


@policies.command("list")
@click.argument("prefix", default="")
@record_output
@connection_flags
def list_policies(prefix: str, output: Output, connection: Connection) -> None:
    """List the policies whose names begin so. This is the default."""
    with connection.connect() as client:
        output.records(list(map(_serving, client.policies(prefix))), _LISTED)


@policies.command()
@click.argument("name")
@click.argument("job_id")
@section(Keeping, "Options", only=("if_version", "allow_stopped_short"))
@record_output
@connection_flags
def publish(
    name: str, job_id: str, keeping: Keeping, output: Output, connection: Connection
) -> None:
    """Serve a job's answer, or a solution, under a name."""
    with connection.connect() as client:
        policy = client.publish(
            name,
            job_id,
            if_version=keeping.if_version,
            allow_stopped_short=keeping.allow_stopped_short,
        )
        output.record(_serving(policy))


@policies.command(context_settings={"ignore_unknown_options": True})  # -1 is a state
@click.argument("name")
@click.argument("states", nargs=-1, required=True)
@option("step", "The step, which a policy with a horizon needs.", type=Whole())
@option("q", "Include each action's Q value.", is_flag=True)
@option("allow_unknown", "Answer `unknown` for such a state, rather than fail.", is_flag=True)
@record_output
@connection_flags
def query(
    name: str, states: tuple[str, ...], output: Output, connection: Connection, **options: Any
) -> None:
    """Ask a policy for the action in each of the states."""
    keys = list(map(inline.label, states))
    with connection.connect() as client:
        answers = client.published(name).query(keys, utilities=True, **options)
    rows = _answer_rows(keys, answers)
    names = ["state", "kind", "action", "utility"]
    names += ["probabilities"] * any(len(chances) > 1 for chances in answers.probabilities)
    output.records(rows, [*names, *["q"] * options["q"], "version"])


@policies.command()
@click.argument("name")
@record_output
@connection_flags
def versions(name: str, output: Output, connection: Connection) -> None:
    """List the versions of a policy that are kept."""
    with connection.connect() as client:
        policy = client.published(name).info()
    rows = [
        kept._asdict() | {"serving": kept.version == policy.version} for kept in policy.versions
    ]
    output.records(rows, (*_LISTED[1:], "serving"))


@policies.command()
@click.argument("name")
@option("to_version", "By default, the one before the present.", type=Whole())
@option("if_version", "Only if this is the present version.", type=Whole())
@record_output
@connection_flags
def rollback(name: str, output: Output, connection: Connection, **versions: int | None) -> None:
    """Serve an earlier version of a policy."""
    with connection.connect() as client:
        output.record(_serving(client.published(name).roll_back(**versions)))


@policies.command()
@click.argument("name")
@connection_flags
def delete(name: str, connection: Connection) -> None:
    """Remove a policy, with all its versions."""
    with connection.connect() as client:
        client.published(name).delete()


def _serving(policy: PolicyInfo) -> dict[str, Any]:
    (served,) = (kept for kept in policy.versions if kept.version == policy.version)
    return {"name": policy.name, **served._asdict()}


def _answer_rows(states: list[Key], answers: Answers) -> list[dict[str, Any]]:
    unknown = set(answers.unknown)
    columns = states, answers.actions, answers.utilities, answers.probabilities, answers.q
    return [
        {
            "state": encode(state),
            "kind": "unknown" if state in unknown else "terminal" if action is None else "action",
            "action": None if action is None else encode(action),
            "utility": utility,
            "probabilities": _by_label(chances),
            "q": _by_label(q),
            "version": answers.version,
        }
        for state, action, utility, chances, q in zip(*columns, strict=True)
    ]


def _by_label(numbers: dict[Key, float]) -> dict[str, float]:
    return {encode(key): number for key, number in numbers.items()}
