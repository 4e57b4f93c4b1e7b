"""A solution as plain text in columns. Nothing here is read as markup."""

from collections.abc import Collection, Mapping, Sequence

from rich.cells import cell_len

from mdpserve.solution import Solution
from mdpserve.views.rows import excerpt
from mdpserve.views.squares import Squares, small_grid
from mdpserve.views.verdicts import verdict

DEFAULT_ROWS = 30


def solution_text(
    solution: Solution,
    *,
    rows: int | None = DEFAULT_ROWS,
    q: bool = False,
    step: int | None = None,
    width: int = 100,
) -> str:
    """A table of at most `rows` rows, a picture if it is a grid world, and the verdict."""
    if solution.simulation:
        return "\n".join(verdict(solution))
    shown = excerpt(solution, rows, q=q, step=step)
    table = table_text(shown.cells, right=shown.numeric)
    blocks = [
        f"{table}\n{shown.caption}".rstrip(),
        grid_text(solution, step=step or 0, width=width),
        "\n".join(verdict(solution)),
    ]
    return "\n\n".join(filter(None, blocks))


def table_text(cells: Mapping[str, Sequence[str]], right: Collection[str] = ()) -> str:
    """Columns of printable text under their names, those in `right` flush right."""
    columns = [_padded([name, *texts], name in right) for name, texts in cells.items()]
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def grid_text(solution: Solution, *, step: int = 0, width: int = 100) -> str:
    """The policy as arrows, beside the utilities if they fit. Empty unless it is a small grid."""
    if (squares := small_grid(solution, step)) is None:
        return ""
    both = [
        [action and f"{action} {utility}" for action, utility in zip(*cells, strict=True)]
        for cells in zip(squares.actions, _same_width(squares.utilities), strict=True)
    ]
    for cells, gap in (both, "   "), (squares.actions, "  "), (squares.actions, " "):
        lines = _framed(squares, cells, gap)
        if max(map(cell_len, lines)) <= width:
            return "\n".join(lines)
    return ""


def _framed(squares: Squares, cells: list[list[str]], gap: str) -> list[str]:
    (across, xs), (down, ys) = squares.grid.across, squares.grid.down
    columns = [_padded([down, *map(str, ys), ""], right=True)]
    for x, column in zip(xs, zip(*cells, strict=True), strict=True):
        wall = "░" * max(1, *map(cell_len, column))
        columns.append(_padded(["", *(text or wall for text in column), str(x)], right=True))
    lines = [gap.join(row).rstrip() for row in zip(*columns, strict=True)]
    return [*lines[:-1], f"{lines[-1]}  {across}"]


def _same_width(rows: list[list[str]]) -> list[list[str]]:
    width = max(len(text) for row in rows for text in row)
    return [[text.rjust(width) for text in row] for row in rows]


def _padded(texts: Sequence[str], right: bool) -> list[str]:
    width = max(map(cell_len, texts))
    gaps = (" " * (width - cell_len(text)) for text in texts)
    return [gap + text if right else text + gap for text, gap in zip(texts, gaps, strict=True)]
