def test_the_slots_hold_other_items_and_the_rest_keep_their_order(order):
    for seed in range(10):
        slate = order(options={"seed": seed}, exploration={"slots": [2, 4], "pick": "random"})
        rest = slate[0] + slate[2] + slate[4:]
        assert sorted(slate) == sorted(order()) and list(rest) == sorted(rest) and rest[0] == "A"


def test_the_seed_and_the_user_decide_the_draw(order):
    assert len({order("guest", exploration={}) for _ in range(5)}) == 1
    assert len({order("guest", options={"seed": seed}, exploration={}) for seed in range(10)}) > 3
    assert len({order(f"guest{n}", exploration={}) for n in range(10)}) > 3


def test_new_means_the_newest_items_on_offer(client, order):
    assert order(k=5, exploration={"newest": 1}) == "ABCDH"
    client.upsert_items([{"item": "N"}, {"item": "O", "hidden": True}])
    assert order(k=5, exploration={"newest": 1}) == "ABCDN"


def test_different_means_unlike_the_history(order):
    for seed in range(10):
        slate = order(
            options={"history": ["A", "E"], "seed": seed}, exploration={"slots": [1], "pick": "different"}
        )
        assert slate[0] in "IJKL"


def test_it_reaches_items_that_no_generator_proposed_and_obeys_a_filter(served):
    items = {f"{n:03}": {"rare": n % 100 == 0} for n in range(500)}
    client = served([("u", id) for id in list(items)[:150]], only=["popular"], items=items)
    explored = client.rank(k=5, rules=["exploration"])[4]
    assert explored.sources == ["exploration"] and explored.id >= "450"
    asked = {
        "k": 5,
        "filter": {"rare": True},
        "rules": ["exploration"],
        "params": {"exploration": {"slots": [1], "newest": 5}},
    }
    slate = [item.id for item in client.rank(**asked)]
    assert sorted(slate) == ["000", "100", "200", "300", "400"] and slate[0] >= "200"


def test_a_slot_past_the_end_is_left_out(order):
    assert order(exploration={"slots": [13]}) == order()
