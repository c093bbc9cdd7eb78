"""A neural network of two towers: one turns a history into a vector, and the other an item."""

from shortlist_plugins.generators.two_tower.generator import TwoTower

__all__ = ["TwoTower"]
