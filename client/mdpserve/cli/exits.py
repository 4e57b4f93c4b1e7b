"""How the command ends: with a code that says why, and never with a traceback."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import click

from mdpserve import errors
from mdpserve.cli.flags import Group
from mdpserve.labels import shown
from mdpserve.tables.headers import ALIASES


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    UNREACHABLE = 3
    STOPPED_SHORT = 4
    REFUSED = 5
    INTERRUPTED = 130
    CLOSED_PIPE = 141


_CODES: dict[type[errors.Error], Exit] = {
    errors.InvalidInput: Exit.BAD_INPUT,
    errors.NotFound: Exit.BAD_INPUT,
    errors.Unavailable: Exit.UNREACHABLE,
    errors.DeadlineExceeded: Exit.UNREACHABLE,
    errors.Unauthenticated: Exit.REFUSED,
    errors.PermissionDenied: Exit.REFUSED,
    errors.LimitExceeded: Exit.REFUSED,
    errors.Conflict: Exit.REFUSED,
}
# The SDK's messages give advice in Python.
_AS_FLAGS = {
    "decimal='.'": "--decimal .",
    "decimal=','": "--decimal ,",
    "tls=True": "--tls",
    "allow_cleartext_token=True": "--allow-cleartext-token",
    "allow_stopped_short": "--allow-stopped-short",
    **{f"{role}=None": f"--{role.replace('_', '-')}-column none" for role in ALIASES},
}


def code_for(error: errors.Error) -> Exit:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), Exit.FAILED)


def note(text: str) -> None:
    """Tell the person, on stderr, leaving stdout to the answer."""
    for line in text.split("\n"):
        click.echo(shown(line, limit=None), err=True)


class Program(Group):
    """Its commands return an `Exit`, or None when all is well."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _ending_as_ctrl_c():
                code = super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except errors.Error as error:
            note(f"Error: {_explained(error)}")
            code = code_for(error)
        except KeyboardInterrupt:
            code = Exit.INTERRUPTED
        except BrokenPipeError:
            # Or Python complains as it flushes them on the way out.
            for stream in sys.stdout, sys.stderr:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            code = Exit.CLOSED_PIPE
        except OSError as error:
            note(f"Error: {error}")
            code = Exit.FAILED
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            note(f"Error: {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)")
            code = Exit.FAILED
        ctx.exit(int(code or Exit.DONE))


def _explained(error: errors.Error) -> str:
    message = str(error)
    for python, flag in _AS_FLAGS.items():
        message = message.replace(python, flag)
    roles = [v.field for v in error.violations if v.field in ALIASES and "name " in v.description]
    if roles and "--" not in message:
        message += f" (--{roles[0].replace('_', '-')}-column NAME)"
    return message


@contextmanager
def _ending_as_ctrl_c() -> Iterator[None]:
    """So that `kill`, or closing the terminal, leaves no job running. `nohup` still works."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in numbers if in_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
