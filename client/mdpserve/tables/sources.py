"""Opening a file as a table, and keeping polars' own errors from reaching the caller."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from mdpserve.files.text import checked_utf8
from mdpserve.labels import shown
from mdpserve.tables.delimited import DelimitedTable
from mdpserve.tables.frames import FrameTable
from mdpserve.tables.headers import Choices
from mdpserve.tables.table import Table
from mdpserve.validation.faults import invalid


@contextmanager
def polars_errors_explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = shown(str(error).partition("\n")[0], limit=200)
        raise invalid("table", f"the table cannot be read: {cause}") from None


def open_table(path: Path, choices: Choices) -> Table:
    # polars gets bytes, since it would take a name with brackets for a pattern.
    data = path.read_bytes()
    if path.suffix.lower() in (".parquet", ".pq"):
        return FrameTable(pl.read_parquet(data))
    if path.suffix.lower() == ".gz":
        try:
            data = gzip.decompress(data)
        except (EOFError, zlib.error) as error:
            raise invalid("file", f"the compressed file is damaged: {error}") from None
    return DelimitedTable(checked_utf8(data), choices)
