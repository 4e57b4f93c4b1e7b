"""Small problems from the literature, with their sizes and prices as parameters."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from mdpserve.arrays import Floats
from mdpserve.model import Model
from mdpserve.validation.faults import invalid


def forest(
    ages: int = 3, *, fire: float = 0.1, wildlife_reward: float = 4, timber_reward: float = 2
) -> Model:
    """pymdptoolbox's forest: at each age, `wait` and risk a fire, or `cut`.

    The two rewards are paid in the oldest forest. Cutting a younger one pays 1, or 0 at age 0.
    """
    _at_least("ages", ages, 2)
    oldest = ages - 1
    rows: list[tuple[Any, ...]] = []
    for age in range(ages):
        waiting, cutting = (wildlife_reward, timber_reward) if age == oldest else (0, min(age, 1))
        rows += [
            (age, "wait", 0, fire, waiting),
            (age, "wait", min(age + 1, oldest), 1 - fire, waiting),
            (age, "cut", 0, 1, cutting),
        ]
    return Model.from_transitions(rows, terminal=[])


def inventory(
    capacity: int = 3,
    *,
    demand: Sequence[float] = (0.25, 0.5, 0.25),
    price: float = 8,
    order_cost: float = 4,
    unit_cost: float = 2,
    holding_cost: float = 1,
) -> Model:
    """Puterman's warehouse: the state is the stock, and the action how much to order.

    Orders arrive at once. `demand[n]` is the chance that n units are wanted; the excess is lost.
    """
    _at_least("capacity", capacity, 1)
    rows = []
    for stock in range(capacity + 1):
        for order in range(capacity - stock + 1):
            held = stock + order
            cost = order_cost * (order > 0) + unit_cost * order + holding_cost * held
            sales = [*demand[:held], sum(demand[held:])]
            rows += [(stock, order, held - n, p, price * n - cost) for n, p in enumerate(sales)]
    return Model.from_transitions(rows, terminal=[])


def gambler(goal: int = 100, *, heads: float = 0.4) -> Model:
    """Sutton and Barto's gambler: states are capital, actions stakes, and the goal pays 1."""
    _at_least("goal", goal, 2)
    rows = []
    for capital in range(1, goal):
        for stake in range(1, min(capital, goal - capital) + 1):
            rows += [
                (capital, stake, capital + stake, heads, capital + stake == goal),
                (capital, stake, capital - stake, 1 - heads, False),
            ]
    return Model.from_transitions(rows, terminal=[0, goal])


def car_rental(
    max_cars: int = 20,
    *,
    max_move: int = 5,
    requests: tuple[float, float] = (3, 4),
    returns: tuple[float, float] = (3, 2),
    rent: float = 10,
    move_cost: float = 2,
) -> Model:
    """Sutton and Barto's car rental: the state is the cars at each of two places.

    The action moves cars overnight from the first to the second, or back if negative. `requests`
    and `returns` are each place's Poisson means, and a reward is the day's expected income.
    """
    _at_least("max_cars", max_cars, 1)
    _at_least("max_move", max_move, 0)
    _at_least("each mean", min(*requests, *returns), 0)
    (first_ends, first_rentals), (second_ends, second_rentals) = (
        _one_day(max_cars, *means) for means in zip(requests, returns, strict=True)
    )
    states = list(product(range(max_cars + 1), repeat=2))
    moves = np.arange(-max_move, max_move + 1)
    first, second = np.array(states).T
    state, action = np.nonzero((moves <= first[:, None]) & (-moves <= second[:, None]))
    first = np.minimum(first[state] - moves[action], max_cars)
    second = np.minimum(second[state] + moves[action], max_cars)
    transitions = first_ends[first, :, None] * second_ends[second, None, :]
    income = rent * (first_rentals[first] + second_rentals[second])
    return Model.from_pairs(
        state,
        action,
        transitions.reshape(len(state), -1),
        income - move_cost * np.abs(moves[action]),
        states=states,
        actions=moves.tolist(),
        terminal=[],
    )


def _one_day(max_cars: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """For each morning's count of cars: the evening's distribution, and the expected rentals."""
    size = max_cars + 1
    renting, returning = np.zeros((size, size)), np.zeros((size, size))
    for cars in range(size):
        renting[cars, : cars + 1] = _capped_poisson(requests, cars)[::-1]
        returning[cars, cars:] = _capped_poisson(returns, max_cars - cars)
    return renting @ returning, np.arange(size) - renting @ np.arange(size)


def _capped_poisson(mean: float, cap: int) -> Floats:
    """The distribution of min(count, cap)."""
    chances: Floats = np.exp(-mean) * np.cumprod([1, *(mean / np.arange(1, cap + 1))])
    chances[cap] = max(0.0, 1 - chances[:cap].sum())
    return chances


def _at_least(name: str, value: float, least: int) -> None:
    if not value >= least:
        raise invalid(name, f"{name} must be at least {least}, not {value}")
