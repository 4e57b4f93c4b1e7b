"""A solution as the columns of a table, in which states and actions are still indices."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import TERMINAL, UNKNOWN, Floats
from mdpserve.errors import InvalidInput
from mdpserve.labels import shown
from mdpserve.solution import Solution
from mdpserve.views.numbers import aligned

Columns: TypeAlias = dict[str, NDArray[Any]]

ACTION_COLUMNS = ("action", "improved_action")
NO_ACTION = {TERMINAL: "(terminal)", UNKNOWN: "(unknown)"}


def likely_pairs(solution: Solution, step: int) -> NDArray[np.intp]:
    """The pairs that the policy takes: if stochastic, those at least half as likely as the best."""
    states = solution.pair_states
    if not solution.has("action_probabilities"):
        return np.flatnonzero(solution.pair_actions == solution.policy_by_step[step][states])
    return np.flatnonzero(2 * solution.action_probabilities >= _best_chances(solution)[states])


def _best_chances(solution: Solution) -> Floats:
    """[states] the chance of the likeliest action, NaN where there is none."""
    chances = np.full(len(solution.states), np.nan)
    np.fmax.at(chances, solution.pair_states, solution.action_probabilities)
    return np.where(solution.policy < 0, np.nan, chances)


def checked_step(solution: Solution, step: int) -> int:
    last = (solution.horizon or 1) - 1
    if not 0 <= step <= last:
        raise InvalidInput(f"step must be from 0 to {last}, not {step}")
    return step


def columns(solution: Solution, *, q: bool = False, step: int | None = None) -> Columns:
    """A row for each state, or with `q` for each of its actions; at every step unless given one."""
    count = len(solution.q_table_by_step) if q else solution.horizon or 1
    steps = np.arange(count) if step is None else np.array([checked_step(solution, step)])
    if steps[-1] >= count:
        raise InvalidInput("over so long a horizon, the Q table is kept for step 0 alone")
    # Each entry broadcasts to [steps, rows].
    blocks = _pair_blocks(solution, steps) if q else _state_blocks(solution, steps)
    if solution.horizon:
        blocks = {"step": steps[:, None], **blocks}
    shape = len(steps), len(blocks["state"])
    return {name: np.broadcast_to(block, shape).ravel() for name, block in blocks.items()}


def _state_blocks(solution: Solution, steps: NDArray[Any]) -> Columns:
    count = len(solution.states)
    blocks: Columns = {"state": np.arange(count), "action": solution.policy_by_step[steps]}
    if solution.has("action_probabilities"):
        blocks["probability"] = _best_chances(solution)
    blocks["utility"] = solution.utilities_by_step[steps]
    if solution.has("gains"):
        blocks["gain"] = solution.gains
    if solution.has("improved_policy"):
        blocks["improved_action"] = solution._array("improved_policy").reshape(-1, count)[steps]
    if solution.has("visits"):
        blocks["visits"] = np.bincount(solution.pair_states, solution.visits, count).astype(int)
    return blocks


def _pair_blocks(solution: Solution, steps: NDArray[Any]) -> Columns:
    """A state with no actions gets one row, so that its utility is not lost."""
    idle = np.flatnonzero(np.bincount(solution.pair_states, minlength=len(solution.states)) == 0)
    places = np.searchsorted(solution.pair_states, idle)

    def padded(by_pair: NDArray[Any], filler: Any) -> NDArray[Any]:
        return np.insert(by_pair, places, filler, axis=-1)

    states = padded(solution.pair_states, idle)
    actions = padded(solution.pair_actions, solution.policy[idle])
    blocks = {
        "state": states,
        "action": actions,
        "q": padded(solution.q_table_by_step[steps], np.nan),
        "chosen": (solution.policy_by_step[steps][:, states] == actions) & (actions >= 0),
    }
    if solution.has("action_probabilities"):
        blocks["probability"] = padded(solution.action_probabilities, np.nan)
    blocks["utility"] = solution.utilities_by_step[steps][:, states]
    if solution.has("gains"):
        blocks["gain"] = solution.gains[states]
    if solution.has("visits"):
        blocks["visits"] = padded(solution.visits, 0)
    return blocks


@dataclass(frozen=True)
class Excerpt:
    """The first and last rows of a table, as text that is safe to print."""

    cells: dict[str, list[str]]
    numeric: set[str]
    caption: str
    """What was left out, if anything."""


def excerpt(
    solution: Solution, limit: int | None, *, q: bool = False, step: int | None = None
) -> Excerpt:
    omissions = []
    rows_per_step = len(solution.pair_actions if q else solution.states)
    if step is None and limit and (solution.horizon or 1) > max(limit // (rows_per_step or 1), 1):
        step = 0
        omissions.append(f"step 0 of {solution.horizon:,}")
    table = columns(solution, q=q, step=step)
    count = len(table["state"])
    kept = np.arange(count)
    if limit and count > limit:
        kept = np.r_[: limit - limit // 3, count - limit // 3 : count]
        omissions.append(f"{limit:,} of {count:,} rows")
    cells = {name: _texts(solution, name, values[kept]) for name, values in table.items()}
    if limit and count > limit:
        for texts in cells.values():
            texts.insert(limit - limit // 3, "…")
    numeric = set(cells) - {"state", "chosen", *ACTION_COLUMNS}
    return Excerpt(cells, numeric, f"Showing {', and '.join(omissions)}." if omissions else "")


def action_text(solution: Solution, action: int, limit: int = 80) -> str:
    return NO_ACTION.get(action) or shown(solution.actions.text(action), limit)


def _texts(solution: Solution, name: str, values: NDArray[Any]) -> list[str]:
    if name == "state":
        return [shown(solution.states.text(state)) for state in values.tolist()]
    if name in ACTION_COLUMNS:
        return [action_text(solution, action) for action in values.tolist()]
    if values.dtype.kind == "f":
        return aligned(values.tolist())
    if values.dtype.kind == "b":
        return ["yes" if value else "" for value in values.tolist()]
    return [f"{value:,}" for value in values.tolist()]
