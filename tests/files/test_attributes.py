import polars as pl
import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, attributes, containers, import_attributes
from shortlist_engine.store import open_store


def table(name, *cells):
    return f"item\t{name}\n" + "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("name", "cells", "kind", "values"),
    [
        ("price", ["0", "1e9", "", "n/a"], "number", [0, 1e9, None, None]),
        ("zip", ["02134", "90210"], "text", ["02134", "90210"]),
        ("size", ["38", "40", "XL"], "text", ["38", "40", "XL"]),
        ("region", ["NA", "EU"], "text", ["NA", "EU"]),
        ("title", ["1984", "Either|Or"], "text", ["1984", "Either|Or"]),
        ("version", ["1.2.3", "1.10.12"], "text", ["1.2.3", "1.10.12"]),
        ("tags", ["a | b", "c", ""], "list", [["a", "b"], ["c"], None]),
        ("tags", ['["a", "b,c"]', "d"], "list", [["a", "b,c"], ["d"]]),
        ("organic", ["TRUE", "no"], "boolean", [True, False]),
        ("hidden", ["1", "0"], "boolean", [True, False]),
        ("since", ["1970-01-02", "03-Jan-1970"], "date", [86400, 172800]),
        ("created_at", ["1700000000"], "date", [1.7e9]),
        ("released", ["1995"], "number", [1995]),
        ("embedding", [str([0.5] * 8)], "vector", [[0.5] * 8]),
    ],
)
def test_a_kind_is_inferred_from_its_column(column, name, cells, kind, values):
    assert column(table(name, *cells)) == (kind, values)


@pytest.mark.parametrize("slip", ["NaN", "12.5O"])
def test_a_slip_among_numbers_is_a_bad_row_and_does_not_make_them_text(column, slip):
    with pytest.raises(InvalidInput, match="line 4: price"):
        column(table("price", "0", "1e9", slip))
    assert column(table("price", "0", "1e9", slip), skip_bad_rows=True) == ("number", [0, 1e9])
    assert column(table("price", "0", "1e9", slip), kinds={"price": "text"}) == ("text", ["0", "1e9", slip])


def test_a_vector_of_another_length_is_a_bad_row(column):
    with pytest.raises(InvalidInput, match=r"line 3: .* does not have 2 numbers"):
        column(table("v", "1|2", "1|2|3", "3|4"), kinds={"v": "vector"})


def test_a_row_of_totals_is_no_item(column):
    with pytest.raises(InvalidInput, match=r"line 3: .* totals"):
        column("item,title,price\na,Tea,2\nTotal,,2\n")


def test_a_value_is_not_taken_for_the_header(column):
    with pytest.raises(InvalidInput, match="--map item=COLUMN"):
        column("ref,format\n1,movie\n2,book\n")


def test_json_may_map_ids_to_attributes(column):
    assert column('{"4": [1, 2.0, null], "5": []}') == ("list", [["1", "2"], []])
    assert column('{"4": {"size": {"width": 2}}}') == ("number", [2])


def test_the_last_row_wins_an_import_replaces_and_a_patch_merges(store, saved):
    import_attributes(store, "item", saved("item,price,brand\na,1,x\na,2,y\nb,3,z\n"))
    import_attributes(store, "item", saved("item,Price\na,4\n"), ImportOptions(patch=True))
    import_attributes(store, "item", saved("item,price\nb,5\n"))
    assert store.get("item", "ab") == {"a": {"price": 4, "brand": "y"}, "b": {"price": 5}}


def test_a_later_file_keeps_the_stored_kinds(store, saved):
    import_attributes(store, "item", saved("item,tags,zip\na,x|y,02134\n"))
    import_attributes(store, "item", saved("item,tags,zip\nb,x,90210\n"))
    assert store.get("item", "b") == {"b": {"tags": ["x"], "zip": "90210"}}
    with pytest.raises(InvalidInput, match="has the kind text"):
        import_attributes(store, "item", saved("item,zip\nb,1\n"), ImportOptions(kinds={"zip": "number"}))


def test_columns_can_be_renamed_and_left_out(store, saved):
    options = ImportOptions(map={"item": "ref", "title": "Description", "cost": "_"})
    report = import_attributes(store, "item", saved("ref,Description,cost\na,Tea,2\n"), options)
    assert (store.get("item", "a"), report.unused) == ({"a": {"title": "Tea"}}, ["cost"])


def test_a_forgotten_user_does_not_come_back(store):
    users = pl.DataFrame({"user": ["gone", "here"], "age": [30, 40]})
    import_attributes(store, "user", users)
    store.forget("gone")
    report = import_attributes(store, "user", users)
    assert (report.stored, report.forgotten) == (1, 1)
    assert store.get("user", ["gone", "here"]) == {"here": {"age": 40}}


@pytest.fixture
def in_parts(monkeypatch):
    """A few rows make a block, and each block is a part."""
    monkeypatch.setattr(containers, "PIECE_BYTES", 200)
    monkeypatch.setattr(attributes, "_PART_BYTES", 1)


def test_a_file_that_is_read_in_parts_gives_what_a_whole_one_does(tmp_path, saved, request):
    rows = [
        f"i{n % 90},{'007' if n == 95 else n},{'a|b' if n > 80 else 'a'},{n if n < 90 else ''},"
        + ("out of stock" if n in (3, 40, 97) else "in stock")
        for n in range(100)
    ]
    path = saved("item,shelf,labels,price,availability\n" + "\n".join(rows))

    def imported(name):
        with open_store(tmp_path / name) as store:
            report = import_attributes(store, "item", path)
            return report.read, report.notes, store.kinds("item"), store.read().items.rows()

    whole = imported("whole")
    request.getfixturevalue("in_parts")
    assert imported("parts") == whole
    assert whole[0] == 90 and (whole[2]["shelf"], whole[2]["labels"]) == ("text", "list")


def test_a_bad_row_in_a_later_part_stores_nothing(store, saved, in_parts):
    with pytest.raises(InvalidInput, match="line 192: price 'l2'"):
        import_attributes(store, "item", saved(table("price", *["12"] * 190, "l2", *["12"] * 9)))
    assert store.counts()["items"] == 0
