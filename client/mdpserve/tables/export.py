"""Models and logs as tables that read back the same."""

from collections.abc import Callable
from typing import IO

import numpy as np
import polars as pl

from mdpserve.arrays import NOT_LOGGED, Indices, owners
from mdpserve.building.declarations import check_inferred_terminals
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.files.cells import spreadsheet_safe
from mdpserve.labels import Labels, quoted
from mdpserve.model import Model
from mdpserve.tables.labels import are_whole_floats, spacing_twins, tidy
from mdpserve.validation.faults import invalid
from mdpserve.validation.slips import lookalikes

Spelling = Callable[[Labels], pl.Series]


def typed(labels: Labels) -> pl.Series:
    """Integers where every label is one, and otherwise the labels' texts."""
    if labels.texts is None:
        return pl.int_range(len(labels), eager=True)
    texts = pl.Series(labels.texts, dtype=pl.String)
    integers = texts.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(texts) else texts


def guarded(labels: Labels) -> pl.Series:
    return pl.Series(map(spreadsheet_safe, labels.all_texts()), dtype=pl.String)


def spelled(names: pl.Series, indices: Indices) -> pl.Series:
    return names.gather(pl.Series(indices).replace(NOT_LOGGED, None))


def model_frame(model: Model, spell: Spelling = typed) -> pl.DataFrame:
    arrays, states = model.arrays, spell(model.states)
    if arrays.state_rewards is not None:
        raise _cannot_hold("the model's state rewards")
    pairs = owners(arrays.transition_offsets)
    rewards = np.zeros(len(pairs)) if arrays.pair_rewards is None else arrays.pair_rewards[pairs]
    if arrays.transition_rewards is not None:
        extra = arrays.transition_rewards
        rewards = extra.copy() if arrays.pair_rewards is None else rewards + extra
    columns = {
        "state": spelled(states, owners(arrays.pair_offsets)[pairs]),
        "action": spelled(spell(model.actions), arrays.pair_actions[pairs]),
        "next_state": spelled(states, arrays.next_states),
        "probability": pl.Series(arrays.probabilities.copy()),
        "reward": pl.Series(rewards),
    }
    if arrays.terminated is not None:
        columns["terminated"] = pl.Series(arrays.terminated)
    return pl.DataFrame(columns)


def experience_frame(log: Experience, spell: Spelling = typed) -> pl.DataFrame:
    arrays, states = log.arrays, spell(log.states)
    return pl.DataFrame(
        {
            "episode": owners(arrays.episode_offsets),
            "state": spelled(states, arrays.states),
            "action": spelled(spell(log.actions), arrays.actions),
            "reward": arrays.rewards.copy(),
            "next_state": spelled(states, arrays.next_states),
            "terminated": arrays.terminated,
        }
    )


def write_table(content: Model | Experience, file: IO[bytes], separator: str | None) -> None:
    """Write delimited text or, without a separator, Parquet."""
    for labels in content.states, content.actions:
        _check_labels_survive(labels, in_text=separator is not None)
    spell = typed if separator is None else guarded
    if isinstance(content, Model):
        _check_table_holds(content)
        frame = model_frame(content, spell)
    else:
        if separator is not None:
            _check_no_lookalikes(content)
        frame = experience_frame(content, spell)
    _check_no_whole_floats(content.states, frame["state"], frame["next_state"])
    _check_no_whole_floats(content.actions, frame["action"])
    if separator is None:
        frame.write_parquet(file)
    else:
        frame.write_csv(file, separator=separator)


def _cannot_hold(what: str) -> InvalidInput:
    return invalid("format", f"a table cannot hold {what}; use .npz or .json, which hold anything")


def _check_labels_survive(labels: Labels, in_text: bool) -> None:
    texts = pl.Series(labels.texts or [], dtype=pl.String)
    changed = tidy(texts) != texts
    if in_text:
        changed |= texts.str.contains("\r", literal=True)
    if changed.any():
        raise _cannot_hold(
            f"the label {quoted(texts.filter(changed)[0])}, since reading one trims spaces, "
            "composes accents and changes line ends"
        )
    if in_text:
        _check_not_twins(labels, spacing_twins(labels))


def _check_no_whole_floats(labels: Labels, *columns: pl.Series) -> None:
    """Only the labels that the columns use are read back."""
    has_floats = any("." in text for text in labels.texts or ())
    if has_floats and are_whole_floats(pl.concat(columns).drop_nulls().unique()):
        raise _cannot_hold("labels that are all whole numbers but written as 3.0, which reads as 3")


def _check_no_lookalikes(log: Experience) -> None:
    for labels in log.states, log.actions:
        _check_not_twins(labels, next(lookalikes(labels), None))


def _check_not_twins(labels: Labels, twins: tuple[int, int] | None) -> None:
    if twins:
        both = " and ".join(quoted(labels.text(index)) for index in twins)
        raise _cannot_hold(f"both {both}, since one would be read as a slip for the other")


def _check_table_holds(model: Model) -> None:
    arrays = model.arrays
    if arrays.start is not None:
        raise _cannot_hold("the model's start distribution")
    mentioned = np.diff(arrays.pair_offsets) > 0
    mentioned[arrays.next_states] = True
    if not mentioned.all():
        state = quoted(model.states.text(int(mentioned.argmin())))
        raise _cannot_hold(f"the terminal state {state}, which no transition leads to")
    try:
        check_inferred_terminals(model)
    except InvalidInput:
        raise _cannot_hold("a terminal state that differs from another only in case") from None
