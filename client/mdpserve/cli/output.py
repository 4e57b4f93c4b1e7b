"""Writing answers: as a table for people, or as JSON, CSV, TSV or Parquet for programs."""

import csv
import io
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from mdpserve.cli.exits import note
from mdpserve.cli.flags import Whole, flag, section
from mdpserve.errors import InvalidInput
from mdpserve.files import TABLE_SEPARATORS, WORKBOOKS
from mdpserve.files.cells import spreadsheet_safe
from mdpserve.labels import shown
from mdpserve.solution import Solution
from mdpserve.views.documents import plain, solution_document, to_json
from mdpserve.views.verdicts import cautions

FORMATS = ("table", "json", "csv", "tsv")
_FORMAT_OF_ENDING = {
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# Whoever names such a file expects data in it, and not the table for people.
_UNWRITTEN_ENDINGS = (
    *WORKBOOKS,
    *(".npz", ".npy", ".mat", ".pkl", ".pickle", ".h5", ".hdf5", ".feather", ".arrow"),
    *(".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".db", ".sqlite", ".gz", ".zip"),
)
PLOT_KINDS = ("utilities", "convergence", "learning")
_ROWS_ON_SCREEN = 30


@dataclass(frozen=True)
class Output:
    format: str | None = flag(
        None, "By default a table, or what --output's name ends in.", type=click.Choice(FORMATS)
    )
    output: str | None = flag(None, "Write the answer to this file.", "-o", metavar="FILE")
    q: bool | None = flag(None, "Include the Q table, as JSON does by default.", paired=True)
    rows: int | None = flag(
        None, f"Shorten a table to this; 0 shows all.  [default: {_ROWS_ON_SCREEN}]", type=Whole()
    )
    step: int | None = flag(None, "Just this step of a horizon; not for JSON.", type=Whole())
    plot: str | None = flag(None, "Draw the answer in a .png, .svg or .pdf file.", metavar="FILE")
    plot_kind: str | None = flag(None, "Draw just this.", type=click.Choice(PLOT_KINDS))
    quiet: bool = flag(False, "No progress and no notes on stderr.")

    def __post_init__(self) -> None:
        """Find out now, and not after hours of work, that the answer has nowhere to go."""
        for file in filter(None, (self._file, self.plot)):
            check_writable(file)
        if not self.format and self._ending in _UNWRITTEN_ENDINGS:
            raise InvalidInput(
                f"cannot write {self._ending} files; end --output in .json, .csv, .tsv or .parquet"
            )
        if self.step is not None and self._format == "json" and not self.plot:
            raise InvalidInput("JSON has every step; --step is for a table, CSV or a plot")
        if self.plot:
            from mdpserve.views.figures import check_plot_file

            check_plot_file(self.plot)
        elif self.plot_kind:
            raise InvalidInput("--plot-kind needs --plot FILE")

    @property
    def _file(self) -> str | None:
        return None if self.output == "-" else self.output

    @property
    def _ending(self) -> str:
        return Path(self._file or "").suffix.lower()

    @property
    def _format(self) -> str:
        return self.format or _FORMAT_OF_ENDING.get(self._ending, "table")

    @property
    def _is_tabular_data(self) -> bool:
        return f".{self._format}" in TABLE_SEPARATORS

    @property
    def _separator(self) -> str | None:
        return TABLE_SEPARATORS.get(f".{self._format}")

    @property
    def _on_screen(self) -> bool:
        return self._file is None and sys.stdout.isatty()

    def note(self, text: str) -> None:
        if not self.quiet:
            note(text)

    def solution(self, solution: Solution) -> None:
        if solution.simulation and self._is_tabular_data:
            self.record(vars(solution.simulation) | {"seed": solution.seed})
        else:
            self.write(self._rendered(solution))
        if self._format != "table" or self._file:
            for caution in cautions(solution):
                self.note(caution)
        if self.plot:
            solution.plot(self.plot, kind=self.plot_kind, step=self.step or 0)

    def _rendered(self, solution: Solution) -> str | bytes:
        if self._format == "json":
            return to_json(solution_document(solution, q=self.q is not False))
        if self._is_tabular_data:
            from mdpserve.views.frames import solution_csv, solution_frame

            # A stochastic policy needs a row for each action.
            q = solution.has("action_probabilities") if self.q is None else self.q
            if self._separator is None:
                return _parquet(solution_frame(solution, q=q, step=self.step))
            return solution_csv(
                solution, q=q, step=self.step, printable=self._on_screen, separator=self._separator
            )
        from mdpserve.views.terminal import solution_text

        rows = _ROWS_ON_SCREEN if self.rows is None and not self._file else self.rows
        width = shutil.get_terminal_size((100, 0)).columns
        return (
            solution_text(solution, rows=rows, q=bool(self.q), step=self.step, width=width) + "\n"
        )

    def record(self, values: Mapping[str, Any]) -> None:
        """One thing's fields. In a table they run down the page."""
        if self._format == "json":
            self.write(to_json(plain(values)))
        elif self._is_tabular_data:
            self.records([flat := dict(_flattened(values))], list(flat))
        else:
            cells = {name: text for name, value in _flattened(values) if (text := _cell(value))}
            width = max(map(len, cells))
            self.write("".join(f"{name:{width}}  {text}\n" for name, text in cells.items()))

    def records(self, rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> None:
        """JSON has every field; the other formats, those named."""
        if self._format == "json":
            self.write(to_json(plain(rows)))
        elif self._format == "parquet":
            self.write(_parquet({name: [_datum(row[name]) for row in rows] for name in names}))
        elif self._separator:
            text = io.StringIO()
            cells = ([self._csv_cell(row[name]) for name in names] for row in rows)
            writer = csv.writer(text, delimiter=self._separator, lineterminator="\n")
            writer.writerows([names, *cells])
            self.write(text.getvalue())
        else:
            from mdpserve.views.terminal import table_text

            self.write(table_text({n: [_cell(row[n]) for row in rows] for n in names}) + "\n")

    def _csv_cell(self, value: Any) -> Any:
        if not isinstance(datum := _datum(value), str):
            return datum
        text = spreadsheet_safe(datum)
        return shown(text, limit=None) if self._on_screen else text

    def write(self, content: str | bytes) -> None:
        data = content.encode() if isinstance(content, str) else content
        if self._file:
            try:
                Path(self._file).write_bytes(data)
            except OSError as error:
                raise InvalidInput(f"cannot write {self._file}: {error.strerror}") from None
        elif self._format == "table":
            click.echo(content, nl=False)
        else:
            click.echo(data, nl=False)  # data is UTF-8, whatever the locale


def check_writable(file: str) -> None:
    path = Path(file)
    if path.is_dir():
        raise InvalidInput(f"cannot write {file}: it is a folder")
    if not path.parent.is_dir():
        raise InvalidInput(f"cannot write {file}: there is no folder {path.parent}")


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from value.items() if name == "limits" else [(name, value)]


def _parquet(columns: Any) -> bytes:
    import polars as pl

    pl.DataFrame(columns, strict=False).write_parquet(file := io.BytesIO())
    return file.getvalue()


def _datum(value: Any) -> Any:
    is_scalar = value is None or isinstance(value, int | float | datetime)
    return value if is_scalar else _joined(value, str)


def _cell(value: Any) -> str:
    return "" if value is None else shown(_joined(value, _readable), limit=None)


def _readable(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    return str(value)


def _joined(value: Any, spell: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={spell(item)}".removesuffix("=") for key, item in value.items())
    return ", ".join(map(spell, value if isinstance(value, list) else [value]))


solution_output = section(Output, "Output")
record_output = section(Output, "Output", only=("format", "output"))
