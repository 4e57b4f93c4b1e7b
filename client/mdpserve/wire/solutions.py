"""Solutions as messages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from mdpserve.labels import Labels
from mdpserve.v1 import solution_pb2
from mdpserve.wire.parts import Assembly, Layout, split


@dataclass(frozen=True, eq=False)
class Tables:
    """A solution's summary, labels and flat arrays, looked up by index."""

    summary: solution_pb2.Solution
    states: Labels
    actions: Labels
    arrays: dict[str, NDArray[Any]]

    def by_state(self, name: str, step: int = 0) -> NDArray[Any]:
        """One step's row of an array over states."""
        count = len(self.states)
        return self.arrays[name][step * count : (step + 1) * count]

    def by_action(self, name: str, state: int, step: int = 0) -> Iterator[tuple[int, Any]]:
        """One state's action indices, each with its entry in an array over pairs."""
        first, end = self.arrays["pair_offsets"][state : state + 2].tolist()
        shift = step * len(self.arrays["pair_actions"])
        entries = self.arrays[name][shift + first : shift + end].tolist()
        return zip(self.arrays["pair_actions"][first:end].tolist(), entries, strict=True)

    @property
    def nbytes(self) -> int:
        """Roughly, with the strings and the index that looking up a label builds."""
        labels = self.states.nbytes + 130 * len(self.states.texts or ())
        return labels + sum(array.nbytes for array in self.arrays.values())

    def parts(self) -> Iterator[tuple[str, solution_pb2.Solution]]:
        head = solution_pb2.Solution()
        head.CopyFrom(self.summary)
        for tag, part in split(head, self.states, self.actions, self.arrays):
            if part is head:
                head.tables_omitted = not head.HasField("packed")
            yield tag, part


def _layout(summary: solution_pb2.Solution) -> Layout:
    states, pairs, horizon = summary.state_count, summary.pair_count, summary.criterion.horizon
    return {
        "pair_offsets": ("<i4", states + 1),
        "pair_actions": ("<i4", pairs),
        "policy": ("<i4", max(horizon, 1) * states),
        "utilities": ("<f8", (horizon + 1) * states),
        "q_table": ("<f8", summary.q_table_steps * pairs),
        "action_probabilities": ("<f8", pairs),
        "improved_policy": ("<i4", max(horizon, 1) * states),
        "gains": ("<f8", states),
        "visits": ("<i8", pairs),
    }


def tables_from_parts(parts: Iterable[solution_pb2.Solution]) -> Tables:
    """Takes the first part over as the summary."""
    parts = iter(parts)
    summary = next(parts)
    assembly = Assembly(_layout(summary), summary.state_count, summary.action_count)
    assembly.add(summary)
    for part in parts:
        assembly.add(part)
    strip_tables(summary)
    arrays = assembly.arrays(() if summary.pair_count else ("pair_actions", "q_table"))
    return Tables(summary, assembly.labels("states"), assembly.labels("actions"), arrays)


def strip_tables(solution: solution_pb2.Solution) -> None:
    for field in "states", "actions", "packed", "tables_omitted":
        solution.ClearField(field)
