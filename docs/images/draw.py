"""Draws the pictures in this folder."""

from pathlib import Path

import mdpserve as ms
from mdpserve.views.plots import plot_learning

HERE = Path(__file__).parent
world = ms.examples.grid_world()

with ms.local() as client:
    client.solve(world, discount=0.99, method="value_iteration").plot(HERE / "grid-world.png")
    best = client.solve(world, discount=1)
    terms = {"policy": best, "discount": 1, "steps": 10**4, "seed": 1}
    methods = "passive_adp", "td", "direct_estimation"
    curves = {method: client.learn(world, method=method, **terms) for method in methods}
    plot_learning(curves, HERE / "learning-curves.png")
    client.solve(ms.examples.car_rental(), discount=0.9).plot(
        HERE / "car-rental.png", kind="utilities"
    )
