from pathlib import Path

import numpy as np
import polars as pl
import pytest

from shortlist_engine.api import CatalogueUpdate
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.content import Content
from shortlist_plugins.generators.substitutes import Substitutes
from tests.plugins.generators.fitted import Fitted

DATA = Path(__file__).parents[1] / "data"


def best(model, item, k=1):
    return list(model.scores(model.guest([item])))[:k]


def test_best_sellers_do_not_invade_an_items_own_kind():
    model = Fitted(Substitutes, dataset(pl.read_csv(DATA / "blockbusters.csv").to_dicts()))
    for item in (item for item in model.ids if not item.startswith("hit")):
        assert {other[0] for other in best(model, item, 5)} == {item[0]}


def test_items_that_are_never_bought_together_are_alike_by_their_company():
    baskets = [[brand, "printer", "paper"] for brand in ("inko", "inka")] + [["tea", "cup", "pot"]]
    model = Fitted(Substitutes, dataset([(f"u{n}", item) for n in range(60) for item in baskets[n % 3]]))
    assert model.scores(model.guest(["inko"]))["inka"] > 0.1 and "tea" not in best(model, "inko", 9)


def test_it_learns_that_a_category_says_more_than_a_colour():
    random = np.random.default_rng(0)
    items = {
        f"{a}-{b}-{n}": {"kind": f"k{a}", "colour": f"c{b}"}
        for a in range(4)
        for b in range(12)
        for n in range(2)
    }
    events = [
        (f"u{u}", f"{u % 4}-{random.integers(12)}-{random.integers(2)}") for u in range(600) for _ in range(4)
    ]
    model = Fitted(Substitutes, dataset(events, items=items), behaviour=0)
    first, *rest = best(model, "0-0-0", 10)
    assert first == "0-0-1" and all(item.startswith("0-") for item in rest)
    model.credit(model.guest(["0-0-0", "1-1-1"]))


def test_a_changed_item_keeps_its_companions_and_a_new_one_is_found():
    events = [(f"u{n}", item) for n in range(20) for item in ("AB", "CD")[n % 2]]
    shelves = {"A": {"shelf": "x"}, "C": {"shelf": "y"}}
    model = Fitted(Substitutes, dataset(events, items=shelves))
    before = model.scores(model.guest("A"))
    catalogue = dataset(events, items=shelves | {"B": {"shelf": "y"}, "N": {"shelf": "x"}}).catalogue
    model.generator = model.generator.update(CatalogueUpdate(catalogue, np.int32([1, 4]), {}))
    model.ids = catalogue.ids
    assert model.scores(model.guest("A")) == pytest.approx({"N": 1, "B": before["B"]})


@pytest.mark.parametrize("plugin", [Substitutes, Content])
def test_titles_with_no_spaces_match_in_a_catalogue_with_no_events(plugin):
    titles = {item: {"title": title} for item, title in pl.read_csv(DATA / "thai_titles.csv").iter_rows()}
    model = Fitted(plugin, dataset([], items=titles))
    assert [best(model, item)[0] for item in "ABCDEF"] == list("FDEBCA")


def test_another_brands_stove_comes_before_the_same_brands_tent():
    brands, kinds = ["Ridge", "Trail", "Base", "Peak"], ["Camp Stove", "Dome Tent", "Head Torch", "Air Mat"]
    items = {f"{b} {k}": {"title": f"{b} {k}", "brand": b, "price": len(b)} for b in brands for k in kinds}
    loyal = [(f"u{n}", f"{brands[n % 4]} {kind}") for n in range(200) for kind in kinds[n % 3 :]]
    model = Fitted(Substitutes, dataset(loyal, items=items))
    assert all(item.endswith("Stove") for item in best(model, "Ridge Camp Stove", 3))
