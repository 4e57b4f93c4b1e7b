"""What each learner converges to, through the service."""

import numpy as np
import pytest

import mdpserve as ms
from tests.deployment import eventually
from tests.models import case, endless_learning, machine, workload

PASSIVE = ["direct_estimation", "passive_adp", "td"]
ACTIVE = ["q_learning", "active_adp", "sarsa", "expected_sarsa", "double_q_learning"]
GRADIENT = ["reinforce", "actor_critic"]
CASES = {"aima_4x3_4e": 1, "cliff_walking": 1, "frozenlake_4x4": 0.99, "mdptoolbox_forest": 0.9}


def share_lost(client, model, learned, **criterion):
    best = client.solve(model, **criterion).utilities
    earned = client.evaluate(model, learned, **criterion).utilities
    return np.abs(best - earned).mean() / np.abs(best).max()


@pytest.mark.parametrize("method", ["q_learning", "active_adp"])
@pytest.mark.parametrize(
    ("name", "discount"), [*CASES.items(), ("frozenlake_4x4", 1), ("aima_4x3_3e", 1)]
)
def test_active_learners_lose_under_one_percent(client, name, discount, method):
    model = case(name)
    learned = client.learn(model, method=method, discount=discount, seed=1)
    assert share_lost(client, model, learned, discount=discount) <= 0.01
    assert learned.visits.sum() == learned.learning.steps == 10**7
    assert (learned.basis, learned.termination) == ("sampled_model", "budget_spent")
    assert (learned.converged, learned.stopped_short, learned.error_bound) == (False, False, None)


@pytest.mark.parametrize("method", PASSIVE)
@pytest.mark.parametrize(("name", "discount"), CASES.items())
def test_passive_learners_come_within_two_percent(client, name, discount, method):
    model = case(name)
    best = client.solve(model, discount=discount)
    learned = client.learn(model, method=method, policy=best, discount=discount, seed=1)
    assert np.abs(learned.utilities - best.utilities).max() <= 0.02 * np.abs(best.utilities).max()
    assert (learned.policy == best.policy).all()


@pytest.mark.parametrize(
    "options", [{"method": m} for m in PASSIVE] + [{"method": "td", "trace_decay": 0.8}]
)
def test_a_stochastic_policy_with_terminal_rewards_and_costs(client, options):
    model = ms.Model.from_transitions(
        [
            ("a", "x", "b", 1, 1),
            ("a", "y", "end", 0.5, 3),
            ("a", "y", "a", 0.5, 0),
            ("b", "x", "a", 1, 0),
        ],
        state_rewards={"end": 7, "b": 2},
    )
    terms = {"policy": "uniform", "discount": 0.9, "minimize": True}
    learned = client.learn(model, steps=10**6, seed=1, **terms, **options)
    exact = client.evaluate(model, **terms)
    assert learned.utilities == pytest.approx(exact.utilities, rel=0.01)
    assert learned.q_table == pytest.approx(exact.q_table, rel=0.01)
    assert learned.probabilities("a") == {"x": 0.5, "y": 0.5}


@pytest.mark.parametrize("method", ACTIVE + GRADIENT)
@pytest.mark.parametrize("minimize", [False, True])
def test_every_active_learner_finds_the_optimum(client, method, minimize):
    terms, model = {"discount": 0.9, "minimize": minimize}, workload("garnet", 1e-4)[1]
    learned = client.learn(model, method=method, steps=3e6, seed=1, **terms)
    lost = share_lost(client, model, learned, **terms)
    assert lost <= 0.01
    best = client.solve(model, **terms).utilities
    assert learned.utilities == pytest.approx(best, rel=0.03)
    assert learned.learning.truth.mean_loss == pytest.approx(lost * np.abs(best).max(), abs=1e-5)
    assert learned.has("action_probabilities") == (method in GRADIENT)


@pytest.mark.parametrize("method", ["sarsa", "expected_sarsa"])
def test_the_sarsas_learn_what_their_exploring_policy_is_worth(client, method):
    learned = client.learn(machine(), method=method, epsilon=0.4, discount=0.9, steps=3e6, seed=1)
    exploring = {"good": "run", "worn": {"repair": 0.8, "run": 0.2}}
    worth = client.evaluate(machine(), exploring, discount=0.9)
    assert learned.q_table == pytest.approx(worth.q_table, rel=0.01)


@pytest.mark.parametrize("exploration", ["epsilon_greedy", "softmax", "optimistic"])
def test_each_way_to_explore(client, exploration):
    model = case("aima_4x3_4e")
    learned = client.learn(
        model, method="q_learning", exploration=exploration, discount=1, steps=2e6, seed=1
    )
    assert share_lost(client, model, learned, discount=1) <= 0.01


@pytest.mark.parametrize("method", ["q_learning", "active_adp"])
def test_optimism_opens_a_lock_that_chance_cannot(client, method):
    rows = [(s, s % 2, min(s + 1, 39), 1, float(s == 39)) for s in range(40)]
    lock = ms.Model.from_transitions(
        rows + [(s, 1 - s % 2, 0, 1, 1e-3) for s in range(40)], start=0
    )
    terms = {"method": method, "discount": 0.99, "steps": 2e6, "seed": 1}
    assert client.learn(lock, **terms).learning.truth.loss == pytest.approx(0, abs=1e-5)
    assert client.learn(lock, epsilon=0.3, **terms).learning.truth.loss > 60


def test_q_learning_takes_the_edge_and_sarsa_the_safe_path(client):
    def length_of_path(method):
        learned = client.learn(
            case("cliff_walking"), method=method, epsilon=0.1, discount=1, seed=1
        )
        return -client.evaluate(case("cliff_walking"), learned, discount=1).utility("r3c0")

    assert length_of_path("q_learning") == pytest.approx(13)
    assert 14.9 < length_of_path("sarsa") < 17.1


def test_adp_needs_fewer_trials_than_td_and_direct_estimation(client):
    model = case("aima_4x3_4e")
    best = client.solve(model, discount=1)

    def error_after_100_trials(method):
        terms = {"method": method, "policy": best, "discount": 1, "episodes": 100}
        runs = client.map(ms.Learn(model, seed=seed, **terms) for seed in range(30))
        return np.mean([run.learning.curve[-1].utility_error for run in runs])

    direct, adp, td = map(error_after_100_trials, PASSIVE)
    assert adp < min(direct, td)


@pytest.mark.parametrize("method", PASSIVE + ACTIVE + GRADIENT)
def test_the_cap_truncates_and_does_not_terminate(client, method):
    loop = ms.Model.from_transitions([("a", "stay", "a", 1, 1)])
    learned = client.learn(loop, method=method, discount=0.9, max_episode_steps=1, steps=1e5)
    assert learned.utility("a") == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize("method", ["q_learning", "double_q_learning", "active_adp"])
def test_at_discount_one_a_free_loop_is_left_only_if_that_pays(client, method):
    rows = [("s", "wait", "s", 1, 0), ("t", "wait", "t", 1, 0), ("t", "go", "end", 1, -1)]
    model = ms.Model.from_transitions(
        [*rows, ("s", "go", "end", 0.5, 2), ("s", "go", "end", 0.5, 0)]
    )
    learned = client.learn(model, method=method, discount=1, steps=1e6, seed=1)
    assert learned.policy_by_state() == {"s": "go", "t": "wait"}
    assert learned.learning.truth.max_loss == pytest.approx(0, abs=1e-9)


def test_at_discount_one_nothing_infinite_is_estimated(client):
    loop = ms.Model.from_transitions([("a", "stay", "a", 1, -1), ("a", "go", "end", 1, 0)])
    with pytest.raises(ms.NoSolution, match="never end from state 'a'"):
        client.learn(loop, method="td", policy={"a": "stay"}, discount=1)
    with pytest.raises(ms.NoSolution, match="unbounded"):
        client.learn(loop, method="q_learning", discount=1, minimize=True)


def test_a_seed_fixes_the_table_and_an_unset_one_is_reported(client):
    terms = {"method": "q_learning", "discount": 0.9, "steps": 1e5, "cache": False}
    first, second = client.learn(machine(), **terms), client.learn(machine(), **terms)
    assert first.q_table.tobytes() != second.q_table.tobytes()
    again = client.learn(machine(), seed=first.seed, **terms)
    assert again.q_table.tobytes() == first.q_table.tobytes()
    assert again.learning.curve == first.learning.curve


def test_budgets_in_episodes_and_in_time(client):
    assert client.learn(machine(), discount=0.9, episodes=7).learning.episodes == 7
    timed = client.learn(machine(), method="sarsa", discount=0.9, time_limit=0.2)
    assert (timed.termination, timed.stopped_short) == ("time_limit", False)


def test_the_learned_model_can_be_solved_again(client):
    learned = client.learn(case("aima_4x3_3e"), method="active_adp", discount=1, steps=1e5, seed=1)
    again = client.solve(ms.StoredModel(learned.learning.learned_model_id), discount=1)
    assert again.utilities == pytest.approx(learned.utilities, abs=1e-5)
    assert again.basis == "sampled_model"
    assert learned.learned_model.states == learned.states


@pytest.mark.parametrize("method", PASSIVE + ACTIVE + GRADIENT)
def test_a_warm_start_goes_on_from_where_it_was(client, method):
    terms = {"method": method, "discount": 0.9, "seed": 1}
    terms |= {"policy": "uniform"} if method in PASSIVE else {}
    first = client.learn(machine(), steps=1e6, **terms)
    second = client.learn(machine(), steps=200, warm_start=first, **terms)
    assert first.visits.sum() < second.visits.sum() <= first.visits.sum() + 200
    assert second.utilities == pytest.approx(first.utilities, rel=0.01)


def test_a_long_job_streams_its_curve_can_be_read_and_keeps_what_it_learned(client):
    job = client.submit(endless_learning())
    early = next(status.curve for status in job.watch() if len(status.curve) > 100)
    assert client.job(job.id).status().curve[: len(early)] == early
    eventually(lambda: job.status().solution_id)
    assert (job.peek().termination, job.peek().action("worn")) == ("in_progress", "repair")
    job.cancel()
    learned = job.result(timeout=10)
    assert (learned.termination, learned.action("worn")) == ("cancelled", "repair")
    assert learned.learning.truth.loss == pytest.approx(0, abs=1e-5)
    assert learned.learning.curve[: len(early)] == early
    assert (
        client.learn(
            machine(), method="q_learning", discount=0.9, steps=1, warm_start=job
        ).visits.sum()
        == learned.visits.sum() + 1
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "q_learning", "trace_decay": 0.5}, "q_learning cannot use trace_decay"),
        ({"method": "sarsa", "policy": "uniform"}, "sarsa cannot use policy"),
        ({"method": "active_adp", "step_size": 0.1}, "active_adp cannot use step_size"),
        ({"exploration": "softmax", "epsilon": 0.1}, "cannot use epsilon"),
        ({"method": "fitted_model"}, "needs a log"),
        ({"method": "td"}, "does not say what to do in state 'worn'"),
        ({"horizon": 3}, "no `horizon`"),
        ({"steps": 0}, "steps must be"),
        ({"epsilon": float("nan")}, "epsilon must be"),
        ({"warm_start": {"good": 1.5}}, "a solution or a job"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(client, options, words):
    with pytest.raises(ms.InvalidInput, match=words):
        client.learn(machine(), discount=0.9, **options)


def gambler_who_may_wait(goal):
    stakes = [(s, stake) for s in range(1, goal) for stake in range(min(s, goal - s) + 1)]
    wins = [(s, stake, s + stake, 0.4, float(s + stake == goal)) for s, stake in stakes]
    return ms.Model.from_transitions(wins + [(s, stake, s - stake, 0.6, 0) for s, stake in stakes])


@pytest.mark.parametrize("method", ["q_learning", "sarsa", "expected_sarsa", "double_q_learning"])
@pytest.mark.parametrize("goal", [4, 30])
def test_at_discount_one_a_free_loop_does_not_keep_a_lucky_estimate(client, method, goal):
    model = gambler_who_may_wait(goal)
    learned = client.learn(model, method=method, discount=1, seed=1)
    assert learned.utilities == pytest.approx(client.solve(model, discount=1).utilities, abs=0.03)
    assert share_lost(client, model, learned, discount=1) <= 0.01


@pytest.mark.parametrize("method", PASSIVE)
@pytest.mark.parametrize("change", ["policy", "discount", "model"])
def test_a_warm_start_on_another_question_does_not_blend_the_answers(client, method, change):
    def loop(staying):
        return ms.Model.from_transitions(
            [
                ("a", "x", "a", staying, 1),
                ("a", "x", "end", 1 - staying, 1),
                ("a", "y", "end", 1, 2),
            ]
        )

    def learn(model, **terms):
        return client.learn(model, method=method, steps=3e5, seed=1, **terms)

    wanted = {"model": loop(0.8), "policy": {"a": "x"}, "discount": 1}
    other = {"model": loop(0.1), "policy": {"a": "y"}, "discount": 0.5}
    first = learn(**wanted | {change: other[change]})
    assert learn(**wanted, warm_start=first).utility("a") == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize("method", GRADIENT)
def test_a_policy_learner_gives_probabilities_even_when_certain(client, method):
    loop = ms.Model.from_transitions([("a", "stay", "a", 1, 1)])
    assert client.learn(loop, method=method, discount=0.5, steps=9).action_probabilities == [1]
