"""Logs as messages, in either form."""

from collections.abc import Iterable, Iterator
from itertools import chain

from mdpserve.arrays import ExperienceArrays
from mdpserve.building.steps import experience_from_text_rows
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.labels import Labels
from mdpserve.v1 import experience_pb2
from mdpserve.wire.parts import Assembly, Layout, check_counts, pack, split


def _head(log: Experience) -> experience_pb2.Experience:
    head = experience_pb2.Experience()
    head.packed.state_count, head.packed.action_count = len(log.states), len(log.actions)
    head.packed.episode_count = log.arrays.episode_count
    head.packed.row_count = log.arrays.row_count
    return head


def _layout(counts: experience_pb2.PackedExperience) -> Layout:
    return {
        "episode_offsets": ("<i4", counts.episode_count + 1),
        "states": ("<i4", counts.row_count),
        "actions": ("<i4", counts.row_count),
        "rewards": ("<f8", counts.row_count),
        "next_states": ("<i4", counts.row_count),
        "terminated": ("?", counts.row_count),
    }


def experience_to_proto(log: Experience) -> experience_pb2.Experience:
    """One message in the packed form."""
    return pack(_head(log), log.states, log.actions, log.named_arrays())


def experience_parts(log: Experience) -> Iterator[tuple[str, experience_pb2.Experience]]:
    return split(_head(log), log.states, log.actions, log.named_arrays())


def experience_from_proto(message: experience_pb2.Experience) -> Experience:
    return experience_from_parts([message])


def experience_from_parts(parts: Iterable[experience_pb2.Experience]) -> Experience:
    """Validates all that it reads."""
    parts = iter(parts)
    first = next(parts, experience_pb2.Experience())
    if first.HasField("packed"):
        return Experience(*unpack_experience(chain([first], parts)))
    for part in parts:
        first.MergeFrom(part)
    return _from_steps(first)


def unpack_experience(
    parts: Iterator[experience_pb2.Experience],
) -> tuple[ExperienceArrays, Labels, Labels]:
    """Checks lengths only, which is enough for a log that was validated when it was stored."""
    first = next(parts)
    check_counts(first.packed)
    layout = _layout(first.packed)
    assembly = Assembly(layout, first.packed.state_count, first.packed.action_count)
    for part in chain([first], parts):
        if part.steps:
            raise _both_forms()
        assembly.add(part)
    arrays = ExperienceArrays(**assembly.arrays(tuple(layout)))
    return arrays, assembly.labels("states"), assembly.labels("actions")


def _from_steps(message: experience_pb2.Experience) -> Experience:
    if message.HasField("packed"):
        raise _both_forms()
    steps = list(message.steps)
    columns = "episode", "state", "action", "reward", "next_state", "terminated"
    return experience_from_text_rows(
        *([getattr(step, name) for step in steps] for name in columns),
        state_order=list(message.states),
        action_order=list(message.actions),
    )


def _both_forms() -> InvalidInput:
    return InvalidInput("a log is either `steps` or `packed`, not both")
