import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import Candidates, Query, Run
from shortlist_engine.testing import dataset
from shortlist_plugins.rankers.pagerank import PageRank, PageRankConfig, PageRankParams, transitions

NAMES = [f"{number:03}" for number in range(200)]


def fitted(data, **given):
    config = PageRankConfig(**given)
    return PageRank(PageRank.fit(data, None, config, Run()), config)


@pytest.fixture(scope="module")
def web():
    """Weighted links, with dead ends, loops and items that nothing links to."""
    random = np.random.default_rng(0)
    ends = zip(
        random.integers(0, 150, 900).tolist(),
        (random.random(900) ** 2 * 190).astype(int).tolist(),
        strict=True,
    )
    links = [(a, b, float(random.integers(1, 9))) for a, b in dict.fromkeys(ends)]
    graph = nx.DiGraph()
    graph.add_nodes_from(range(200))
    graph.add_weighted_edges_from(links)
    item_links = [(NAMES[a], NAMES[b], weight) for a, b, weight in links]
    return graph, dataset("u:000 u:199", items={name: {} for name in NAMES}, item_links=item_links)


def converged(graph, **options):
    return np.array(list(nx.pagerank(graph, tol=1e-14, max_iter=10_000, **options).values()))


def boosts(ranker, scores, history=(), **params):
    query = Query(np.array(history, np.int32), np.ones(len(history), np.float32))
    scores = np.array(scores, np.float32)
    given = Candidates(np.arange(len(scores), dtype=np.int32), scores, None, None, 10)
    return ranker.rank(query, given, PageRankParams(**params)) - scores


@pytest.mark.parametrize("jump", [0.01, 0.15, 1.0])
def test_ranks_match_networkx(web, jump):
    graph, data = web
    assert np.abs(fitted(data, jump=jump).state["ranks"] - converged(graph, alpha=1 - jump)).sum() < 1e-6


def test_a_long_personalised_walk_matches_networkx_and_a_short_one_finds_the_same_items(web):
    graph, data = web
    query, items = (
        Query(np.array([3, 70, 160], np.int32), np.array([1, 2, 1], np.float32)),
        np.arange(200, dtype=np.int32),
    )
    exact = converged(graph, personalization={3: 1, 70: 2, 160: 1})
    long = fitted(data).visits(query, items, PageRankParams(steps=200, beam=200)).astype(float)
    assert np.abs(long / long.sum() - exact).sum() < 1e-6
    short = fitted(data).visits(query, items, PageRankParams())
    assert len({*np.argsort(-short)[:20]} & {*np.argsort(-exact)[:20]}) >= 16


def test_without_links_the_graph_is_each_users_moves_between_items():
    data = dataset("u:A u:B u:B u:A u:B v:C v:B w:A")
    assert transitions(data).toarray().tolist() == [[0, 2, 0], [1, 0, 0], [0, 1, 0]]
    assert fitted(data).state["ranks"].argmax() == 1


def test_with_neither_links_nor_moves_it_changes_nothing():
    data = dataset("u:A v:B w:C")
    assert PageRank.unfit(data, PageRankConfig()) is None
    assert not boosts(fitted(data), [3, 2, 1]).any()


@settings(max_examples=20)
@given(st.floats(1e-3, 1e3), st.floats(-5, 5), st.floats(0.1, 3))
def test_a_weight_means_the_same_on_any_scale(web, scale, shift, weight):
    scores = (np.linspace(0, 1, 200) + shift) * scale
    gains = boosts(fitted(web[1]), scores, weight=weight) / scores.std()
    assert (gains.min(), gains.max()) == pytest.approx((0, weight), abs=1e-3)
    assert gains.argmax() == fitted(web[1]).state["ranks"].argmax()


def test_the_personalised_form_follows_the_history_and_without_one_is_the_plain_form():
    ranker = fitted(dataset("u:A u:B v:C v:D w:E w:D"))
    plain, personal = boosts(ranker, [0] * 5), boosts(ranker, [0] * 5, [0], personalised=True)
    assert plain[3] > plain[1] and personal[1] > personal[3]
    assert boosts(ranker, [0] * 5, personalised=True).tolist() == plain.tolist()


def test_an_item_newer_than_the_training_gains_nothing():
    ranker = fitted(dataset("u:A u:B"))
    assert boosts(ranker, [1, 2, 3])[2] == 0
    assert boosts(ranker, [1, 2, 3, 4], [0, 2], personalised=True)[1] > 0


def test_a_request_sets_the_weight_and_the_explanation_names_the_boost(served):
    links = [("A", "C"), ("B", "C")]
    client = served("u:A v:A w:A u:B v:B u:C", only=["popular", "pagerank"], item_links=links)
    for weight, order in ((0, "ABC"), (5, "CAB")):
        asked = {"rankers": ["pagerank"], "params": {"pagerank": {"weight": weight}}}
        assert "".join(item.id for item in client.rank(**asked)) == order
    assert client.explain(items=["C"], **asked)[0].contributions[0].name == "pagerank"
