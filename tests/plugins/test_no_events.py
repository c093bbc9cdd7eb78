import pytest

from shortlist_engine.registry.plugins import OWN_PACKAGE, PluginRegistry
from shortlist_engine.testing import dataset
from tests.plugins.generators.fitted import Fitted

GENERATORS = [each.cls for each in PluginRegistry().of("generator").values() if each.package == OWN_PACKAGE]
ITEMS = {f"{colour}{n}": {"colour": colour} for colour in ("red", "blue") for n in range(2)}


@pytest.mark.parametrize("plugin", GENERATORS)
def test_with_items_and_no_events_a_generator_serves_or_says_why_not(plugin):
    data = dataset([], items=ITEMS)
    if why := plugin.unfit(data, plugin.Config()):
        assert plugin.name not in ("content", "substitutes", "popular"), why
        return
    model = Fitted(
        plugin, data, **{name: each[0] for name, each in plugin.choices(data, plugin.Config()).items()}
    )
    found = list(model.scores(model.guest(["red0"])))
    assert found == ["red1"] if plugin.name in ("content", "substitutes") else set(found) <= ITEMS.keys()
