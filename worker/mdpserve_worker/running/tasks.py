"""Hands a task to the algorithm for it."""

import re
from collections.abc import Callable
from typing import Any

from mdpserve.errors import InvalidInput
from mdpserve.labels import quoted
from mdpserve.v1.job_pb2 import Task
from mdpserve_worker.engine import TaskError
from mdpserve_worker.running.attempt import Attempt
from mdpserve_worker.running.library import Library, Source
from mdpserve_worker.running.outcome import Outcome
from mdpserve_worker.running.plans import run_evaluate, run_solve
from mdpserve_worker.task_settings import settings_of


def compute(
    task: Task, attempt: Attempt, library: Library, save: Callable[[Attempt, Outcome], None]
) -> Outcome | None:
    """None if the job has saved a checkpoint and is to go on elsewhere."""
    kind = str(task.WhichOneof("kind"))
    body, settings = getattr(task, kind), settings_of(task)
    source = library.source(getattr(body, body.WhichOneof("source")))
    try:
        run: Any = run_solve if kind == "solve" else run_evaluate
        outcome: Outcome = run(body, settings, source, attempt, library)
    except TaskError as error:
        raise InvalidInput(_labelled(error, source)) from None
    return outcome


def _labelled(error: TaskError, source: Source[Any]) -> str:
    def label(placeholder: re.Match[str]) -> str:
        labels = source.states if placeholder[1] == "state" else source.actions
        return quoted(labels.text(getattr(error, placeholder[1])))

    return re.sub(r"\{(state|action)\}", label, str(error))
