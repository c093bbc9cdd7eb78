import numpy as np

from shortlist_engine.config import EventsConfig
from shortlist_engine.offline.training.holdout import hold_out, moments
from shortlist_engine.testing.data import dataset

ORDERED = EventsConfig(ordered=True)


def asked(events, config=ORDERED):
    """Each moment's user, the items so far and the next ones."""
    data = dataset(events, config)
    timeline, found = moments(data, hold_out(data, 0)[1], 0)
    ids = data.catalogue.ids.take(timeline.items)
    return [
        (data.user_ids[user], "".join(ids[first:start]), "".join(ids[start:end]))
        for user, first, start, end, *_ in zip(*found, strict=True)
    ]


def event(user, item, time, **rest):
    return {"user": user, "item": item, "time": 1_700_000_000 + time, **rest}


PAST = [event(f"old{n}", "Z", 5 * n) for n in range(20)]


def test_a_session_gives_an_example_for_each_prefix():
    session = [event("guest", item, 100 + n, group="s") for n, item in enumerate("ABC")]
    assert asked(PAST + session) == [("guest", "A", "B"), ("guest", "AB", "C")]


def test_a_basket_is_a_label_whole():
    order = [event("u", item, 100 + n, type="purchase", group="second") for n, item in enumerate("ABC")]
    assert asked([event("u", "A", 0, type="purchase", group="first"), *PAST[1:], *order]) == [
        ("u", "A", "ABC")
    ]


def test_with_no_times_position_stands_in_and_with_no_order_the_choice_is_random():
    assert asked("u:A u:B u:C v:C v:A w:B") == [("u", "AB", "C"), ("v", "C", "A")]
    events = [(f"u{user}", item) for user in range(30) for item in "ABCDEFGHIJKLMNOPQRST"]
    found = asked(events, EventsConfig(ordered=False))
    assert len(found) == 30 and all(len(before) == 18 for _, before, _ in found)
    assert len({wanted for *_, wanted in found}) > 10


def test_the_cut_stays_one_point_in_time_however_few_users_span_it():
    for returning in (0, 5, 200):
        events = [event(f"u{n % (returning or 400)}", f"i{n % 7}", n) for n in range(400)]
        data = dataset(events)
        how, held = hold_out(data, 0)
        assert how == "after one point in time"
        assert data.events.times[held].min() > data.events.times[~held].max() and 0.1 < np.mean(held) <= 0.3


def test_a_bots_flood_at_the_end_does_not_crowd_out_the_people():
    people = [event(f"u{n % 100}", f"i{n % 7}", 10 * n) for n in range(1000)]
    flood = [event("bot", f"i{n % 7}", 9990 + n / 1000) for n in range(3000)]
    assert sum(user != "bot" for user, *_ in asked(people + flood)) > 100
