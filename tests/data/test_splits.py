from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.config import EventsConfig
from shortlist_engine.data import splits
from shortlist_engine.testing import dataset


def pairs(events):
    return set(zip(events.users.tolist(), events.items.tolist(), strict=True))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("uvw"), st.sampled_from("ABCDE")), min_size=1, max_size=30))
def test_no_pair_is_on_both_sides_and_no_user_is_emptied(events):
    data = dataset(events)
    for held in (splits.last_items(data, 2), splits.at_random(data, 0.5, 0)):
        split = splits.split(data, held, EventsConfig())
        assert not pairs(split.earlier.events) & pairs(split.later.events)
        assert set(split.earlier.events.users) == set(data.events.users)
        assert split.truth.nnz == len(pairs(split.later.events))


def test_a_repeat_after_the_cut_is_not_a_new_item():
    data = dataset([("u", item, None, None, None, float(time)) for time, item in enumerate("AAAB")])
    assert splits.split(data, splits.by_time(data, 0.5), EventsConfig()).truth.indices.tolist() == [1]


def test_of_two_events_at_one_instant_the_later_to_arrive_is_last():
    data = dataset([("u", item, None, None, None, 5.0) for item in "BA"])
    assert data.catalogue.ids.take(data.events.items[splits.last_items(data)]) == ["A"]
