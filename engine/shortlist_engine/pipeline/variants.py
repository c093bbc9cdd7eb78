"""The last stage: the variants of one product take one place in a slate."""

import numpy as np

from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.rules import put_back


def collapse(outcome: Outcome) -> None:
    """Keep each product's first variant, or the one that a rule has fixed in place."""
    model, order = outcome.model, outcome.order
    if not (variants := model.indexes.variants(model.catalogue)):
        return
    products = variants.products[outcome.pool.items[order]]
    if outcome.fixed is None:
        outcome.order = order[np.sort(np.unique(products, return_index=True)[1])]
    else:
        fixed = outcome.fixed[order]
        preferred = np.argsort(~fixed, kind="stable").astype(np.int32)
        kept = np.sort(preferred[np.unique(products[preferred], return_index=True)[1]])
        outcome.order = order[put_back(kept, fixed)]
