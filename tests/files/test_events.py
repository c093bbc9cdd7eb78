import polars as pl
import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, import_events

BASKETS = ImportOptions(lines="baskets")


def test_events_on_unknown_items_are_stored(store, saved):
    report = import_events(store, saved("user,item\nu,a\nu,b\nv,c\n"))
    assert report.stored == store.counts()["events"] == 3


def test_one_bad_row_stops_an_import_unless_it_is_to_be_skipped(store, saved):
    path = saved("user,item,type,time\nu,a,a/b,1\nu,b,view,soon\nu,c,view,3\n")
    with pytest.raises(InvalidInput, match=r"line 3: time 'soon'.*--skip-bad-rows"):
        import_events(store, path)
    assert store.counts()["events"] == 0
    report = import_events(store, path, ImportOptions(skip_bad_rows=True))
    assert (report.stored, report.skipped) == (2, 1)
    assert report.faults[0].startswith("line 3")
    assert store.export_events()["type"].to_list() == ["a/b", "view"]


def test_the_earliest_fault_is_the_one_named(events):
    with pytest.raises(InvalidInput, match=r"line 2: time.*2 bad rows"):
        events("user,item,rating,time\nu,a,1,soon\nu,b,high,1\nu,c,1,1\n")


def test_overlapping_files_do_not_double_and_repeated_lines_are_kept(store, saved):
    import_events(store, saved("user,item\nu,a\nu,a\nu,b\n"))
    later = saved("Item;User\r\na;u\r\na;u\r\nc;u\r\n")
    with pytest.raises(InvalidInput, match="--overlap repeat"):
        import_events(store, later)
    report = import_events(store, later, ImportOptions(overlap="repeat"))
    assert (report.stored, report.duplicates) == (1, 2)
    assert store.export_events()["item"].to_list() == ["a", "a", "b", "c"]


def test_a_dry_run_stores_nothing(store, saved):
    report = import_events(store, saved("user,item\nu,a\n"), ImportOptions(dry_run=True))
    assert (report.read, report.stored, store.counts()["events"]) == (1, 0, 0)


def test_a_given_type_fills_only_the_gaps(events):
    assert events("user,item,type\nu,a,View\nu,b,\n", type="Cart") == [("u", "a", "View"), ("u", "b", "Cart")]


def test_an_invoice_with_no_customer_is_a_guest_and_a_negative_quantity_a_return(events):
    text = "InvoiceNo,StockCode,Quantity,CustomerID\n1,a,2,u\nC2,a,-1,u\n3,b,1,\n"
    assert events(text) == [("u", "a", 2, "1"), ("u", "a", "return", -1, "C2"), ("guest-3", "b", 1, "3")]


def test_a_row_with_neither_user_nor_group_is_bad(events):
    with pytest.raises(InvalidInput, match="line 3: the user is empty"):
        events("user,item\nu,a\n,b\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.csv", "book,cart\n\nmilk\n"),
        ("b.dat", "book cart \nmilk \n"),
        ("b.csv", "Item 1;Item 2\nbook;cart\nmilk;\n"),
        ("b.csv", "order_id,product_id\n1,book\n1,cart\n2,milk\n"),
        ("b.jsonl", '{"items":["book","cart"]}\n{"items":["milk"]}\n'),
    ],
)
def test_each_basket_is_its_own_user_and_group(events, name, text):
    users, items, groups = zip(*events(text, name, lines="baskets"), strict=True)
    assert items == ("book", "cart", "milk")
    assert users[0] == users[1] != users[2] and groups[0] == groups[1] != groups[2]


def test_a_space_in_a_csv_basket_is_part_of_the_name(events):
    assert [row[1] for row in events("whole milk\nrye bread\n", lines="baskets")] == [
        "whole milk",
        "rye bread",
    ]


def test_a_basket_file_that_has_grown_adds_only_its_new_baskets(store, saved):
    assert import_events(store, saved("a,b\nc\n"), BASKETS).stored == 3
    assert import_events(store, saved("a,b\r\nc\r\n"), BASKETS).stored == 0
    assert import_events(store, saved("a,b\nc\nd\na,b\n"), BASKETS).stored == 3
    assert store.counts()["users"] == 4


def test_sequences_keep_their_order(store, saved):
    import_events(store, saved("2 9 3 7\n5\n1 8 007\n", "s.txt"), ImportOptions(lines="sequences"))
    stored = store.export_events().select("user", "item").rows()
    assert stored == [("2", "9"), ("2", "3"), ("2", "7"), ("1", "8"), ("1", "007")]


def test_sequences_with_two_separators_are_refused_until_settled(events):
    with pytest.raises(InvalidInput, match="--separator"):
        events("1\t2 3\n", lines="sequences")
    assert events("1\t2 3\n", lines="sequences", separator="space") == [("1", "2"), ("1", "3")]


def test_a_column_of_ids_saved_as_floats_is_made_whole(events):
    assert events("user,item\n17850.0,1.0\n2.0,1\n") == [("17850", "1.0"), ("2", "1")]


def test_an_order_number_saved_as_a_float_is_made_whole_and_still_matches_the_stored_one(
    store, saved, events
):
    text = "user,item,order_id\nu,a,501.0\n,b,502.0\nu,c,NULL\n"
    assert events(text) == [("u", "a", "501"), ("guest-502", "b", "502"), ("u", "c")]
    store.import_events(pl.DataFrame({"user": ["u"], "item": ["a"], "group": ["501.0"]}))
    assert import_events(store, saved(text), ImportOptions(overlap="repeat")).duplicates == 1


def test_an_amount_past_the_stores_bound_is_a_bad_row(events):
    with pytest.raises(InvalidInput, match="line 4: value '1e20' is beyond"):
        events("user,item,value\n\nu,a,1\nu,b,1e20\n")


def test_tuesdays_basket_is_not_dropped_for_equalling_mondays(store, saved):
    import_events(store, saved("eggs,ham\nmilk,bread\n", "monday.csv"), BASKETS)
    tuesday = saved("milk,bread\ntea,jam\n", "tuesday.csv")
    with pytest.raises(InvalidInput, match="--overlap new"):
        import_events(store, tuesday, BASKETS)
    assert import_events(store, tuesday, ImportOptions(lines="baskets", overlap="new")).stored == 4
    assert store.counts()["users"] == 4


def test_files_whose_event_column_is_always_1_take_their_type_from_the_flag(store, saved):
    for type_ in ("view", "cart", "purchase"):
        path = saved("visitorid\titemid\tevent\n1\t5\t1\n2\t6\t1\n", f"{type_}.tsv")
        assert import_events(store, path, ImportOptions(type=type_)).stored == 2
    assert store.export_events()["type"].n_unique() == 3
