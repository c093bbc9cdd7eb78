"""Rules in a chain."""

from itertools import permutations

STRONG = {
    "editorial": {"pin": [{"items": ["L"]}, {"items": ["C"], "position": 4}], "bury": [{"items": ["E"]}]},
    "freshness": {"weight": 20},
    "diversity": {"weight": 20},
    "fatigue": {"weight": 20},
    "exploration": {"slots": [1, 4, 6]},
}


def test_pins_and_burials_hold_whatever_rules_follow(order, ignore):
    ignore("L", 9)
    ignore("A", 2)
    for later in permutations(list(STRONG)[1:]):
        slate = order("tired", **{name: STRONG[name] for name in ("editorial", *later)})
        assert (slate[0], slate[3], slate[-1], len(slate)) == ("L", "C", "E", 12)


def test_a_pin_holds_though_other_rules_are_named_before_it(order, ignore):
    ignore("L", 9)
    for seed in range(5):
        slate = order("tired", options={"seed": seed}, **{name: STRONG[name] for name in reversed(STRONG)})
        assert (slate[0], slate[3], slate[-1]) == ("L", "C", "E")


def test_a_short_slate_is_the_start_of_a_long_one(order, ignore):
    ignore("A", 2)
    for names in list(permutations(STRONG))[::7]:
        chain = {name: STRONG[name] for name in names}
        assert order("tired", 5, **chain).startswith(order("tired", 2, **chain))


def test_a_later_boost_moves_only_what_it_boosts(order):
    varied = order(diversity=STRONG["diversity"])
    assert order(diversity=STRONG["diversity"], freshness={"weight": 20}) == "H" + varied.replace("H", "")


def test_a_pinned_item_counts_towards_a_cap_whichever_is_named_first(order):
    pin, cap = {"pin": [{"items": ["D"], "position": 3}]}, {"weight": 0, "at_most": {"brand": 1}}
    assert order(editorial=pin, diversity=cap) == order(diversity=cap, editorial=pin) == "EID"
