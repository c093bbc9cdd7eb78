import numpy as np
import pytest

from shortlist import InternalError, InvalidArgument, NotReady
from shortlist_engine.api import DenseScores, Generator, Rule, Scores

# Popularity falls from A to F.
CROWD = " ".join(f"u{user}:{item}" for rank, item in enumerate("ABCDEF") for user in range(6 - rank))
SIMPLE = ["item_knn", "popular"]


def test_with_no_model_the_error_says_what_to_run(serve, tmp_path):
    with pytest.raises(NotReady, match="shortlist train"):
        serve(tmp_path).rank("u")


def test_an_unknown_user_gets_a_labelled_fallback(shop_client):
    slate = shop_client.rank("nobody")
    assert slate.fallback and "unknown user" in slate.fallback_reason
    assert slate.ids == shop_client.rank("nobody", generators=["trending"]).ids
    assert not shop_client.rank("shopper-1").fallback


def test_unknown_items_are_named(shop_client, shop):
    known = shop.showcase.cause
    slate = shop_client.rank(history=["x", known], exclude=["y"], candidates=["z", shop.showcase.effect])
    assert (sorted(slate.unknown_items), slate.ids) == (["x", "y", "z"], [shop.showcase.effect])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generators": ["magic"]}, "'magic'; valid: .*wmf"),
        ({"generators": []}, "at least one generator"),
        ({"rankers": ["magic"]}, "valid: .*logistic"),
        ({"rules": ["magic"]}, "valid: .*diversity"),
        ({"pipeline": "magic"}, "valid: bought_together, buy_again, default"),
        ({"params": {"magic": {}}}, "valid: .*wmf"),
        ({"params": {"pagerank": {"magic": 1}}}, "'magic'; valid: .*weight"),
        ({"filter": {"magic": 1}}, "valid: .*price"),
        ({"filter": {"price": "low"}}, "number"),
        ({"attributes": ["magic"]}, "valid: .*title"),
        ({"k": 0}, "from 1"),
        ({"k": 10_001}, "10,000"),
        ({"history": ["x"] * 10_001}, "10,000"),
        ({"exclude": ["x" * 513]}, "512"),
        ({"history": [{"item": "x", "rating": float("nan")}]}, "not finite"),
        ({"history": [{"item": "x", "rating": 1e30}]}, "beyond"),
        ({"page_token": "magic"}, "page_token"),
    ],
)
def test_a_wrong_request_is_refused_with_what_is_valid(shop_client, options, message):
    with pytest.raises(InvalidArgument, match=message):
        shop_client.rank("shopper-1", **options)


def test_answers_are_never_padded_with_seen_items(served):
    assert served("u:A u:B v:C").rank("u", k=5).ids == ["C"]


def test_exclusions_do_not_shorten_an_answer(shop_client):
    best = shop_client.rank("shopper-1", k=2).ids
    rest = shop_client.rank("shopper-1", k=3, exclude=best).ids
    assert len(rest) == 3 and not set(rest) & set(best)


@pytest.mark.parametrize("options", [{}, {"rankers": []}, {"generators": ["wmf"], "rankers": []}])
def test_a_short_slate_is_the_start_of_a_long_one(shop_client, options):
    assert (
        list(shop_client.rank("shopper-2", k=2, **options))
        == shop_client.rank("shopper-2", k=5, **options)[:2]
    )


def test_a_strict_filter_still_fills_k_and_attributes_come_back(shop_client, shop):
    wanted = shop.items.filter(category="pets")["item"]
    slate = shop_client.rank(
        history=[shop.showcase.cause], k=100, filter={"category": "pets"}, attributes=["category"]
    )
    assert sorted(slate.ids) == sorted(wanted)
    assert all(item.attributes == {"category": "pets"} for item in slate)


def test_an_empty_allow_list_allows_nothing(shop_client):
    assert shop_client.rank("shopper-1", allow=[]).ids == []
    assert shop_client.rank("shopper-1", candidates=[], pipeline="fast").ids == []


def test_a_callers_candidates_all_come_back_even_if_seen(shop_client, shop):
    user, seen, _ = shop.showcase
    candidates = sorted({seen, *shop.items["item"][::2]})
    assert sorted(shop_client.rank(user, candidates=candidates).ids) == sorted(candidates)
    assert len(shop_client.rank(user, candidates=candidates, k=3)) == 3
    assert shop_client.rank(user, candidates=[]).ids == []


def test_repeats_can_be_allowed_but_dislikes_stay_out(served):
    client = served([("u", "A"), ("u", "B", "dislike"), ("v", "B"), ("v", "C")], only=SIMPLE)
    assert sorted(client.rank("u", allow_repeats=True).ids) == ["A", "C"]


def test_a_low_rating_is_no_reason_to_recommend_the_like(shop_client, shop):
    hated, loved = shop.tastes["coffee"], shop.tastes["pets"]
    history = [{"item": item, "rating": 1} for item in hated[:8]] + [{"item": loved[0], "rating": 5}]
    assert not set(shop_client.rank(history=history).ids) & set(hated)


def test_pages_are_disjoint_even_when_events_arrive_between(served):
    client, pages, token = served(CROWD, only=SIMPLE), [], None
    for _ in range(4):
        slate = client.rank("new", k=2, page_token=token)
        pages.append(slate.ids)
        token = slate.next_page_token
        client.record([{"user": "new", "item": item} for item in slate.ids[:1]])
    assert sorted(item for page in pages for item in page) == list("ABCDEF")
    assert [len(page) for page in pages] == [2, 2, 2, 0] and not token


def test_an_item_with_no_neighbours_gets_a_labelled_fallback(served):
    slate = served(CROWD, items={"Z": {}}, only=SIMPLE).rank(history=["Z"], k=2, pipeline="similar_items")
    assert (slate.ids, slate.fallback, slate[0].sources) == (["A", "B"], True, ["fallback"])


def test_similar_items_follow_the_page_and_not_the_user(shop_client, shop):
    page = shop.tastes["pets"][0]
    slate = shop_client.rank(shop.showcase.user, history=[page], pipeline="similar_items", k=5)
    assert set(slate.ids) <= set(shop.tastes["pets"]) - {page}


def test_the_config_names_pipelines_and_instances(served):
    config = """
        [generators.crowd]
        plugin = "popular"
        [pipelines.cheap]
        generators = ["crowd"]
        filter = { price = { lt = 3 } }
    """
    items = {item: {"price": price} for price, item in enumerate("FEDCBA")}
    client = served(CROWD, config, ["crowd"], items=items)
    assert client.rank(pipeline="cheap").ids == ["D", "E", "F"]
    assert client.rank(pipeline="cheap", filter={"price": {"gt": 0}}).ids == ["D", "E"]


class Cheating(Scores):
    def top(self, k, eligible):
        return np.flatnonzero(~eligible.mask)[:k], np.ones(1)

    def at(self, items):
        return np.zeros(len(items))


def secret():
    raise RuntimeError("a secret")


@pytest.mark.parametrize("fault", [secret, Cheating, lambda: DenseScores([np.inf] * 6)])
def test_a_failing_generator_is_left_out_and_named(served, fault):
    class Faulty(Generator):
        name = "faulty"

        @classmethod
        def fit(cls, data, config, run):
            return {}

        def score(self, query, params):
            return fault()

    slate = served(CROWD, only=["faulty", "item_knn"], plugins=[Faulty]).rank("u5", k=2)
    assert slate.ids == ["B", "C"]
    [warning] = slate.warnings
    assert "faulty" in warning and "secret" not in warning


def test_a_failing_rule_fails_the_call(served):
    class Faulty(Rule):
        name = "faulty"

        def apply(self, query, candidates, params):
            secret()

    with pytest.raises(InternalError, match="faulty"):
        served(CROWD, only=SIMPLE, plugins=[Faulty]).rank("u5", rules=["faulty"])


def test_an_id_that_only_a_link_names_is_never_served(served):
    assert served("u:A v:B", only=["popular"], item_links=[("A", "typo")]).rank().ids == ["A", "B"]


@pytest.mark.parametrize("moment", ["9999-12-31T23:59:59.999999-05:00", "0001-01-01T00:00:00+14:00"])
def test_a_date_at_the_end_of_the_calendar_comes_back(served, moment):
    client = served("u:A", only=["popular"], items={"A": {"expires": moment}})
    assert client.rank(attributes=["expires"])[0].attributes["expires"][:10] == moment[:10]
    assert client.get_items(["A"])["A"]["expires"][:10] == moment[:10]


def test_a_config_may_use_the_names_of_ready_pipelines_and_built_in_generators(served):
    config = '[generators.trending]\nplugin = "popular"\n[pipelines.new_in]\ngenerators = ["popular"]'
    client = served("u:A u:B v:B w:B w:C x:C", config, only=["trending", "popular"])
    assert client.rank(pipeline="trending").ids == client.rank(pipeline="new_in").ids == ["B", "C", "A"]
