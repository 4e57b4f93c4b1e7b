"""The gain over the logged behaviour is honest."""

import numpy as np
import pytest

import mdpserve as ms


def noise_log(seed, episodes, states, effect=0.0, length=6):
    """States differ in worth and persist. Action 0 pays `effect`; nothing else depends on one."""
    rng = np.random.default_rng(seed)
    path = rng.integers(states, size=(episodes, length + 1))
    for step in range(length):
        path[:, step + 1] = np.where(rng.random(episodes) < 0.5, path[:, step], path[:, step + 1])
    here, there = path[:, :-1].ravel(), path[:, 1:].ravel()
    actions = rng.integers(3, size=len(here))
    rewards = here / states + rng.normal(size=len(here)) + effect * (actions == 0)
    episode = np.arange(len(here)) // length
    ended = (np.arange(len(here)) % length == length - 1) & (seed % 2 == 0)
    return ms.Experience.from_arrays(here, actions, rewards, there, ended, episode=episode)


@pytest.mark.parametrize(("episodes", "states"), [(400, 5), (60, 3), (300, 100)])
def test_where_actions_do_nothing_the_interval_covers_zero(client, episodes, states):
    logs = (noise_log(seed, episodes, states) for seed in range(200))
    results = list(client.map(ms.Learn(log, discount=0.8) for log in logs))
    gains = [result.learning.gain for result in results]
    assert 0.9 <= np.mean([gain.low <= 0 <= gain.high for gain in gains]) <= 0.99
    in_sample = [
        r.start_utility - gain.logged_utility for r, gain in zip(results, gains, strict=True)
    ]
    assert np.mean(in_sample) > 3 * abs(np.mean([gain.estimate for gain in gains]))


@pytest.mark.parametrize("method", ["fitted_model", "q_learning"])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_action_that_helps_is_found(client, method, sign):
    log = noise_log(1, 3000, 5, effect=0.3 * sign)
    learned = client.learn(log, method=method, discount=0.8, minimize=sign < 0)
    gain = learned.learning.gain
    assert set(learned.policy_by_state().values()) == {0}
    assert 0 < gain.low < 0.3 * (2 / 3) / (1 - 0.8) < gain.high
    assert (gain.episodes, gain.coverage) == (1500, 1)


def test_evaluating_reports_a_gain_unless_the_policy_came_from_that_log(client):
    log, other = noise_log(1, 3000, 5, effect=0.3), noise_log(3, 3000, 5, effect=0.3)
    learned = client.learn(log, discount=0.8)
    assert client.evaluate(log, learned, discount=0.8).learning.gain is None
    gain = client.evaluate(other, learned, discount=0.8).learning.gain
    assert (gain.low, gain.high) == pytest.approx((0.9, 1.1), abs=0.15)
    assert gain.episodes == 3000
    solved_again = client.solve(learned.learned_model, discount=0.8)
    assert client.evaluate(log, solved_again, discount=0.8).learning.gain is None


@pytest.mark.parametrize(("rows", "share", "rate"), [(10_000, 0.02, 0.01), (400, 0.05, 0.1)])
def test_an_uncommon_action_that_met_no_rare_payoff_is_not_certain(client, rows, share, rate):
    def offers(seed):
        draws, state = np.random.default_rng(seed).random((2, rows)), np.zeros(rows, int)
        actions, rewards = (draws[0] < share).astype(int), (draws[1] < rate).astype(float)
        return ms.Experience.from_arrays(
            state, actions, rewards, None, state == 0, episode=np.arange(rows)
        )

    results = client.map(ms.Learn(offers(seed), discount=0.9) for seed in range(200))
    assert np.mean([r.learning.gain.low <= 0 <= r.learning.gain.high for r in results]) >= 0.92
