"""Flags, each with its MDPSERVE_* variable, in sections that a command receives as one value."""

import dataclasses
from collections.abc import Callable, Iterable
from decimal import Decimal, InvalidOperation
from functools import wraps
from itertools import groupby
from typing import Any, TypeAlias

import click

Callback: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Callback], Callback]

SECONDS = click.FloatRange(min=0)


class Flag(click.Option):
    def __init__(self, *names: Any, section: str = "Options", **details: Any) -> None:
        super().__init__(*names, **details)
        self.section = section
        self.envvar = f"MDPSERVE_{max(self.opts, key=len)[2:].replace('-', '_').upper()}"

    def value_from_envvar(self, ctx: click.Context) -> Any:
        """One value even for a flag that can repeat, since a label may hold spaces."""
        value = self.resolve_envvar_value(ctx)
        return [value] if value and self.multiple else super().value_from_envvar(ctx)


class Whole(click.ParamType[int]):
    """A count, which may be written 1e7 or 10_000_000."""

    name = "n"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            if 0 <= (number := Decimal(value)) < 2**64 and number == int(number):
                return int(number)
        except InvalidOperation:
            pass
        self.fail(f"{value!r} is not a whole number from 0 up", param, ctx)


def option(name: str, meaning: str, *other_names: str, **details: Any) -> Decorator:
    """The flag for a parameter, such as `--time-limit` for `time_limit`."""
    spelling = name.replace("_", "-")
    declared = f"--{spelling}/--no-{spelling}" if details.pop("paired", False) else f"--{spelling}"
    return click.option(declared, *other_names, name, cls=Flag, help=meaning, **details)


def flag(default: Any, meaning: str, *other_names: str, **details: Any) -> Any:
    """A field of a dataclass that `section` turns into a flag."""
    details = {"is_flag": True} | details if default is False else details
    metadata = {"meaning": meaning, "other_names": other_names, "details": details}
    return dataclasses.field(default=default, metadata=metadata)


def section(kind: type[Any], title: str, only: Iterable[str] | None = None) -> Decorator:
    """Add a dataclass's flags. The command gets an instance, named as the class in lower case."""
    flags = {
        field.name: option(
            field.name,
            field.metadata["meaning"],
            *field.metadata["other_names"],
            **{"section": title, "default": field.default, **field.metadata["details"]},
        )
        for field in dataclasses.fields(kind)
        if only is None or field.name in only
    }
    return gathered(kind.__name__.lower(), kind, flags)


def gathered(parameter: str, make: Callback, flags: dict[str, Decorator]) -> Decorator:
    """Add the flags, and hand the command `make(**their values)` as one parameter."""

    def decorate(command: Callback) -> Callback:
        @wraps(command)
        def gathering(**values: Any) -> Any:
            made = make(**{name: values.pop(name) for name in flags})
            return command(**values, **{parameter: made})

        for add in reversed(flags.values()):
            add(gathering)
        return gathering

    return decorate


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [param for param in self.params if isinstance(param, Flag)]
        for title, members in groupby(flags, lambda member: member.section):
            with formatter.section(title):
                formatter.write_dl([row for m in members if (row := m.get_help_record(ctx))])
        formatter.write_paragraph()
        formatter.write_text("Each flag has a variable, such as MDPSERVE_FORMAT for --format.")


class Group(click.Group):
    """Takes a command's flags before its name too, and runs `list` if none is named."""

    command_class = Command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        position = self._first_word(args)
        if position is not None and args[position] in self.commands:
            args = [args[position], *args[:position], *args[position + 1 :]]
        elif "list" in self.commands and not set(args) & set(ctx.help_option_names):
            if position is None:
                args = ["list", *args]
            elif "show" in self.commands and args[position].startswith("job-"):
                args = ["show", *args]
        return super().parse_args(ctx, args)

    def _first_word(self, args: list[str]) -> int | None:
        """Where the first argument is that is neither a flag nor a flag's value."""
        valued = set(_flags_with_values(self))
        position = 0
        while position < len(args) and args[position].startswith("-"):
            position += 2 if args[position] in valued else 1
        return position if position < len(args) else None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _flags_with_values(command: click.Command) -> Iterable[str]:
    for param in command.params:
        if isinstance(param, click.Option) and not param.is_flag:
            yield from param.opts
    for child in getattr(command, "commands", {}).values():
        yield from _flags_with_values(child)
