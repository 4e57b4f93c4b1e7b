"""An algorithm's answer as a solution to store."""

import io
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.experience import Experience
from mdpserve.labels import Labels
from mdpserve.model import Model
from mdpserve.reports import stopped_short
from mdpserve.v1.criterion_pb2 import Criterion
from mdpserve.v1.solution_pb2 import TERMINATION_TIME_LIMIT, PackedSolution, Solution
from mdpserve.wire.enums import set_word
from mdpserve.wire.parts import PART_BYTES, Part, serialized
from mdpserve.wire.solutions import Tables
from mdpserve_worker.contents import PRIVATE, Info, put_content
from mdpserve_worker.engine import Answer
from mdpserve_worker.running.library import Source
from mdpserve_worker.sources import engine_version
from mdpserve_worker.store.objects import Objects

_TABLES = tuple(PackedSolution.DESCRIPTOR.fields_by_name)


@dataclass(eq=False)
class Outcome:
    tables: Tables
    private: dict[str, dict[str, NDArray[Any]]] = field(default_factory=dict)
    """Named groups of arrays for later attempts and warm starts."""
    products: list[tuple[Model | Experience, Info]] = field(default_factory=list)
    """Models and logs that the job made."""
    is_whole: bool = True
    """False if a part of the report was left out for want of time."""

    @property
    def summary(self) -> Solution:
        return self.tables.summary

    @property
    def is_repeatable(self) -> bool:
        """Whether the same task would give the same result, so that it may be cached."""
        is_timed = self.summary.termination == TERMINATION_TIME_LIMIT
        return self.is_whole and not is_timed and not stopped_short(self.summary)

    def store(self, objects: Objects, *, disposable: bool = False) -> None:
        for content, info in self.products:
            put_content(objects, content, info, accepted=True)
        parts = chain(serialized(self.tables.parts()), self._private_parts())
        objects.put(self.summary.id, parts, accepted=True, disposable=disposable)

    def _private_parts(self) -> Iterator[Part]:
        for name, arrays in self.private.items():
            file = io.BytesIO()
            np.savez(file, allow_pickle=False, **arrays)
            file.seek(0)
            while piece := file.read(PART_BYTES):
                yield Part(PRIVATE + name, piece)


def summary_of(
    source: Source[Any], criterion: Criterion, method: str, termination: str, seconds: float
) -> Solution:
    summary = Solution(
        id=f"solution-{secrets.token_hex(16)}",
        source_id=source.id,
        basis=source.basis,
        criterion=criterion,
        method=method,
        converged=termination == "converged",
        compute_seconds=seconds,
        engine_version=engine_version(),
    )
    set_word(summary, "termination", termination)
    return summary


def outcome_of(
    answer: Answer, source: Source[Any], criterion: Criterion, seconds: float
) -> Outcome:
    summary = summary_of(source, criterion, answer.method, answer.termination, seconds)
    summary.MergeFrom(
        Solution(
            iterations=answer.iterations,
            error_bound=answer.error_bound,
            policy_loss_bound=answer.policy_loss_bound,
            start_utility=answer.start_utility,
            state_count=len(source.states),
            action_count=len(source.actions),
            pair_count=len(answer.pair_actions),
            q_table_steps=len(answer.q_table) if answer.q_table.ndim == 2 else 1,
        )
    )
    arrays = {name: array for name in _TABLES if (array := getattr(answer, name)) is not None}
    return Outcome(Tables(summary, source.states, source.actions, arrays))


def outcome_without_tables(summary: Solution) -> Outcome:
    return Outcome(Tables(summary, Labels(0), Labels(0), {}))
