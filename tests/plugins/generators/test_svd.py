import numpy as np

from shortlist_engine.api import Run
from shortlist_engine.testing import World, dataset
from shortlist_plugins.generators.svd import SVD


def test_scores_are_the_rows_of_the_best_approximation_of_that_rank_and_split_by_history():
    data, config = dataset(World.planted().events), SVD.Config(factors=6, iterations=10)
    model, items = SVD(SVD.fit(data, config, Run()), config), np.arange(data.n_items, dtype=np.int32)
    axes = np.linalg.svd(data.likes.toarray())[2][:6]
    for query in map(data.query, range(6)):
        scores = model.score(query, SVD.Params())
        assert np.allclose(scores.at(items), query.weights @ axes.T[query.items] @ axes, atol=1e-3)
        assert np.allclose(
            model.explain(query, scores, items, SVD.Params()).sum(axis=1), scores.at(items), atol=1e-5
        )


def test_factors_past_the_rank_are_dropped():
    state = SVD.fit(dataset("u1:A u1:B u2:A u2:B u3:C u3:D"), SVD.Config(factors=50), Run())
    assert state["index"].vectors.shape == (4, 2)
