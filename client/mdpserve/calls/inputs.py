"""Policies, state values and warm starts, from the forms that callers have to their messages."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels, encode, quoted, shown
from mdpserve.solution import Solution
from mdpserve.v1 import inputs_pb2


def reference(value: object) -> str | None:
    """The id of a solution or a job, given one or its id."""
    found = value if isinstance(value, str) else getattr(value, "id", None)
    return found if isinstance(found, str) else None


def _labelled(value: Any) -> Any:
    """A pandas Series or frame as a mapping, since its rows need not be in the model's order."""
    if not hasattr(value, "iloc"):
        return value
    if value.index.has_duplicates:
        state = value.index[value.index.duplicated()][0]
        raise InvalidInput(f"the {type(value).__name__} gives state {quoted(encode(state))} twice")
    return value.to_dict() if value.ndim == 1 else value.to_dict("index")


def policy_message(policy: Any, *, by_value: bool) -> inputs_pb2.Policy:
    """`by_value` spells a Solution out, for a server that does not have it."""
    policy = _labelled(policy)
    if isinstance(policy, str) and policy == "uniform":
        return inputs_pb2.Policy(uniform=True)
    if isinstance(policy, Solution) and by_value:
        steps = [policy.policy_by_state(step) for step in range(policy.horizon or 1)]
        return policy_message(steps if policy.horizon else steps[0], by_value=True)
    if isinstance(policy, Mapping):
        return _labelled_policy(policy)
    if solution_id := reference(policy):
        return inputs_pb2.Policy(solution_id=solution_id)
    if isinstance(policy, Sequence) and policy and all(hasattr(p, "items") for p in policy):
        return inputs_pb2.Policy(steps=[_labelled_policy(_labelled(step)) for step in policy])
    array = _numbers(policy, "policy", "a mapping from states to actions, a Solution, 'uniform'")
    if array.dtype.kind != "f" and array.ndim <= 2:
        indices = array.clip(-1, 2**31 - 1)
        return inputs_pb2.Policy(packed_actions=indices.astype("<i4").tobytes())
    return inputs_pb2.Policy(packed_probabilities=array.astype("<f8").tobytes())


def _labelled_policy(policy: Mapping[Any, Any]) -> inputs_pb2.Policy:
    message = inputs_pb2.Policy()
    for state, choice in policy.items():
        if isinstance(choice, Mapping):
            message.probabilities[encode(state)].actions.update(_by_label(choice, "policy"))
        elif choice is not None and choice == choice:  # pandas writes None as NaN
            message.actions[encode(state)] = encode(choice)
    return message


def values_message(values: Any, name: str) -> inputs_pb2.StateValues:
    values = _labelled(values)
    if isinstance(values, Solution):
        values = dict(zip(values.states, values.utilities.tolist(), strict=True))
    if isinstance(values, Mapping):
        return inputs_pb2.StateValues(values=_by_label(values, name))
    array = _numbers(values, name, "a mapping from states to numbers, a Solution")
    return inputs_pb2.StateValues(packed=array.astype("<f8").tobytes())


def warm_start_message(
    start: Any, actions: Labels | None, *, by_value: bool
) -> inputs_pb2.WarmStart:
    start = _labelled(start)
    if isinstance(start, Solution) and by_value:
        return inputs_pb2.WarmStart(utilities=values_message(start, "warm_start"))
    if not isinstance(start, Mapping) and (solution_id := reference(start)):
        return inputs_pb2.WarmStart(solution_id=solution_id)
    if _is_policy(start, actions):
        return inputs_pb2.WarmStart(policy=policy_message(start, by_value=by_value))
    return inputs_pb2.WarmStart(utilities=values_message(start, "warm_start"))


def _is_policy(start: Any, actions: Labels | None) -> bool:
    """Whole numbers could be either; they are actions if the model has all of them."""
    if not isinstance(start, Mapping):
        return _numbers(start, "warm_start", "a mapping, a Solution, a job").dtype.kind != "f"
    entries = start.values()
    if all(isinstance(entry, Integral) for entry in entries):
        return actions is not None and all(entry in actions for entry in entries)
    return not all(isinstance(entry, Real) for entry in entries)


def _by_label(numbers: Mapping[Any, Any], name: str) -> dict[str, float]:
    for key, number in numbers.items():
        if not isinstance(number, Real):
            raise InvalidInput(
                f"{name} gives {quoted(encode(key))} the value {shown(repr(number))}, not a number"
            )
    return {encode(key): float(number) for key, number in numbers.items()}


def _numbers(value: Any, name: str, other_forms: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        array = np.asarray(None)
    if array.dtype.kind not in "iuf" or not array.ndim or not array.size:
        raise InvalidInput(
            f"{name} must be {other_forms}, or an array in the model's order; "
            f"not {shown(repr(value))}"
        )
    return array if array.dtype.kind == "f" else array.astype(np.int64)
