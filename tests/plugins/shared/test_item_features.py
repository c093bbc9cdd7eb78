import numpy as np
import pytest
import scipy.sparse as sp

from shortlist_engine.api import NO_ROWS, Eligible, IndexSettings, Run
from shortlist_plugins.shared.encoding import unit_rows
from shortlist_plugins.shared.item_features import ItemFeatures


@pytest.mark.parametrize("exact", [False, True])
def test_thousands_of_added_and_changed_items_are_searched_and_not_all_scored(exact):
    random = np.random.default_rng(0)

    def rows(count):
        return unit_rows(sp.random_array((count, 200), density=0.03, format="csr", rng=random))

    first = rows(2000)
    state = ItemFeatures.fit(first, NO_ROWS, np.zeros(2000, np.float32), first[:9], IndexSettings(), Run())
    features, truth = ItemFeatures.of(state, exact), np.pad(first.toarray(), ((0, 4000), (0, 0)))
    for _ in range(20):
        items, written = random.choice(6000, 300, replace=False).astype(np.int32), rows(300)
        features, truth[items] = features.with_rows(items, written), written.toarray()

    assert (len(features.unlisted) > 1000) == exact
    for item in np.flatnonzero(truth.any(axis=1))[::200].astype(np.int32):
        found, scores = features.scores(item[None], np.ones(1, np.float32)).top(
            10, Eligible(np.ones(6000, bool))
        )
        assert len(set(found)) == 10
        assert scores == pytest.approx(np.sort(truth @ truth[item])[::-1][:10], abs=1e-5)
