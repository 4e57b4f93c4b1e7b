"""Each rule against a few steps worked out by hand, at discount 0.5 and step size 0.5."""

import math

import numpy as np
import pytest

import mdpserve as ms
from mdpserve_worker.engine import Unattended
from mdpserve_worker.learning.action_values import rank_all
from mdpserve_worker.learning.chance import alias_slots
from mdpserve_worker.learning.learners import learner_for
from mdpserve_worker.learning.settings import LearnSettings
from mdpserve_worker.planning.rows import Rows
from mdpserve_worker.planning.settings import Criterion

LINE = ms.Model.from_transitions([("a", "go", "b", 1, 1), ("b", "go", "end", 1, 2)], start="a")
FORK = ms.Model.from_transitions(
    [("a", "go", "b", 1, 1), ("b", "poor", "end", 1, 2), ("b", "rich", "end", 1, 6)], start="a"
)
GO, POOR, RICH = range(3)


def learner(model, method, seed=0, **options):
    settings = LearnSettings(criterion=Criterion(discount=0.5), method=method, seed=seed, **options)
    return learner_for(model.arrays, settings)


def after(learner, steps):
    learner.advance(steps, 100)
    return learner.lesson(Unattended()).answer


def primed(method, seed=0, **options):
    """Q(a, go) = 2, Q(b, poor) = 4 and Q(b, rich) = 10."""
    control = learner(FORK, method, seed, step_size=0.5, **options)
    control.table.q.scores[:] = control.table.averaged[:] = 2, 4, 10
    rank_all(control.table.q)
    return control


def test_q_learning_looks_to_the_best_action_whatever_it_then_does():
    for seed in range(8):
        assert after(primed("q_learning", seed, epsilon=1), 1).q_table[GO] == 2 + (1 + 5 - 2) / 2


def test_sarsa_looks_to_the_action_that_it_takes_next():
    seen = set()
    for seed in range(8):
        answer = after(primed("sarsa", seed, epsilon=1), 2)
        seen.add(tuple(answer.q_table))
        assert answer.visits[POOR] == (answer.q_table[GO] == 2.5)
    assert seen == {(2 + (1 + 2 - 2) / 2, 4 + (2 - 4) / 2, 10), (4, 4, 10 + (6 - 10) / 2)}


def test_expected_sarsa_looks_to_the_mean_under_its_policy():
    greedy = after(primed("expected_sarsa", epsilon=0.5), 1).q_table[GO]
    assert greedy == 2 + (1 + (0.25 * 4 + 0.75 * 10) / 2 - 2) / 2
    soft = after(primed("expected_sarsa", temperature=6 / math.log(3)), 1).q_table[GO]
    assert soft == pytest.approx(greedy)  # the odds are 1 to 3 again


def test_double_q_learning_chooses_by_one_table_and_values_by_the_other():
    seen = set()
    for seed in range(8):
        control = primed("double_q_learning", seed, epsilon=1)
        control.table.halves[:] = [2, 0, 12], [2, 8, 4]
        after(control, 1)
        seen.add(tuple(control.table.halves[:, GO]))
    assert seen == {(2 + (1 + 4 / 2 - 2) / 2, 2), (2, 2 + (1 + 0 / 2 - 2) / 2)}


def test_td():
    td = learner(LINE, "td", step_size=0.5)
    assert after(td, 2).utilities.tolist() == [0.5, 1, 0]
    assert after(td, 4).utilities.tolist() == [0.5 + (1 + 0.5 - 0.5) / 2, 1.5, 0]


def test_td_lambda():
    td = learner(LINE, "td", step_size=0.5, trace_decay=0.5)
    assert after(td, 2).utilities.tolist() == [(1 + (0 + 2) / 4) / 2, 1, 0]
    assert after(td, 4).utilities.tolist() == [0.75 + (1 + (1 + 2) / 4 - 0.75) / 2, 1.5, 0]


def test_a_step_size_that_decays_as_one_over_n_averages_the_targets():
    assert after(learner(LINE, "td", step_decay=1), 6).utilities[0] == pytest.approx(5 / 3)


@pytest.mark.parametrize("method", ["direct_estimation", "passive_adp"])
def test_one_episode_is_enough_where_nothing_is_random(method):
    assert after(learner(LINE, method), 2).utilities.tolist() == [2, 2, 0]


def test_direct_estimation_counts_no_return_before_it_is_whole():
    loop = ms.Model.from_transitions([("a", "stay", "a", 1, 1)])
    direct = learner(loop, "direct_estimation", max_episode_steps=1)
    assert after(direct, 15).visits.tolist() == [0]
    assert after(direct, 25).utilities[0] == pytest.approx(2, abs=1e-5)


@pytest.mark.parametrize("method", ["reinforce", "actor_critic"])
def test_policy_gradient(method):
    rewards = set()
    for seed in range(8):
        answer = after(learner(FORK, method, seed, step_size=0.5, policy_step_size=0.1), 2)
        taken = POOR if answer.visits[POOR] else RICH
        rewards.add(reward := 2 if taken == POOR else 6)
        # The two preferences part by 0.1 × the error, since each had chance 1/2.
        assert answer.action_probabilities[taken] == pytest.approx(1 / (1 + math.exp(-reward / 10)))
        first_target = 1 + reward / 2 if method == "reinforce" else 1
        assert answer.utilities.tolist() == [first_target / 2, reward / 2, 0]
    assert rewards == {2, 6}


def test_alias_tables_hold_each_outcomes_chance():
    rng = np.random.default_rng(0)
    for length in [1, 2, 3, 8, 200] * 10:
        chances = rng.dirichlet(np.full(length, rng.choice([0.05, 1, 1e9])))
        states = np.arange(length, dtype=np.uint32)
        slots = alias_slots(Rows(np.array([0, length], np.uint32), states, chances))
        own = slots[:, 0] / 2**32
        held = np.bincount(slots[:, 2], own, length) + np.bincount(slots[:, 3], 1 - own, length)
        assert held / length == pytest.approx(chances, abs=1e-9)
