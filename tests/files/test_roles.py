import json

import pytest

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, read_events


@pytest.fixture
def field(saved):
    """One field of a file's events. A space stands for a line end."""

    def read(name, text, **options):
        return read_events(saved(text.replace(" ", "\n")), ImportOptions(**options))[0][name].to_list()

    return read


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("item", "order_id,user,item_no,sku 1,u,10,a 1,u,20,b 2,u,10,c", ["a", "b", "c"]),
        ("item", "order_id,user,Item#,item_name 1,u,7,a 1,u,3,b 2,u,3,b", ["7", "3", "3"]),
        ("item", "user_id,trail_id,rating u,a,4", ["a"]),
        ("item", "user,product,app_id u,a,shop", ["a"]),
        ("type", "user,item,behavior_type u,a,1 u,b,4", ["1", "4"]),
        ("time", "user,item,when u,a,1970-01-02 u,b,1970-01-03", [86400, 172800]),
        ("time", "user,item,time,bought u,a,35,1970-01-02", [86400]),
        ("time", "user,item,release_date u,a,1970-01-02", [None]),
        ("time", "user,item,listed" + " u,a,1970-01-02" * 4, [None] * 4),
        ("value", "user,item,qty_ordered,qty_refunded u,a,3,0", [3]),
        ("group", "user,item,order_id,session_id u,a,NULL,s u,a,o,s", ["s", "o"]),
        ("user", "order_id,customer,item 1,\\N,a 2,guest,a 3,7,a", ["guest-1", "guest-2", "7"]),
        ("user", "order_id,user,item 1,0,a 2,1,a 3,2,a", ["0", "1", "2"]),
        ("user", "order_id,user,item 1,0,a 2,0,a 3,1,a", ["guest-1", "guest-2", "1"]),
        ("user", "user_id,anonymous_id,item 7,c,a ,d,a", ["7", "d"]),
        ("item", "user,event,item u,page_view, u,view_item,a u,scroll,", ["a"]),
        ("event_id", "user,item,event_id u,a,e u,b,e u,a,e", ["e", "e:b", "e"]),
        ("event_id", "user,item,event_id u,a,1 v,a,1", [None, None]),
        (
            "type",
            '{"session":1,"events":[{"aid":4,"type":"clicks"},{"aid":4,"type":"carts"}]}',
            ["clicks", "carts"],
        ),
        ("user", '{"user":{"$oid":"65a"},"items":[{"product":{"$oid":"65b"}}]}', ["65a"]),
        ("user", '[{"id":5,"customer_id":0,"line_items":[{"id":1,"product_id":4,"sku":"a"}]}]', ["guest-5"]),
        ("item", "user,item,* u,a,b", ["a"]),
        ("price", "user,item,qty,unit_price,price u,a,2,3,6", [3]),
        ("price", "user,item,qty,line_total u,a,2,6 u,a,-1,-3", [3, 3]),
        ("price", "user,item,qty,price u,a,2,6 u,a,1,3", [3, 3]),
        ("price", "user,item,qty,price u,a,2,3 u,a,1,3", [3, 3]),
        ("price", "user,item,order_id,total u,a,1,9 u,b,1,9", [None, None]),
        ("price", "user,item,price u,a,$3 u,b,free u,c,-1 u,d,$4", [3, None, None, 4]),
    ],
)
def test_a_column_gets_a_role_only_if_its_values_fit(field, name, text, values):
    assert field(name, text) == values


@pytest.mark.parametrize(
    ("text", "flag", "options", "name", "values"),
    [
        (
            "user,item,event u,a,0 u,b,1",
            "--map 'rating=event'",
            {"map": {"rating": "event"}},
            "rating",
            [0, 1],
        ),
        (
            "user,item,a,b u,i,1970-01-02,1970-01-03",
            "--map 'time=b'",
            {"map": {"time": "b"}},
            "time",
            [172800],
        ),
        (
            "order_id,Kunde,item 1,k,a 1,k,b",
            "--map user=COLUMN",
            {"map": {"user": "Kunde"}},
            "user",
            ["k", "k"],
        ),
        ("order_id,land,item 1,de,a", "--map user=_", {"map": {"user": "_"}}, "user", ["guest-1"]),
        ("user,item NULL,a NULL,b 7,a", "--anonymous _", {"anonymous": ["_"]}, "user", ["NULL", "NULL", "7"]),
    ],
)
def test_two_readings_are_a_question_that_names_the_flag(field, text, flag, options, name, values):
    with pytest.raises(InvalidInput, match=flag):
        field(name, text)
    assert field(name, text, **options) == values


def test_a_column_that_may_be_the_time_quantity_or_order_is_pointed_out(saved):
    notes = read_events(saved("user,item,ship_time,amount,po_order_ref,timeframe\nu,a,x,2,y,3\n"))[1].notes
    assert [note.split(".")[0] for note in notes] == ["Found no group", "Found no time", "Found no value"]


def test_an_orders_totals_are_not_taken_for_its_lines(saved):
    order = {"user": "u", "value": 30, "price": 30, "products": [{"id": "a", "quantity": 2}, {"id": "b"}]}
    events, _ = read_events(saved(json.dumps(order)))
    assert events.select("item", "value", "price").rows() == [("a", 2, None), ("b", None, None)]


def test_all_the_columns_are_listed_when_one_is_missing(events):
    with pytest.raises(InvalidInput, match="'c39'"):
        events(",".join(f"c{i}" for i in range(40)) + "\n" + "x," * 39 + "x\n")
