import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.data.feed import Clock, Interactions

NOW, DAY = 1_600_000_000.0, 86_400


def events(pairs):
    users, times = np.array(pairs, float).reshape(-1, 2).T
    rows = np.zeros(len(users), np.int32)
    return Interactions(users.astype(np.int64) + 1, rows, rows, times.copy())


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.floats(-1e10, 1e11).filter(lambda t: abs(t - NOW) > DAY)), min_size=1
    )
)
def test_a_few_people_cannot_move_the_clock_however_many_strays_they_send(strays):
    clock = Clock(NOW)
    assert clock.advance(events(strays)).times.max() <= clock.now == NOW


def test_the_clock_follows_the_bulk_of_people_but_never_into_the_future():
    clock = Clock(NOW)
    clock.advance(events([(user, time.time() + 30 * DAY) for user in range(100)]))
    assert clock.now == NOW
    clock.advance(events([(user, NOW + 400 * DAY) for user in range(40)]))
    assert clock.now == NOW + 400 * DAY


def test_data_that_lies_in_the_future_goes_on_from_there():
    clock = Clock(ahead := time.time() + 1000 * DAY)
    assert clock.dated(np.array([time.time(), ahead + 5])).tolist() == [ahead, ahead + 5]
    clock.advance(events([(0, ahead + 5)]))
    assert clock.now == ahead + 5


@given(st.lists(st.tuples(st.integers(0, 50), st.floats(NOW - DAY, NOW + 20 * DAY)), min_size=2), st.data())
def test_how_events_are_divided_among_calls_does_not_matter(pairs, data):
    cut, whole, parts = data.draw(st.integers(1, len(pairs) - 1)), Clock(NOW), Clock(NOW)
    times = [moment for part in (pairs[:cut], pairs[cut:]) for moment in parts.advance(events(part)).times]
    assert (whole.advance(events(pairs)).times.tolist(), whole.now) == (times, parts.now)
