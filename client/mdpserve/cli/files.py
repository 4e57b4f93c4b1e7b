"""Model and log files: the flags for reading one, and the commands that need no server."""

import ast
import inspect
import io
import os
import re
from dataclasses import dataclass
from typing import Any

import click

from mdpserve import examples, files
from mdpserve.cli import inline, inputs
from mdpserve.cli.flags import Command, Decorator, flag, gathered, option, section
from mdpserve.cli.output import Output, record_output
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.labels import encode, quoted, shown
from mdpserve.model import Model
from mdpserve.stored import Source, StoredExperience, StoredModel
from mdpserve.tables.headers import ALIASES, MAY_SPAN, MODEL_ROLES, Choices, listed

_STORED_ID = re.compile(r"(model|log)-[0-9a-f]{32}")
_EXAMPLES = {name: getattr(examples, name) for name in examples.__all__ if name.islower()}
_TERMINALS_NAMED = 5


@dataclass(frozen=True)
class Reading:
    terminal: tuple[str, ...] = flag(
        (), "The terminal states; any other dead end is an error.", multiple=True, metavar="A,B"
    )
    start: str | None = flag(None, "The start: A, or A,B alike, or A=0.7,B=0.3.", metavar="STATES")
    state_rewards: str | None = flag(None, "R(s): a file, or A=1,B=-1.", metavar="VALUES")
    decimal: str | None = flag(None, "The decimal mark, if in doubt.", type=click.Choice(".,"))

    def read(self, file: str, columns: Choices, output: Output) -> Model | Experience:
        rewards = self.state_rewards
        content = files.read(
            file,
            decimal=self.decimal,
            terminal=inline.labels(self.terminal) if self.terminal else None,
            start=None if self.start is None else _start(self.start),
            state_rewards=None if rewards is None else inputs.values(rewards, "--state-rewards"),
            **columns,
        )
        if content.unused_columns:
            output.note(f"Columns not used: {listed(content.unused_columns)}.")
        return content

    def source(self, file: str, columns: Choices, output: Output) -> Source:
        """The file's content, or what the server holds under this id."""
        if not is_stored_id(file):
            return self.read(file, columns, output)
        if columns or self != Reading():
            raise InvalidInput(f"{file} is complete as it is; the flags for reading are for tables")
        return StoredModel(file) if file.startswith("model") else StoredExperience(file)


def is_stored_id(text: str) -> bool:
    return bool(_STORED_ID.fullmatch(text)) and not os.path.exists(text)


def _start(text: str) -> Any:
    if not inline.is_mapping(text):
        return inline.labels([text])
    chances = inline.mapping(text, "--start")
    return {state: inline.number(chance, "--start") for state, chance in chances.items()}


reading_flags = section(Reading, "Reading a table")


def column_flags(*, logs: bool = True) -> Decorator:
    """`--reward-column` and its like, which reach the command as `columns`."""

    def chosen(**names: tuple[str, ...]) -> Choices:
        return {
            name.removesuffix("_column"): None if given == ("none",) else list(given)
            for name, given in names.items()
            if given
        }

    flags = {
        f"{role}_column": option(
            f"{role}_column",
            "Repeat it for one that spans several." if role in MAY_SPAN else "",
            section="Columns with other names (`none` if there is no such column)",
            multiple=True,
            metavar="NAME",
        )
        for role in (ALIASES if logs else MODEL_ROLES)
    }
    return gathered("columns", chosen, flags)


def inferred_terminals(source: Source) -> str | None:
    """A mistyped state is a dead end too, so the person should see which they were."""
    if not isinstance(source, Model) or not source.terminals_inferred:
        return None
    if not (states := source.terminal_states):
        return None
    names = ", ".join(quoted(encode(state)) for state in states[:_TERMINALS_NAMED])
    if states[_TERMINALS_NAMED:]:
        names += f" and {len(states) - _TERMINALS_NAMED:,} more"
    return f"Taken as terminal, having no actions: {names}."


@click.command(cls=Command)
@click.argument("file")
@option("save", "Also convert it to .npz, .json, .csv, .tsv or .parquet.", metavar="FILE")
@record_output
@reading_flags
@column_flags()
def check(file: str, save: str | None, output: Output, reading: Reading, columns: Choices) -> None:
    """Validate a model or a log, and summarise it."""
    content = reading.read(file, columns, output)
    if save:
        content.save(save)
    output.record(content.summary())


@click.command(cls=Command)
@click.argument("name", type=click.Choice(list(_EXAMPLES)), required=False)
@click.argument("parameters", nargs=-1, metavar="[PARAMETER=VALUE]...")
@option("output", "A .csv, .tsv, .parquet, .json or .npz file.", "-o", metavar="FILE")
def example(name: str | None, parameters: tuple[str, ...], output: str | None) -> None:
    """Write out a textbook model to start from.

    With no name, list them and their parameters. With no --output, print CSV.

    \b
      mdpserve example gambler goal=50 heads=0.45 -o gambler.csv
      mdpserve example grid_world layout="$(cat map.txt)" slip=0 -o grid.json
    """
    if name is None:
        click.echo("\n\n".join(map(_described, _EXAMPLES)))
        return
    model = _built(name, inline.tags(parameters))
    if output and output != "-":
        model.save(output)
        return
    from mdpserve.tables.export import write_table

    write_table(model, table := io.BytesIO(), ",")
    click.echo(table.getvalue(), nl=False)


def _defaults(name: str) -> dict[str, Any]:
    return {
        key: each.default for key, each in inspect.signature(_EXAMPLES[name]).parameters.items()
    }


def _described(name: str) -> str:
    settings = [
        f"{key}={'MAP' if isinstance(value, str) else str(value).strip('()').replace(' ', '')}"
        for key, value in _defaults(name).items()
    ]
    return f"{name}  {' '.join(settings)}\n  {_EXAMPLES[name].__doc__.splitlines()[0]}"


def _built(name: str, parameters: dict[str, str]) -> Model:
    defaults = _defaults(name)
    if unknown := parameters.keys() - defaults.keys():
        raise InvalidInput(f"{name} has no '{shown(min(unknown))}'; it has {', '.join(defaults)}")
    try:
        values = {
            key: text if isinstance(defaults[key], str) else ast.literal_eval(text)
            for key, text in parameters.items()
        }
        model: Model = _EXAMPLES[name](**values)
    except InvalidInput:
        raise
    except (ValueError, SyntaxError, TypeError):
        raise InvalidInput(f"give numbers like the defaults: {_described(name)}") from None
    return model
