"""Weighted matrix factorisation of implicit feedback."""

from shortlist_plugins.generators.wmf.generator import WMF

__all__ = ["WMF"]
