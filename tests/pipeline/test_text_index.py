import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import Attributes
from shortlist_engine.index.text import TextIndex

KINDS = {"title": "text", "tags": "list"}
TITLES = [
    "Christmas Lights, Warm White",
    "Christmas Light",
    "Lights of the City (Christmas edition)",
    "Crème Brûlée Torch",
    "Spider-Man's Mask™",
    "Red Mug",
    "Bed Mug",
    "Big Red Mug",
    "Smørrebrød Straße",
    "ผ้าพันคอขนสัตว์สีแดง",
    "กระทะเหล็กหล่อ",
    "กระทะอลูมิเนียม",
    "USB无线鼠标",
    "हिन्दी किताब",
    "Cable 100",
    "Москва Ёлка",
]


def attributes_of(records):
    return Attributes(0, {}).updated(len(records), np.arange(len(records), dtype=np.int32), records, KINDS)


@pytest.fixture(scope="module")
def index():
    records = [{"title": title, "tags": ["kitchen"] if "Mug" in title else []} for title in TITLES]
    return TextIndex(attributes_of(records), "title")


def found(index, text, within=None):
    items, relevance = index.search(text, within)
    return [TITLES[item] for item in items[np.argsort(-relevance, kind="stable")]]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("WHITE christmas", "Christmas Lights, Warm White"),
        ("creme brulee", "Crème Brûlée Torch"),
        ("cre\u0300me tor", "Crème Brûlée Torch"),
        ("spiderman mask", "Spider-Man's Mask™"),
        ("spider man", "Spider-Man's Mask™"),
        ("smorrebrod strasse", "Smørrebrød Straße"),
        ("christmsa warm", "Christmas Lights, Warm White"),
        ("brule toch", "Crème Brûlée Torch"),
        ("สีแดง", "ผ้าพันคอขนสัตว์สีแดง"),
        ("สีแดงผ้าพันคอ", "ผ้าพันคอขนสัตว์สีแดง"),
        ("กระทะเหล็ก", "กระทะเหล็กหล่อ"),
        ("鼠标 usb", "USB无线鼠标"),
        ("标", "USB无线鼠标"),
        ("किताब", "हिन्दी किताब"),
        ("елка", "Москва Ёлка"),
        ('"torch"* -creme^ (', "Crème Brûlée Torch"),
    ],
)
def test_a_text_finds_its_title_and_no_other(index, text, title):
    assert found(index, text) == [title]


def test_the_whole_title_comes_first_then_plurals_then_brackets(index):
    assert found(index, "mug red") == ["Red Mug", "Big Red Mug"]
    assert found(index, "christmas lights") == [TITLES[0], TITLES[1], TITLES[2]]


@pytest.mark.parametrize("text", ["red OR bed", "cable 200", "title:mug", ".*", "?!", "mug torch"])
def test_what_no_item_has_in_full_finds_nothing(index, text):
    assert found(index, text) == []


def test_other_attributes_match_unless_they_are_left_out(index):
    assert found(index, "kitchen big") == ["Big Red Mug"]
    assert found(index, "kitchen big", within=["title"]) == []


WORDS = st.lists(st.sampled_from(["oak", "table", "tablet", "lamp", "鼠标"]), max_size=3).map(" ".join)
RECORDS = st.builds(lambda title, tag: {"title": title or None, "tags": tag.split()}, WORDS, WORDS)


@settings(max_examples=30)
@given(
    st.lists(RECORDS, min_size=20, max_size=30), st.lists(st.tuples(st.integers(0, 40), RECORDS), max_size=6)
)
def test_an_index_that_followed_writes_equals_one_built_after_them(records, writes):
    attributes = attributes_of(records)
    followed = TextIndex(attributes, "title")
    for row, record in writes:
        row = min(row, attributes.size)
        attributes = attributes.updated(max(attributes.size, row + 1), np.int32([row]), [record], KINDS)
        followed = followed.updated(attributes, "title")
    built = TextIndex(attributes, "title")
    for text in ("oak", "tab", "lamp table", "lmap", "鼠"):
        assert np.array_equal(followed.search(text), built.search(text))


@settings(max_examples=60)
@given(st.text(min_size=1, max_size=30))
def test_any_title_with_a_letter_is_found_by_itself(title):
    index = TextIndex(attributes_of([{"title": f"a {title}".replace("://", " ")}]), "title")
    assert index.search(f"a {title}".replace("://", " ")).items.tolist() == [0]
