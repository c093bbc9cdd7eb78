import pytest

from shortlist_engine.files import ImportOptions, containers, import_events
from shortlist_engine.store import Event


def orders(column, *statuses):
    """An order for each status, of the items a, b, ..."""
    lines = (f"{n},u,{'abcdef'[n]},2,{status}\n" for n, status in enumerate(statuses))
    return f"order_id,customer_id,sku,quantity,{column}\n" + "".join(lines)


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("status", "complete", "canceled"),
        ("Order Status", "wc-processing", "wc-cancelled"),
        ("post_status", "wc-on-hold", "wc-failed"),
        ("Financial Status", "partially_refunded", "refunded"),
        ("item-status", "Shipped", "Cancelled"),
        ("is_cancelled", "0", "1"),
        ("Cancelled at", "", "2024-03-14 09:30:00"),
        ("date_cancelled", "0000-00-00", "2024-03-14"),
    ],
)
def test_a_cancelled_order_is_no_purchase(events, column, good, bad):
    assert events(orders(column, good, bad, good)) == [("u", "a", 2, "0"), ("u", "c", 2, "2")]
    assert len(events(orders(column, good, bad, good), map={"status": "_"})) == 3


def test_a_status_under_an_unknown_name_can_be_named(events):
    text = orders("Zustand", "bezahlt", "storniert")
    assert (len(events(text)), len(events(text, map={"status": "Zustand"}))) == (2, 1)


@pytest.mark.parametrize("piece", [100, 1 << 22])
def test_the_status_of_an_orders_first_line_holds_for_the_others(events, monkeypatch, piece):
    monkeypatch.setattr(containers, "PIECE_BYTES", piece)
    lines = ["#1,voided,1,a", *["#1,,1,b"] * 60, "#2,paid,1,c", "#2,,1,d"]
    text = "Email,Name,Financial Status,Lineitem quantity,Lineitem sku\nu," + "\nu,".join(lines)
    assert [event[1] for event in events(text)] == ["c", "d"]


def test_what_is_no_purchase_is_left_alone(events):
    assert len(events("user,show_id,rating,status\nu,a,5,Cancelled\n")) == 1
    assert len(events("user,item,type,status\nu,a,view,failed\nu,a,refund,refunded\n")) == 2
    assert events("user,item,order_id,qty,status\nu,a,1,-1,refunded\n") == [("u", "a", "return", -1, "1")]


@pytest.mark.parametrize("type", [None, "purchase"])
def test_an_order_that_is_cancelled_after_its_import_is_taken_back_once(store, saved, type):
    options = ImportOptions(type=type, overlap="repeat")
    import_events(store, saved(orders("status", "paid", "paid")), options)
    later = saved(orders("status", "paid", "cancelled", "cancelled"))
    assert [import_events(store, later, options).stored for _ in range(2)] == [1, 0]
    assert store.user_data("u").events[2:] == [Event("u", "b", "return", value=-2, group="1")]


def test_an_order_that_was_refunded_live_is_not_taken_back_again(store, saved):
    store.record([Event("u", "a", "purchase", group="0"), Event("u", "a", "refund", group="0")])
    assert import_events(store, saved(orders("status", "refunded"))).stored == 0


def test_a_cancelled_line_does_not_take_back_its_twin_when_the_file_comes_again(store, saved):
    path = saved(orders("status", "shipped") + "0,u,a,2,cancelled\n")
    assert [import_events(store, path, ImportOptions(overlap="repeat")).stored for _ in range(2)] == [1, 0]
