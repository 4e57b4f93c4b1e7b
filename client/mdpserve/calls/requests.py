"""A task's settings as its message. Fields match by name, so a new option needs no code here."""

from typing import Any

from google.protobuf.message import Message

from mdpserve.calls.inputs import policy_message, values_message, warm_start_message
from mdpserve.errors import InvalidInput, Violation
from mdpserve.labels import shown
from mdpserve.stored import content_of
from mdpserve.tasks import Learn, Task
from mdpserve.v1.criterion_pb2 import Criterion
from mdpserve.wire.enums import set_word

_NOT_SETTINGS = {"source", "cache"}


def fill_settings(message: Any, task: Task, *, by_value: bool) -> None:
    """All but the source. `by_value` spells out the solutions that the task refers to."""
    for name, value in vars(task).items():
        if value is None or name in _NOT_SETTINGS:
            continue
        if name == "policy":
            message.policy.CopyFrom(policy_message(value, by_value=by_value))
        elif name == "final_rewards":
            message.final_rewards.CopyFrom(values_message(value, name))
        elif name == "warm_start":
            content = content_of(task.source)
            spell_out = by_value and not isinstance(task, Learn)  # learning needs the counts too
            actions = None if content is None else content.actions
            message.warm_start.CopyFrom(warm_start_message(value, actions, by_value=spell_out))
        else:
            is_criterion = name in Criterion.DESCRIPTOR.fields_by_name
            set_scalar(message.criterion if is_criterion else message, name, value)


def set_scalar(message: Message, name: str, value: Any) -> None:
    field = message.DESCRIPTOR.fields_by_name[name]
    if field.enum_type is not None:
        set_word(message, name, value)
        return
    whole = field.type == field.TYPE_UINT64
    try:
        # 1e7 is how people write ten million steps.
        is_whole_float = whole and isinstance(value, float) and value.is_integer()
        setattr(message, name, int(value) if is_whole_float else value)
    except (TypeError, ValueError, OverflowError):
        kind = "true or false" if field.type == field.TYPE_BOOL else "a number"
        wanted = "a whole number, not negative" if whole else kind
        description = f"{name} must be {wanted}, not {shown(repr(value))}"
        raise InvalidInput(description, [Violation(name, description)]) from None
