"""For testing plugins: the conformance suites, and small data sets. See docs/plugins.md."""

from shortlist_engine.testing.data import dataset
from shortlist_engine.testing.roles import GeneratorConformance, RankerConformance, RuleConformance
from shortlist_engine.testing.world import World

__all__ = ["GeneratorConformance", "RankerConformance", "RuleConformance", "World", "dataset"]
