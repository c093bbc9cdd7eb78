import re
from collections import defaultdict
from random import Random

import pytest

from shortlist_engine.pipeline.reasons import MATCH, NO_REASON

DAY = 86_400
BOUGHT = r"You bought this(?: (\d+) times, (?:last|most recently))? (?:(\d+) days? ago|in the last day)"
GENERATORS = ["wmf", "item_knn", "user_knn", "association", "complements", "substitutes", "content"]
GENERATORS += ["friends", "popular", "trending", "covisits", "repeats"]


class Shop:
    """Random orders, and what each kind of sentence claims of them. Titles are the ids."""

    def __init__(self, random):
        self.items = {
            f"i{n}": {"title": f"i{n}", "kind": f"k{n % 8}", "hidden": n % 11 == 3} for n in range(64)
        }
        self.links = [(f"u{n}", f"u{random.randrange(80)}") for n in range(80)]
        self.events, self.takers, self.first = [], defaultdict(set), {}
        for day in range(240):
            user = f"u{random.randrange(80)}"
            taste = [f"i{n}" for n in range(int(user[1:]) % 8, 56, 8)]
            for item in sorted(
                {*random.choices(taste, range(7, 0, -1), k=2), f"i{random.randrange(day // 4 + 1)}"}
            ):
                self.events.append((user, item, "purchase", None, None, 1.6e9 + day * DAY, f"order{day}"))
                self.takers[item].add(user)
                self.first.setdefault(item, day)

    def claims(self, user, item):
        def named(holds):
            return lambda titles: all(
                user in self.takers[other] and not self.items[other]["hidden"] and holds(other)
                for other in titles.split(" and ")
            )

        def taken_together(other):
            both = self.takers[other] & self.takers[item]
            users = len(set().union(*self.takers.values()))
            return len(both - {user}) >= 2 and len(both) * users >= len(self.takers[other]) * len(
                self.takers[item]
            )

        def alike(other):
            return self.items[other]["kind"] == self.items[item]["kind"]

        def popular():
            counts = sorted(len(users) for users in self.takers.values() if users)
            return len(self.takers[item]) >= max(2, counts[len(counts) // 2])

        def bought(times, days):
            own = [time for who, what, *_, time, _ in self.events if (who, what) == (user, item)]
            ago = (self.events[-1][5] - own[-1]) // DAY
            return (int(times or 1), int(days or 0)) == (len(own), ago)

        return {
            BOUGHT: bought,
            "Lately, people have been interested in both this and (.+)": named(
                lambda other: len(self.takers[other] & self.takers[item]) >= 2
            ),
            "Because you were interested in (.+)": named(taken_together),
            "People who liked (.+) also liked this": named(taken_together),
            "People with tastes like yours, who also liked (.+), liked this": named(taken_together),
            "Often chosen along with (.+)": named(taken_together),
            "Because it is like (.+)": named(alike),
            "Similar to (.+)": named(lambda other: alike(other) or taken_together(other)),
            "People you know liked this": lambda: any(
                (user, other) in self.links for other in self.takers[item]
            ),
            "Popular right now": lambda: len(self.takers[item]) >= 2,
            "Popular with other people": popular,
            "New in": lambda: self.first.get(item, 240) >= 180,
            MATCH[:-1]: lambda: self.items[item]["kind"] == "k1",
            NO_REASON[:-1]: lambda: True,
        }


@pytest.mark.parametrize("seed", range(2))
def test_every_kind_of_sentence_is_borne_out_by_the_events(served, seed):
    shop, said = Shop(Random(seed)), set()
    client = served(shop.events, only=GENERATORS, items=shop.items, links=shop.links)
    requests = [{"generators": [name], "rankers": []} for name in GENERATORS]
    requests += [{}, {"text": "k1"}, {"candidates": list(shop.items)}, {"pipeline": "buy_again"}]
    requests += [{"generators": ["popular"], "params": {"popular": {"mode": "newest"}}}]
    for user in ["nobody", *(f"u{n}" for n in range(12))]:
        for options in requests:
            for why in client.explain(user, k=40, **options):
                claims = shop.claims(user, why.id)
                [(kind, match)] = [(k, m) for k in claims if (m := re.fullmatch(k + r"\.", why.sentence))]
                assert claims[kind](*match.groups()), (user, why.id, why.sentence, options)
                said.add(kind)
    assert said == set(shop.claims("", "i0"))


def test_an_item_with_no_link_to_the_history_is_given_no_reason(served):
    client = served("p:A p:B q:C")
    for options in (
        {},
        {"pipeline": "bought_together"},
        {"pipeline": "similar_items"},
        {"candidates": ["C"]},
    ):
        [why] = client.explain(history=["A"], items=["C"], **options)
        assert why.sentence == NO_REASON


def test_two_who_buy_everything_link_no_items(served):
    events = [(f"u{n}", item) for n in range(200) for item in (f"i{n % 10}", f"j{n % 10}")]
    everything = [*sorted({item for _, item in events}), "rare"]
    client = served(events + [(user, item) for user in "AB" for item in everything], only=["item_knn"])
    rare, usual = client.explain(history=["i0"], items=["rare", "j0"])
    assert (rare.sentence, usual.sentence) == (NO_REASON, "People who liked i0 also liked this.")


def test_a_sentence_names_no_item_that_is_hidden_deleted_or_untitled(served):
    items = {id: {"product_name": id.upper()} for id in ("hidden", "deleted", "shown", "next")} | {"bare": {}}
    events = [(f"u{n}", id) for n in range(3) for id in items] + [("far", "other")]
    client = served(events, only=["item_knn"], items=items)
    client.patch_items([{"item": "hidden", "hidden": True}])
    client.delete_items(["deleted"])
    [why] = client.explain(history=["shown", "bare", "hidden", "deleted"], items=["next"])
    assert why.sentence == "People who liked SHOWN also liked this."
    assert {cause.id for cause in why.causes} == {"shown", "bare"}
    assert client.explain(history=["hidden"], items=["next"])[0].sentence == NO_REASON


def test_an_explanation_has_the_served_probability(shop_client):
    slate = shop_client.rank("shopper-3")
    chances = [why.probability for why in shop_client.explain("shopper-3")]
    assert chances == [item.probability for item in slate] and all(chances)
