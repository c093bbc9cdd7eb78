import pytest

from shortlist import InvalidArgument

ROWS = [{"k": 4}, {"by": "category", "rows": 3, "k": 6}, {"pipeline": "home", "k": 8}, {"pipeline": "fast"}]


@pytest.mark.parametrize("user", ["shopper-3", "shopper-40", "nobody"])
def test_a_page_fills_every_row_with_no_item_twice(shop_client, user):
    page = shop_client.page(user, ROWS, attributes=["category"])
    assert [(slate.row, len(slate)) for slate in page] == [(0, 4), (1, 6), (1, 6), (1, 6), (2, 8), (3, 10)]
    ids = [id for slate in page for id in slate.ids]
    assert len(set(ids)) == len(ids)
    assert len({slate.recommendation_id for slate in page}) == len(page)
    assert len({slate.value for slate in page[1:4]}) == 3 and page[0].value is None
    for slate in page[1:4]:
        assert slate.by == "category" and {item.attributes["category"] for item in slate} == {slate.value}


def test_a_row_is_what_rank_gives_without_the_rows_above(shop_client):
    first, second, third = shop_client.page("shopper-3", [{"k": 4}, {"k": 5}, {"pipeline": "fast"}])
    assert first.ids + second.ids == shop_client.rank("shopper-3", k=9).ids
    assert third.ids == shop_client.rank("shopper-3", pipeline="fast", exclude=first.ids + second.ids).ids


def test_the_first_category_is_one_that_the_user_likes(shop_client, shop):
    users = [f"shopper-{number}" for number in range(1, 31)]
    firsts = [shop_client.page(user, [{"by": "category", "rows": 1}])[0].value for user in users]
    assert sum(first in shop.user_tastes[user] for user, first in zip(users, firsts, strict=True)) >= 28


def test_rows_go_by_lists_and_numbers_and_stop_when_the_values_run_out(shop_client):
    assert len(shop_client.page("shopper-3", [{"by": "category", "rows": 12, "k": 2}])) == 10
    for name in ("tags", "price"):
        for slate in shop_client.page("shopper-3", [{"by": name, "k": 2}], attributes=[name]):
            values = [item.attributes[name] for item in slate]
            assert values and all(slate.value in (each if name == "tags" else [each]) for each in values)


def test_the_filters_of_the_page_and_the_row_both_hold(shop_client):
    rows = [{"filter": {"category": "music"}, "k": 50}, {"text": "tripod"}, {"text": "xylophone"}]
    music, tripods, none = shop_client.page("shopper-3", rows, filter={"price": {"lt": 20}}, attributes=["*"])
    assert music and all(i.attributes["category"] == "music" and i.attributes["price"] < 20 for i in music)
    assert (tripods.ids, none.ids, none.matches) == ([], [], 0) and none.warnings and not music.warnings


def test_a_row_may_be_about_an_item_of_its_own(shop_client, shop):
    cause, _ = shop.pairs[1]
    row = {"pipeline": "similar_items", "history": [cause, "no-such-item"]}
    about, usual = shop_client.page("shopper-3", [row, {}])
    assert about.ids == shop_client.rank("shopper-3", **row).ids
    assert (about.unknown_items, usual.unknown_items) == (["no-such-item"], [])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "at least one row"),
        ([{}, {"by": "colour"}], "row 2: unknown attribute in `by`: 'colour'; valid: brand"),
        ([{"by": "category", "rows": 51}], "limit of 50"),
        ([{}] * 51, "limit of 50"),
        ([{"k": 6000}] * 2, "limit of 10,000"),
        ([{"rows": 2}], "give `by`"),
        ([{"pipeline": "nope"}], "row 1: unknown pipeline"),
        ([{"pipline": "fast"}], "unknown argument 'pipline'"),
        (["fast"], "each row must be a dict"),
    ],
)
def test_a_wrong_page_is_refused_with_its_cause(shop_client, rows, cause):
    with pytest.raises(InvalidArgument, match=cause):
        shop_client.page("shopper-3", rows)
