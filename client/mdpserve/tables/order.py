"""Putting a log's rows in order of time."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from mdpserve.arrays import Flags
from mdpserve.building.steps import Steps
from mdpserve.labels import shown
from mdpserve.tables.headers import plain
from mdpserve.tables.numbers import read_numbers
from mdpserve.tables.table import Cells, Column, trimmed
from mdpserve.validation.faults import invalid, refuse

DATE_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
)
TIME_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_DOUBTFUL_NAMES = ("time", "period", "week")


def in_order(steps: Steps, cells: Cells, named: bool, decimal: str | None) -> Steps:
    """Sort each episode's rows.

    A column that was only recognised by its name may mean something else, such as a duration. It
    yields to the table's own order where that already chains.
    """
    name, has_next_states = cells["order"].name, "next_state" in cells
    if not named and has_next_states and _chains(steps.grouped()):
        return steps
    keys = [_sort_key(column, cells.separator, decimal) for column in cells.columns["order"]]
    if steps.episodes is not None:
        keys.insert(0, pl.Series(steps.episodes))
    elif (restarts := _restarts(keys)) is not None:
        return replace(steps, truncated=steps.truncated | restarts)
    frame = pl.DataFrame({str(i): key for i, key in enumerate(keys)})
    ordered = frame.with_row_index("row").sort(frame.columns, maintain_order=True)
    rows = ordered["row"].to_numpy()
    repeats = pl.all_horizontal(pl.col(key) == pl.col(key).shift(-1) for key in frame.columns)
    ties = ordered.select(repeats).to_series().arg_true().to_numpy()
    if not named:
        given = steps.grouped()
        as_given = np.arange(len(rows)) if given.origins is None else given.origins
        no_help = len(ties) and has_next_states and steps.episodes is None
        if no_help or np.array_equal(rows, as_given):
            return given
        if plain(name) in _DOUBTFUL_NAMES and keys[-1].dtype.is_numeric():
            raise invalid(
                "order",
                f"the rows are not in order of '{shown(name)}', which may be a duration or come "
                "round again; name it as order to sort by it, or give order=None to keep the rows "
                "as they are",
            )
    if not has_next_states:
        refuse(
            "order",
            ties,
            lambda i: (
                f"{cells.place(rows[i])} and {cells.place(rows[i + 1])} have the same "
                f"'{shown(name)}' in one episode, so their order is unknown; "
                "name further order columns, or give order=None to keep the rows as they are"
            ),
        )
    return steps.take(rows)


def _restarts(keys: list[pl.Series]) -> Flags | None:
    """If the order is a step counter that begins again with each episode, the rows before that."""
    if len(keys) > 1 or not keys[0].dtype.is_integer():
        return None
    counter = keys[0].cast(pl.Int64).to_numpy()
    begins = counter[1:] == counter[0]
    if counter[0] in (0, 1) and (begins | (np.diff(counter) == 1)).all():
        return np.append(begins, False) if (counter != counter[0]).any() else None
    return None


def _chains(steps: Steps) -> bool:
    """Whether, as the rows stand, each leads to the next one unless it ends an episode."""
    leads_on = (steps.next_states[:-1] == steps.states[1:]) & ~steps.terminated[:-1]
    if steps.episodes is None:
        return bool((leads_on | (steps.terminated | steps.truncated)[:-1]).all())
    return bool((leads_on | ~steps.shares_episode_with_next()).all())


def _sort_key(column: Column, separator: str | None, decimal: str | None) -> pl.Series:
    """Numbers or times. Integers stay exact, since floats would merge nanosecond stamps."""
    key = column.cells
    if key.dtype == pl.String:
        key = key.cast(pl.Int64, strict=False)
        if key.has_nulls():
            key = _parsed_key(replace(column, cells=trimmed(column.cells)), separator, decimal)
    column.refuse(
        (key.fill_nan(None) if key.dtype.is_float() else key).is_null(),
        lambda cell: (
            f"'{shown(cell)}' cannot order the rows; write numbers, or times such as "
            "2024-01-31 09:30:00 in one format, or give order=None to keep the rows as they are"
        ),
    )
    return key


def _parsed_key(column: Column, separator: str | None, decimal: str | None) -> pl.Series:
    """Null where a cell cannot be read."""
    texts = column.cells
    if not (integers := texts.cast(pl.Int64, strict=False)).has_nulls():
        return integers
    if not texts.str.contains(r"[0-9][-/:][0-9]|[0-9]\.[0-9]+\.[0-9]{4}|[A-Za-z]{3}").any():
        return pl.Series(read_numbers([column], separator, decimal)[0])
    if texts.str.contains("^[0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?$").all():
        return texts
    if not re.match("[0-9]{4}[-/]", texts[0]):
        return _local_dates(column)
    try:
        return texts.str.to_datetime(time_unit="ns", time_zone="UTC", strict=False)
    except pl.exceptions.ComputeError:  # no format fits
        return integers


def _local_dates(column: Column) -> pl.Series:
    """Dates with the year last, provided that every way to read them gives the same order."""
    texts = column.cells
    readings = [
        texts.str.to_datetime(date + time, strict=False)
        for date, time in product(DATE_FORMATS, TIME_FORMATS)
        if not texts.head(1).str.to_datetime(date + time, strict=False).has_nulls()
    ]
    best, *others = sorted(readings, key=pl.Series.null_count) or [texts.clear(len(texts))]
    for other in others:
        if not other.has_nulls():
            column.refuse(
                best.rank("dense") != other.rank("dense"),
                lambda cell: (
                    f"'{shown(cell)}' could have the day or the month first, and the rows' order "
                    "depends on which; write the dates as 2024-01-31"
                ),
            )
    return best
