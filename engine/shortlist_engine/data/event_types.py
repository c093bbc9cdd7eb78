"""What an event's type stands for. The names themselves are in vocabulary/event_types.toml."""

import tomllib
from collections.abc import Mapping
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple


class Action(IntEnum):
    """The kinds of thing that a user does. Those from VIEW to PURCHASE show interest."""

    IMPRESSION = 0
    VIEW = 1
    LIKE = 2
    CART = 3
    PURCHASE = 4
    DISLIKE = 5
    RETURN = 6
    UNDO = 7


class EventType(NamedTuple):
    action: Action
    weight: float  # above 0 only for interest
    undoes: Action | None = None  # what an UNDO takes back

    def weighing(self, weight: float) -> "EventType":
        """With a weight from the config. Where its sign contradicts the action, the sign decides."""
        if (weight > 0, weight < 0) == (self.weight > 0, self.weight < 0):
            return self._replace(weight=weight)
        action = Action.VIEW if weight > 0 else Action.DISLIKE if weight < 0 else Action.IMPRESSION
        return EventType(action, weight)

    def __str__(self) -> str:
        return f"undoing a {self.undoes.name.lower()}" if self.undoes else self.action.name.lower()


VIEW = EventType(Action.VIEW, 1.0)


def event_type(name: str, weights: Mapping[str, float], synonyms: Mapping[str, str]) -> EventType:
    """What a type is taken for, given `weights` and `types` of the config's [events]."""
    key = squeezed(name)
    found = recognised(next((to for own, to in synonyms.items() if squeezed(own) == key), name)) or VIEW
    return next((found.weighing(weight) for own, weight in weights.items() if squeezed(own) == key), found)


@lru_cache(4096)
def squeezed(name: str) -> str:
    """Without case, spaces and punctuation. A name with no letters, such as `-1`, stays as it is."""
    return "".join(filter(str.isalnum, name.casefold())) if any(map(str.isalpha, name)) else name


@lru_cache(4096)
def recognised(name: str) -> EventType | None:
    """What the vocabulary takes a type for, or None if it does not know it."""
    names, patterns = _vocabulary()
    key = squeezed(name)
    if key in names:
        return names[key]
    undone = names.get(key.removeprefix("un"))
    if undone and undone.action in (Action.LIKE, Action.CART, Action.DISLIKE):
        return EventType(Action.UNDO, 0.0, undone.action)
    return next((found for pattern, found in patterns.items() if fnmatchcase(key, pattern)), None)


@cache
def _vocabulary() -> tuple[dict[str, EventType], dict[str, EventType]]:
    """By name and by pattern."""
    text = files(__package__).joinpath("vocabulary/event_types.toml").read_text("utf-8")
    names, patterns = {"": VIEW}, dict[str, EventType]()
    for entry in tomllib.loads(text)["types"]:
        undoes = Action[entry["undoes"].upper()] if "undoes" in entry else None
        found = EventType(Action[entry["action"].upper()], float(entry["weight"]), undoes)
        names |= {squeezed(name): found for name in entry["names"]}
        patterns |= dict.fromkeys(entry["patterns"], found)
    return names, patterns
