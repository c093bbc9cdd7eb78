"""A cache for what a rule works out from the whole catalogue."""

from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import TypeVar
from weakref import WeakKeyDictionary, proxy

from shortlist_engine.api import Catalogue

_Result = TypeVar("_Result")


def per_catalogue(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keep the latest results of `function(catalogue, *arguments)`, for as long as the catalogue lives."""
    caches: WeakKeyDictionary[Catalogue, Callable[..., _Result]] = WeakKeyDictionary()

    @wraps(function)
    def cached(catalogue: Catalogue, *arguments: object) -> _Result:
        if (cache := caches.get(catalogue)) is None:
            cache = caches[catalogue] = lru_cache(16)(partial(function, proxy(catalogue)))
        return cache(*arguments)

    return cached
