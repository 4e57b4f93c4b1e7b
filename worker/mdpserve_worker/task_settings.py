"""A task's message as the algorithms' settings. The server uses it to refuse bad tasks at once."""

import math
from dataclasses import fields
from typing import Any

from google.protobuf.message import Message

from mdpserve.reports import optional
from mdpserve.v1.job_pb2 import Task
from mdpserve.v1.planning_pb2 import EvaluateTask
from mdpserve.wire.enums import get_word
from mdpserve_worker.learning.settings import LearnSettings, SimulateSettings
from mdpserve_worker.planning.settings import Criterion, EvaluateSettings, SolveSettings, refuse

_EVALUATE_ON_LOG = ("criterion", "policy", "time_limit")


def settings_of(task: Task) -> Any:
    """Raises InvalidInput for an option that is out of range, or that the method cannot use."""
    kind = task.WhichOneof("kind")
    body = getattr(task, str(kind))
    if body.HasField("time_limit") and not 0 < body.time_limit < math.inf:
        refuse("time_limit", f"time_limit must be positive and finite, not {body.time_limit}")
    if kind == "simulate":
        return _matching(SimulateSettings, body)
    on_log = str(body.WhichOneof("source")).startswith("experience")
    if kind == "learn":
        return _matching(LearnSettings, body, on_log=on_log)
    if on_log:
        return _evaluating_on_log(body)
    settings = _matching(SolveSettings if kind == "solve" else EvaluateSettings, body)
    settings.check_inputs(
        final_rewards=body.HasField("final_rewards"), warm_start=body.HasField("warm_start")
    )
    return settings


def _evaluating_on_log(task: EvaluateTask) -> LearnSettings:
    for field, _ in task.ListFields():
        if field.name not in _EVALUATE_ON_LOG and not field.name.startswith("experience"):
            refuse(field.name, f"evaluating on a log cannot use {field.name}")
    criterion = _matching(Criterion, task.criterion)
    time_limit = optional(task, "time_limit")
    return LearnSettings(criterion=criterion, on_log=True, policy=True, time_limit=time_limit)


def _matching(kind: type, message: Message, **others: Any) -> Any:
    """A dataclass from the message's fields of the same names; unset ones keep their defaults.

    Of a field that is itself a message, it learns only that it was given.
    """
    names = {field.name for field in fields(kind)}
    values = {
        field.name: get_word(message, field.name)
        if field.enum_type
        else bool(field.message_type) or value
        for field, value in message.ListFields()
        if field.name in names
    }
    if "criterion" in names:
        values["criterion"] = _matching(Criterion, message.criterion)  # type: ignore[attr-defined]
    return kind(**values, **others)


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
