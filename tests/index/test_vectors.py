import pickle
import resource
import signal
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import Eligible, IndexSettings, Run, VectorIndex

ITEMS, SIZE = 4000, 24
METHODS = ["exact", "scan", "graph"]


def planted(count, seed):
    """Around 40 directions, with a long tail of lengths."""
    centres, random = np.random.default_rng(0).normal(size=(40, SIZE)), np.random.default_rng(seed)
    vectors = centres[random.integers(0, 40, count)] + 0.7 * random.normal(size=(count, SIZE))
    return (vectors * random.lognormal(0, 0.6, (count, 1))).astype(np.float32)


VECTORS = planted(ITEMS, seed=1)
VECTORS[::50] = 0
SAMPLE, FRESH = planted(100, seed=2), planted(100, seed=3)
EVERYTHING = Eligible(np.ones(ITEMS, bool))


def build(method, vectors=VECTORS, sample=SAMPLE, run=None, **rest):
    return VectorIndex.build(vectors, sample, IndexSettings(method=method, **rest), run or Run(threads=2))


@pytest.fixture(scope="module", params=METHODS)
def index(request):
    built = build(request.param)
    assert built.method == request.param
    return built


def brute_force(query, k, mask, vectors=VECTORS):
    rows = np.flatnonzero(mask & vectors.any(axis=1))
    return rows[np.argsort(-(vectors[rows] @ query), kind="stable")[:k]]


def recall(index, k, eligible):
    found = [index.scores(query).top(k, eligible)[0] for query in FRESH]
    return np.mean(list(map(np.isin, [brute_force(query, k, eligible.mask) for query in FRESH], found)))


def answers(index):
    return [index.scores(query).top(30, EVERYTHING)[0].tolist() for query in FRESH]


FILTERS = {
    "all": EVERYTHING.mask,
    "half": np.arange(ITEMS) % 2 == 1,
    "a tenth": np.arange(ITEMS) % 10 == 3,
    "a hundredth": np.arange(ITEMS) % 100 == 7,
    "one side": VECTORS[:, 0] > 1,
    "the long tail": np.linalg.norm(VECTORS, axis=1) < 5,
}


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("k", [10, 100])
def test_recall_holds_on_fresh_queries_under_any_filter(index, name, k):
    assert recall(index, k, Eligible(FILTERS[name])) >= (0.9999 if index.method == "exact" else 0.95)


@given(st.integers(0, 5000), st.sampled_from([0, 0.001, 0.02, 0.2, 0.6, 1]), st.integers(0, 99))
@settings(max_examples=60)
def test_top_gives_as_many_distinct_eligible_items_as_can_be_had_with_exact_scores(index, k, share, seed):
    mask = np.random.default_rng(seed).random(ITEMS) < share
    eligible = Eligible(mask).without(np.arange(seed, ITEMS, 97, dtype=np.int32))
    scores = index.scores(FRESH[seed])
    items, values = scores.top(k, eligible)
    possible = eligible.mask & VECTORS.any(axis=1)
    assert len(set(items)) == len(items) == min(k, possible.sum()) and possible[items].all()
    assert (np.diff(values) <= 0).all() and (values == scores.at(items)).all()
    assert np.allclose(values, VECTORS[items] @ FRESH[seed], atol=1e-3)


def test_a_strict_filter_in_a_large_catalogue_keeps_each_requests_own_exclusions():
    vectors = planted(20_000, seed=4)
    index, passing = build("scan", vectors), Eligible(np.arange(len(vectors)) % 40 == 0)
    for query in FRESH[:20]:
        best = brute_force(query, 6, passing.mask, vectors).astype(np.int32)
        assert index.scores(query).top(3, passing.without(best[:3]))[0].tolist() == best[3:].tolist()
        assert index.scores(query).top(3, passing)[0].tolist() == best[:3].tolist()


def test_a_higher_target_gives_a_higher_recall():
    loose, strict = (recall(build("scan", recall=target), 10, EVERYTHING) for target in (0.5, 0.995))
    assert loose < strict >= 0.995


def test_answers_survive_a_restart_and_a_trip_to_another_process(index, tmp_path):
    index.save(tmp_path / "index")
    loaded = VectorIndex.load(tmp_path / "index")
    assert loaded.method == index.method
    assert answers(index) == answers(loaded) == answers(pickle.loads(pickle.dumps(loaded)))


def test_the_same_seed_gives_the_same_answers_on_any_number_of_threads(index):
    assert answers(build(index.method, run=Run(threads=1))) == answers(index)


def test_an_item_that_is_added_changed_removed_and_added_again_appears_once_with_its_latest_vector(index):
    query, wider = FRESH[0], Eligible(np.ones(ITEMS + 5, bool))
    first, second, third = brute_force(query, 3, EVERYTHING.mask)
    changed = (
        index.with_vectors([ITEMS + 2, first], [50 * query, 40 * query])
        .with_vectors([ITEMS + 2, second], [0 * query, 0 * query])
        .with_vectors([ITEMS + 2, ITEMS + 2], [query, 30 * query])
    )
    items, values = changed.scores(query).top(100, wider)
    assert items[:3].tolist() == [first, ITEMS + 2, third] and len(set(items)) == 100 and second not in items
    assert np.allclose(values[:2], np.array([40, 30]) * (query @ query), rtol=1e-5)
    assert np.array_equal(changed.vectors[ITEMS:], [0 * query, 0 * query, 30 * query])
    assert index.scores(query).top(2, wider)[0].tolist() == [first, second]


def test_items_with_no_vector_score_zero(index):
    items = np.array([0, ITEMS, 10 * ITEMS], np.int32)
    assert not index.scores(FRESH[0]).at(items).any() and not index.take(items).any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("vectors", [np.zeros((5, SIZE)), np.ones((1, SIZE)), np.ones((600, SIZE))])
def test_degenerate_vectors_and_queries_still_fill_the_answer(method, vectors):
    index, eligible = build(method, vectors), Eligible(np.ones(len(vectors), bool))
    for query in (FRESH[0], np.zeros(SIZE)):
        assert len(index.scores(query).top(5, eligible)[0]) == min(5, vectors.any(axis=1).sum())


def test_auto_is_exact_on_a_small_catalogue_and_reports_its_recall_on_a_large_one():
    run = Run()
    assert build("auto").method == "exact"
    assert build("auto", planted(30_000, seed=5), run=run).method == "scan"
    assert float(run.notes["index"].split()[-1]) >= 0.95


@pytest.mark.parametrize(("least_items", "method"), [(ITEMS + 1, "scan"), (100, "graph")])
def test_auto_builds_a_graph_only_for_a_catalogue_so_large_that_it_pays(monkeypatch, least_items, method):
    for name, value in {
        "EXACT_NUMBERS": 0,
        "GRAPH_FROM": 0,
        "GRAPH_STEP": 1,
        "GRAPH_ITEMS": least_items,
    }.items():
        monkeypatch.setattr(f"shortlist_engine.index.vectors._{name}", value)
    run = Run()
    assert build("auto", run=run).method == method
    assert ("graph" in run.notes["index"]) == (method == "graph")


def test_an_unfiltered_search_reads_less_than_the_hardest_filter_would_have_it():
    index = build("scan")
    cells, cautious = index._cells, replace(index._cells, open_efforts=np.empty(0))
    reads = [
        sum(each.reads(query, 100, EVERYTHING, index._stored) for query in FRESH)
        for each in (cells, cautious)
    ]
    assert reads[0] < 0.9 * reads[1]


def test_a_trial_builds_no_graph():
    assert build("graph", run=Run(trial=True)).method == "scan"


def test_wrong_vectors_are_refused(index):
    for query in (np.ones(SIZE + 1), np.full(SIZE, np.nan)):
        with pytest.raises(ValueError, match="finite numbers"):
            index.scores(query)
    with pytest.raises(ValueError, match="finite numbers"):
        index.with_vectors([0], np.full((1, SIZE), np.inf))
    with pytest.raises(ValueError, match="one vector for each item"):
        index.with_vectors([0, 1], FRESH[:1])


def test_a_graph_that_is_cut_short_on_disk_is_an_error(tmp_path):
    index, limits = build("graph"), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (VECTORS.nbytes + 1000, limits[1]))
    try:
        with pytest.raises(OSError, match="not written in full"):
            index.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", FILTERS)
def test_many_searches_at_once_give_what_each_gives_alone(index, name):
    index = index.with_vectors([7, ITEMS, ITEMS + 1], np.vstack([FRESH[:2], np.zeros(SIZE)]))
    eligible = Eligible(np.append(FILTERS[name], [True, True, True]))
    before = eligible.mask.copy()
    barred = [index.scores(query).top(at % 5, eligible)[0] for at, query in enumerate(FRESH)]
    for query, rows, (items, scores) in zip(
        FRESH, barred, index.tops(FRESH, 20, eligible, barred), strict=True
    ):
        alone = index.scores(query).top(20, eligible.without(rows))
        assert items.tolist() == alone[0].tolist()
        assert scores == pytest.approx(alone[1], abs=1e-4)
    assert (eligible.mask == before).all()


@pytest.mark.parametrize("method", ["auto", "scan", "exact"])
def test_thousands_of_added_and_changed_vectors_are_searched_and_not_all_scored(method):
    index, vectors, random = build(method), np.pad(VECTORS, ((0, 6000), (0, 0))), np.random.default_rng(0)
    for batch in range(25):
        rows = random.choice(len(vectors), 500, replace=False)
        vectors[rows] = planted(500, seed=10 + batch) * (random.random((500, 1)) > 0.05)
        index = index.with_vectors(rows, vectors[rows])
    assert np.array_equal(index.take(np.arange(len(vectors), dtype=np.int32)), vectors)
    assert (len(index._unindexed) > 5500) == (method == "exact")
    for mask in (np.ones(len(vectors), bool), random.random(len(vectors)) < 0.2):
        found = [index.scores(query).top(20, Eligible(mask))[0] for query in FRESH]
        exact = [brute_force(query, 20, mask, vectors) for query in FRESH]
        assert all(len(set(each)) == 20 for each in found)
        assert np.mean(list(map(np.isin, exact, found))) >= (0.999 if method == "exact" else 0.95)
