"""Cells as numbers: `0.8`, `0,8`, `80%`, `1/3`, `$1,200.50`, but never a guess at `1,200`."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from mdpserve.arrays import Floats
from mdpserve.labels import shown
from mdpserve.tables.table import PADDING, Column, computed, trimmed
from mdpserve.validation.columns import MAX_REWARD
from mdpserve.validation.faults import invalid

_CURRENCY = "[$€£¥₹]"
_SPACES = "[ \u00a0\u202f]"


def read_numbers(
    columns: Sequence[Column], separator: str | None, decimal: str | None
) -> list[Floats]:
    """The columns' values, NaN where a cell is empty. Unset, the decimal mark is inferred."""
    if decimal not in (None, ".", ","):
        raise invalid("decimal", f"decimal must be '.' or ',', not {shown(repr(decimal))}")
    commas_likely = decimal == "," or (decimal is None and separator == ";")
    written = [column for column in columns if _is_text(column)]
    parsed = [
        computed(column.cells, pl.first().cast(pl.Float64, strict=False)) for column in written
    ]
    if written and (commas_likely or any(values.has_nulls() for values in parsed)):
        parsed = _parse(written, decimal, commas_likely)
    values = [parsed.pop(0) if _is_text(column) else _stored(column) for column in columns]
    # Copied, since a frame may share its memory with the caller's arrays.
    return [np.array(each.to_numpy()) for each in values]


def check_rewards(column: Column, rewards: Floats) -> None:
    column.refuse(~(np.abs(rewards) <= MAX_REWARD), _describe_reward)


def _describe_reward(cell: str) -> str:
    if not cell:
        return "the cell is empty; write 0 for no reward"
    return f"'{shown(cell)}' is not a finite number within ±{MAX_REWARD:g}"


def _is_text(column: Column) -> bool:
    return column.cells.dtype == pl.String


def _stored(column: Column) -> pl.Series:
    if not column.cells.dtype.is_numeric() and column.cells.dtype not in (pl.Boolean, pl.Null):
        problem = f"holds values of type {column.cells.dtype}, not numbers"
        raise invalid(column.name, f"column '{shown(column.name)}' {problem}")
    return column.cells.cast(pl.Float64)


def _parse(columns: Sequence[Column], decimal: str | None, commas_likely: bool) -> list[pl.Series]:
    """Most cells are settled by one cheap pass. Only the distinct others are looked at closely."""
    values = [_obvious_values(column.cells, decimal) for column in columns]
    others = [c.cells.filter(v.is_null()).unique() for c, v in zip(columns, values, strict=True)]
    if decimal:
        marks, doubtful = {decimal}, ""
    else:
        witnesses = [
            column.cells.filter(known.is_not_null() & column.cells.str.contains(mark)).head(1)
            for column, known in zip(columns, values, strict=True)
            for mark in (r"\.", ",")
        ]
        marks, doubtful = _marks_in_use(pl.concat(others + witnesses), commas_likely)
    return [
        known.fill_null(_other_values(column, rest, marks, doubtful)) if len(rest) else known
        for column, known, rest in zip(columns, values, others, strict=True)
    ]


def _either_way(marks: str) -> str:
    """Numbers such as 1,200, whose mark could set off decimals or thousands."""
    return f"^[+-]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}%?$"


def _obvious_values(cells: pl.Series, decimal: str | None) -> pl.Series:
    text = pl.first().str.strip_chars(PADDING)
    unclear = {None: _either_way(".,"), ".": ",", ",": r"\."}[decimal]
    value = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return computed(cells, pl.when(~text.str.contains(unclear)).then(value))


def _other_values(column: Column, distinct: pl.Series, marks: set[str], doubtful: str) -> pl.Series:
    def refuse(marked: pl.Series, problem: Callable[[str], str]) -> None:
        if marked.any():
            column.refuse(column.cells.is_in(distinct.filter(marked).implode()), problem)

    texts = _without_ornaments(distinct)
    if doubtful:
        refuse(texts.str.contains(_either_way(doubtful)), _describe_doubt)
    values = _values(texts, marks)
    refuse(values.is_null() & (trimmed(distinct) != ""), lambda c: f"'{shown(c)}' is not a number")
    return column.cells.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)


def _without_ornaments(cells: pl.Series) -> pl.Series:
    return (
        trimmed(cells)
        .str.replace("−", "-", literal=True)
        .str.replace(rf"^([+-]?\(?){_CURRENCY}{_SPACES}*|{_SPACES}*{_CURRENCY}$", "$1")
        .str.replace(r"^\(([0-9][0-9., ]*)\)$", "-$1")  # accountants' negatives
        .str.replace("^([0-9][0-9., ]*)-$", "-$1")
        .str.replace_all(f"{_SPACES}*([/%]){_SPACES}*", "$1")
    )


def _pattern(mark: str) -> str:
    """A number with this decimal mark, whose thousands may be set off."""
    grouping = f"({_SPACES}|['’{'.' if mark == ',' else ','}])"
    whole = f"[1-9][0-9]{{0,2}}({grouping}[0-9]{{3}})+|[0-9]*"
    return f"^[+-]?({whole})([{mark}][0-9]*)?([eE][+-]?[0-9]+)?$"


def _marks_in_use(texts: pl.Series, commas_likely: bool) -> tuple[set[str], str]:
    """The decimal marks to read by, and the marks that leave a cell like `1,200` in doubt."""
    cells = _without_ornaments(texts).str.strip_suffix("%")
    point, comma = cells.str.contains(_pattern(".")), cells.str.contains(_pattern(","))
    shows_point, shows_comma = (point & ~comma).any(), (comma & ~point).any()
    if shows_point and shows_comma:
        return {".", ","}, ".,"
    if shows_comma:
        # Among decimal commas, 1.200 may have been pasted in, unless others group that way too.
        grouped = (comma & ~point & cells.str.contains(".", literal=True)).any()
        return {","}, "" if grouped else "."
    return {"."}, "" if shows_point else ".," if commas_likely else ","


def _describe_doubt(cell: str) -> str:
    mark = "," if "," in cell else "."
    return (
        f"in '{shown(cell)}', '{mark}' could mark decimals or thousands; "
        "say which the file uses for decimals, with decimal='.' or decimal=','"
    )


def _values(texts: pl.Series, marks: set[str]) -> pl.Series:
    """The numbers that the texts spell, and null where they spell none."""

    def number(text: pl.Expr, exponent: str = "") -> pl.Expr:
        readings = [
            pl.when(text.str.contains(_pattern(mark))).then(
                text.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".") + exponent
            )
            for mark in sorted(marks)
        ]
        return pl.coalesce(readings).cast(pl.Float64, strict=False)

    text = pl.first()
    fraction = text.str.extract_groups("^([+-]?[0-9]+)/([0-9]*[1-9][0-9]*)$").struct
    value = pl.coalesce(
        number(text),
        pl.when(text.str.ends_with("%")).then(number(text.str.strip_suffix("%"), "e-2")),
        fraction[0].cast(pl.Float64) / fraction[1].cast(pl.Float64),
    )
    return computed(texts, value)
