import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, containers, import_links


@pytest.mark.parametrize(
    ("header", "between", "side"),
    [
        ("source,target", None, "user"),
        ("userID,friendID", None, "user"),
        ("item_id,related_item_id", None, "item"),
        ("from,to", "item", "item"),
    ],
)
def test_links_join_users_unless_the_header_or_an_option_says_items(store, saved, header, between, side):
    import_links(store, saved(f"{header}\n007,7\n"), ImportOptions(between=between))
    assert store.read().links[side].rows() == [("007", "7", 1.0)]


@pytest.mark.parametrize("piece", [24, 1 << 22])
def test_a_reversed_link_does_not_replace_one_that_the_file_gives(store, saved, monkeypatch, piece):
    monkeypatch.setattr(containers, "PIECE_BYTES", piece)
    path = saved("source,target,weight\na,b,2\n" + "c,c,1\n" * 20 + "b,a,3\na,c,4\n")
    import_links(store, path, ImportOptions(both_ways=True))
    assert store.read().links["user"].rows() == [("a", "b", 2), ("a", "c", 4), ("b", "a", 3), ("c", "a", 4)]


def test_a_negative_weight_is_a_bad_row(store, saved):
    with pytest.raises(InvalidInput, match="line 3: weight '-1'"):
        import_links(store, saved("source,target,weight\na,b,1\na,c,-1\n"))


def test_a_forgotten_users_links_do_not_come_back(store, saved):
    path = saved("source,target\ngone,a\na,gone\na,b\n")
    import_links(store, path)
    store.forget("gone")
    assert import_links(store, path).forgotten == 2
    assert store.read().links["user"].rows() == [("a", "b", 1.0)]


def test_a_source_with_no_rows_is_refused(store, saved):
    with pytest.raises(InvalidInput, match="no rows"):
        import_links(store, saved("[]"))
