"""Complements: items that are bought together with an item or a cart."""

from shortlist_plugins.generators.complements.generator import Complements

__all__ = ["Complements"]
