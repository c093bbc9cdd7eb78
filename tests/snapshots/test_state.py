import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from shortlist_engine.api import IndexSettings, Run, Strings, VectorIndex
from shortlist_engine.snapshots import state

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
ARRAYS = arrays.arrays(
    arrays.integer_dtypes() | arrays.boolean_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
)


def round_trip(value, folder):
    state.write(state.checked({"value": value}), folder / "state")
    return state.read(folder / "state")["value"]


@given(JSON | st.binary())
def test_json_and_bytes_come_back_equal(tmp_path_factory, value):
    assert round_trip(value, tmp_path_factory.mktemp("json")) == value


@given(ARRAYS)
def test_an_array_keeps_its_type_and_shape(tmp_path_factory, array):
    np.testing.assert_array_equal(round_trip(array, tmp_path_factory.mktemp("array")), array, strict=True)


def test_matrices_strings_and_indexes_come_back_without_pickle(tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(400, 8)).astype(np.float32)
    value = {
        "matrix": sp.coo_array(vectors.clip(0)),
        "empty": sp.csr_array((3, 0)),
        "strings": Strings.of(["007", "7", "é"]).extended([""]),
        **{
            method: VectorIndex.build(vectors, vectors[:50], IndexSettings(method=method), Run())
            for method in ("exact", "scan", "graph")
        },
    }
    with monkeypatch.context() as without:
        for name in ("dump", "dumps", "load", "loads"):
            without.delattr(pickle, name)
        back = round_trip(value, tmp_path)
    np.testing.assert_array_equal(back["matrix"].toarray(), vectors.clip(0))
    assert back["empty"].shape == (3, 0)
    assert list(back["strings"]) == ["007", "7", "é", ""] and back["strings"].find("") == 3
    for method in ("exact", "scan", "graph"):
        assert back[method].method == method
        np.testing.assert_array_equal(back[method].vectors, vectors)


@pytest.mark.parametrize("value", [object(), {1, 2}, np.array([None]), np.array([np.nan]), [float("inf")]])
def test_what_cannot_be_stored_is_named(value):
    with pytest.raises(ValueError, match=r"state\['odd'\] is"):
        state.checked({"odd": value})


def test_a_pickle_in_the_place_of_an_array_is_not_loaded(tmp_path):
    state.write({"array": np.zeros(2)}, tmp_path / "state")
    (tmp_path / "state/0.npy").write_bytes(pickle.dumps(np.zeros(2)))
    with pytest.raises(ValueError, match="pickle"):
        state.read(tmp_path / "state")
