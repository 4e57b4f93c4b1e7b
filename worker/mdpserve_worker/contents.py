"""Models, logs and solutions, into the store and out again."""

from typing import Any, TypeAlias

import numpy as np

from mdpserve.experience import Experience
from mdpserve.model import Model
from mdpserve.v1.experience_pb2 import ExperienceInfo
from mdpserve.v1.model_pb2 import BASIS_MODEL, Basis, ModelInfo
from mdpserve.v1.solution_pb2 import Solution
from mdpserve.wire.experiences import experience_parts
from mdpserve.wire.models import model_parts
from mdpserve.wire.parts import serialized
from mdpserve.wire.solutions import Tables, tables_from_parts
from mdpserve_worker.store.objects import Objects, StoredObject

Info: TypeAlias = ModelInfo | ExperienceInfo

PRIVATE = "private:"
"""Begins the tags of a solution's parts that only workers read."""


def describe(content: Model | Experience, basis: Basis.ValueType = BASIS_MODEL) -> Info:
    shared: dict[str, Any] = {
        "id": content.id,
        "state_count": len(content.states),
        "action_count": len(content.actions),
        "size_bytes": content.nbytes,
    }
    if isinstance(content, Experience):
        log = content.arrays
        return ExperienceInfo(episode_count=log.episode_count, row_count=log.row_count, **shared)
    offsets = content.arrays.pair_offsets
    return ModelInfo(
        pair_count=content.arrays.pair_count,
        transition_count=content.arrays.transition_count,
        terminal_state_count=int(np.count_nonzero(offsets[1:] == offsets[:-1])),
        basis=basis,
        **shared,
    )


def put_content(
    objects: Objects,
    content: Model | Experience,
    info: Info,
    *,
    lifetime: float | None = None,
    accepted: bool = False,
) -> None:
    parts = model_parts(content) if isinstance(content, Model) else experience_parts(content)
    objects.put(
        info.id,
        serialized(parts),
        info=info.SerializeToString(),
        lifetime=lifetime,
        accepted=accepted,
    )


def read_tables(stored: StoredObject) -> Tables:
    public = stored.parts(lambda tag: not tag.startswith(PRIVATE))
    return tables_from_parts(map(Solution.FromString, public))
