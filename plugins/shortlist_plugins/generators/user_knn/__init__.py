"""User-based nearest neighbours."""

from shortlist_plugins.generators.user_knn.generator import UserKnn

__all__ = ["UserKnn"]
