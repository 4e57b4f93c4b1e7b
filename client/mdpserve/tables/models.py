"""A model from a table with one row for each outcome."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import NOT_LOGGED, Floats
from mdpserve.building.declarations import Declarations
from mdpserve.building.rows import arrays_from_rows
from mdpserve.errors import InvalidInput
from mdpserve.labels import quoted, shown
from mdpserve.model import Model
from mdpserve.tables.headers import MODEL_ROLES, Choices, match_header
from mdpserve.tables.labels import read_flags, read_labels
from mdpserve.tables.numbers import check_rewards, read_numbers
from mdpserve.tables.table import Column, Table, load_cells
from mdpserve.validation.faults import number, refuse
from mdpserve.validation.models import SUM_TOLERANCE


def model_from_table(
    table: Table, choices: Choices, declared: Declarations, decimal: str | None = None
) -> Model:
    header = match_header(table.names, MODEL_ROLES, choices)
    header.require("state", "action", "next_state", "reward")
    if "probability" not in choices:
        header.require("probability")
    cells = load_cells(table, header)

    states, (sources, targets) = read_labels(cells, "state", "state", "next_state")
    actions, (moves,) = read_labels(cells, "action", "action")
    for role, indices in ("state", sources), ("action", moves):
        cells[role].refuse_empty(indices == NOT_LOGGED)
    terminated = read_flags(cells, "terminated" if "terminated" in cells else "done")
    nowhere = targets == NOT_LOGGED
    cells["next_state"].refuse_empty(nowhere & ~terminated)
    np.copyto(targets, sources, where=nowhere)

    def place(row: int) -> str:
        state, action = quoted(states.text(sources[row])), quoted(actions.text(moves[row]))
        return f"{cells.place(row)} (state {state}, action {action})"

    numeric = [replace(cells[r], place=place) for r in ("reward", "probability") if r in cells]
    rewards, *given = read_numbers(numeric, cells.separator, decimal)
    check_rewards(numeric[0], rewards)
    probabilities = given[0] if given else np.ones(cells.row_count)
    numeric[-1].refuse(
        ~((probabilities >= 0) & (probabilities <= 1 + SUM_TOLERANCE)), _describe_probability
    )
    arrays = arrays_from_rows(
        sources, moves, targets, probabilities, rewards, terminated, states, actions
    )
    try:
        model = declared.model(arrays, states, actions)
    except InvalidInput as error:
        if any(violation.field == "probabilities" for violation in error.violations):
            _refuse_sums(
                numeric[-1], sources.astype(np.int64) * len(actions) + moves, probabilities
            )
        raise
    model.unused_columns = tuple(header.unused.values())
    return model


def _refuse_sums(column: Column, pair_keys: NDArray[np.int64], probabilities: Floats) -> None:
    """The model's own complaint about sums, with the first row of each pair at fault."""
    _, firsts, pairs = np.unique(pair_keys, return_index=True, return_inverse=True)
    sums, lengths = np.bincount(pairs, probabilities), np.bincount(pairs)

    def describe(row: int) -> str:
        total, length = number(sums[pairs[row]]), lengths[pairs[row]]
        rows = "this is the pair's only row" if length == 1 else f"the pair has {length} rows"
        return f"{column.place(row)}: the probabilities sum to {total}, not 1; {rows}"

    refuse("probabilities", np.sort(firsts[np.abs(sums - 1) > SUM_TOLERANCE]), describe)


def _describe_probability(cell: str) -> str:
    if not cell:
        return "the cell is empty"
    return f"'{shown(cell)}' is not a probability, from 0 to 1 or from 0% to 100%"
