"""A task's policies and state values, matched to its model by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpserve.arrays import UNKNOWN, Floats, Indices, ModelArrays, owners
from mdpserve.errors import InvalidInput
from mdpserve.labels import Labels, quoted
from mdpserve.v1 import inputs_pb2
from mdpserve.wire.solutions import Tables
from mdpserve_worker.policy import Policy
from mdpserve_worker.running.library import Library, Source

_SUM_TOLERANCE = 1e-5


def label_map(old: Labels, new: Labels) -> Indices:
    """Each old label's index among the new ones, or -1."""
    if old.texts is None and new.texts is None:
        indices = np.arange(len(old), dtype=np.int32)
        indices[len(new) :] = -1
        return indices
    return np.fromiter(map(new.find_text, old.all_texts()), np.int32, len(old))


class Inputs:
    """With `lenient`, as for a warm start, labels that the model lacks are passed over."""

    def __init__(self, source: Source[Any], library: Library, *, lenient: bool = False) -> None:
        self._source, self._library, self._lenient = source, library, lenient
        self._is_model = isinstance(source.arrays, ModelArrays)

    def values(self, message: inputs_pb2.StateValues, name: str, default: float) -> Floats:
        message = self._library.attached(message)
        if message.packed and message.values:
            raise InvalidInput(f"{name} has both `values` and `packed`; give one")
        if message.packed:
            return _unpacked(message.packed, np.float64, name, len(self._source.states), "state")
        values = np.full(len(self._source.states), default)
        for label, value in message.values.items():
            if (state := self._state(label, name)) >= 0:
                values[state] = value
        return values

    def utilities_of(self, solution: Tables) -> Floats:
        """NaN where the solution has no such state."""
        states = label_map(solution.states, self._source.states)
        values = np.full(len(self._source.states), np.nan)
        values[states[states >= 0]] = solution.by_state("utilities")[states >= 0]
        return values

    def policies(self, message: inputs_pb2.Policy) -> list[Policy]:
        """One policy, or one for each step."""
        message = self._library.attached(message)
        forms = {field.name for field, _ in message.ListFields()}
        if len(forms) > 1 and forms != {"actions", "probabilities"}:
            raise InvalidInput(f"the policy is given as {' and '.join(sorted(forms))}; choose one")
        if message.steps:
            if any({"actions", "probabilities"} < _forms(step) for step in message.steps):
                raise InvalidInput("each step's policy must use `actions` and `probabilities`")
            return [self._labelled(step) for step in message.steps]
        if message.solution_id:
            return self.policies_of(self._library.solution(message.solution_id))
        if message.packed_actions:
            return self._from_indices(message.packed_actions)
        if message.uniform or message.packed_probabilities:
            states, actions = self._pairs()
            if message.uniform:
                chances = 1 / np.bincount(states)[states]
            else:
                raw = message.packed_probabilities
                chances = _unpacked(raw, np.float64, "policy", len(states), "(state, action) pair")
            return [self._checked(states, actions, chances)]
        return [self._labelled(message)]

    def policies_of(self, solution: Tables) -> list[Policy]:
        states = label_map(solution.states, self._source.states)
        actions = label_map(solution.actions, self._source.actions)
        if "action_probabilities" in solution.arrays:
            arrays = solution.arrays
            pair_states = owners(arrays["pair_offsets"])
            choices = [(pair_states, arrays["pair_actions"], arrays["action_probabilities"])]
        else:
            steps = solution.arrays["policy"].reshape(-1, len(solution.states))
            choices = [
                (p.states, p.actions, p.probabilities) for p in map(Policy.deterministic, steps)
            ]
        policies = []
        for old_states, old_actions, chances in choices:
            kept = (states[old_states] >= 0) & (chances > 0)
            lost = kept & (actions[old_actions] < 0)
            if lost.any():
                first = np.argmax(lost)
                action = solution.actions.text(old_actions[first])
                self._action(action, solution.states.text(old_states[first]))
                kept &= ~np.isin(old_states, old_states[lost])
            policy = self._checked(
                states[old_states[kept]], actions[old_actions[kept]], chances[kept]
            )
            policies.append(policy)
        return policies

    def _pairs(self) -> tuple[Indices, Indices]:
        """Those of the model, or those that the log shows."""
        arrays = self._source.arrays
        if self._is_model:
            return owners(arrays.pair_offsets), arrays.pair_actions
        seen = np.unique(arrays.states.astype(np.int64) << 32 | arrays.actions)
        return (seen >> 32).astype(np.int32), seen.astype(np.int32)

    def _from_indices(self, raw: bytes) -> list[Policy]:
        states = len(self._source.states)
        steps = max(len(raw) // (4 * states), 1)
        indices = _unpacked(raw, np.int32, "policy", steps * states, "state").clip(UNKNOWN)
        if indices.max() >= len(self._source.actions):
            state = quoted(self._source.states.text(int(indices.argmax()) % states))
            raise InvalidInput(
                f"the policy gives state {state} the action index {indices.max()}, "
                f"but there are only {len(self._source.actions)} actions"
            )
        return [Policy.deterministic(step) for step in indices.reshape(steps, states)]

    def _labelled(self, message: inputs_pb2.Policy) -> Policy:
        chances: dict[str, Mapping[str, float]] = {s: {a: 1.0} for s, a in message.actions.items()}
        for label, choice in message.probabilities.items():
            if label in chances:
                raise InvalidInput(f"the policy gives state {quoted(label)} twice")
            chances[label] = choice.actions
        rows: list[tuple[int, int, float]] = []
        for label, choice_by_action in chances.items():
            if (state := self._state(label, "the policy")) >= 0:
                found = [(state, self._action(a, label), p) for a, p in choice_by_action.items()]
                rows += found if all(action >= 0 for _, action, _ in found) else []
        table = np.array(rows, dtype=[("state", "i4"), ("action", "i4"), ("chance", "f8")])
        return self._checked(table["state"], table["action"], table["chance"])

    def _state(self, label: str, name: str) -> int:
        index = self._source.states.find_text(label)
        # A log need not have visited every state that a policy covers.
        if index < 0 and self._is_model and not self._lenient:
            raise InvalidInput(f"{name} names state {quoted(label)}, which the model lacks")
        return index

    def _action(self, label: str, state: str) -> int:
        index = self._source.actions.find_text(label)
        if index < 0 and not self._lenient:
            raise InvalidInput(
                f"the policy takes action {quoted(label)} in state {quoted(state)}, "
                f"but the {'model' if self._is_model else 'log'} has no such action"
            )
        return index

    def _checked(self, states: Indices, actions: Indices, chances: Floats) -> Policy:
        sums = np.bincount(states, chances)[states] if len(states) else chances
        faults = ~(chances >= 0) | ~(np.abs(sums - 1) <= _SUM_TOLERANCE)
        if faults.any():
            k = int(np.argmax(faults))
            fault = f"sum to {sums[k]:.9g}, not 1" if chances[k] >= 0 else f"include {chances[k]}"
            state = quoted(self._source.states.text(states[k]))
            raise InvalidInput(f"the policy's probabilities in state {state} {fault}")
        order = np.lexsort((actions, states))
        order = order[chances[order] > 0]
        states, actions = states[order], actions[order]
        repeated = (states[1:] == states[:-1]) & (actions[1:] == actions[:-1])
        if repeated.any():
            state = quoted(self._source.states.text(states[np.argmax(repeated)]))
            raise InvalidInput(f"the policy gives state {state} the same action twice")
        return Policy(states, actions, (chances / sums)[order])


def _forms(policy: inputs_pb2.Policy) -> set[str]:
    return {"actions", "probabilities", *(field.name for field, _ in policy.ListFields())}


def _unpacked(raw: bytes, kind: type, name: str, count: int, each: str) -> NDArray[Any]:
    dtype = np.dtype(kind).newbyteorder("<")
    if len(raw) != count * dtype.itemsize:
        raise InvalidInput(
            f"{name} has {len(raw) / dtype.itemsize:,.10g} values, "
            f"but needs {count:,}: one for each {each}"
        )
    return np.frombuffer(raw, dtype).astype(kind)
