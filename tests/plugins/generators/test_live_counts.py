import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import Eligible, Interactions, Query
from shortlist_plugins.generators.covisits import Covisits
from shortlist_plugins.generators.trending import Trending

HOUR = 3600


def stream(seed, count, users, items):
    rng = np.random.default_rng(seed)
    hashes = rng.integers(-(2**50), 2**50, users) << 12 | np.arange(users)  # so that none share a slot
    people = hashes[rng.integers(users, size=count)]
    taken = (items * rng.random(count) ** 2).astype(np.int32)
    return Interactions(people, taken, np.ones(count, np.int32), 1.7e9 + 60.0 * np.arange(count))


@settings(max_examples=15)
@given(st.integers(0, 99), st.sampled_from([1.0, 0.02]), st.sampled_from([1, 50, 3000]))
def test_the_top_of_trending_is_that_of_all_its_counts(seed, passing, batch):
    state = {"logs": np.full((6, 1), -1e18), "seen": np.empty((2, 0)), "origin": None}
    trending, events = Trending(state, Trending.Config(half_life_hours=10)), stream(seed, 3000, 900, 1500)
    for start in range(0, 3000, batch):
        trending.follow(events.select(slice(start, start + batch)))
    scores, mask = (
        trending.score(Query(), Trending.Params()),
        np.random.default_rng(seed).random(1500) < passing,
    )
    counts = scores.at(np.arange(1500, dtype=np.int32)) * mask
    assert np.allclose(scores.top(40, Eligible(mask))[1], np.sort(counts[counts > 0])[::-1][:40])


@given(st.integers(0, 99), st.sampled_from([20, 64, 1000]))
def test_covisits_follow_their_formula_over_the_events_in_the_window(seed, window):
    events, config = stream(seed, 150, 40, 25), Covisits.Config(half_life_hours=5, reach=2, window=window)
    covisits = Covisits({"users": events.users, "items": events.items, "times": events.times}, config)
    kept = []
    for user, item, time in zip(events.users, events.items, events.times, strict=True):
        if [i for u, i, _ in kept[-window + 1 :] if u == user][-1:] != [item]:
            kept.append((user, item, time))
    kept, expected, people = kept[-window:], np.zeros(25), 3.0
    for user in {user for user, item, _ in kept if item == 0}:
        own = [(item, time) for each, item, time in kept if each == user]
        at = max(at for at, (item, _) in enumerate(own) if item == 0)
        decay, met = 2 ** ((own[at][1] - kept[-1][2]) / 5 / HOUR), {0}
        people += decay
        for step in (1, 2, -1, -2):
            if 0 <= at + step < len(own) and (other := own[at + step][0]) not in met:
                met.add(other)
                expected[other] += decay * (1 if step > 0 else 0.6) / abs(step) ** 0.5
    query = Query(np.zeros(1, np.int32), np.ones(1, np.float32))
    found = covisits.score(query, Covisits.Params()).at(np.arange(25, dtype=np.int32))
    assert np.allclose(found, expected / people, atol=1e-6)
