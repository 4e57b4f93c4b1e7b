"""States that have two coordinates, laid out the way that their actions say."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import Floats, Indices
from mdpserve.solution import Solution

NO_STATE = -1
ARROWS = {
    (0, 1): "↑",
    (0, -1): "↓",
    (1, 0): "→",
    (-1, 0): "←",
    (1, 1): "↗",
    (1, -1): "↘",
    (-1, 1): "↖",
    (-1, -1): "↙",
}
_WORDS = {
    (0, 1): "up north u n ^",
    (0, -1): "down south d s v",
    (1, 0): "right east r e >",
    (-1, 0): "left west l w <",
    (1, 1): "upright northeast ne",
    (1, -1): "downright southeast se",
    (-1, 1): "upleft northwest nw",
    (-1, -1): "downleft southwest sw",
}
_MOVES = {word: move for move, words in _WORDS.items() for word in (*words.split(), ARROWS[move])}
_MAX_STRAYS = 2  # such as a state named "done"
_MIN_WITNESSES = 3


class Axis(NamedTuple):
    """Which of a state's coordinates runs along it, and whether that grows rightwards or up."""

    coordinate: int
    sign: int


class _Naming(NamedTuple):
    pattern: str
    names: tuple[str, str]
    layouts: list[tuple[Axis, Axis]]
    """The ways that it may be meant, as (across, up), the usual one first."""


_XY = [(Axis(0, 1), Axis(1, 1)), (Axis(0, 1), Axis(1, -1))]
_ROW_COLUMN = [(Axis(1, 1), Axis(0, -1)), (Axis(1, 1), Axis(0, 1))]
_MIRRORED = [(Axis(across.coordinate, -1), up) for across, up in _XY + _ROW_COLUMN]
_N = "(-?[0-9]{1,9})"
_NAMINGS = (
    _Naming(rf"x[=_]?{_N}[_, ]*y[=_]?{_N}", ("x", "y"), _XY),
    _Naming(rf"r(?:ow)?[=_]?{_N}[_, ]*c(?:ol)?[=_]?{_N}", ("row", "column"), _ROW_COLUMN),
    _Naming(rf"[\[(]?{_N}, ?{_N}[\])]?", ("state[0]", "state[1]"), _XY + _ROW_COLUMN + _MIRRORED),
)


@dataclass(frozen=True)
class Grid:
    states: Indices
    """[rows, columns] from the top left, NO_STATE where there is a wall."""
    across: tuple[str, list[int]]
    """The name of the horizontal coordinate, and its value in each column."""
    down: tuple[str, list[int]]
    moves: dict[int, tuple[int, int]]
    """For each action that names a direction, its (rightward, upward) step."""


def find_grid(solution: Solution) -> Grid | None:
    """The grid that labels such as `(1, 3)`, `x1y3` or `r0c2` describe, if they do."""
    texts = solution.states.texts or []
    for naming in _NAMINGS:
        match = re.compile(naming.pattern, re.IGNORECASE).fullmatch
        if not any(map(match, texts[: _MAX_STRAYS + 1])):
            continue
        found = [(i, int(m[1]), int(m[2])) for i, text in enumerate(texts) if (m := match(text))]
        if len(found) >= max(len(texts) - _MAX_STRAYS, 2):
            return _laid_out(solution, naming, np.array(found))
    return None


def _laid_out(solution: Solution, naming: _Naming, found: NDArray[Any]) -> Grid | None:
    states, points = found[:, 0], found[:, 1:]
    lowest, shape = points.min(axis=0), np.ptp(points, axis=0) + 1
    if shape.prod() > 10 * len(states):
        return None
    cells = np.full(shape, NO_STATE, np.int32)
    cells[tuple((points - lowest).T)] = states
    if np.count_nonzero(cells != NO_STATE) < len(states):  # two labels spell one square
        return None
    moves = _moves(solution)
    across, up = _layout(solution, cells, moves, naming.layouts)

    def scale(coordinate: int, sign: int) -> tuple[str, list[int]]:
        values = range(lowest[coordinate], lowest[coordinate] + shape[coordinate])
        return naming.names[coordinate], list(values[::sign])

    upright = cells.transpose(up.coordinate, across.coordinate)[:: -up.sign, :: across.sign]
    return Grid(upright, scale(*across), scale(up.coordinate, -up.sign), moves)


def _moves(solution: Solution) -> dict[int, tuple[int, int]]:
    words = [re.sub(r"^(move|go)|[ _-]", "", text.lower()) for text in solution.actions.texts or []]
    moves = {action: _MOVES[word] for action, word in enumerate(words) if word in _MOVES}
    # A lone "s" or "up" may mean anything, but a pair of opposites is a direction.
    has_opposites = any((-right, -up) in moves.values() for right, up in moves.values())
    return moves if has_opposites else {}


def _layout(
    solution: Solution,
    cells: Indices,
    moves: dict[int, tuple[int, int]],
    layouts: list[tuple[Axis, Axis]],
) -> tuple[Axis, Axis]:
    """The layout that best fits the numbers, since `(1, 3)` may be (x, y) or (row, column).

    In a grid world, Q(up) − Q(down) is a fixed multiple of U(above) − U(below), whatever the slip.
    """
    if not moves:
        return layouts[0]
    slopes = [_slopes(solution, cells, coordinate) for coordinate in (0, 1)]
    gaps = [_q_of(solution, moves, (x, y)) - _q_of(solution, moves, (-x, -y)) for x, y in np.eye(2)]
    fit = {
        (direction, Axis(coordinate, sign)): _in_proportion(gap, sign * slopes[coordinate])
        for (direction, gap), coordinate, sign in product(enumerate(gaps), (0, 1), (1, -1))
    }
    scores = [fit[0, across] + fit[1, up] for across, up in layouts]
    return layouts[int(np.argmax(scores))] if max(scores) >= _MIN_WITNESSES else layouts[0]


def _q_of(solution: Solution, moves: dict[int, tuple[int, int]], move: tuple[int, int]) -> Floats:
    """[states] what the move is worth, NaN where it is not on offer or not finite."""
    pairs = np.isin(solution.pair_actions, [action for action in moves if moves[action] == move])
    pairs &= np.isfinite(solution.q_table)
    values = np.full(len(solution.states), np.nan)
    values[solution.pair_states[pairs]] = solution.q_table[pairs]
    return values


def _slopes(solution: Solution, cells: Indices, coordinate: int) -> Floats:
    """[states] the next square's utility less the previous one's; a wall counts as staying put."""
    following = solution.utilities_by_step[1 if solution.horizon else 0]
    utilities = np.where(np.isfinite(following), following, np.nan)
    walled = np.pad(cells, 1, constant_values=NO_STATE)
    present = walled != NO_STATE
    here = walled[present]
    ahead, behind = (np.roll(walled, shift, coordinate)[present] for shift in (-1, 1))
    slopes = np.full(len(utilities), np.nan)
    slopes[here] = (
        utilities[np.where(ahead == NO_STATE, here, ahead)]
        - utilities[np.where(behind == NO_STATE, here, behind)]
    )
    return slopes


def _in_proportion(gaps: Floats, slopes: Floats) -> int:
    """How many states agree, within a tenth, on one positive ratio."""
    with np.errstate(all="ignore"):
        ratios = np.sort(gaps / slopes)
    ratios = ratios[(ratios > 0.05) & (ratios < 2)]  # it is the discount times a chance
    return int((np.searchsorted(ratios, 1.1 * ratios) - np.arange(len(ratios))).max(initial=0))
