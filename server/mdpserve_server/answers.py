"""A stored solution in the view that the caller asked for."""

from collections.abc import Iterator

from mdpserve.arrays import TERMINAL, UNKNOWN
from mdpserve.v1 import solution_pb2
from mdpserve.v1.solution_pb2 import Solution, StateAnswer
from mdpserve.wire.parts import PART_BYTES
from mdpserve.wire.solutions import Tables, strip_tables, tables_from_parts

_ONE_MESSAGE_BYTES = 3 << 20  # gRPC clients accept 4 MiB by default


def fill_answer(
    answer: StateAnswer, tables: Tables, state: int, step: int, *, utilities: bool, q_values: bool
) -> None:
    """All but the state's label. `state` is an index, or -1."""
    at = step * len(tables.states) + state
    arrays, name = tables.arrays, tables.actions.text
    action = UNKNOWN if state < 0 else arrays["policy"].item(at)
    if action == UNKNOWN:
        answer.kind = solution_pb2.ANSWER_KIND_UNKNOWN
        return
    if action == TERMINAL:
        answer.kind = solution_pb2.ANSWER_KIND_TERMINAL
    else:
        answer.kind, answer.action = solution_pb2.ANSWER_KIND_ACTION, name(action)
    if "action_probabilities" in arrays:
        for each, chance in tables.by_action("action_probabilities", state):
            answer.probabilities[name(each)] = chance
    if utilities:
        answer.utility = arrays["utilities"].item(at)
        if "gains" in arrays:
            answer.gain = arrays["gains"].item(state)
    if q_values:
        for each, value in tables.by_action("q_table", state, step):
            answer.q_values[name(each)] = value


def _full_answer(answer: StateAnswer, tables: Tables, state: int, step: int) -> None:
    answer.state = tables.states.text(state)
    has_q = step < tables.summary.q_table_steps
    fill_answer(answer, tables, state, step, utilities=True, q_values=has_q)
    if tables.summary.criterion.horizon:
        answer.step = step
    if "improved_policy" in tables.arrays:
        improved = tables.by_state("improved_policy", step).item(state)
        if improved >= 0:
            answer.improved_action = tables.actions.text(improved)
    if "visits" in tables.arrays:
        for each, count in tables.by_action("visits", state):
            answer.visits[tables.actions.text(each)] = count


def labelled_parts(tables: Tables) -> Iterator[Solution]:
    """The summary and the first answers, then the rest of the answers."""
    part, size = Solution(), 0
    part.CopyFrom(tables.summary)
    steps = max(tables.summary.criterion.horizon, 1) if "policy" in tables.arrays else 0
    for step in range(steps):
        for state in range(len(tables.states)):
            if size > PART_BYTES:
                yield part
                part, size = Solution(), 0
            answer = part.answers.add()
            _full_answer(answer, tables, state, step)
            size += answer.ByteSize()
    yield part


def in_one_message(first_part: bytes, view: int) -> Solution:
    """From a stored solution's first part, which is all there is of a small one."""
    solution = Solution.FromString(first_part)
    if view == solution_pb2.SOLUTION_VIEW_SUMMARY:
        strip_tables(solution)
    if solution.tables_omitted or view in (
        solution_pb2.SOLUTION_VIEW_PACKED,
        solution_pb2.SOLUTION_VIEW_SUMMARY,
    ):
        return solution
    parts = labelled_parts(tables_from_parts([solution]))
    whole = next(parts)
    for part in parts:
        whole.MergeFrom(part)
        if whole.ByteSize() > _ONE_MESSAGE_BYTES:
            solution.tables_omitted = True
            return solution
    return whole
