"""Models as messages, in either form."""

from collections.abc import Iterable, Iterator
from itertools import chain

from mdpserve.arrays import ModelArrays
from mdpserve.building.rows import model_from_text_rows
from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels
from mdpserve.model import Model
from mdpserve.v1 import model_pb2
from mdpserve.wire.parts import Assembly, Layout, check_counts, pack, split

_REQUIRED = "pair_offsets", "pair_actions", "transition_offsets", "next_states", "probabilities"


def _head(model: Model) -> model_pb2.Model:
    head = model_pb2.Model()
    head.packed.state_count, head.packed.action_count = len(model.states), len(model.actions)
    head.packed.pair_count = model.arrays.pair_count
    head.packed.transition_count = model.arrays.transition_count
    return head


def _layout(counts: model_pb2.PackedModel) -> Layout:
    states, pairs, transitions = counts.state_count, counts.pair_count, counts.transition_count
    return {
        "pair_offsets": ("<i4", states + 1),
        "pair_actions": ("<i4", pairs),
        "transition_offsets": ("<i4", pairs + 1),
        "next_states": ("<i4", transitions),
        "probabilities": ("<f8", transitions),
        "terminated": ("?", transitions),
        "state_rewards": ("<f8", states),
        "pair_rewards": ("<f8", pairs),
        "transition_rewards": ("<f8", transitions),
        "start": ("<f8", states),
    }


def model_to_proto(model: Model) -> model_pb2.Model:
    """One message in the packed form."""
    return pack(_head(model), model.states, model.actions, model.named_arrays())


def model_parts(model: Model) -> Iterator[tuple[str, model_pb2.Model]]:
    return split(_head(model), model.states, model.actions, model.named_arrays())


def model_from_proto(message: model_pb2.Model) -> Model:
    return model_from_parts([message])


def model_from_parts(parts: Iterable[model_pb2.Model]) -> Model:
    """Validates all that it reads."""
    parts = iter(parts)
    first = next(parts, model_pb2.Model())
    if first.HasField("packed"):
        return Model(*unpack_model(chain([first], parts)))
    for part in parts:
        first.MergeFrom(part)
    return _from_rows(first)


def unpack_model(parts: Iterator[model_pb2.Model]) -> tuple[ModelArrays, Labels, Labels]:
    """Checks lengths only, which is enough for a model that was validated when it was stored."""
    first = next(parts)
    counts = first.packed
    check_counts(counts)
    assembly = Assembly(_layout(counts), counts.state_count, counts.action_count)
    for part in chain([first], parts):
        if part.transitions or part.terminal_states or part.start or part.state_rewards:
            raise _both_forms()
        assembly.add(part)
    arrays = ModelArrays(**assembly.arrays(_REQUIRED))
    return arrays, assembly.labels("states"), assembly.labels("actions")


def _from_rows(message: model_pb2.Model) -> Model:
    if message.HasField("packed"):
        raise _both_forms()
    rows = list(message.transitions)
    return model_from_text_rows(
        [row.state for row in rows],
        [row.action for row in rows],
        [row.next_state for row in rows],
        [row.probability if row.HasField("probability") else 1.0 for row in rows],
        [row.reward for row in rows],
        [row.terminated for row in rows],
        terminal=list(message.terminal_states) or None,
        start=dict(message.start) or None,
        state_rewards=dict(message.state_rewards) or None,
        state_order=list(message.states),
        action_order=list(message.actions),
    )


def _both_forms() -> InvalidInput:
    return InvalidInput(
        "a model is either `packed` or `transitions` (with terminal_states, start and "
        "state_rewards), not both"
    )
