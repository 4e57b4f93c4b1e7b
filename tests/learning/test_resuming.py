"""A run that is saved and restored at any step learns what an unbroken one does, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest

import mdpserve as ms
from mdpserve_worker.engine import Unattended
from mdpserve_worker.learning import rehearsal
from mdpserve_worker.learning.learners import learner_for
from mdpserve_worker.learning.logs.counted import CountedLog
from mdpserve_worker.learning.logs.replay import QReplay, TdReplay
from mdpserve_worker.learning.run import Course
from mdpserve_worker.learning.settings import OPTIONS_ON_MODELS, LearnSettings
from mdpserve_worker.planning.settings import Criterion
from mdpserve_worker.policy import Policy
from tests.models import case

STEPS = 3000


def assert_breaks_change_nothing(new_learner):
    def taken_to(steps, saved=None):
        course = Course(new_learner(), steps, None)
        if saved:
            course.restore(saved)
        while not course.is_done:
            course.advance(Unattended())
        course.stepper.lesson(None)  # as a checkpoint does
        return course

    broken = taken_to(1)
    for steps in [16, 17, *np.random.default_rng(0).integers(18, 200, 15).cumsum(), STEPS]:
        broken = taken_to(int(steps), broken.state())
    whole = taken_to(STEPS)
    assert np.array_equal(broken.points, whole.points, equal_nan=True)
    first, second = (course.stepper.lesson(Unattended()).answer for course in (broken, whole))
    assert first.q_table.any()
    for table in "q_table", "utilities", "policy", "visits":
        assert getattr(first, table).tobytes() == getattr(second, table).tobytes()


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("method", OPTIONS_ON_MODELS)
def test_on_a_model(method, discount):
    model = case("aima_4x3_4e").arrays
    options = {"trace_decay": 0.7} if method == "td" else {}
    criterion = Criterion(discount=discount)
    settings = LearnSettings(criterion=criterion, method=method, max_episode_steps=9, **options)
    states = np.repeat(np.arange(11, dtype=np.int32), np.diff(model.pair_offsets))
    uniform = Policy(states, model.pair_actions, np.full(len(states), 0.25))
    assert_breaks_change_nothing(lambda: learner_for(model, settings, uniform))


@pytest.mark.parametrize(("method", "kind"), [("td", TdReplay), ("q_learning", QReplay)])
def test_on_a_log(method, kind):
    states, actions, rewards = np.random.default_rng(0).integers(4, size=(3, 210))
    log = ms.Experience.from_arrays(states, actions, rewards, episode=np.arange(210) // 7)
    settings = LearnSettings(criterion=Criterion(discount=0.9), method=method, on_log=True)
    assert_breaks_change_nothing(lambda: kind(CountedLog(log.arrays, 4, settings), None))


def test_rehearsing_episodes_changes_nothing(monkeypatch):
    def learned():
        settings = LearnSettings(criterion=Criterion(discount=0.9), method="sarsa")
        learner = learner_for(case("aima_4x3_4e").arrays, replace(settings, max_episode_steps=9))
        learner.advance(STEPS, STEPS)
        return learner.table.averaged.tobytes(), len(learner._walkers.keys)

    plain, walkers = learned()
    monkeypatch.setattr(rehearsal, "_CACHED_TRANSITIONS", 0)
    assert (walkers, learned()) == (0, (plain, 8))
