"""Matrix factorisation of explicit ratings."""

from shortlist_plugins.generators.rating_mf.generator import RatingMF

__all__ = ["RatingMF"]
