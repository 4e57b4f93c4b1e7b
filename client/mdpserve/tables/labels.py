"""Cells as labels and as truth values. Each distinct cell is tidied once, however many rows."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from mdpserve.arrays import Flags, Indices
from mdpserve.building.values import indexed
from mdpserve.files.cells import without_guard
from mdpserve.labels import POINTED_NUMBER, Labels, decode, encode, quoted, shown, unpointed
from mdpserve.tables.table import Cells, Column, categories, computed, trimmed
from mdpserve.validation.faults import invalid

# Spreadsheets write truth values in the user's language.
TRUE_WORDS = ["1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero"]
FALSE_WORDS = ["", "0", "false", "f", "no", "n", "falsch", "faux", "falso"]


class Coded(NamedTuple):
    """A column as its distinct texts, in order of first appearance, and an index for each row."""

    texts: pl.Series
    codes: Indices

    def rows_where(self, marks: pl.Series) -> Flags:
        return marks.to_numpy()[self.codes]


def _are_small_integers(cells: pl.Series) -> bool:
    """Whether the cells can index a table no longer than they are."""
    if not cells.dtype.is_integer():
        return False
    return cast(int, cells.min() or 0) >= 0 and cast(int, cells.max() or 0) < len(cells)


def _coded(cells: pl.Series) -> Coded:
    if not isinstance(cells.dtype, pl.Categorical) and not _are_small_integers(cells):
        cells = computed(cells, pl.first().cast(pl.String).cast(categories()))
    physical = cells.to_physical().cast(pl.UInt32)
    spare = cast(int, physical.max() or 0) + 1  # the code for a missing cell
    raw = physical.fill_null(spare)
    firsts = raw.arg_unique()
    renumbered = np.empty(spare + 1, np.int32)
    renumbered[raw.gather(firsts).to_numpy()] = np.arange(len(firsts))
    return Coded(cells.gather(firsts).cast(pl.String), renumbered[raw.to_numpy()])


def tidy(cells: pl.Series) -> pl.Series:
    """Cells as labels: without padding, and with accents composed."""
    return trimmed(cells).str.normalize("NFC")


def _coded_by_runs(cells: pl.Series) -> Coded:
    """As `_coded`, and quicker where equal cells mostly lie together."""
    begins = computed(cells, pl.first().ne_missing(pl.first().shift())).scatter(0, True)
    heads = _coded(cells.filter(begins))
    lengths = np.diff(begins.arg_true().to_numpy(), append=len(cells))
    return Coded(heads.texts, heads.codes.repeat(lengths))


def _tidied(raw: Coded, guarded: bool) -> Coded:
    texts = tidy(raw.texts)
    if guarded and texts.str.starts_with("'").any():
        texts = pl.Series(map(without_guard, texts), dtype=pl.String)
    if texts.equals(raw.texts):
        return raw
    merged = _coded(texts)
    return Coded(merged.texts, merged.codes[raw.codes])


def _combinations(parts: Sequence[Coded]) -> tuple[Indices, Indices]:
    """Number the distinct rows of several columns: where each first appears, and every row's."""
    codes = parts[0].codes
    for part in parts[1:]:
        keys = pl.Series(codes.astype(np.int64) * len(part.texts) + part.codes)
        codes = _coded(keys).codes
    return pl.Series(codes).arg_unique().to_numpy(), codes


def _as_tuples(columns: Sequence[Column], parts: Sequence[Coded]) -> Coded:
    """One label for several columns. It is empty where they all are."""
    if len(parts) == 1:
        return parts[0]
    blanks = [part.rows_where(part.texts == "") for part in parts]
    present = ~np.logical_and.reduce(blanks)
    for column, blank in zip(columns, blanks, strict=True):
        column.refuse_empty(blank & present)
    firsts, codes = _combinations(parts)
    rows = zip(*(part.texts.gather(part.codes[firsts]).to_list() for part in parts), strict=True)
    texts = [encode(tuple(map(decode, row))) if row[0] else "" for row in rows]
    return Coded(pl.Series(texts, dtype=pl.String), codes)


def are_whole_floats(texts: pl.Series) -> bool:
    """Whether these are all integers, with some or all written as floats."""
    pointed = texts.filter(~texts.str.contains("^(-?[0-9]+)?$"))
    if pointed.is_empty() or not pointed.str.contains(f"^{POINTED_NUMBER.pattern}$").all():
        return False
    return all(unpointed(text) != text for text in pointed)


def _restore_integers(twins: Sequence[Coded]) -> Sequence[Coded]:
    """numpy saves integers as floats, and so does pandas in a column with gaps."""
    if not are_whole_floats(pl.concat(part.texts for part in twins)):
        return twins
    return [Coded(pl.Series(map(unpointed, p.texts), dtype=pl.String), p.codes) for p in twins]


def spacing_twins(labels: Labels) -> tuple[int, int] | None:
    """The indices of two labels such as `(0, 1)` and `(0,1)`, if there are any."""
    texts = pl.Series(labels.texts or [], dtype=pl.String)
    if not texts.str.contains(r"^[(\[].*(, | ,)").any():
        return None
    tight = texts.str.replace_all(" *, *", ",")
    if (repeats := (tight.str.contains(r"^[(\[]") & ~tight.is_first_distinct())).any():
        second = repeats.arg_true()[0]
        return (tight == tight[second]).arg_true()[0], second
    return None


def refuse_slip(
    labels: Labels, twins: tuple[int, int] | None, columns: list[Column], indices: list[Indices]
) -> None:
    """Refuse the rows that have the rarer of two spellings."""
    if twins:
        rare, usual = sorted(twins, key=lambda i: sum(np.count_nonzero(c == i) for c in indices))
        problem = (
            f"{quoted(labels.text(rare))} looks like {quoted(labels.text(usual))}; spell them "
            "alike or, if they really differ, bring the table as a frame or as Parquet"
        )
        for column, found in zip(columns, indices, strict=True):
            column.refuse(found == rare, lambda _: problem)


def read_labels(
    cells: Cells, noun: str, *roles: str, partial: bool = False
) -> tuple[Labels, list[Indices]]:
    """The labels that the roles share, and each role's indices, NOT_LOGGED where it is empty.

    `partial` labels are only some of a model's, so their `1.0` may stand beside an unseen `1.5`.
    """
    columns = [cells.columns[role] for role in roles]
    is_text = cells.separator is not None
    parts: list[Sequence[Coded]] = [[_tidied(_coded(c.cells), is_text) for c in r] for r in columns]
    if len(parts[0]) != len(parts[-1]):
        widths = f"{len(parts[0])} and {len(parts[1])}"
        raise invalid(roles[1], f"state and next_state span {widths} columns; they must match")
    if not partial:
        parts = list(zip(*map(_restore_integers, zip(*parts, strict=True)), strict=True))
    coded = [_as_tuples(*role) for role in zip(columns, parts, strict=True)]
    labels, positions = indexed(noun, [each.texts.to_list() for each in coded])
    indices = [where[each.codes] for where, each in zip(positions, coded, strict=True)]
    if is_text:
        refuse_slip(labels, spacing_twins(labels), [each[0] for each in columns], indices)
    return labels, indices


def read_episodes(cells: Cells) -> Indices:
    """Each row's episode, numbered in order of first appearance."""
    parts = [_tidied(_coded_by_runs(c.cells), guarded=False) for c in cells.columns["episode"]]
    for column, part in zip(cells.columns["episode"], parts, strict=True):
        if (blank := part.texts == "").any():
            column.refuse_empty(part.rows_where(blank))
    return parts[0].codes if len(parts) == 1 else _combinations(parts)[1]


def _truth_words(texts: pl.Series) -> pl.Series:
    return trimmed(texts).str.to_lowercase().str.replace(r"^([01])([.,]0*)?(e[+-]?0+)?$", "$1")


def are_flags(cells: pl.Series) -> bool:
    return _truth_words(cells.unique()).is_in(TRUE_WORDS + FALSE_WORDS).all()


def read_flags(cells: Cells, role: str) -> Flags:
    """A column of truth values. An empty cell is false, as is every row without the column."""
    if role not in cells:
        return np.zeros(cells.row_count, np.bool_)
    coded = _coded(cells[role].cells)
    words = _truth_words(coded.texts)
    if (unknown := ~words.is_in(TRUE_WORDS + FALSE_WORDS)).any():
        cells[role].refuse(
            coded.rows_where(unknown), lambda text: f"'{shown(text)}' is neither true nor false"
        )
    return coded.rows_where(words.is_in(TRUE_WORDS))
