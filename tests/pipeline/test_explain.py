import pytest

CHAINS = [
    {},
    {"rankers": []},
    {"generators": ["wmf"], "rankers": []},
    {"generators": ["association"], "rankers": ["pagerank"], "k": 200},
    {"rankers": ["hinge", "pagerank"]},
    {"rankers": ["pagerank", "logistic"]},
    {"pipeline": "home"},
    {"allow_repeats": True},
]


@pytest.mark.parametrize("options", CHAINS)
@pytest.mark.parametrize("user", ["shopper-3", "shopper-40", "nobody"])
def test_contributions_add_up_to_the_served_score_from_one_baseline(shop_client, user, options):
    slate, reasons = shop_client.rank(user, **options), shop_client.explain(user, **options)
    assert reasons.ids == slate.ids
    assert len({why.baseline for why in reasons}) == 1
    for rank, (item, why) in enumerate(zip(slate, reasons, strict=True), 1):
        assert (why.score, why.rank, why.sources, why.absent_reason) == (item.score, rank, item.sources, "")
        assert why.baseline + sum(part.value for part in why.contributions) == pytest.approx(
            item.score, abs=1e-4
        )
        assert why.sentence.endswith(".")


def test_the_planted_cause_is_the_first_history_item_named(shop_client, shop):
    user, cause, effect = shop.showcase
    [why] = shop_client.explain(user, [effect])
    assert why.causes[0].id == cause
    assert shop.items.filter(item=cause)["title"].item() in why.sentence


def test_every_planted_cause_is_found_among_other_items(shop_client, shop):
    for cause, effect in shop.pairs:
        others = [items[3] for items in shop.tastes.values() if cause not in items][:3]
        assert (
            shop_client.explain(history=[others[0], cause, *others[1:]], items=[effect])[0].causes[0].id
            == cause
        )


def test_an_absent_item_says_why(served):
    kinds = ["first", "second", "hidden", "dear", "excluded", "buried", "disliked"]
    events = [
        (f"v{n}", item) for rank, item in enumerate(kinds) for item in ("seen", item) for n in range(9 - rank)
    ]
    items = {
        item: {"price": 9 if item == "dear" else 1, "hidden": item == "hidden"} for item in [*kinds, "lonely"]
    }
    config = "[pipelines.default]\ncandidates = 3"
    client = served(
        [*events, ("u", "seen"), ("u", "disliked", "dislike")], config, ["item_knn", "popular"], items=items
    )
    asked = ["first", "second", "seen", "disliked", "hidden", "dear", "excluded", "lonely", "nothing"]
    options = {"generators": ["item_knn", "popular"], "filter": {"price": {"lt": 5}}, "exclude": ["excluded"]}
    reasons = client.explain("u", asked, k=1, **options)
    assert [why.absence for why in reasons] == [
        *("", "ranked_lower", "seen", "disliked", "hidden"),
        *("filtered", "excluded", "not_proposed", "unknown_item"),
    ]
    assert "ranked 2" in reasons[1].absent_reason and "price" in reasons[5].absent_reason


def test_an_item_that_a_rule_removed_names_the_rule(served):
    events = [("u", "seen"), ("v", "seen"), ("v", "tired"), ("v", "other")]
    client = served(events, only=["item_knn"])
    client.record([{"user": "u", "item": "tired", "type": "impression"}] * 50)
    [why] = client.explain("u", ["tired"], rules=["fatigue"])
    assert (why.absence, why.absent_reason) == ("removed_by_rule", "removed by the rule fatigue")
