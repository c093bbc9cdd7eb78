"""Learning to rank with a hinge loss."""

from shortlist_plugins.rankers.hinge.ranker import Hinge

__all__ = ["Hinge"]
