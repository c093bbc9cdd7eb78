"""Data whose right answers are planted, with something in it for every kind of algorithm."""

from dataclasses import dataclass, field
from random import Random
from typing import Any, Self

TASTES = ("jazz", "chess", "hiking", "baking", "comics", "sailing")

Record = dict[str, Any]  # an event, some attributes or a request, as JSON would hold it

_START, _HOUR = 1_700_000_000, 3600


@dataclass
class World:
    """The arguments of `fill`. An item's taste is its `category`, and a user's is their `club`."""

    events: list[Record]
    items: dict[str, Record] = field(default_factory=dict)
    users: dict[str, Record] = field(default_factory=dict)
    links: list[tuple[str, str]] = field(default_factory=list)
    item_links: list[tuple[str, str]] = field(default_factory=list)

    @classmethod
    def planted(cls, seed: int = 0, users: int = 240) -> Self:
        """Each user likes ten items of one taste and dislikes four others, and has like-minded friends."""
        random, world = Random(seed), cls([])
        # Shuffled, so that the order of the ids, which breaks ties, says nothing.
        for number, taste in enumerate(random.sample(TASTES * 24, 24 * len(TASTES))):
            world.items[f"item-{number:03}"] = {
                "category": taste,
                "title": f"The {taste} book, volume {number}",
                "tags": [f"{taste}-{random.randrange(3)}", random.choice(("new", "used"))],
                "price": random.randrange(1, 100),
            }
        for number in range(users):
            user, taste = f"user-{number:03}", TASTES[number % len(TASTES)]
            world.users[user] = {"club": taste, "age": random.randrange(18, 80)}
            friends = random.sample(range(number % len(TASTES), users, len(TASTES)), 4)
            world.links += [(user, f"user-{friend:03}") for friend in friends if friend != number]
            own = world.items_of(taste)
            liked = sorted(own, key=lambda item: random.expovariate(1) * (own.index(item) + 8))[:10]
            disliked = random.sample(sorted(world.items.keys() - own), 4)
            start = _START + random.randrange(200) * _HOUR
            for step, item in enumerate(random.sample(liked + disliked, 14)):
                rating = random.choice((4, 5) if item in liked else (1, 2))
                time, group = start + step * 40 * _HOUR, f"{user}/{step // 7}"
                world.events.append(
                    {"user": user, "item": item, "rating": rating, "time": time, "group": group}
                )
        return world

    @classmethod
    def tiny(cls) -> Self:
        """Three users with an item each, and no attributes, times or links."""
        return cls([{"user": f"user-{n}", "item": f"item-{n}"} for n in range(3)])

    def items_of(self, taste: str) -> list[str]:
        return [item for item, attributes in self.items.items() if attributes["category"] == taste]

    def seen_by(self, user: str | None) -> set[str]:
        return {event["item"] for event in self.events if event["user"] == user}
