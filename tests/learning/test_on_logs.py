"""Learning from logs, through the service."""

import numpy as np
import pytest

import mdpserve as ms
from tests.models import case, machine

METHODS = ["fitted_model", "q_learning", "td", "direct_estimation", "passive_adp"]
CHOOSERS = METHODS[:2]


def log_of(*episodes):
    """Each step is (state, action, reward, next state, terminated)."""
    rows = [(number, *step) for number, steps in enumerate(episodes) for step in steps]
    names = "episode", "state", "action", "reward", "next_state", "terminated"
    return ms.Experience.from_frame(
        dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    )


def wandering(client, model, episodes=2000, seed=1, policy="uniform", **options):
    terms = {"discount": 1, "record": True, "episodes": episodes, "seed": seed}
    return client.simulate(model, policy, **terms, **options).experience


@pytest.mark.parametrize("method", METHODS)
def test_a_cut_off_episode_did_not_end(client, method):
    log = log_of(*[[("a", "stay", 1, "a", False)]] * 20)
    learned = client.learn(log, method=method, discount=0.9)
    assert learned.utility("a") == pytest.approx(10, abs=1e-4)
    assert (learned.basis, learned.error_bound, learned.converged) == ("log", None, False)
    assert (learned.seed, learned.visit_counts("a")) == (None, {"stay": 20})


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_its_target(client, method):
    log = wandering(client, machine(), 40_000, max_episode_steps=4)
    learned = client.learn(log, method=method, discount=0.9)
    exact = client.solve(machine(), discount=0.9)
    if method not in CHOOSERS:
        exact = client.evaluate(machine(), "uniform", discount=0.9)
    for state in "good", "worn":
        assert learned.q(state) == pytest.approx(exact.q(state), rel=0.03)
    assert learned.terminal_states == ["scrap"]


@pytest.mark.parametrize("method", CHOOSERS)
def test_only_seen_actions_are_recommended(client, method):
    cliff = case("cliff_walking")
    acting = [state for state in cliff.states if state not in cliff.terminal_states]
    rng = np.random.default_rng(0)
    halves = {
        s: dict.fromkeys(rng.choice(list(cliff.actions), 2, replace=False), 0.5) for s in acting
    }
    log = wandering(client, cliff, policy=halves, max_episode_steps=30)
    learned = client.learn(log, method=method, discount=1)
    assert all(learned.action(state) in halves[state] for state in acting)
    assert np.isfinite(learned.utilities).all()
    assert learned.learning.unseen_pairs == 2 * len(acting)
    never = learned.rarely_tried(1)
    assert all(never[state].keys() == set(cliff.actions) - halves[state].keys() for state in acting)


@pytest.mark.parametrize("method", CHOOSERS)
def test_a_lucky_rare_action_is_avoided(client, method):
    log = log_of(*[[("a", "usual", 1, "end", True)]] * 9, [("a", "lucky", 50, "end", True)])
    learned = client.learn(log, method=method, discount=1)
    assert (learned.action("a"), learned.learning.rare_pairs) == ("usual", 1)
    assert learned.q("a") == pytest.approx({"usual": 1, "lucky": 50})
    assert learned.rarely_tried() == {"a": {"lucky": 1}}
    assert learned.learning.gain is None
    assert client.learn(log, method=method, discount=1, min_visits=1).action("a") == "lucky"


@pytest.mark.parametrize("method", CHOOSERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_state_that_never_acts_is_no_free_exit(client, method, sign):
    log = log_of([("a", "known", -2 * sign, "end", True)], [("a", "leap", -sign, "void", False)])
    learned = client.learn(log, method=method, discount=0.9, minimize=sign < 0)
    assert (learned.action("a"), learned.unknown_states) == ("known", ["void"])
    assert learned.utility("void") == learned.learning.unknown_value == pytest.approx(-20 * sign)
    with pytest.raises(ms.UnknownState):
        learned.action("void")
    hopeful = client.learn(log, method=method, discount=0.9, minimize=sign < 0, unknown_value=0)
    assert hopeful.action("a") == "leap"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("reward", [-1, 0, 1])
def test_at_discount_one_a_loop_with_no_exit_takes_the_unknown_value(client, method, reward):
    log = log_of([("a", "go", 3, "b", False), *[("b", "stay", reward, "b", False)] * 2])
    learned = client.learn(log, method=method, discount=1, unknown_value=-7)
    assert learned.utility("b") == pytest.approx(-7)
    # Direct estimation also counts the two steps that it saw in the loop.
    assert learned.utility("a") == pytest.approx(-4 + 2 * reward * (method == "direct_estimation"))


def test_sparse_random_logs_never_fail(client):
    def tasks(rng):
        for number in range(200):
            rows = rng.integers(1, 25)
            states, actions = rng.integers(6, size=rows), rng.integers(3, size=rows)
            episode = np.sort(rng.integers(5, size=rows))
            ended = np.append(episode[1:] != episode[:-1], True) & (rng.random(rows) < 0.4)
            rewards = rng.choice([-1, 0, 0, 1], rows)
            log = ms.Experience.from_arrays(states, actions, rewards, None, ended, episode=episode)
            method = METHODS[number % 5]
            budget = {"steps": 1000} if method in ("td", "q_learning") else {}
            terms = {"discount": rng.choice([0, 0.9, 1, 1]), "minimize": number % 3 == 0}
            yield ms.Learn(log, method=method, **terms, **budget)

    for learned in client.map(tasks(np.random.default_rng(0))):
        assert isinstance(learned, ms.Solution), learned
        assert np.isfinite(learned.utilities).all()
        assert np.isfinite(learned.q_table).all()


def test_a_final_row_without_a_next_state_still_counts(client):
    steps = {"episode": [0, 0, 1, 1], "state": list("aaaa"), "action": list("xxxx")}
    ends = {"reward": [1, 5, 1, 1], "terminated": [False, False, False, True]}
    learned = client.learn(ms.Experience.from_frame(steps | ends), discount=1)
    assert learned.utility("a") == pytest.approx(2 / 0.25)  # the mean reward, and one end in four


def test_a_new_log_adds_to_an_earlier_one(client):
    early = [("a", "x", 0, "b", False), ("b", "x", 4, "end", True)], [("a", "y", 1, "end", True)]
    late = [("c", "z", 1, "b", False)], [("a", "y", 5, "end", True)]
    first = client.learn(log_of(*early), discount=0.5)
    both = client.learn(log_of(*late), discount=0.5, warm_start=first)
    at_once = client.learn(log_of(*early, *late), discount=0.5)
    for state in "abc":
        assert both.q(state) == pytest.approx(at_once.q(state))
        assert both.visit_counts(state) == at_once.visit_counts(state)
    with pytest.raises(ms.InvalidInput, match="counted this very log"):
        client.learn(log_of(*early), discount=0.5, warm_start=both)


def test_replaying_further_does_not_count_the_log_twice(client):
    log, terms = wandering(client, machine(), 50), {"method": "q_learning", "discount": 0.9}
    first = client.learn(log, **terms)
    second = client.learn(log, warm_start=first, steps=10, **terms)
    assert (second.visits == first.visits).all()
    assert second.q_table == pytest.approx(first.q_table, rel=0.1)


def test_evaluating_is_pessimistic_about_an_unseen_action(client):
    log = log_of([("a", "x", -1, "b", False), ("b", "y", 3, "end", True)])
    assert client.evaluate(log, {"a": "x"}, discount=0.5).utility("a") == pytest.approx(0.5)
    unseen = client.evaluate(log, {"a": "x", "b": "x"}, discount=0.5)
    assert (unseen.utility("b"), unseen.utility("a")) == pytest.approx((-2, -2))
    assert unseen.visit_counts("b") == {"x": 0, "y": 1}


@pytest.mark.parametrize(
    ("call", "options", "words"),
    [
        ("learn", {"method": "sarsa"}, "sarsa must act"),
        ("learn", {"steps": 5}, "fitted_model cannot use steps"),
        ("learn", {"method": "td", "policy": "uniform"}, "passive_adp can"),
        ("evaluate", {"tolerance": 1}, "cannot use tolerance"),
        ("simulate", {}, "model"),
    ],
)
def test_what_a_log_cannot_serve_is_refused_by_name(client, call, options, words):
    with pytest.raises(ms.InvalidInput, match=words):
        getattr(client, call)(log_of([("a", "x", 1, "a", False)]), discount=0.9, **options)


@pytest.mark.parametrize("method", CHOOSERS)
@pytest.mark.parametrize(
    ("episodes", "action", "utility"),
    [
        ([[*[("a", "wait", -1, "a", False)] * 20, ("a", "exit", -1, "end", True)]], "exit", -1),
        ([[("a", "x", 1, "a", False), ("a", "exit", 0, "end", True)]] * 50, "x", 50),
        ([[("a", "wait", 0, "a", False), ("a", "exit", -1, "end", True)]] * 9, "wait", 0),
        (
            [[("a", "wait", 0, "a", False), ("a", "exit", n % 2, "end", True)] for n in range(20)],
            "exit",
            0.5,
        ),
    ],
    ids=["rare exit", "endless gain", "free wait", "paying exit"],
)
def test_at_discount_one_the_choosers_agree_on_loops(client, method, episodes, action, utility):
    learned = client.learn(log_of(*episodes), method=method, discount=1)
    assert (learned.action("a"), learned.utility("a")) == (action, pytest.approx(utility, rel=0.03))


def test_waiting_for_nothing_is_worth_the_same_to_learning_and_to_judging(client):
    log = log_of(*[[("a", "wait", 0, "a", False), ("a", "pay", -1, "end", True)]] * 50)
    assert client.evaluate(log, {"a": "wait"}, discount=1).utility("a") == 0
    assert client.learn(log, discount=1).learning.gain.estimate == pytest.approx(1)


@pytest.mark.parametrize("method", ["q_learning", "td"])
def test_replaying_a_new_log_keeps_the_earlier_one(client, method):
    early, late = (log_of(*[[("a", "x", reward, "end", True)]] * 50) for reward in (1, 0))
    first = client.learn(early, method=method, discount=0.9)
    both = client.learn(late, method=method, discount=0.9, warm_start=first)
    assert both.utility("a") == pytest.approx(0.5, abs=0.01)
    again = client.learn(late, method=method, discount=0.9, warm_start=both)
    assert again.utility("a") == pytest.approx(0.5, abs=0.01)
