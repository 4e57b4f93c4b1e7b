"""Loads or compiles the learning kernels before a worker takes jobs."""

import numpy as np

from mdpserve.arrays import NOT_LOGGED, ExperienceArrays, ModelArrays
from mdpserve_worker.engine import Unattended
from mdpserve_worker.learning.learners import learner_for
from mdpserve_worker.learning.logs.batch import rewards_to_go
from mdpserve_worker.learning.logs.counted import CountedLog
from mdpserve_worker.learning.logs.replay import QReplay, TdReplay
from mdpserve_worker.learning.run import Run
from mdpserve_worker.learning.settings import LearnSettings, SimulateSettings
from mdpserve_worker.learning.simulation import Simulation
from mdpserve_worker.planning.settings import Criterion
from mdpserve_worker.policy import NO_CHOICES


def warm() -> None:
    """It stops short of planning, whose kernels another process may be compiling."""
    zero, ends, one = np.zeros(1, np.int32), np.arange(2, dtype=np.int32), np.ones(1)
    model = ModelArrays(ends, zero, ends, zero, one, pair_rewards=one)
    log = ExperienceArrays(ends, zero, zero, one, zero + NOT_LOGGED, np.zeros(1, np.bool_))
    criterion = Criterion(discount=0.5)
    counted = CountedLog(log, 1, LearnSettings(criterion=criterion, on_log=True))
    rewards_to_go(log, 0.5)
    for stepper in (
        learner_for(model, LearnSettings(criterion=criterion, method="q_learning")),
        learner_for(model, LearnSettings(criterion=criterion, method="td")),
        Simulation(model, [NO_CHOICES], SimulateSettings(criterion=criterion)),
        QReplay(counted, None),
        TdReplay(counted, None),
    ):
        Run(stepper, 1, None).advance(Unattended())
