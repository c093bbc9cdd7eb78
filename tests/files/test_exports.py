"""Small files in the shapes of real exports. Their values are invented."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, import_attributes, read_events

EXPORTS = Path(__file__).with_name("exports")


def at(day, clock="00:00"):
    return (
        datetime.fromisoformat(f"{day if len(day) > 2 else '2024-03-' + day} {clock}Z")
        .astimezone(UTC)
        .timestamp()
    )


ORDERS = ("user item time", [("7", "mug", at("14", "09:30")), ("8", "tea", at("15"))])
SHEET = (
    "user item value time group",
    [("17850", "007", 2, 86460, "501"), ("17850", "café", 1.5, at("14", "09:30"), "501")],
)
GA4 = [("7", "mug", "view_item", 2, 5), ("7", "mug", "purchase", 2, 5), ("7", "tea", "purchase", 2, 5)]
EVENTS = {
    "woo_orders_item_number.csv": (
        "user item value group",
        [
            ("7", "mug", 2, "501"),
            ("7", "tea", 1, "501"),
            ("guest-502", "spoon", 1, "502"),
            ("guest-503", "kettle", 1, "503"),
        ],
    ),
    "woo_order_lookup.csv": (
        "user type value price time",
        [
            ("7", None, 2, 12, at("14", "09:30")),
            ("7", None, 1, 6.5, at("14", "09:30")),
            ("guest-502", None, 1, 6.5, at("15", "09:30")),
            ("guest-503", None, 1, 12, at("16", "09:30")),
            ("7", "return", -2, 12, at("18", "09:30")),
        ],
    ),
    "feedback_is_rating.tsv": ("type rating", [(None, 9), (None, 2), (None, 10)]),
    "event_is_flag.tsv": ("user item type", [("1", "5", None), ("2", "6", None)]),
    "segment_track.jsonl": (
        "user item type",
        [("7", "mug", "Product Viewed"), ("7", "mug", "Product Added")],
    ),
    "segment_order_completed.jsonl": (
        "user item value group event_id",
        [
            ("7", "mug", None, None, "m1"),
            ("7", "mug", 2, None, "m2"),
            ("7", "mug", 2, "501", "m3"),
            ("7", "tea", 1, "501", "m3:tea"),
            ("an-1", "tea", None, None, "m4"),
        ],
    ),
    "user_NA.csv": ("user", [("guest-1",), ("guest-1",), ("guest-2",), ("12",)]),
    "hm_transactions.csv": (
        "item time price",
        [("0600000001", at("2018-09-20"), 0.0508), ("0500000023", at("2018-09-21"), 0.0304)],
    ),
    "snowplow.csv": ("user item value group", [("7", "MUG", 2, "501"), ("7", "TEA", 1, "501")]),
    "hours.tsv": ("item value", [("5", 120), ("6", 0.2)]),
    "spark_backslash_quote.csv": ("item", [('Pie 9" Crust',), ("tea",)]),
    "comment_line.jsonl": ("user item", [("u1", "tent"), ("u2", "tent")]),
    "python_nan.jsonl": ("user value", [("u1", None), ("u2", 2)]),
    "ga4_events.jsonl": ("user item type value price", GA4),
    "ga4_events.parquet": ("user item type value price", GA4),
    "orders.xlsx": ORDERS,
    "orders.xls": SHEET,
    "orders.ods": SHEET,
    "orders.zip": ORDERS,
    "orders.csv.bz2": ORDERS,
    "spark_parts": ORDERS,
    "hive_parts": ("user item type", [("8", "tea", "purchase"), ("7", "mug", "view")]),
    "gorse_feedback.csv": ("type time", [("star", at("14", "09:30")), ("read", at("14", "17:31"))]),
    "gorse_feedback_value0.jsonl": ("type time", [("star", at("14", "09:30")), ("read", at("14", "09:31"))]),
    "shopify_orders.csv": (
        "user item value price group",
        [
            ("a@example.com", "MUG-R", 2, 10, "#1001"),
            ("a@example.com", "TEA-1", 1, 10, "#1001"),
            ("guest-#1002", "TEA-1", 1, 10, "#1002"),
            ("b@example.com", "MUG-R", 3, 10, "#1003"),
        ],
    ),
    "recbole.inter": ("user item rating time", [("7", "44", 4, 1710408600), ("8", "46", 1, 1710408700)]),
    "ga4_flat.csv": ("user item", [*[("1111111.2222222220", "mug")] * 2, ("3333333.4444444444", "tea")]),
    "otto_flat.csv": ("user item type", [("guest-1", "44", "clicks"), ("guest-1", "44", "orders")]),
    "anime_ratings.csv": ("user item", [("1", "20"), ("1", "24"), ("1", "79"), ("2", "20")]),
    "instacart_order_products.csv": (
        "user item group",
        [("guest-2", "331", "2"), ("guest-2", "289", "2"), ("guest-3", "331", "3")],
    ),
    "mongo_export.jsonl": ("user item rating time", [("65a", "65b", 4, at("14", "09:30"))]),
    "predictionio_events.json": ("user item type", [("7", "mug", "buy"), ("7", "tea", "view")]),
}


@pytest.mark.parametrize("name", EVENTS)
def test_an_export_of_events_is_read_with_no_flags(name):
    fields, rows = EVENTS[name]
    assert read_events(EXPORTS / name)[0].select(fields.split()).rows() == rows


ITEMS = {
    "shopify_products.csv": {
        "MUG-R": {"Title": "Stone Mug", "price": 12, "variant_of": "mug", "Variant Barcode": "0012345678905"},
        "MUG-B": {"Title": "Stone Mug", "price": 13, "variant_of": "mug", "Variant Barcode": None},
        "TEA-1": {"Tags": ["drink", "gift"], "hidden": None},
    },
    "comma_tags.csv": {"mug": {"Tags": ["stone", "gift"]}, "tea": {"Tags": ["gift"]}},
    "merchant_feed.tsv": {
        "MUG-R": {"price": 12, "hidden": None, "variant_of": "MUG", "title": 'Stone Mug 4" Red'},
        "TEA-1": {"price": 1250.5, "hidden": True},
    },
    "merchant_feed.xml": {"MUG-R": {"title": "Stone Mug", "price": 12}},
    "gorse_items.jsonl": {"A": {"hidden": False}, "B": {"hidden": True}},
    "items_cp1250.csv": {"A1": {"title": "Wełniany szalik żółty"}, "A2": {"title": "Litinová pánev černá"}},
    "items_cp1251.csv": {"A1": {"title": "Шерстяной шарф"}, "A2": {"price": 3400}},
    "items_shift_jis.csv": {"A1": {"title": "ポット"}, "A2": {"title": "ポスト"}, "A3": {"title": "ポンプ"}},
    "items_cp932.csv": {"A": {"title": "①限定マグ"}},
    "backslash_quote_items.csv": {"mug": {"DESCRIPTION": 'A heavy mug, "stone" made'}, "tea": {"PRICE": 6.5}},
    "instacart_products.csv": {
        "331": {},
        "289": {"product_name": "Salt, Fine"},
        "290": {"product_name": 'Pie 9" Crust'},
    },
    "goodreads_export.csv": {
        "11": {"ISBN": "0000000019", "Bookshelves": ["sea", "classics"]},
        "12": {"ISBN": None},
    },
    "recbole.item": {
        "44": {"movie_title": "Blue Lake", "class": ["Comedy", "Drama"]},
        "46": {"release_year": 1997},
    },
    "amazon2023_meta.jsonl": {
        "B00P1": {"categories": ["Home", "Mugs"], "details.Colour": "Red"},
        "B00P2": {"price": None},
    },
}


@pytest.mark.parametrize("name", ITEMS)
def test_an_export_of_items_is_stored_with_no_flags(store, name):
    assert import_attributes(store, "item", EXPORTS / name).stored == len(ITEMS[name])
    stored = store.get("item", ITEMS[name])
    assert {id_: {key: stored[id_].get(key) for key in some} for id_, some in ITEMS[name].items()} == ITEMS[
        name
    ]


@pytest.mark.parametrize(
    ("name", "flag", "options", "first"),
    [
        (
            "yoochoose_clicks.dat",
            "--columns.*group",
            {"columns": ["group", "time", "item"]},
            ("guest-1", "214500001"),
        ),
        ("letterboxd_ratings.csv", "--user NAME", {"user": "me"}, ("me", "https://example.com/a")),
        ("lastfm_scrobbles.csv", "--user NAME", {"user": "me"}, ("me", "The Reeds")),
        ("goodreads_export.csv", "--user NAME", {"user": "me"}, ("me", "11")),
    ],
)
def test_an_export_that_names_no_user_is_read_after_one_message(name, flag, options, first):
    with pytest.raises(InvalidInput, match=flag):
        read_events(EXPORTS / name)
    events, _ = read_events(EXPORTS / name, ImportOptions(**options))
    assert events.row(0)[:2] == first and not events["time"].has_nulls()


def test_ids_that_a_spreadsheet_rounded_are_refused_by_name():
    with pytest.raises(
        InvalidInput, match=r"line 2: item '4.00638E\+12' is an id that a spreadsheet has rounded"
    ):
        read_events(EXPORTS / "excel_scientific_ids.csv")


def test_a_products_image_rows_leave_its_title_and_tags(store):
    import_attributes(store, "item", EXPORTS / "shopify_products.csv", ImportOptions(map={"item": "Handle"}))
    mug = store.get("item", ["mug"])["mug"]
    assert (mug["Title"], mug["Tags"], mug["price"]) == ("Stone Mug", ["kitchen", "gift"], 12)
