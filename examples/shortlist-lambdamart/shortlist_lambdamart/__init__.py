"""The hooks that Shortlist finds through this package's entry point."""

from shortlist_engine.api import Generator, Ranker, hookimpl
from shortlist_lambdamart.lambdamart import LambdaMart
from shortlist_lambdamart.same_shelf import SameShelf


@hookimpl
def shortlist_rankers() -> list[type[Ranker]]:
    return [LambdaMart]


@hookimpl
def shortlist_generators() -> list[type[Generator]]:
    return [SameShelf]
