"""A task's message as the algorithms' settings. The server uses it to refuse bad tasks at once."""

import math
from dataclasses import fields
from typing import Any

from google.protobuf.message import Message

from mdpserve.errors import InvalidInput, Violation
from mdpserve.v1.job_pb2 import Task
from mdpserve.wire.enums import get_word
from mdpserve_worker.planning.settings import Criterion, EvaluateSettings, SolveSettings


def settings_of(task: Task) -> Any:
    """Raises InvalidInput for an option that is out of range, or that the method cannot use."""
    kind = task.WhichOneof("kind")
    body = getattr(task, str(kind))
    if body.HasField("time_limit") and not 0 < body.time_limit < math.inf:
        description = f"time_limit must be positive and finite, not {body.time_limit}"
        raise InvalidInput(description, [Violation("time_limit", description)])
    settings = _matching(SolveSettings if kind == "solve" else EvaluateSettings, body)
    settings.check_inputs(
        final_rewards=body.HasField("final_rewards"), warm_start=body.HasField("warm_start")
    )
    return settings


def _matching(kind: type, message: Message) -> Any:
    """A dataclass from the message's fields of the same names; unset ones keep their defaults."""
    names = {field.name for field in fields(kind)}
    values = {
        field.name: get_word(message, field.name) if field.enum_type else value
        for field, value in message.ListFields()
        if field.name in names
    }
    if "criterion" in names:
        values["criterion"] = _matching(Criterion, message.criterion)  # type: ignore[attr-defined]
    return kind(**values)


def has_unknown_fields(task: Task) -> bool:
    known = Task()
    known.CopyFrom(task)
    known.DiscardUnknownFields()
    return known.ByteSize() != task.ByteSize()


def is_understood(task: Task) -> bool:
    """False if it has a field or a choice from a newer release."""
    if has_unknown_fields(task):
        return False
    body = getattr(task, str(task.WhichOneof("kind")))
    return all(
        field.enum_type is None or value in field.enum_type.values_by_number
        for field, value in body.ListFields()
    )
