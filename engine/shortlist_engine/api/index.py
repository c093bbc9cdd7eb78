"""Nearest vectors by inner product."""

from shortlist_engine.settings import Settings


class IndexSettings(Settings):
    pass


class VectorIndex:
    pass
