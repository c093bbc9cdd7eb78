"""What to call an item in front of a person."""

import re
from functools import lru_cache

from shortlist_engine.data.attributes import Attributes
from shortlist_engine.data.catalogue import Catalogue

_THING = "(item|product|prod|article|movie|film|book|track|song|game|display|lineitem)"
_NAMES = ("title", "name", f"{_THING}(title|name)", f"{_THING}?description")  # the likeliest first
_LONGEST = 200


def title_attributes(attributes: Attributes) -> list[str]:
    """The text attributes that may hold a title, the likeliest first."""
    return [name for name in _title_names(tuple(attributes)) if attributes[name].kind == "text"]


def own_title(catalogue: Catalogue, item: int) -> str | None:
    titles = (catalogue.attributes[name].get(item) for name in title_attributes(catalogue.attributes))
    return next((str(title)[:_LONGEST] for title in titles if title), None)


def title_of(catalogue: Catalogue, item: int) -> str:
    """The item's title, or else its id."""
    return own_title(catalogue, item) or catalogue.ids[item][:_LONGEST]


@lru_cache(8)
def _title_names(names: tuple[str, ...]) -> list[str]:
    plain = {name: re.sub("[^a-z]", "", name.lower()) for name in names}
    return [name for pattern in _NAMES for name in names if re.fullmatch(pattern, plain[name])]
