def test_an_ignored_item_sinks_and_then_rests(order, ignore):
    places = []
    for _ in range(5):
        ignore("A", 1)
        places.append(order("tired", fatigue={}).find("A"))
    assert places[:4] == sorted(places[:4]) and 0 <= places[0] < places[3]
    assert order("tired", fatigue={}) == "BCDEFGHIJKL"
    assert order("another", fatigue={}) == order("tired") == "ABCDEFGHIJKL"


def test_a_rest_ends_by_the_users_own_events_and_not_by_the_clock(order, ignore):
    ignore("A", 5, days_ago=10)
    ignore("L", 1, days_ago=4)
    assert order("tired", k=1, fatigue={}) == "B"
    ignore("L", 1, days_ago=2)
    assert order("tired", k=1, fatigue={}) == "A"


def test_taking_an_item_clears_its_count(client, order, ignore):
    ignore("A", 5)
    client.record([{"user": "tired", "item": "A", "type": "view"}])
    assert order("tired", k=1, options={"allow_repeats": True}, fatigue={}) == "A"


def test_a_guests_inline_impressions_count(order):
    history = [{"item": "A", "type": "impression"}] * 2
    assert order(k=1, options={"history": history}, fatigue={"rest_after": 2}) == "B"
