"""Textbook models to start from. Each function's defaults give the published example."""

from mdpserve.examples.classics import car_rental, forest, gambler, inventory
from mdpserve.examples.grids import TEXTBOOK_MAP, grid_world

__all__ = ["TEXTBOOK_MAP", "car_rental", "forest", "gambler", "grid_world", "inventory"]
