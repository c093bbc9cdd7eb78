import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import read_events, records

EXPECTED = [("1", "a b", 4.5), ("2", "c", 3.0)]
SAVED_AS = {
    "crlf": "user,item,rating\r\n1,a b,4.5\r\n2,c,3\r\n",
    "cr": "user,item,rating\r1,a b,4.5\r2,c,3",
    "semicolons": "user;item;rating\n1;a b;4,5\n2;c;3\n",
    "hinted": "sep=;\nuser;item;rating\n1;a b;4,5\n2;c;3\n",
    "pipes": "user|item|rating\n1|a b|4.5\n2|c|3\n",
    "double colons": "user::item::rating\n1::a b::4.5\n2::c::3\n",
    "spaces": 'user item rating\n1  "a b" 4.5\n2 c 3\n',
    "all quoted": '"user","item","rating"\n"1","a b","4.5"\n"2","c","3"\n',
    "padded": "user, item, rating\n1 , a b , 4.5\n2, c, 3\n",
    "blank rows": "\nuser,item,rating\n\n1,a b,4.5\n,,\n2,c,3\n \n",
    "titled": "Item ratings,,\nExported by,the shop,\n,,\nuser,item,rating\n1,a b,4.5\n2,c,3\n",
    "empty columns": "user,item,rating,,\n1,a b,4.5,,\n2,c,3\n",
    "joined exports": "user,item,rating\n1,a b,4.5\nuser,item,rating\n2,c,3\n",
    "other spellings": "Stars,MOVIE_ID,Customer ID\n4.5,a b,1\n3,c,2\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(events, form):
    assert events(SAVED_AS[form]) == EXPECTED


@pytest.mark.parametrize("header", ["", "userId;movieId;junk;rating\n", "who;what;junk;how much\n"])
def test_named_columns_are_read_with_or_without_a_header(events, header):
    assert events(header + "1;a b;x;4,5\n2;c;y;3\n", columns=["user", "item", "_", "rating"]) == EXPECTED


def test_a_header_that_looks_like_data_can_be_pointed_out(events):
    assert events("a,b\nc,d\n", columns=["user", "item"], header_line=1) == [("c", "d")]
    assert events("user,item\nc,d\n", columns=["user", "item"], header_line=0)[0] == ("user", "item")


def test_a_mapped_column_wins_and_the_others_are_reported(saved, events):
    text = "user,buyer ref,item,note\n1,2,3,4\n"
    assert events(text, map={"user": "Buyer_Ref"}) == [("2", "3")]
    assert read_events(saved(text))[1].unused == ["buyer ref", "note"]


def test_a_quote_inside_a_cell_is_just_a_character(events):
    text = 'user\titem\n1\t"Weird Al" Yankovic\n2\t12" vinyl\n3\t7" single\n'
    assert [item for _, item in events(text)] == ['"Weird Al" Yankovic', '12" vinyl', '7" single']


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("196\t242\t3\n186\t302\t3\n", {}, "--columns"),
        ("user_id,customer_id,item\n1,2,3\n", {}, "--map 'user=user_id' or --map 'user=customer_id'"),
        ("user,item,item\n1,2,3\n", {}, "more than one column could be the item"),
        ("user,item\n1,2\n", {"map": {"user": "who"}}, "'who', which is not among"),
        ("user,item\n1,2\n", {"map": {"usr": "user"}}, "valid: event_id"),
        ("1,2\n", {"columns": ["user", "item", "time"]}, "names 3 columns"),
        ("user,item,rating\n1,2,3\n1,2\n1,2,3\n", {}, "line 3: the row has fewer than 3 cells"),
        ("user,item,rating\n1,2,3\n1,2,4,5\n1,2,3\n", {}, "line 3: the row has more than 3 cells"),
        ('user,item\n1,2\n1,"a\n3,4\n', {"skip_bad_rows": True}, "line 3: a quote opens"),
        ('Title\n\nuser,item\n1,"two\nlines"\n\n2,\n', {}, "line 7: 'item' is empty"),
        (f"user,item\n1,2\n1,{'x' * 513}\n", {}, "line 3: item .* over the limit of 512"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_line_or_its_mend(events, text, options, message):
    with pytest.raises(InvalidInput, match=message):
        events(text, **options)


def test_a_fault_megabytes_into_a_file_is_named_with_its_line(events):
    with pytest.raises(InvalidInput, match=r"line 100002: 'item' is empty.*1 bad row"):
        events("user,item\r\n" + f"u,{'a' * 100}\r\n\r\n" * 50_000 + "u,\r\n")


CELLS = st.text('ab,;|\t"\r\n é', max_size=6).map(lambda text: f"<{text}>") | st.sampled_from(['"', '"a"'])


@settings(max_examples=40)
@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"])
)
def test_whatever_the_standard_library_writes_is_read_back(events, rows, separator, end):
    text = io.StringIO()
    quoting = csv.QUOTE_MINIMAL if end == "\r\n" else csv.QUOTE_ALL
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(
        [("user", "item"), *rows]
    )
    assert events(text.getvalue()) == rows


WRITTEN = st.sampled_from(
    ["a", "", " a ", "'=1", "é\u00a0", '""', '" a"', '"a, ""b"" "', '"a\\b"', '"\'=1"', "\\"]
)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.just("x"), WRITTEN, WRITTEN), min_size=1, max_size=4), st.sampled_from(",\t"))
def test_the_reader_of_well_formed_text_agrees_with_the_general_one(rows, separator):
    text = "".join(separator.join(row) + "\r\n" for row in rows)
    general = records.cleaned_lists(records.split(text, separator)).collect()
    assert records.well_formed(text, separator, 3, 0).rows() == [
        (line, *cells) for line, cells, _ in general.rows()
    ]
