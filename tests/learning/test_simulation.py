"""Simulation agrees with evaluation."""

import gymnasium
import numpy as np
import pytest

import mdpserve as ms
from tests.models import case, machine


@pytest.mark.parametrize(
    "criterion",
    [{"discount": 0.9}, {"discount": 1}, {"horizon": 4}, {"horizon": 5, "discount": 0.5}],
)
def test_the_interval_covers_the_true_worth(client, criterion):
    model = ms.examples.grid_world()
    rows = model.to_frame().rows()
    model = ms.Model.from_transitions(
        rows, state_rewards={(4, 3): 2, (1, 1): -1}, start=[(3, 3), (1, 1), (4, 3)]
    )
    best = client.solve(model, **criterion)
    tasks = (ms.Simulate(model, best, seed=seed, episodes=500, **criterion) for seed in range(100))
    reports = [result.simulation for result in client.map(tasks)]
    assert 88 <= sum(r.low <= best.start_utility <= r.high for r in reports) < 100
    assert {(r.episodes, r.truncated_episodes) for r in reports} == {(500, 0)}


def test_average_reward(client):
    best = client.solve(machine(), average=True)
    report = client.simulate(machine(), best, average=True, seed=1).simulation
    assert report.mean_return == pytest.approx(best.gain("good"), rel=0.01)
    once = ms.Model.from_transitions([("a", "go", "end", 1, 5)])
    assert client.simulate(once, "uniform", average=True).simulation.mean_return == 0


def test_episodes_that_are_cut_off_are_counted(client):
    report = client.simulate(machine(), {"worn": "repair"}, discount=1, episodes=3).simulation
    assert (report.truncated_episodes, report.steps) == (3, 300_000)


def test_the_log_holds_the_very_episodes_that_were_measured(client):
    result = client.simulate(case("aima_4x3_4e"), "uniform", discount=1, record=True, seed=1)
    log, report = result.experience.arrays, result.simulation
    assert (log.episode_count, log.row_count) == (report.episodes, report.steps)
    assert log.rewards.sum() / 1000 == pytest.approx(report.mean_return)
    assert log.terminated.sum() == 1000
    with pytest.raises(ms.InvalidInput, match="no tables"):
        result.action("x1y1")
    with pytest.raises(ms.Error, match="simulation"):
        client.publish("nothing", result)


def test_a_time_limit_reports_the_episodes_so_far(client):
    result = client.simulate(machine(), "uniform", discount=1, episodes=1e15, time_limit=0.1)
    assert result.stopped_short
    assert 0 < result.simulation.episodes < 1e15


def test_an_environment_recorded_under_a_solution(client):
    lake = gymnasium.make("FrozenLake-v1")
    best = client.solve(ms.Model.from_gymnasium(lake), discount=0.99)
    log = ms.Experience.collect(lake, episodes=1500, policy=best, seed=1)
    learned = client.learn(log, method="td", discount=0.99)
    assert learned.utility(0) == pytest.approx(best.utility(0), abs=0.04)
    assert np.isin(learned.terminal_states, [5, 7, 11, 12, 15]).all()
