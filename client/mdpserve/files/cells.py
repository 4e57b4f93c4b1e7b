"""Keeping spreadsheets from running a label as a formula."""

import re

# Counting leading apostrophes makes the guard reversible: '=x is written as ''=x.
_formula_start = re.compile(r"[\s']*[=+\-@＝＋－＠]|'*[\t\r]").match
_negative_number = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?").fullmatch


def spreadsheet_safe(text: str) -> str:
    """The text for a CSV cell, behind an apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _formula_start(text) and not _negative_number(text) else text


def without_guard(cell: str) -> str:
    """The inverse of `spreadsheet_safe`."""
    return cell[1:] if cell[:1] == "'" and spreadsheet_safe(cell[1:]) == cell else cell
