import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.api import Attributes, InvalidInput, Strings
from shortlist_engine.testing import dataset

texts = st.lists(st.text(max_size=4), unique=True, max_size=12)


@given(texts, texts)
def test_strings_number_each_text_once_in_order_of_arrival(first, later):
    strings = Strings.of(first).extended(later)
    expected = list(dict.fromkeys(first + later))
    for each in (strings, strings.packed()):
        assert list(each) == expected
        assert each.rows([*expected, "absent"]).tolist() == [*range(len(expected)), -1]
        assert [each.find(text) for text in expected] == list(range(len(expected)))


KINDS = {"price": "number", "brand": "text", "tags": "list", "sale": "boolean", "vector": "vector"}
records = st.fixed_dictionaries(
    {},
    optional={
        "price": st.floats(-9, 9),
        "brand": st.sampled_from("xyz"),
        "tags": st.lists(st.sampled_from("abc"), unique=True, min_size=1),
        "sale": st.booleans(),
        "vector": st.lists(st.floats(-1, 1, width=32), min_size=2, max_size=2),
    },
)


@given(st.lists(st.dictionaries(st.integers(0, 5), records), max_size=4))
def test_each_row_holds_the_last_record_written_to_it(writes):
    attributes, expected = Attributes(0, {}), {}
    for write in writes:
        expected |= write
        size = max(expected, default=-1) + 1
        attributes = attributes.updated(size, np.array(list(write), np.int32), list(write.values()), KINDS)
    assert [attributes.row(row) for row in range(attributes.size)] == [
        expected.get(row, {}) for row in range(attributes.size)
    ]


@given(st.lists(st.tuples(st.integers(1, 3), st.lists(records, max_size=2), st.booleans()), max_size=8))
def test_versions_that_share_their_memory_never_change_each_other(writes):
    """Each write adds rows to one of the latest versions, and may write the first row again."""
    versions = [(Attributes(0, {}), Strings.of([]), [], [])]
    for number, (back, added, again) in enumerate(writes):
        attributes, ids, expected, names = versions[-min(back, len(versions))]
        written = dict(enumerate(expected[:again])) | dict(enumerate(added, len(expected)))
        new = [f"{number}.{at}" for at in range(len(added))]
        rows, size = np.array(list(written), np.int32), len(expected) + len(added)
        attributes = attributes.updated(size, rows, list(written.values()), KINDS)
        versions.append((attributes, ids.extended(new), expected + added, names + new))
    everything = sorted({name for *_, names in versions for name in names})
    for attributes, ids, expected, names in versions:
        assert [attributes.row(row) for row in range(attributes.size)] == expected
        assert list(ids) == names
        assert ids.rows(everything).tolist() == [names.index(n) if n in names else -1 for n in everything]


@pytest.fixture(scope="module")
def catalogue():
    items = {
        "A": {"tags": ["x"], "price": 5, "brand": "one", "added": "2020-01-01", "sale": True},
        "B": {"tags": ["y"], "price": 20, "brand": "two", "added": "2021-06-01T12:00:00Z", "sale": False},
        "C": {"tags": ["x", "y"], "price": 30, "brand": "one"},
        "D": {},
    }
    return dataset("u:A", items=items).catalogue


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({}, "ABCD"),
        ({"tags": ["x", "y"]}, "ABC"),
        ({"tags": {"all": ["x", "y"]}}, "C"),
        ({"tags": {"all": ["x", "never"]}}, ""),
        ({"tags": []}, ""),
        ({"brand": "one", "price": {"gt": 5}}, "C"),
        ({"brand": {"ne": "one"}}, "BD"),
        ({"price": {"ge": 5, "lt": 30}}, "AB"),
        ({"price": [5, 30]}, "AC"),
        ({"added": {"gt": "2021-06-01"}}, "B"),
        ({"added": {"exists": False}}, "CD"),
        ({"sale": False}, "BCD"),
        ({"hidden": False}, "ABCD"),
        ({"or": [{"price": {"le": 5}}, {"not": {"tags": {"exists": True}}}]}, "AD"),
        ({"and": [{"tags": "x"}, {"tags": "y"}]}, "C"),
    ],
)
def test_filters_select(catalogue, condition, expected):
    assert "".join(catalogue.ids.take(np.flatnonzero(catalogue.select(condition)))) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"colour": "red"}, "unknown attribute.*valid: added, brand, price"),
        ({"price": "cheap"}, "'price' is a number"),
        ({"price": True}, "'price' is a number"),
        ({"price": float("nan")}, "finite"),
        ({"brand": 7}, "'brand' is a text"),
        ({"brand": {"lt": "m"}}, "cannot take 'lt'"),
        ({"price": {"near": 3}}, "valid: all, any"),
        ({"added": {"lt": "01/02/2020"}}, "a date such as"),
        ({"or": {"price": 1}}, "takes a list"),
        ({"price": list(range(10_001))}, "limit of 10,000"),
    ],
)
def test_a_wrong_filter_is_refused_with_its_cause(catalogue, condition, message):
    with pytest.raises(InvalidInput, match=message):
        catalogue.select(condition)
