import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.api import Attributes, InvalidInput
from shortlist_plugins.shared.encoding import AttributeEncoder, fit_encoding, words_of

KINDS = {"title": "text", "tags": "list", "price": "number", "new": "boolean", "image": "vector"}
RECORDS = st.fixed_dictionaries(
    {},
    optional={
        "title": st.text("ab c.é猫", min_size=1, max_size=20),
        "tags": st.lists(st.sampled_from("wxyz"), max_size=3),
        "price": st.sampled_from([0, -3.5, 1, 2, 2.5, 1e9, 1e300, -1e300]),
        "new": st.booleans(),
        "image": st.lists(st.integers(-3, 3), min_size=3, max_size=3),
    },
)


def columns(records, kinds=KINDS):
    return Attributes(0, {}).updated(len(records), np.arange(len(records), dtype=np.int32), records, kinds)


def cosines(records, kinds=KINDS):
    attributes = columns(records, kinds)
    matrix = AttributeEncoder(fit_encoding(attributes)).matrix(attributes)
    return (matrix @ matrix.T).toarray()


@given(st.lists(RECORDS, min_size=1, max_size=8), st.lists(RECORDS, min_size=1, max_size=4))
def test_a_record_and_a_column_give_the_same_vector_of_length_one_or_zero(seen, unseen):
    features = AttributeEncoder(fit_encoding(columns(seen)))
    matrix = features.matrix(columns(seen + unseen)).toarray()
    some = features.matrix(columns(seen + unseen), np.arange(len(matrix), dtype=np.int32)[::-2])
    assert some.has_sorted_indices and some.toarray() == pytest.approx(matrix[::-2], abs=1e-5)
    for record, expected in zip(seen + unseen, matrix, strict=True):
        found, values = features.row(record)
        assert np.bincount(found, values, features.width) == pytest.approx(expected, abs=1e-5)
        assert np.linalg.norm(expected) == pytest.approx(float(expected.any()), abs=1e-5)


def test_an_outlier_leaves_near_prices_nearer_than_far_ones():
    alike = cosines([{"price": price} for price in [*range(40), 1e9]])
    assert alike[10, 11] > 0.9 > alike[10, 14] > alike[10, 30] == 0


def test_titles_match_by_word_and_categories_only_as_a_whole():
    alike = cosines([{"title": title} for title in ("Red wool hat", "red SCARF", "steel pan")])
    assert alike[0, 1] > alike[0, 2] == 0
    alike = cosines([{"title": title} for title in ("Home goods", "Sports goods") * 3])
    assert (alike[0, 1], alike[0, 2]) == (0, 1)


def test_reserved_attributes_are_no_features():
    kinds = {"hidden": "boolean", "available_from": "date", "available_until": "date"}
    assert fit_encoding(columns([dict.fromkeys(kinds, 1)], kinds)) == {}


def test_a_value_of_the_wrong_type_is_left_out():
    features = AttributeEncoder(fit_encoding(columns([{"price": 1, "tags": ["x"], "image": [1, 2]}])))
    assert not len(features.row({"price": "dear", "tags": [{}, 3], "image": ["a", None], "other": 1})[0])


def test_an_unknown_attribute_is_refused_with_the_valid_ones():
    with pytest.raises(InvalidInput, match=r"'prize'.*valid: price"):
        fit_encoding(columns([{"price": 1}]), ["prize"])


def test_words_keep_their_vowel_signs_and_scripts_with_no_spaces_are_split():
    assert words_of("लाल किताब, Café_Noir") == ["लाल", "किताब", "café", "noir"]
    assert words_of("红茶 กระทะ") == ["红", "茶", "กระ", "ระท", "ะทะ"]
