"""A log from a table with one row for each step."""

from dataclasses import replace

import numpy as np

from mdpserve.arrays import NOT_LOGGED, Flags
from mdpserve.building.steps import Steps, experience_from_steps
from mdpserve.experience import Experience
from mdpserve.labels import shown
from mdpserve.tables.headers import LOG_ROLES, Choices, Header, listed, match_header
from mdpserve.tables.labels import (
    are_flags,
    read_episodes,
    read_flags,
    read_labels,
    refuse_slip,
)
from mdpserve.tables.numbers import check_rewards, read_numbers
from mdpserve.tables.order import in_order
from mdpserve.tables.table import Cells, Table, load_cells, trimmed
from mdpserve.validation.faults import invalid
from mdpserve.validation.slips import lookalikes

_SAMPLED_ROWS = 200


def experience_from_table(table: Table, choices: Choices, decimal: str | None = None) -> Experience:
    header = match_header(table.names, LOG_ROLES, choices)
    header.require("state", "action", "reward")
    _check_rows_can_be_linked(header)
    suspects = _possible_endings(table, header)
    cells = load_cells(table, replace(header, positions=header.positions | suspects))

    state_roles = [role for role in ("state", "next_state") if role in cells]
    states, (sources, *targets) = read_labels(cells, "state", *state_roles)
    cells["state"].refuse_empty(sources == NOT_LOGGED)
    actions, (moves,) = read_labels(cells, "action", "action")
    if cells.separator is not None:
        # In a model, a label typed in two ways breaks a sum. In a log, nothing else would show it.
        state_columns = [cells[role] for role in state_roles]
        refuse_slip(states, next(lookalikes(states), None), state_columns, [sources, *targets])
        refuse_slip(actions, next(lookalikes(actions), None), [cells["action"]], [moves])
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
    for role in suspects:
        _refuse_unnamed_ending(steps, cells, role)
    log = experience_from_steps(steps, states, actions, cells.place)
    log.unused_columns = tuple(header.unused.values())
    return log


def _check_rows_can_be_linked(header: Header) -> None:
    """Without next states, an unrecognised id column would chain one episode to the next."""
    linked = "episode" in header or "episode" in header.choices or "next_state" in header
    if not linked and header.unused:
        raise invalid(
            "episode",
            "there is no episode or next_state column; if one of "
            f"{listed(header.unused.values())} is either, name it, or give episode=None to read "
            "the rows as one run of steps",
        )


def _possible_endings(table: Table, header: Header) -> dict[str, list[int]]:
    """If no column says how episodes end, a role for each unused one that begins with flags."""
    endings = {"terminated", "done", "truncated"}
    if endings & {*header.positions, *header.choices}:
        return {}
    heads = {position: trimmed(table.head(position, _SAMPLED_ROWS)) for position in header.unused}
    return {
        f"unused {i}": [i] for i, head in heads.items() if (head != "").any() and are_flags(head)
    }


def _refuse_unnamed_ending(steps: Steps, cells: Cells, role: str) -> None:
    """To ignore such a column would take episodes that ended for ones that were cut off."""
    if not are_flags(cells[role].cells):
        return
    steps, flags = steps.grouped(), read_flags(cells, role)
    flags = flags if steps.origins is None else flags[steps.origins]
    targets = steps.next_states[:-1]
    goes_on = steps.shares_episode_with_next() & ~steps.truncated[:-1]
    goes_on &= (targets == NOT_LOGGED) | (targets == steps.states[1:])
    if flags.any() and goes_on.any() and not (flags[:-1] & goes_on).any():
        raise invalid(
            "terminated",
            f"column '{shown(cells[role].name)}' is true only on episodes' last rows; name it as "
            "terminated if nothing follows those rows, or give terminated=None if every episode "
            "was cut off",
        )


def _endings(cells: Cells) -> tuple[Flags, Flags]:
    """Which rows are terminated, and which are cut off. Logs use `done` for both."""
    done, truncated = read_flags(cells, "done"), read_flags(cells, "truncated")
    terminated = read_flags(cells, "terminated") if "terminated" in cells else done & ~truncated
    return terminated, truncated | done
