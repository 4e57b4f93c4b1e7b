"""Reading and saving models and logs. A file's name gives its format.

Each format is imported when it is used, so that a command starts without polars or protobuf.
"""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from mdpserve.building.declarations import Declarations
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.labels import Key, shown
from mdpserve.model import Model, Start
from mdpserve.tables.headers import Choices, holds_log, may_hold_log
from mdpserve.validation.faults import invalid

__all__ = ["read", "read_as", "save"]

C = TypeVar("C", Model, Experience)

TABLE_SEPARATORS = {".csv": ",", ".tsv": "\t", ".parquet": None, ".pq": None}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    terminal: Iterable[Key] | None = None,
    start: Start | None = None,
    state_rewards: Mapping[Any, float] | None = None,
    **columns: str | Sequence[str] | None,
) -> Model | Experience:
    """Read a model or a log, whichever the file holds. The options are those of `Model.read`."""
    declared = Declarations.of_keys(terminal, start, state_rewards)
    with _naming(path):
        return _read(None, Path(path), columns, decimal, declared)


def read_as(
    kind: type[C],
    path: str | os.PathLike[str],
    columns: Choices,
    decimal: str | None,
    declared: Declarations,
) -> C:
    with _naming(path):
        content = _read(kind, Path(path), columns, decimal, declared)
        if content.kind != kind.kind:
            raise invalid("file", f"this is a {content.kind}, not a {kind.kind}")
        return cast(C, content)


def _read(
    kind: type[Model | Experience] | None,
    path: Path,
    columns: Choices,
    decimal: str | None,
    declared: Declarations,
) -> Model | Experience:
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        raise invalid("file", "workbooks are not read; save the sheet as CSV UTF-8")
    if suffix not in (".npz", ".json"):
        return _read_table(kind, path, columns, decimal, declared)
    if columns or decimal or declared != Declarations():
        raise invalid("file", f"a {suffix} file is complete as it is; the options are for tables")
    if suffix == ".npz":
        from mdpserve.files.npz import read_npz

        return read_npz(path)
    from mdpserve.files.proto_json import read_json

    return read_json(path)


def _read_table(
    kind: type[Model | Experience] | None,
    path: Path,
    columns: Choices,
    decimal: str | None,
    declared: Declarations,
) -> Model | Experience:
    from mdpserve.tables.logs import experience_from_table
    from mdpserve.tables.models import model_from_table
    from mdpserve.tables.sources import open_table, polars_errors_explained

    with polars_errors_explained():
        table = open_table(path, columns)
        if kind is Model or (kind is None and not holds_log(table.names, columns)):
            try:
                return model_from_table(table, columns, declared, decimal)
            except InvalidInput as error:
                bad_sums = any(each.field == "probabilities" for each in error.violations)
                if kind is Model or not (bad_sums and may_hold_log(table.names, columns)):
                    raise
                advice = "It was read as a model; if it is a log, give episode=None"
                raise InvalidInput(f"{error}\n{advice}", error.violations) from None
        if declared != Declarations():
            raise invalid("file", "this is a log; terminal, start and state_rewards are for models")
        return experience_from_table(table, columns, decimal)


def save(content: Model | Experience, path: str | os.PathLike[str]) -> None:
    """Write the whole file, or leave what was there."""
    with _naming(path):
        target = Path(path).resolve()
        draft = target.parent / f".{secrets.token_hex(8)}.part"
        try:
            with draft.open("xb") as file:
                _write(content, file, Path(path).suffix.lower())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _write(content: Model | Experience, file: IO[bytes], suffix: str) -> None:
    if suffix == ".npz":
        from mdpserve.files.npz import write_npz

        write_npz(content, file)
    elif suffix == ".json":
        from mdpserve.files.proto_json import write_json

        write_json(content, file)
    elif suffix in TABLE_SEPARATORS:
        from mdpserve.tables.export import write_table

        write_table(content, file, TABLE_SEPARATORS[suffix])
    else:
        raise invalid("format", "the name must end in .npz, .json, .csv, .tsv or .parquet")


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name at the front of any error."""
    name = shown(os.fspath(path), limit=None)
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}", error.violations) from None
    except OSError as error:
        raise invalid("file", f"{name}: {error.strerror or shown(str(error))}") from error
