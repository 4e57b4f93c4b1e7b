import csv
import io
import xml.etree.ElementTree as ElementTree
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import mdpserve as ms
from mdpserve.views.grids import find_grid
from mdpserve.views.numbers import aligned, rounded_up
from mdpserve.views.plots import plot_convergence
from mdpserve.views.terminal import grid_text
from tests.reference import model_file

HOSTILE = ["=1+1", "@cmd", "[red]x[/]", "\x1b[31mx", "\x9b2J", "$\\bad{$", "<script>x</script>"]
STEPS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}


@pytest.fixture(scope="module")
def hostile():
    return ms.Model.from_transitions((text, text, "end", 1, 1) for text in HOSTILE)


def test_labels_stay_text_in_the_terminal_and_csv(cli, hostile):
    hostile.save("m.json")
    solve = "solve", "m.json", "--discount=1"
    shown = cli(*solve, "--q", "--publish=cli/hostile").output
    shown += cli("policies", "query", "cli/hostile", *HOSTILE, "--q").output
    shown += cli(*solve, "--format=json").output
    assert "[red]x[/]" in shown
    assert all(c.isprintable() or c == "\n" for c in shown)
    assert list(cli.json(*solve)["policy"]) == HOSTILE

    for words in solve, ("policies", "query", "cli/hostile", *HOSTILE):
        cells = [
            c for row in csv.reader(io.StringIO(cli(*words, "--format=csv").stdout)) for c in row
        ]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    cli(*solve, "-o", "policy.csv")
    evaluated = cli.json("evaluate", "m.json", "--discount=1", "--policy=policy.csv")
    assert evaluated["policy"] == dict(zip(HOSTILE, HOSTILE, strict=True))


def test_labels_stay_text_in_a_notebook_and_a_plot(client, hostile):
    solution = client.solve(hostile, discount=1)
    page = ElementTree.fromstring(solution._repr_html_().replace("<br>", "<br/>"))
    assert "<script>x</script>" in [cell.text for cell in page.iter("td")]
    assert "tex2jax_ignore" in page.get("class")
    assert solution.plot()._repr_png_().startswith(b"\x89PNG")  # read as mathematics, it raises


@pytest.mark.parametrize(
    "name",
    [
        lambda x, y: (x, y),
        lambda x, y: (x, 2 - y),
        lambda x, y: (2 - y, x),
        lambda x, y: (y, x),
        lambda x, y: f"x{x}y{y}",
        lambda x, y: f"x{x}y{2 - y}",
        lambda x, y: f"r{2 - y}c{x}",
        lambda x, y: f"({2 - y}, {x})",
    ],
)
@pytest.mark.parametrize("goal", [(2, 2), (0, 1)])
def test_a_grid_is_drawn_the_way_that_its_actions_say(client, name, goal):
    squares = [(x, y) for y in (2, 1, 0) for x in range(3)]
    rows = [
        (name(x, y), action, name(*((x + dx, y + dy) if (x + dx, y + dy) in squares else (x, y))))
        for x, y in squares
        for action, (dx, dy) in STEPS.items()
        if (x, y) != goal
    ]
    solution = client.solve(ms.Model.from_transitions((*row, 1, -1) for row in rows), discount=0.9)
    drawn = [solution.states[state] for state in find_grid(solution).states.ravel()]
    assert drawn == [name(*square) for square in squares]


def test_the_cliff_has_its_start_at_the_bottom_left(client):
    solution = client.solve(ms.Model.read(model_file("cliff_walking")), discount=1)
    edge, bottom = (line.split()[1:] for line in grid_text(solution).splitlines()[3:5])
    assert (edge, bottom) == ([*"→" * 11, "↓"], ["↑", *"░" * 10, "■"])


def test_frames(client):
    solution = client.solve(ms.examples.gambler(4), discount=1)
    frame = solution.to_frame(library="pandas").set_index("state")
    assert frame.loc[2].tolist() == [2, pytest.approx(0.4)]
    assert frame["action"].isna().sum() == 2
    pairs = solution.to_frame(q=True)
    assert {r["action"]: r["q"] for r in pairs.filter(state=2).to_dicts()} == solution.q(2)
    assert pairs.filter(chosen=True)["state"].sort().to_list() == [1, 2, 3]
    assert pairs["state"].n_unique() == 5

    plan = client.solve(ms.examples.inventory(), horizon=3)
    for row in plan.to_frame(q=True).to_dicts():
        assert row["q"] == plan.q(row["state"], row["step"])[row["action"]]
        assert row["chosen"] == (row["action"] == plan.action(row["state"], row["step"]))


def test_a_heat_maps_arrows_point_the_policys_way(client):
    solution = client.solve(ms.examples.grid_world(), discount=1)
    (arrows,) = solution.plot(kind="utilities").axes[0].collections
    middles = arrows.XY + np.column_stack([arrows.U, arrows.V]) / 2
    drawn = {
        (round(column) + 1, 3 - round(row)): (np.sign(right), -np.sign(down))
        for (column, row), right, down in zip(middles, arrows.U, arrows.V, strict=True)
    }
    assert drawn == {state: STEPS[action] for state, action in solution.policy_by_state().items()}


@pytest.mark.parametrize(
    ("model", "criterion", "titles"),
    [
        (ms.examples.car_rental(8), {"discount": 0.9}, ["Utilities", "Policy"]),
        (ms.examples.gambler(), {"discount": 1}, ["Utilities and policy"]),
        (ms.examples.inventory(), {"average": True}, ["Utilities and policy"]),
    ],
)
def test_each_kind_of_model_gets_its_picture(client, model, criterion, titles, tmp_path):
    figure = client.solve(model, **criterion).plot(tmp_path / "p.svg", kind="utilities")
    assert [axes.get_title("left") for axes in figure.axes] == titles
    assert "<svg" in (tmp_path / "p.svg").read_text()


def test_convergence(cli, client):
    model = ms.examples.grid_world()
    solution = client.solve(model, discount=0.9, method="value_iteration")
    (line,) = solution.plot(kind="convergence").axes[0].lines
    assert line.get_ydata()[0] > 1e-3 > line.get_ydata()[-1]
    job = client.submit(ms.Solve(model, discount=0.8, cache=False))
    (line,) = plot_convergence(job.watch()).axes[0].lines
    assert line.get_xdata()[-1] == job.result().iterations
    cli("solve", "shop.csv", "--discount=0.9", "--plot=p.png")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_a_bound_is_never_rounded_down_nor_a_small_number_to_zero():
    for bound in 10 ** np.random.default_rng(1).uniform(-15, 9, 200):
        assert Decimal(str(bound)) <= Decimal(rounded_up(bound)) <= Decimal(1.1 * bound)
    assert aligned([1706.543, -0.0, 2e-9, -np.inf]) == ["1706.54", "0.00", "2e-09", "-inf"]
