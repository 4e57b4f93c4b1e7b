"""Protobuf's enum values as the plain words that the SDK and the algorithms use."""

from functools import cache

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.message import Message

from mdpserve.errors import InvalidInput, Violation


@cache
def _words(enum: EnumDescriptor) -> dict[int, str]:
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values[1:]}


def _choices(message: Message, field: str) -> dict[int, str]:
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    assert enum is not None
    return _words(enum)


def get_word(message: Message, field: str) -> str:
    """`policy_iteration` for SOLVE_METHOD_POLICY_ITERATION, and `auto` for the unset value."""
    number = getattr(message, field)
    word = _choices(message, field).get(number) if number else "auto"
    if word is None:
        description = f"{field} {number} is not one that this release knows"
        raise InvalidInput(description, [Violation(field, description)])
    return word


def set_word(message: Message, field: str, word: str) -> None:
    numbers = {"auto": 0} | {name: number for number, name in _choices(message, field).items()}
    if not isinstance(word, str) or word not in numbers:
        description = f"unknown {field} {word!r}: choose from {', '.join(numbers)}"
        raise InvalidInput(description, [Violation(field, description)])
    setattr(message, field, numbers[word])
