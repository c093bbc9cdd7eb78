from contextlib import suppress
from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist import InvalidArgument

ids = st.sampled_from(["0", "pan1", "new", "", "\0", "x" * 513, "語"])
names = st.sampled_from(["price", "kind", "hidden", "available_from", "fresh", "", "\0"])
scalars = (
    st.none() | st.booleans() | st.floats() | st.text(max_size=4) | st.sampled_from([date.min, date.max])
)
attributes = st.dictionaries(names, scalars | st.lists(scalars, max_size=2) | st.just({"a": {}}), max_size=2)
events = st.fixed_dictionaries(
    {"user": ids, "item": ids},
    optional={"type": ids} | dict.fromkeys(("rating", "value", "time"), st.floats()),
)


def test_any_write_is_stored_and_served_or_refused_as_invalid(client):
    @settings(max_examples=60)
    @given(ids, ids, attributes, events, st.floats())
    def write(one, other, values, event, weight):
        for call, *arguments in [
            (client.record, [event]),
            (client.patch_items, [{"item": one, **values}]),
            (client.upsert_users, [{"user": one, **values}]),
            (client.get_items, [one]),
            (client.get_users, [one]),
            (client.add_links, "user", [(one, other, weight)]),
            (client.merge, one, other),
        ]:
            with suppress(InvalidArgument):
                call(*arguments)
        assert client.rank("0", attributes=["*"]).warnings == []

    write()
