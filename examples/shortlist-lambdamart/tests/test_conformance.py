from shortlist_lambdamart import LambdaMart, SameShelf

from shortlist_engine.testing import GeneratorConformance, RankerConformance


class TestLambdaMart(RankerConformance):
    plugin = LambdaMart


class TestSameShelf(GeneratorConformance):
    plugin = SameShelf
