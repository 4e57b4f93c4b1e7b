"""What becomes of a solution: shown, saved and published."""

from dataclasses import dataclass
from pathlib import Path

from mdpserve.cli.exits import Exit
from mdpserve.cli.flags import Decorator, Whole, flag, section
from mdpserve.cli.output import Output, check_writable
from mdpserve.client import Client
from mdpserve.errors import InvalidInput
from mdpserve.files import TABLE_SEPARATORS
from mdpserve.solution import Solution

_PUBLISHING = ("publish", "if_version", "allow_stopped_short")


@dataclass(frozen=True)
class Keeping:
    save_model: str | None = flag(None, "Save the model that was fitted.", metavar="FILE")
    save_log: str | None = flag(None, "Record the episodes, and save them.", metavar="FILE")
    publish: str | None = flag(None, "Serve the policy under this name.", metavar="NAME")
    if_version: int | None = flag(
        None, "Publish only over this version; 0 means only if the name is free.", type=Whole()
    )
    allow_stopped_short: bool = flag(False, "Publish even an answer that stopped short.")

    def __post_init__(self) -> None:
        for file in filter(None, (self.save_model, self.save_log)):
            check_writable(file)
            if Path(file).suffix.lower() not in (".npz", ".json", *TABLE_SEPARATORS):
                raise InvalidInput(f"{file} must end in .npz, .json, .csv, .tsv or .parquet")


def keeping_flags(*saving: str) -> Decorator:
    return section(Keeping, "Keeping the answer", only=(*saving, *_PUBLISHING))


def check_publishing(keeping: Keeping) -> None:
    if not keeping.publish and (keeping.if_version is not None or keeping.allow_stopped_short):
        raise InvalidInput("--if-version and --allow-stopped-short need --publish NAME")


def deliver(client: Client, solution: Solution, output: Output, keeping: Keeping) -> Exit:
    """Show it first, so that no later trouble loses it."""
    try:
        output.solution(solution)
    except BrokenPipeError:  # `| head` should not decide whether it is saved
        _keep(client, solution, output, keeping)
        raise
    _keep(client, solution, output, keeping)
    return Exit.STOPPED_SHORT if solution.stopped_short else Exit.DONE


def _keep(client: Client, solution: Solution, output: Output, keeping: Keeping) -> None:
    if keeping.save_model:
        solution.learned_model.save(keeping.save_model)
    if keeping.save_log:
        solution.experience.save(keeping.save_log)
    if keeping.publish and solution.stopped_short and not keeping.allow_stopped_short:
        output.note("Not published, since it stopped short; --allow-stopped-short would allow it.")
    elif keeping.publish:
        policy = client.publish(
            keeping.publish,
            solution,
            if_version=keeping.if_version,
            allow_stopped_short=keeping.allow_stopped_short,
        )
        output.note(f"Published as {policy.name}, version {policy.version}.")
