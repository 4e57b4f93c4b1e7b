"""Hands a task to the algorithm for it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from mdpserve.errors import InvalidInput
from mdpserve.labels import quoted
from mdpserve.v1.job_pb2 import Task
from mdpserve_worker.engine import TaskError
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.running.attempt import Attempt
from mdpserve_worker.running.lessons import learn_from_model
from mdpserve_worker.running.library import Library, Source
from mdpserve_worker.running.log_lessons import learn_from_log
from mdpserve_worker.running.outcome import Outcome
from mdpserve_worker.running.plans import run_evaluate, run_solve
from mdpserve_worker.running.simulations import run_simulation
from mdpserve_worker.running.sitting import Sitting
from mdpserve_worker.task_settings import settings_of


def compute(
    task: Task, attempt: Attempt, library: Library, save: Callable[[Attempt, Outcome], None]
) -> Outcome | None:
    """None if the job has saved a checkpoint and is to go on elsewhere."""
    kind = str(task.WhichOneof("kind"))
    body, settings = getattr(task, kind), settings_of(task)
    source = library.source(getattr(body, body.WhichOneof("source")))
    try:
        if kind == "simulate":
            return run_simulation(body, settings, source, Sitting(attempt, library, save))
        if isinstance(settings, LearnSettings):
            learn = learn_from_log if settings.on_log else learn_from_model
            with np.errstate(all="ignore"):  # planning looks for overflow, and names it
                return learn(body, settings, source, Sitting(attempt, library, save))
        run = run_solve if kind == "solve" else run_evaluate
        return run(body, settings, source, attempt, library)
    except TaskError as error:
        raise InvalidInput(_labelled(error, source)) from None


def _labelled(error: TaskError, source: Source[Any]) -> str:
    def label(placeholder: re.Match[str]) -> str:
        labels = source.states if placeholder[1] == "state" else source.actions
        return quoted(labels.text(getattr(error, placeholder[1])))

    return re.sub(r"\{(state|action)\}", label, str(error))
