import pytest

from shortlist import InvalidArgument


def test_only_matches_are_served_and_counted(shop_client, shop):
    slate = shop_client.rank("shopper-3", text="palette kni", k=50)
    assert sorted(slate.ids) == ["atelier-palette-knife", "palette-palette-knife", "pigment-palette-knife"]
    assert (slate.matches, slate.fallback, slate.warnings) == (3, False, [])
    assert all("search" in item.sources and not item.filler for item in slate)
    assert set(shop_client.generate(text="palette kni").ids) == set(slate.ids)


def test_a_title_beats_a_tag_whatever_the_taste(shop_client):
    slate = shop_client.rank(history=["crema-espresso-machine"], text="coffee", k=30)
    assert all("coffee-beans" in id for id in slate.ids[:3]) and slate.matches == 30
    assert [item.score for item in slate] == sorted((item.score for item in slate), reverse=True)


def test_a_search_keeps_to_the_attributes_that_it_is_given(shop_client):
    assert shop_client.rank(text="coffee", search_in=["title", "no such"]).matches == 3
    assert shop_client.page(None, [{"text": "coffee"}], search_in=[])[0].matches == 0


def test_taste_orders_equal_matches(shop_client, shop):
    for taste in ("camping", "music"):
        slate = shop_client.rank(history=shop.tastes[taste][3:9], text="budget", k=3)
        assert set(slate.ids) <= set(shop.tastes[taste])


def test_a_search_finds_what_the_user_has_bought_unless_told_not_to(shop_client, shop):
    user, cause, _ = shop.showcase
    text = cause.replace("-", " ")
    assert shop_client.rank(user, text=text).ids == [cause]
    assert shop_client.rank(user, text=text, allow_repeats=False).ids == []


def test_a_search_of_past_purchases_gives_no_others(shop_client, shop):
    user, cause, _ = shop.showcase
    slate = shop_client.rank(user, text=cause.partition("-")[2], pipeline="buy_again")
    assert (slate.ids, slate.matches) == ([cause], 1)


def test_filters_and_pages_hold_in_a_search(shop_client, shop):
    options = {"text": "everyday", "filter": {"price": {"lt": 20}}, "k": 25}
    first = shop_client.rank("shopper-3", **options)
    second = shop_client.rank("shopper-3", page_token=first.next_page_token, **options)
    cheap = [r["item"] for r in shop.items.to_dicts() if "everyday" in r["tags"] and r["price"] < 20]
    assert sorted(first.ids + second.ids) == sorted(cheap) and first.matches == second.matches == len(cheap)


def test_explain_adds_up_and_says_what_does_not_match(shop_client):
    slate = shop_client.rank("shopper-3", text="coffee")
    served, other = shop_client.explain("shopper-3", [slate.ids[0], "lumen-tripod"], text="coffee")
    assert served.baseline + sum(p.value for p in served.contributions) == pytest.approx(
        slate[0].score, abs=1e-3
    )
    assert (served.sentence, served.contributions[0].name) == ("Matches your search.", "relevance")
    assert (other.absence, other.absent_reason) == ("filtered", "does not match the text")


def test_no_match_is_an_empty_answer_with_a_warning(shop_client):
    for text in ("xylophone", "*"):
        slate = shop_client.rank("shopper-3", text=text)
        assert (slate.ids, slate.matches, slate.warnings) == ([], 0, ["no eligible item matches the text"])


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), (" \n", "empty"), ("a " * 300, "limit")])
def test_a_blank_or_endless_text_is_refused(shop_client, text, cause):
    with pytest.raises(InvalidArgument, match=cause):
        shop_client.rank(text=text)


def test_writes_count_in_the_next_search(serve, shop_copy):
    client = serve(shop_copy)
    assert client.rank(text="xylophone").ids == []
    client.upsert_items([{"item": "sku-1", "title": "Oak Xylophone", "finish": "waxed"}])
    assert client.rank(text="xylophone waxed").ids == client.rank(text="sku-1").ids == ["sku-1"]
    client.patch_items(
        [{"item": "lumen-tripod", "title": "Stand"}, {"item": "aperture-tripod", "hidden": True}]
    )
    assert client.rank(text="tripod").ids == ["viewfinder-tripod"]


def test_a_catalogue_with_no_events_is_searched_and_fills_a_page(served):
    client = served(
        [], items={f"{colour}{n}": {"colour": colour} for colour in ("red", "blue") for n in range(2)}
    )
    assert client.rank("anyone", text="blue").ids == ["blue0", "blue1"]
    rows = [
        {"pipeline": "similar_items", "history": ["red0"], "k": 1},
        {"pipeline": "new_in", "k": 1},
        {"by": "colour"},
    ]
    similar, new, *by_colour = client.page("anyone", rows)
    assert similar.ids == ["red1"] and len(new) == 1 and sum(map(len, by_colour)) == 2
    assert client.explain(history=["red0"], k=1)[0].sentence == "Because it is like red0."
    assert client.audience("red0").ids == []
