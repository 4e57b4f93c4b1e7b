"""Tables in memory: polars and pandas frames, and mappings from names to arrays."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from mdpserve.building.values import iterable
from mdpserve.errors import InvalidInput
from mdpserve.labels import encode, shown
from mdpserve.tables.table import computed
from mdpserve.validation.faults import invalid

NUMERIC_ROLES = ("probability", "reward", "order")


class FrameTable:
    separator = None

    def __init__(self, frame: Any) -> None:
        if isinstance(frame, pl.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, pl.DataFrame):
            frame = frame.to_dict()
        elif hasattr(frame, "reset_index") and any(frame.index.names):
            frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
        if not hasattr(frame, "items"):
            raise invalid(
                "frame",
                f"a {type(frame).__name__} is not a pandas or polars frame, nor a dict of columns",
            )
        named = list(frame.items())
        self.names = [str(name) for name, _ in named]
        self._columns = [column for _, column in named]

    def load(self, roles: Mapping[int, str]) -> dict[int, pl.Series]:
        loaded = {}
        for position, role in roles.items():
            try:
                loaded[position] = _series(self._columns[position], role not in NUMERIC_ROLES)
            except (InvalidInput, UnicodeError) as error:
                name = self.names[position]
                raise invalid(name, f"column '{shown(name)}': {shown(str(error), 200)}") from None
        if len(set(map(len, loaded.values()))) > 1:
            lengths = ", ".join(f"{shown(self.names[i])} {len(s)}" for i, s in loaded.items())
            raise invalid("rows", f"the columns differ in length: {lengths}")
        return loaded

    def head(self, position: int, rows: int) -> pl.Series:
        column = self._columns[position]
        cells = islice(column, rows) if np.iterable(column) else ()
        return pl.Series([shown(str(cell)) for cell in cells], dtype=pl.String)

    def place(self, row: int) -> str:
        return f"row {row}"


def _series(column: Any, is_label: bool) -> pl.Series:
    if hasattr(column, "isna"):  # pandas has several spellings of "missing"
        values = column.to_numpy()
        column = np.where(column.isna(), np.array(None), values) if values.dtype == "O" else values
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biufUMm":
        column = _from_numpy(column)
    if isinstance(column, pl.Series) and not (column.dtype.is_nested() or column.dtype.is_object()):
        if is_label or isinstance(column.dtype, pl.Categorical | pl.Enum):
            return _as_labels(column)
        return column
    values = column.to_list() if isinstance(column, pl.Series) else column
    values = values.tolist() if isinstance(values, np.ndarray) else values
    convert = _label_text if is_label else str
    texts = [v if v is None or type(v) is str else convert(v) for v in iterable("it", values)]
    return pl.Series(texts, dtype=pl.String)


def _from_numpy(values: Any) -> pl.Series:
    if values.dtype.kind in "Mm":  # polars has no unit coarser than milliseconds
        values = values.astype(np.result_type(values.dtype, f"{values.dtype.kind}8[ms]"))
    elif values.dtype.kind == "f" and values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _as_labels(cells: pl.Series) -> pl.Series:
    """Whole floats count as integers, which pandas turns into floats once one is missing."""
    if cells.dtype.is_float():
        value = pl.first().fill_nan(None)
        whole = value.cast(pl.Int64, strict=False)
        text = pl.when(value == whole).then(whole.cast(pl.String)).otherwise(value.cast(pl.String))
        return computed(cells, text)
    if cells.dtype == pl.Boolean:
        cells = cells.cast(pl.Int8)
    return cells if cells.dtype.is_integer() else cells.cast(pl.String)


def _label_text(value: Any) -> str | None:
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(_label_part(value))
    if isinstance(value, tuple | list | dict | np.ndarray | int | np.integer | np.bool_):
        return encode(_label_part(value))
    return str(value)


def _label_part(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list | dict):
        return tuple(map(_label_part, value.values() if isinstance(value, dict) else value))
    return int(value) if isinstance(value, float | np.floating) and value.is_integer() else value
