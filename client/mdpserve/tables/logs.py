"""A log from a table with one row for each step."""

import numpy as np

from mdpserve.arrays import NOT_LOGGED, Flags, Indices
from mdpserve.building.steps import Steps, experience_from_steps
from mdpserve.experience import Experience
from mdpserve.labels import Labels, quoted
from mdpserve.tables.headers import LOG_ROLES, Choices, Header, listed, match_header
from mdpserve.tables.labels import read_episodes, read_flags, read_labels
from mdpserve.tables.numbers import check_rewards, read_numbers
from mdpserve.tables.order import in_order
from mdpserve.tables.table import Cells, Column, Table, load_cells
from mdpserve.validation.faults import invalid
from mdpserve.validation.slips import lookalikes


def experience_from_table(table: Table, choices: Choices, decimal: str | None = None) -> Experience:
    header = match_header(table.names, LOG_ROLES, choices)
    header.require("state", "action", "reward")
    _check_rows_can_be_linked(header)
    cells = load_cells(table, header)

    state_roles = [role for role in ("state", "next_state") if role in cells]
    states, (sources, *targets) = read_labels(cells, "state", *state_roles)
    cells["state"].refuse_empty(sources == NOT_LOGGED)
    actions, (moves,) = read_labels(cells, "action", "action")
    if cells.separator is not None:
        _refuse_slips(states, [cells[role] for role in state_roles], [sources, *targets])
        _refuse_slips(actions, [cells["action"]], [moves])
    (rewards,) = read_numbers([cells["reward"]], cells.separator, decimal)
    rewards[(moves == NOT_LOGGED) & np.isnan(rewards)] = 0
    check_rewards(cells["reward"], rewards)
    steps = Steps(
        sources,
        moves,
        rewards,
        targets[0] if targets else np.full(cells.row_count, NOT_LOGGED, np.int32),
        *_endings(cells),
        read_episodes(cells) if "episode" in cells else None,
    )
    if "order" in cells:
        steps = in_order(steps, cells, "order" in choices, decimal)
    return experience_from_steps(steps, states, actions, cells.place)


def _check_rows_can_be_linked(header: Header) -> None:
    """Without next states, an unrecognised id column would chain one episode to the next."""
    linked = "episode" in header or "episode" in header.choices or "next_state" in header
    if not linked and header.unused:
        raise invalid(
            "episode",
            f"there is no episode or next_state column; if one of {listed(header.unused)} is "
            "either, name it, or give episode=None to read the rows as one run of steps",
        )


def _refuse_slips(labels: Labels, columns: list[Column], indices: list[Indices]) -> None:
    """In a model, a label typed in two ways breaks a sum. In a log, nothing else would show it."""
    if twins := next(lookalikes(labels), None):
        rare, usual = sorted(twins, key=lambda i: sum(np.count_nonzero(c == i) for c in indices))
        problem = (
            f"{quoted(labels.text(rare))} looks like {quoted(labels.text(usual))}; spell them "
            "alike or, if they really differ, bring the log as a frame or as Parquet"
        )
        for column, found in zip(columns, indices, strict=True):
            column.refuse(found == rare, lambda _: problem)


def _endings(cells: Cells) -> tuple[Flags, Flags]:
    """Which rows are terminated, and which are cut off. Logs use `done` for both."""
    done, truncated = read_flags(cells, "done"), read_flags(cells, "truncated")
    terminated = read_flags(cells, "terminated") if "terminated" in cells else done & ~truncated
    return terminated, truncated | done
