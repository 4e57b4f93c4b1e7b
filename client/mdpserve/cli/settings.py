"""A flag for each field of a task, typed by the proto. Only its help is written here."""

import dataclasses
from typing import Any

import click
from google.protobuf.descriptor import FieldDescriptor

from mdpserve.cli.flags import Decorator, Whole, gathered, option
from mdpserve.tasks import Task
from mdpserve.v1 import criterion_pb2, job_pb2

_CRITERION = criterion_pb2.Criterion.DESCRIPTOR.fields_by_name

MEANINGS = {
    "discount": "From 0 to 1; 1 is total reward. Give this, --horizon or --average.",
    "horizon": "The number of decisions.",
    "average": "Long-run reward per step.",
    "minimize": "The rewards are costs.",
    "time_limit": "Seconds of computing, after which the best answer so far is returned.",
    "cache": "Whether to read and write the server's cache of results.",
    "method": "One of: {choices}.",
    "tolerance": "The absolute error to prove.  [default: 1e-6, or less if utilities are small]",
    "max_iterations": "Stop after this many, with the best answer so far.",
    "final_rewards": "What states are worth at the horizon: a file, A=1,B=2 or a job's id.",
    "warm_start": "Begin from a job's id; or, in planning, from utilities or a policy.",
    "policy": "A file, A=left,B=right, JSON, a job's id, or `uniform`.",
    "steps": "A budget.  [default: 1e7, if there is no other]",
    "episodes": "A budget.  [default for simulate: 1000]",
    "seed": "The same seed gives the same answer.  [default: drawn, and reported]",
    "max_episode_steps": "Cut an episode off after this many.",
    "exploration": "One of: {choices}.",
    "epsilon": "A constant chance of a random action.  [default: shrinking]",
    "temperature": "For softmax exploration.",
    "step_size": "The nth update moves an entry step-size / n^step-decay of the way.",
    "step_decay": "From 0 to 1.  [default for both: a schedule that suits the horizon]",
    "trace_decay": "TD's lambda.  [default: 0]",
    "policy_step_size": "For reinforce and actor_critic.",
    "min_visits": "On a log, avoid actions that were seen fewer times.  [default: 5]",
    "unknown_value": "On a log, what a state that never acts is worth.  [default: the worst]",
}
_NO_FLAG = ("source", "record")  # --save-log stands for the second
_METAVARS = {"final_rewards": "VALUES", "warm_start": "START", "policy": "POLICY"}


def settings_flags(task: type[Task]) -> Decorator:
    """The flags reach the command as `settings`, a dict of those that were given."""
    fields = [field for field in dataclasses.fields(task) if field.name not in _NO_FLAG]
    flags = {field.name: _flag(task, field) for field in fields}
    defaults = {field.name: field.default for field in fields}

    def given(**values: Any) -> dict[str, Any]:
        return {n: value for n, value in values.items() if value not in (None, defaults[n])}

    return gathered("settings", given, flags)


def _flag(task: type[Task], field: dataclasses.Field[Any]) -> Decorator:
    name, meaning = field.name, MEANINGS.get(field.name, "")
    message = job_pb2.Task.DESCRIPTOR.fields_by_name[task.kind].message_type
    assert message is not None
    described = _CRITERION.get(name) or message.fields_by_name.get(name)
    details: dict[str, Any] = {"section": "Criterion" if name in _CRITERION else "Task"}
    if described is None or described.type == FieldDescriptor.TYPE_BOOL:
        details |= {"is_flag": True, "default": field.default, "paired": field.default is not False}
    elif described.enum_type is not None:
        unset, *others = (value.name for value in described.enum_type.values)
        words = [
            "auto",
            *(n.removeprefix(unset.removesuffix("UNSPECIFIED")).lower() for n in others),
        ]
        details |= {"type": _Word(words), "metavar": "NAME"}
        meaning = meaning.format(choices=", ".join(words))
    elif described.message_type is not None:
        details["metavar"] = _METAVARS[name]
    else:
        details["type"] = float if described.type == FieldDescriptor.TYPE_DOUBLE else Whole()
    return option(name, meaning, **details)


class _Word(click.Choice[str]):
    """Takes `q-learning` for `q_learning`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(value.lower().replace("-", "_"), param, ctx)
