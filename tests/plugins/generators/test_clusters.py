import numpy as np

from shortlist_engine.api import Query, Run
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.clusters import Clusters


def test_an_item_scores_its_clusters_weight_in_the_history_times_its_share_of_the_cluster():
    data = dataset("u1:A u1:B u2:A u2:B u2:C u3:A u4:X u4:Y u5:X u5:Y", items={"Z": {}})
    config, params = Clusters.Config(clusters=2), Clusters.Params()
    model, items = Clusters(Clusters.fit(data, config, Run()), config), np.arange(6, dtype=np.int32)
    query = Query(data.catalogue.ids.rows(["B", "C", "Y", "Z"]), np.array([1, 2, 0.5, 9], np.float32))
    scores = model.score(query, params)
    assert np.allclose(scores.at(items), [3 * 3 / 6, 3 * 2 / 6, 3 * 1 / 6, 0.5 / 2, 0.5 / 2, 0])
    assert np.allclose(model.explain(query, scores, items[:1], params), [[0.5, 1, 0, 0]])


def test_more_clusters_than_items_are_harmless():
    state = Clusters.fit(dataset("u1:A u1:B u2:C"), Clusters.Config(clusters=50), Run())
    a, b, c = state["cluster"][:3]
    assert a == b != c
