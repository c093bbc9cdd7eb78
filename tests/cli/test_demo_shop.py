import polars as pl
import pytest

from shortlist_engine.cli.demo_shop import generate_shop


@pytest.fixture(scope="module", params=[0, 1])
def generated(request):
    return generate_shop(request.param)


def test_a_seed_gives_one_shop():
    assert generate_shop(3).events.equals(generate_shop(3).events)
    assert not generate_shop(3).events.equals(generate_shop(4).events)


def test_shoppers_keep_to_their_tastes(generated):
    category = dict(generated.items.select("item", "category").iter_rows())
    events = generated.events.select("user", "item").rows()
    assert sum(category[item] in generated.user_tastes[user] for user, item in events) > 0.9 * len(events)


def test_an_effect_is_bought_after_its_cause_and_seldom_without(generated):
    purchases = generated.events.filter(type="purchase")
    for cause, effect in generated.pairs:
        caused = dict(purchases.filter(item=cause).select("user", "time").iter_rows())
        effects = purchases.filter(item=effect).select("user", "time").rows()
        following = sum(caused.get(user, time) < time for user, time in effects)
        assert following > 0.8 * len(effects)
        assert following > 0.4 * len(caused)


def test_the_showcase_has_yet_to_take_the_effect(generated):
    user, cause, effect = generated.showcase
    taken = generated.events.filter(pl.col("user") == user)["item"].to_list()
    assert (cause, effect) in generated.pairs
    assert cause in taken and taken[-1] != cause and effect not in taken


def test_friends_mostly_share_a_taste(generated):
    tastes = generated.user_tastes
    alike = [tastes[one][0] == tastes[other][0] for one, other in generated.links.iter_rows()]
    assert sum(alike) > 0.8 * len(alike)
