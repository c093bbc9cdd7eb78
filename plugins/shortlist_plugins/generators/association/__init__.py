"""Association rules and item-to-item counts, from baskets or from the order of events."""

from shortlist_plugins.generators.association.generator import Association

__all__ = ["Association"]
