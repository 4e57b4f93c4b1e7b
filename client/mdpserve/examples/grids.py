"""Grid worlds drawn as text."""

import re

from mdpserve.building.values import is_number
from mdpserve.labels import Key, shown
from mdpserve.model import Model
from mdpserve.validation.faults import invalid

TEXTBOOK_MAP = """
. . . +1
. # . -1
. . . .
"""
"""The 4x3 world of Russell and Norvig."""

MOVES = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}

Square = tuple[int, int]


def grid_world(
    layout: str = TEXTBOOK_MAP, slip: float = 0.2, living_reward: float = -0.04
) -> Model:
    """A world whose states are `(x, y)`, with (1, 1) at the bottom left.

    In `layout`, `.` is free, `#` a wall, `S` a start, and a number an exit that pays it on arrival.
    Any other move pays `living_reward`. With chance `slip` a move goes sideways, either way alike;
    one that meets a wall or the edge stays put.
    """
    if not 0 <= slip <= 1:
        raise invalid("slip", f"slip is {slip}; it must be from 0 to 1")
    squares = _squares(layout)
    exits = {square: _payment(mark) for square, mark in squares.items() if mark not in (".", "S")}
    rows = []
    for x, y in (square for square in squares if square not in exits):
        for action, (dx, dy) in MOVES.items():
            chances: dict[Square, float] = {}
            for target, chance in (
                ((x + dx, y + dy), 1 - slip),
                ((x + dy, y + dx), slip / 2),
                ((x - dy, y - dx), slip / 2),
            ):
                arrival = target if target in squares else (x, y)
                chances[arrival] = chances.get(arrival, 0) + chance
            rows += [
                ((x, y), action, s, p, exits.get(s, living_reward)) for s, p in chances.items()
            ]
    reached = {row[2] for row in rows}
    starts: list[Key] = [square for square, mark in squares.items() if mark == "S"]
    return Model.from_transitions(rows, terminal=reached & exits.keys(), start=starts or None)


def _squares(layout: str) -> dict[Square, str]:
    """The mark on each square that is not a wall, from the top left."""
    lines = [line.split() for line in layout.splitlines() if line.strip()]
    if all(len(marks) == 1 for marks in lines):  # drawn without spaces
        lines = [re.findall(r"[+-]?[0-9]+|.", marks[0]) for marks in lines]
    for number, marks in enumerate(lines, 1):
        if len(marks) != len(lines[0]):
            widths = f"{len(marks)} squares, but the first has {len(lines[0])}"
            raise invalid("layout", f"row {number} of the map has {widths}")
    return {
        (x, len(lines) - row): mark
        for row, marks in enumerate(lines)
        for x, mark in enumerate(marks, 1)
        if mark != "#"
    }


def _payment(mark: str) -> float:
    if not is_number(mark):
        raise invalid("layout", f"the map has '{shown(mark)}'; a square is ., #, S or a number")
    return float(mark)
