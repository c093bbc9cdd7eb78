import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, import_attributes


@pytest.fixture
def feed(store, saved):
    """Imports items, and gives the ids of those that are hidden afterwards."""

    def run(text, **options):
        import_attributes(store, "item", saved(text), ImportOptions(**options))
        return "".join(
            id_ for id_, item in sorted(store.get("item", "abcdefgh").items()) if item.get("hidden")
        )

    return run


def test_a_feed_that_does_not_mention_hidden_leaves_it(store, feed):
    feed("item,price\na,1\nb,1\n")
    store.patch("item", [("a", {"hidden": True})])
    assert feed("item,price\na,2\nb,2\n") == "a"
    assert feed("item,hidden\na,\nb,yes\n") == "b"


@pytest.mark.parametrize("patch", [False, True])
def test_stock_hides_an_item_and_shows_it_again_unless_it_was_hidden_by_hand(store, feed, patch):
    assert feed("id,availability\na,in stock\nb,out of stock\n", patch=patch) == "b"
    store.patch("item", [("a", {"hidden": True})])
    assert feed("id,availability\na,out_of_stock\nb,in_stock\n", patch=patch) == "a"
    assert feed("id,availability\na,in_stock\nb,in_stock\n", patch=patch) == "a"


def listing(ids):
    return "item,price\n" + "".join(f"{id_},1\n" for id_ in ids)


def test_a_complete_feed_hides_what_it_lacks_until_that_comes_back(feed):
    feed(listing("abcdefgh"))
    assert feed(listing("abcdefg"), complete=True) == "h"
    assert feed(listing("bcdefgh"), complete=True) == "a"
    assert feed("item,availability\na,sold out\n") == "a"
    assert feed("item,availability\na,in stock\n") == ""


@pytest.mark.parametrize(
    "text", ["", listing(""), listing("ab"), listing("abcdefgh")[:-3], "[]", "<rss><item>"]
)
def test_a_complete_feed_that_is_empty_or_cut_short_is_refused(feed, text):
    feed(listing("abcdefgh"))
    with pytest.raises(InvalidInput):
        feed(text, complete=True)
    assert feed(listing("a")) == ""


def test_order_lines_give_each_items_usual_title_and_price(store, feed):
    store.upsert("item", [("a", {"colour": "red"})])
    feed(
        "InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID,Country,Category\n"
        "1,a,Mug,1,2.5,7,UK,Kitchen\n2,a,Mug,6,2.5,8,UK,Kitchen\n3,a,Mug,48,2.1,9,FR,Kitchen\n"
        + "4,a,damaged,-3,0,,UK,\n" * 3
        + "5,b,,1,4,7,UK,\n6,b,Tea,1,4,7,UK,\n"
    )
    assert store.get("item", "ab") == {
        "a": {"title": "Mug", "price": 2.5, "Category": "Kitchen", "colour": "red"},
        "b": {"title": "Tea", "price": 4},
    }


def test_online_retails_catalogue_is_drawn_from_its_orders(store, real_data):
    assert import_attributes(store, "item", real_data / "online-retail/online_retail.csv.gz").stored == 4070
    assert store.get("item", ["85123A"]) == {
        "85123A": {"title": "WHITE HANGING HEART T-LIGHT HOLDER", "price": 2.95}
    }
