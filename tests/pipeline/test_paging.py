import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.errors import InvalidInput
from shortlist_engine.pipeline.paging import next_token, served_before

IDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)


@given(st.lists(IDS, min_size=1, max_size=5), st.sampled_from([1, 1000]))
def test_a_token_gives_back_the_ids_and_one_cut_short_is_refused(ids, times):
    token = next_token([f"{id}{number}" for number in range(times) for id in ids])
    assert served_before(token) == [f"{id}{number}" for number in range(times) for id in ids]
    with pytest.raises(InvalidInput, match="page_token"):
        served_before(token[:3])
