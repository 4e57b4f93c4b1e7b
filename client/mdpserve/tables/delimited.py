"""CSV and its kin, as spreadsheets, programs and people write them."""

import csv
import io
import re
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl

from mdpserve.labels import shown
from mdpserve.tables.headers import Choices, known_names, plain
from mdpserve.tables.table import PADDING, categories, is_blank
from mdpserve.validation.faults import invalid, refuse

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 17
HEAD_LINES = 100
RARELY_REPEATED = ("probability", "reward", "order", "episode")


class DelimitedTable:
    """UTF-8 text whose header may lie below a title."""

    def __init__(self, data: bytes, choices: Choices) -> None:
        if b"\r" in data and re.search(rb"\r(?!\n)", data):
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        head = data[:HEAD_BYTES].split(b"\n")[:HEAD_LINES]
        self._header_lines, self.separator, self.names = _find_header(head, known_names(choices))
        self._data, self._skipped_lines = data, self._header_lines
        if b'"' in data:  # polars reads irregular quotes in no defined way
            body = data[sum(len(line) + 1 for line in head[: self._header_lines]) :]
            if not _quotes_are_regular(body, self.separator):
                body = _requoted(body, self.separator, self._header_lines)
            self._data, self._skipped_lines = body, 0

    def _scan(self, types: Mapping[int, pl.DataType]) -> pl.LazyFrame:
        # One column more than the header has, to catch the rows that overflow it.
        schema = {str(i): types.get(i, pl.String()) for i in range(len(self.names) + 1)}
        return pl.scan_csv(
            self._data,
            has_header=False,
            separator=self.separator,
            skip_lines=self._skipped_lines,
            schema=schema,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )

    def load(self, roles: Mapping[int, str]) -> dict[int, pl.Series]:
        beyond = len(self.names)
        repetitive = [i for i, role in roles.items() if role not in RARELY_REPEATED]
        types = {i: categories() for i in [*repetitive, beyond]}
        frame = self._scan(types).select(str(i) for i in [*roles, beyond]).collect()
        overflow = frame[str(beyond)]
        if overflow.null_count() < len(overflow):
            refuse(
                "rows",
                (~is_blank(overflow)).arg_true().to_numpy(),
                lambda row: (
                    f"{self.place(row)} has more cells than the header's {beyond}; a cell that "
                    f"holds '{shown(self.separator)}', as a label or a number may, needs quotes"
                ),
            )
        return {position: frame[str(position)] for position in roles}

    def head(self, position: int, rows: int) -> pl.Series:
        return self._scan({}).select(str(position)).head(rows).collect().to_series()

    def place(self, row: int) -> str:
        breaks = 0 if self._breaks_in_cells is None else self._breaks_in_cells[: int(row)].sum()
        return f"line {self._header_lines + 1 + row + int(breaks)}"

    @cached_property
    def _breaks_in_cells(self) -> pl.Series | None:
        if b'"' not in self._data:
            return None
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        return self._scan({}).select(breaks).collect().to_series()


def _find_header(head: list[bytes], known: set[str]) -> tuple[int, str, list[str]]:
    """The line, counted from 1, that names the most columns; its separator; and the names."""
    best_score, best = 1, None
    lines = [line.decode(errors="ignore").strip("\r\ufeff") for line in head]  # the last may be cut
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            if separator in line:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                score = len(known.intersection(map(plain, cells)))
                if score > best_score:
                    best_score, best = score, (number, separator, [c.strip(PADDING) for c in cells])
        if best_score >= 4:
            break
    if best is not None:
        return best
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise invalid("header", "the file is empty")
    raise invalid(
        "header",
        "no line names the columns (state, action, reward and so on, divided by commas, "
        f"semicolons or tabs); the file begins '{shown(first)}'",
    )


def _quotes_are_regular(body: bytes, separator: str) -> bool:
    """Whether quotes only open and close whole cells, or are doubled within them."""
    text = np.frombuffer(b"\n" + body + b"\n", np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    is_edge = np.zeros(256, np.bool_)
    is_edge[list(b'"\r\n' + separator.encode())] = True
    opens, closes = is_edge[text[quotes[::2] - 1]], is_edge[text[quotes[1::2] + 1]]
    return len(quotes) % 2 == 0 and bool(opens.all() and closes.all())


def _requoted(body: bytes, separator: str, lines_above: int) -> bytes:
    """The same rows in strict CSV, from text with spaces around its quotes or inch marks in it."""
    text = re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', body.decode())
    source, output = io.StringIO(text, newline=""), io.StringIO()
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    line = lines_above + 1
    try:
        for row in reader:
            writer.writerow(row)
            line = lines_above + reader.line_num + 1
    except csv.Error:
        raise invalid(
            "rows", f"line {line}: a cell opens with a quote but does not end with one"
        ) from None
    return output.getvalue().encode()
