"""A grid's squares as text, for the terminal and the notebook."""

from dataclasses import dataclass

import numpy as np

from mdpserve.arrays import TERMINAL, UNKNOWN
from mdpserve.solution import Solution
from mdpserve.views.grids import ARROWS, NO_STATE, Grid, find_grid
from mdpserve.views.numbers import aligned
from mdpserve.views.rows import action_text, checked_step, likely_pairs

MARKS = {TERMINAL: "■", UNKNOWN: "?"}
_MAX_STATES = 4000
_MAX_ROWS = 50


@dataclass(frozen=True)
class Squares:
    """Rows from the top, in which a wall is the empty text."""

    grid: Grid
    actions: list[list[str]]
    utilities: list[list[str]]


def action_mark(solution: Solution, grid: Grid, action: int) -> str:
    if action in grid.moves:
        return ARROWS[grid.moves[action]]
    return MARKS.get(action) or action_text(solution, action, limit=10)


def small_grid(solution: Solution, step: int = 0) -> Squares | None:
    """None unless the states form a grid that fits on a page."""
    grid = find_grid(solution) if len(solution.states) <= _MAX_STATES else None
    if grid is None or len(grid.states) > _MAX_ROWS:
        return None
    policy = solution.policy_by_step[checked_step(solution, step)].tolist()
    values = solution.gains if solution.average else solution.utilities_by_step[step]

    def placed(texts: list[str]) -> list[list[str]]:
        rows: list[list[str]] = np.where(
            grid.states == NO_STATE, "", np.array(texts)[grid.states]
        ).tolist()
        return rows

    likely: list[list[int]] = [[] for _ in policy]
    pairs = likely_pairs(solution, step)
    for state, action in zip(
        solution.pair_states[pairs], solution.pair_actions[pairs], strict=True
    ):
        likely[state].append(int(action))
    marks = [
        ("" if grid.moves else "/").join(action_mark(solution, grid, a) for a in each or [action])
        for each, action in zip(likely, policy, strict=True)
    ]
    return Squares(grid, placed(marks), placed(aligned(values.tolist(), max_decimals=4)))
