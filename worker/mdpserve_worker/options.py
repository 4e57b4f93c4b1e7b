"""Command-line flags made from a dataclass, each with its MDPSERVE_* variable."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import click

from mdpserve.errors import Error

Settings = TypeVar("Settings")
POSITIVE = click.IntRange(min=1)
SECONDS = click.FloatRange(min=0, max=1e10, min_open=True)
FILE = click.Path(exists=True, dir_okay=False)


def flag(default: Any, meaning: str, kind: Any = None, **details: Any) -> Any:
    """A dataclass field that is also a flag. `details` go to click."""
    option = {"help": meaning, "type": kind, **details}
    return dataclasses.field(default=default, repr=False, metadata=option)


def _option(field: dataclasses.Field[Any]) -> click.Parameter:
    details = dict(field.metadata)
    if not details.get("required"):
        details["default"] = field.default
    return click.Option(
        [f"--{field.name.replace('_', '-')}"],
        envvar=f"MDPSERVE_{field.name.upper()}",
        is_flag=field.default is False,
        show_default=bool(field.default),
        show_envvar=True,
        **details,
    )


def command(settings: type[Settings], name: str, run: Callable[[Settings], None]) -> click.Command:
    """A command that calls `run` with its flags, and is described by the dataclass's docstring."""

    def invoke(**values: Any) -> None:
        try:
            run(settings(**values))
        except Error as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            raise click.ClickException(
                f"{error}: {name} needs mdpserve's `service` extra, such as "
                '`pip install ".[service]"` in its folder'
            ) from None

    options = list(map(_option, dataclasses.fields(settings)))  # type: ignore[arg-type]
    described = click.Command(name, params=options, callback=invoke, help=settings.__doc__)
    return click.version_option(package_name="mdpserve")(described)
