"""A solution as a data frame, or as CSV."""

from typing import Any

import polars as pl

from mdpserve.arrays import UNKNOWN
from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels, shown
from mdpserve.solution import Solution
from mdpserve.tables.export import Spelling, guarded, spelled, typed
from mdpserve.views.rows import ACTION_COLUMNS, columns


def solution_frame(
    solution: Solution, *, q: bool = False, step: int | None = None, library: str = "polars"
) -> Any:
    if library not in ("polars", "pandas"):
        raise InvalidInput(f"library must be 'polars' or 'pandas', not {shown(repr(library))}")
    frame = _frame(solution, q, typed, step)
    return frame if library == "polars" else _in_pandas(frame)


def solution_csv(
    solution: Solution, *, q: bool, step: int | None, printable: bool, separator: str
) -> str:
    """No label is a formula to a spreadsheet. `printable` escapes control characters too."""
    frame = _frame(solution, q, _escaped if printable else guarded, step)
    return frame.write_csv(separator=separator)


def _escaped(labels: Labels) -> pl.Series:
    return guarded(Labels(shown(text, limit=None) for text in labels.all_texts()))


def _frame(solution: Solution, q: bool, spell: Spelling, step: int | None = None) -> pl.DataFrame:
    table = columns(solution, q=q, step=step)
    if solution.basis == "log":
        table["known"] = table["action"] != UNKNOWN  # or an unknown state would pass for terminal
    names = {"state": spell(solution.states)} | dict.fromkeys(
        ACTION_COLUMNS, spell(solution.actions)
    )
    series = {
        name: spelled(names[name], values.clip(-1)) if name in names else values
        for name, values in table.items()
    }
    return pl.DataFrame(series, nan_to_null=True)


def _in_pandas(frame: pl.DataFrame) -> Any:
    """polars' own conversion needs pyarrow, and turns integers with gaps into floats."""
    import pandas

    return pandas.DataFrame(
        {
            column.name: pandas.array(column.to_list(), "Int64")
            if column.dtype.is_integer() and column.has_nulls()
            else column.to_numpy()
            for column in frame
        }
    )
