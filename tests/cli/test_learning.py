"""`learn` and `simulate`, and their views."""

from pathlib import Path

import pytest

import mdpserve as ms
from mdpserve.cli.progress import describe
from mdpserve.views.plots import plot_learning
from tests.models import endless_learning, machine

SHOP = "shop.csv", "--discount=0.9"


def test_learning_from_a_model(cli):
    words = "learn", *SHOP, "--method=q-learning", "--steps=1e5", "--seed=3"
    answer = cli.json(*words, "--plot=curve.png")
    assert (answer["policy"], answer["seed"]) == ({"low": "order", "high": "wait"}, 3)
    assert answer["learning"]["curve"][-1]["steps"] == 100_000
    assert Path("curve.png").stat().st_size > 10_000
    assert "100,000 steps" in cli(*words).stdout


def test_from_a_simulated_log_to_a_judged_policy(cli):
    words = "simulate", *SHOP, "--policy=uniform", "--seed=1"
    assert "95% interval" in cli(*words, "--max-episode-steps=20", "--save-log=log.csv").stdout
    assert cli.json(*words)["simulation"]["episodes"] == 1000
    assert cli(*words, "--format=csv").stdout.startswith("episodes,steps,mean_return,")
    assert "no policy" in cli.error(*words, "--plot=a.png")

    learned = cli("learn", "log.csv", "--discount=0.9", "--save-model=fitted.npz").stdout
    assert "Gain over the logged behaviour" in learned
    assert cli.json("solve", "fitted.npz", "--discount=0.9")["policy"]["low"] == "order"
    judged = cli.json("evaluate", "log.csv", "--discount=0.9", "--policy=low=wait,high=wait")
    assert judged["learning"]["gain"]["high"] < 0
    assert "must act" in cli.error("learn", "log.csv", "--discount=0.9", "--method=sarsa")


def test_progress_shows_the_curve(client):
    job = client.submit(endless_learning())
    status = next(status for status in job.watch() if len(status.curve) > 50)
    job.cancel()
    assert "mean return" in describe(status)
    assert "█" in describe(status)


def test_curves_are_compared_under_their_names(client):
    terms = {"policy": "uniform", "discount": 0.9, "steps": 1000}
    runs = {m: client.learn(machine(), method=m, **terms) for m in ("td", "passive_adp")}
    legend = plot_learning(runs).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == list(runs)
    with pytest.raises(ms.InvalidInput, match="no learning curve"):
        plot_learning({"plan": client.solve(machine(), discount=0.9)})
