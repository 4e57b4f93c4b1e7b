"""Models from a function that gives a state's outcomes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from mdpserve.building.declarations import Declarations
from mdpserve.building.rows import model_from_text_rows
from mdpserve.building.values import in_label_order, iterable
from mdpserve.errors import InvalidInput
from mdpserve.labels import encode, quoted, shown
from mdpserve.model import Model
from mdpserve.validation.faults import invalid


def model_from_function(
    outcomes: Callable[[Any], Any], start: Any, declared: Declarations, max_states: int
) -> Model:
    """Visit every state that can be reached from the start, breadth first."""
    queue = list(start) if isinstance(start, list | set | frozenset | range | Mapping) else [start]
    if isinstance(start, set | frozenset):
        queue.sort(key=encode)  # a set's order differs between processes, and the id must not
    texts = {state: encode(state) for state in queue}
    queue = list(texts)
    rows = []
    for state in queue:
        text = texts[state]
        for outcome in _flattened(outcomes(state)):
            try:
                action, target, probability, reward, *rest = outcome
                (terminated,) = rest or [False]
                action_text = encode(action)
                target_text = "" if target is None else texts.get(target) or encode(target)
                goes_on = target is not None and not terminated and float(probability) != 0
            except (TypeError, ValueError) as error:
                raise _bad_outcome(text, outcome, error) from None
            if goes_on and target not in texts:
                texts[target] = target_text
                queue.append(target)
            rows.append((text, action_text, target_text, probability, reward, terminated))
        if len(queue) > max_states:
            raise invalid(
                "max_states",
                f"more than {max_states:,} states can be reached, the latest being "
                f"{quoted(texts[queue[-1]])}; bound the states, or raise max_states",
            )
    return _assembled(rows, list(texts.values()), declared)


def _flattened(outcomes: Any) -> Iterable[Any]:
    if isinstance(outcomes, Mapping):
        return (
            (action, *iterable("an outcome", outcome))
            for action, each in outcomes.items()
            for outcome in iterable("an action's outcomes", each)
        )
    return () if outcomes is None else iterable("outcomes", outcomes)


def _bad_outcome(state: str, outcome: object, error: Exception) -> InvalidInput:
    form = "an outcome is (action, next_state, probability, reward), and optionally terminated"
    cause = error if isinstance(error, InvalidInput) else form
    return invalid("outcomes", f"state {quoted(state)} gave {shown(repr(outcome))}: {cause}")


def _assembled(rows: list[tuple[Any, ...]], reached: list[str], declared: Declarations) -> Model:
    if not rows:
        raise invalid("outcomes", "no start state has any outcome")
    states, actions, targets, *numbers = zip(*rows, strict=True)
    known, acting = {*reached, ""}, set(states)
    # An outcome that cannot happen, or that ends the episode, adds no state.
    next_states = [t if t in known else s for s, t in zip(states, targets, strict=True)]
    declared = replace(declared, terminal=[text for text in reached if text not in acting])
    order = in_label_order(chain(states, reached))
    return model_from_text_rows(
        states, actions, next_states, *numbers, **vars(declared), state_order=order
    )
