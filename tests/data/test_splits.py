from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.data import splits
from shortlist_engine.testing import dataset


def pairs(events):
    return set(zip(events.users.tolist(), events.items.tolist(), strict=True))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("uvw"), st.sampled_from("ABCDE")), min_size=1, max_size=30))
def test_no_pair_is_on_both_sides_and_no_user_is_emptied(events):
    data = dataset(events)
    for held in (splits.last_items(data), splits.at_random(data, 0.5, 0)):
        earlier, later = data.events.select(~held), data.events.select(held)
        assert not pairs(earlier) & pairs(later)
        assert set(earlier.users) == set(data.events.users)


def test_of_two_events_at_one_instant_the_later_to_arrive_is_last():
    data = dataset([("u", item, None, None, None, 5.0) for item in "BA"])
    assert data.catalogue.ids.take(data.events.items[splits.last_items(data)]) == ["A"]
