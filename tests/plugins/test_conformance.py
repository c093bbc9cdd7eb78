"""The conformance suite, on every built-in with its defaults, and on the modes that take other paths."""

from shortlist_engine.registry.plugins import OWN_PACKAGE, PluginRegistry
from shortlist_engine.testing import GeneratorConformance, RankerConformance, RuleConformance

SUITES = {"generator": GeneratorConformance, "ranker": RankerConformance, "rule": RuleConformance}
PLUGINS = {name: plugin for name, plugin in PluginRegistry().plugins.items() if plugin.package == OWN_PACKAGE}
CHEAP, DEAR = {"price": {"lt": 20}}, {"price": {"gt": 80}}
DEFAULTS = {"objective": {"params": {"attribute": "price"}}}
MODES = {
    "hinge": {"settings": {"loss": "classes_worst", "hidden": 4, "iterations": 10}},
    "pagerank": {"params": {"personalised": True}},
    "diversity": {"params": {"at_most": {"category": 3}}, "drops": True},
    "exploration": {"params": {"pick": "different", "slots": [1, 2, 9]}},
    "editorial": {
        "params": {
            "pin": [{"items": ["item-000", "item-100"], "position": 2}, {"filter": DEAR}],
            "boost": [{"filter": CHEAP}],
            "bury": [{"filter": DEAR}],
        }
    },
}


def add(label, name, **options):
    plugin = PLUGINS[name]
    globals()[label] = type(label, (SUITES[plugin.role],), {"plugin": plugin.cls, **options})


for name in PLUGINS:
    add(f"Test_{name}", name, **DEFAULTS.get(name, {}))
for name, options in MODES.items():
    add(f"Test_{name}_in_another_mode", name, **options)
