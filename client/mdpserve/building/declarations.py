"""What a caller says about states, apart from their transitions: terminal, start and reward."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mdpserve.arrays import Floats, ModelArrays, owners
from mdpserve.building.values import as_floats, iterable, offsets_of
from mdpserve.labels import Labels, encode, quoted
from mdpserve.model import Model
from mdpserve.validation.faults import invalid, refuse


@dataclass(frozen=True)
class Declarations:
    """States are given as label texts, or by position in a list. None: the caller said nothing."""

    terminal: Sequence[str] | None = None
    start: Mapping[str, float] | list[float] | None = None
    state_rewards: Mapping[str, float] | None = None

    @classmethod
    def of_keys(cls, terminal: Any, start: Any, state_rewards: Any) -> Self:
        if isinstance(terminal, str) or not isinstance(terminal, Iterable | None):
            terminal = [terminal]
        if isinstance(start, np.ndarray):
            start = start.tolist()
        if isinstance(start, list) and any(isinstance(each, float) for each in start):
            start = list(start)
        elif isinstance(start, list | set | frozenset | range):
            start = dict.fromkeys(texts := set(map(encode, start)), 1 / max(1, len(texts)))
        elif hasattr(start, "items"):
            start = _by_text("start", start)
        elif start is not None:
            start = {encode(start): 1}
        return cls(
            None if terminal is None else list(map(encode, iterable("terminal", terminal))),
            start,
            None if state_rewards is None else _by_text("state_rewards", state_rewards),
        )

    def model(self, arrays: ModelArrays, states: Labels, actions: Labels) -> Model:
        """The model that the arrays and these declarations make together."""
        if self.start is not None:
            arrays = replace(arrays, start=_per_state("start", self.start, states))
        if self.state_rewards is not None:
            rewards = _per_state("state_rewards", self.state_rewards, states)
            arrays = replace(arrays, state_rewards=rewards)
        model = Model(arrays, states, actions, terminals_inferred=self.terminal is None)
        if self.terminal is None:
            check_inferred_terminals(model)
            return model
        return _with_terminals(model, _positions("terminal", self.terminal, states))


def _by_text(field: str, values: Any) -> dict[str, float]:
    if not hasattr(values, "items"):
        raise invalid(field, f"{field} must map states to numbers")
    return {encode(key): value for key, value in values.items()}


def _positions(field: str, texts: Iterable[str], states: Labels) -> list[int]:
    positions = {text: states.find_text(text) for text in texts}
    refuse(
        field,
        [text for text, position in positions.items() if position < 0],
        lambda text: f"{field} names {quoted(text)}, which is not a state of the model",
    )
    return list(positions.values())


def _per_state(field: str, values: Mapping[str, float] | list[float], states: Labels) -> Floats:
    if isinstance(values, list):
        return as_floats("value", values, lambda i: f"{field}[{i}]")
    texts = list(values)
    numbers = as_floats("value", list(values.values()), lambda i: f"{field}[{quoted(texts[i])}]")
    positions = np.array(_positions(field, texts, states), np.intp)
    return np.bincount(positions, numbers, len(states)).astype(np.float64)


def check_inferred_terminals(model: Model) -> None:
    """Refuse a dead end that looks like a mistyping of another state, as `Low` does of `low`."""
    texts = model.states.texts
    dead_ends = np.flatnonzero(np.diff(model.arrays.pair_offsets) == 0).tolist()
    if texts is None or not dead_ends:
        return
    suspects = {texts[state].casefold() for state in dead_ends}
    spellings = defaultdict(list)
    for text in texts:
        if (folded := text.casefold()) in suspects:
            spellings[folded].append(text)

    def describe(text: str) -> str:
        other = next(each for each in spellings[text.casefold()] if each != text)
        return (
            f"state {quoted(text)} has no actions and differs from {quoted(other)} only in letter "
            "case; correct the spelling, or declare the terminal states"
        )

    doubtful = [texts[s] for s in dead_ends if len(spellings[texts[s].casefold()]) > 1]
    refuse("transitions", doubtful, describe)


def _with_terminals(model: Model, terminal: list[int]) -> Model:
    """Hold the model to its declared terminal states, dropping any idle loops on them."""
    arrays, states = model.arrays, model.states
    declared = np.zeros(len(states), np.bool_)
    declared[terminal] = True
    action_counts = np.diff(arrays.pair_offsets)
    refuse(
        "terminal",
        np.flatnonzero((action_counts == 0) & ~declared).tolist(),
        lambda s: f"state {quoted(states.text(s))} has no actions, but is not declared terminal",
    )
    if not action_counts[declared].any():
        return model

    pair_states, pairs = owners(arrays.pair_offsets), owners(arrays.transition_offsets)
    dropped_pairs = declared[pair_states]
    dropped = dropped_pairs[pairs]
    matters = arrays.next_states != pair_states[pairs]
    if arrays.pair_rewards is not None:
        matters |= arrays.pair_rewards[pairs] != 0
    if arrays.transition_rewards is not None:
        matters |= arrays.transition_rewards != 0
    refuse(
        "terminal",
        np.unique(pairs[dropped & matters]).tolist(),
        lambda pair: (
            f"state {quoted(states.text(pair_states[pair]))} is declared terminal, but its action "
            f"{quoted(model.actions.text(arrays.pair_actions[pair]))} leaves it or pays a reward"
        ),
    )
    kept = {
        name: values[~(dropped_pairs if name.startswith("pair") else dropped)]
        for name, values in model.named_arrays().items()
        if name not in ("pair_offsets", "transition_offsets", "state_rewards", "start")
    }
    arrays = replace(
        arrays,
        pair_offsets=offsets_of(np.where(declared, 0, action_counts)),
        transition_offsets=offsets_of(np.diff(arrays.transition_offsets)[~dropped_pairs]),
        **kept,
    )
    return Model(arrays, states, model.actions)
