"""A solution as HTML, for notebooks."""

import html
from collections.abc import Iterable

from mdpserve.solution import Solution
from mdpserve.views.rows import excerpt
from mdpserve.views.squares import Squares, small_grid
from mdpserve.views.verdicts import verdict

_ROWS = 15
_MAX_COLUMNS = 25
# Notebooks typeset whatever lies between dollar signs, except under these classes.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def solution_html(solution: Solution) -> str:
    parts = ["<p>" + "<br>".join(map(html.escape, verdict(solution))) + "</p>"]
    if solution.simulation:
        return parts[0]
    squares = small_grid(solution)
    if squares and len(squares.actions[0]) <= _MAX_COLUMNS:
        parts.append(_grid(squares))
    shown = excerpt(solution, _ROWS)
    sides = ["right" if name in shown.numeric else "left" for name in shown.cells]
    head = _row(_cell("th", name, side) for name, side in zip(shown.cells, sides, strict=True))
    body = "".join(
        _row(_cell("td", text, side) for text, side in zip(texts, sides, strict=True))
        for texts in zip(*shown.cells.values(), strict=True)
    )
    parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
    if shown.caption:
        parts.append(f"<p>{shown.caption} <code>to_frame()</code> has them all.</p>")
    return f'<div class="{_NO_MATH}">{"".join(parts)}</div>'


def _grid(squares: Squares) -> str:
    (across, xs), (down, ys) = squares.grid.across, squares.grid.down
    rows = [
        _row([_cell("th", str(y)), *map(_square, actions, utilities)])
        for y, actions, utilities in zip(ys, squares.actions, squares.utilities, strict=True)
    ]
    top = _row(_cell("th", text) for text in (f"{down} \\ {across}", *map(str, xs)))
    return f"<table>{top}{''.join(rows)}</table>"


def _square(action: str, utility: str) -> str:
    if not action:
        return '<td style="background:#8888"></td>'
    content = f"<b>{html.escape(action)}</b><br><small>{utility}</small>"
    return f'<td style="text-align:center;border:1px solid #8888">{content}</td>'


def _cell(tag: str, text: str, side: str = "center") -> str:
    return f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'


def _row(cells: Iterable[str]) -> str:
    return f"<tr>{''.join(cells)}</tr>"
