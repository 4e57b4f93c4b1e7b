"""What every source of rows offers, and the cells that a model or a log takes from one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from mdpserve.arrays import Flags
from mdpserve.labels import shown
from mdpserve.tables.headers import Header
from mdpserve.validation.faults import invalid, refuse_marked

PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"


class Table(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    @property
    def separator(self) -> str | None:
        """What divides the cells, if the table is a text file."""

    def load(self, roles: Mapping[int, str]) -> dict[int, pl.Series]:
        """The columns at these positions, each in a type that suits its role."""

    def head(self, position: int, rows: int) -> pl.Series:
        """A column's first cells as text, without the cost of loading it."""

    def place(self, row: int) -> str:
        """Where a row is, such as `line 7`."""


@dataclass(frozen=True)
class Column:
    name: str
    cells: pl.Series
    place: Callable[[int], str]

    def refuse(self, marks: Flags | pl.Series, problem: Callable[[str], str]) -> None:
        """Raise if any row is marked. `problem` is given the text of its cell."""

        def describe(row: int) -> str:
            cell = self.cells[row]
            text = "" if cell is None else str(cell).strip(PADDING)
            return f"{self.place(row)}, column '{shown(self.name)}': {problem(text)}"

        marked = marks.fill_null(False).to_numpy() if isinstance(marks, pl.Series) else marks
        refuse_marked(self.name, [(0, marked)], describe)

    def refuse_empty(self, marks: Flags) -> None:
        problem = "the cell is empty; fill it in, or remove the row if it is a total or a note"
        self.refuse(marks, lambda _: problem)


@dataclass(frozen=True)
class Cells:
    """The columns of each role, without the blank rows."""

    columns: dict[str, list[Column]]
    place: Callable[[int], str]
    separator: str | None
    row_count: int

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> Column:
        return self.columns[role][0]


def load_cells(table: Table, header: Header) -> Cells:
    roles = {position: role for role, found in header.positions.items() for position in found}
    loaded = table.load(roles)
    place = table.place
    blank = is_blank(loaded[header.positions["state"][0]])
    if blank.any():
        for cells in loaded.values():
            blank &= is_blank(cells)
        kept = (~blank).arg_true()
        loaded = {position: cells.gather(kept) for position, cells in loaded.items()}

        def place(row: int) -> str:
            return table.place(kept[int(row)])

    if blank.all():
        raise invalid("rows", "the table has a header but no rows")
    columns = {
        role: [Column(header.names[position], loaded[position], place) for position in found]
        for role, found in header.positions.items()
    }
    return Cells(columns, place, table.separator, len(columns["state"][0].cells))


def computed(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression of `pl.first()` over the cells, on every core, unlike a Series' methods."""
    return cells.to_frame().lazy().select(expression).collect().to_series()


def trimmed(cells: pl.Series) -> pl.Series:
    """The cells as text, without padding, and empty where they were missing."""
    return cells.cast(pl.String).str.strip_chars(PADDING).fill_null("")


def is_blank(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Categorical):
        distinct = cells.to_physical().arg_unique()
        values = cells.gather(distinct)
        blanks = values.filter(trimmed(values) == "").to_physical().drop_nulls()
        return cells.to_physical().is_in(blanks.implode()).fill_null(True)
    if cells.dtype == pl.String:
        return trimmed(cells) == ""
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()


def categories() -> pl.Categorical:
    """A categorical type of its own; polars would otherwise share one among all columns."""
    return pl.Categorical(pl.Categories.random())
