"""A generated shop whose patterns are planted, so that anyone can see whether results make sense."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import NamedTuple

import polars as pl

from shortlist_engine.data.durations import DAY
from shortlist_engine.files import import_attributes, import_events, import_links
from shortlist_engine.store import Store

# Taste → brands, and products with their usual prices. Every brand makes every product.
# The first product is a cause, and the last is its effect: who buys the one soon buys the other.
_RANGES = {
    "coffee": (
        "Crema Daybreak Roastery",
        "Espresso Machine 320, Coffee Beans 12, Burr Grinder 85, Milk Frother 30, French Press 25,"
        " Pour-Over Kettle 45, Latte Glasses 16, Travel Mug 18, Cold Brew Jug 22, Descaler 9",
    ),
    "camping": (
        "Ridgeline Trailhead Basecamp",
        "Camp Stove 55, Dome Tent 160, Sleeping Bag 80, Head Torch 22, Backpack 95,"
        " Sleeping Mat 40, Folding Chair 28, Water Filter 35, Hammock 42, Gas Cartridge 6",
    ),
    "baking": (
        "Ovenside Crumb Hearth",
        "Stand Mixer 280, Loaf Tin 11, Bread Flour 4, Rolling Pin 14, Kitchen Scale 20,"
        " Muffin Tray 13, Proofing Basket 17, Piping Set 15, Cooling Rack 9, Dough Hook 19",
    ),
    "running": (
        "Stride Tempo Milestone",
        "GPS Watch 190, Road Shoes 110, Running Socks 10, Rain Jacket 75, Energy Gels 14,"
        " Running Shorts 28, Foam Roller 21, Hydration Vest 60, Reflective Band 8, Heart Rate Strap 45",
    ),
    "gardening": (
        "Greenthumb Allotment Bloom",
        "Garden Hose 34, Tomato Seeds 3, Pruning Shears 19, Potting Soil 8, Hand Trowel 9,"
        " Garden Gloves 7, Raised Bed 70, Compost Bin 48, Bird Feeder 15, Spray Nozzle 11",
    ),
    "photography": (
        "Aperture Lumen Viewfinder",
        "Instant Camera 90, Tripod 65, Memory Card 18, Camera Bag 50, Prime Lens 240,"
        " Ring Light 36, Photo Album 14, Lens Cloth 5, Flash 110, Instant Film 16",
    ),
    "cycling": (
        "Crankset Spoke Freewheel",
        "Road Tyre 38, Helmet 60, Bike Lights 26, Bike Lock 40, Floor Pump 32,"
        " Cycling Jersey 48, Saddle Bag 19, Chain Oil 7, Bottle Cage 10, Inner Tube 6",
    ),
    "painting": (
        "Palette Atelier Pigment",
        "Oil Paint Set 44, Sketchbook 10, Brush Set 18, Canvas Pack 21, Easel 68,"
        " Watercolours 26, Charcoal Pencils 7, Palette Knife 6, Artist's Apron 17, Linseed Oil 8",
    ),
    "music": (
        "Fretwork Encore Overtone",
        "Electric Guitar 350, Guitar Picks 4, Headphones 90, Tuner 14, Songbook 16,"
        " Microphone 80, Music Stand 24, Metronome 20, Ukulele 55, Practice Amp 95",
    ),
    "pets": (
        "Pawprint Whisker Fetch",
        "Pet Fountain 33, Dog Treats 6, Chew Toy 9, Pet Bed 45, Lead 15,"
        " Grooming Brush 12, Food Bowl 10, Scratching Post 38, Pet Carrier 42, Fountain Filters 11",
    ),
}
_TIERS = {"premium": 1.4, "everyday": 1.0, "budget": 0.7}  # one brand each
_SHOPPERS = 1500
_OPENING = 1_704_067_200  # 2024-01-01
_FOLLOWS = 0.8  # the chance that an effect is bought on the visit after its cause


class Pair(NamedTuple):
    cause: str
    effect: str


class Showcase(NamedTuple):
    """The user bought the cause among other things, not last of all, and has yet to take the effect."""

    user: str
    cause: str
    effect: str


@dataclass(frozen=True)
class Shop:
    events: pl.DataFrame  # user, item, type, rating, time, group; oldest first
    items: pl.DataFrame  # item, title, category, brand, price, tags
    users: pl.DataFrame  # user, age, region
    links: pl.DataFrame  # source, target: friends, both ways
    tastes: dict[str, list[str]]  # taste → its items, whose category it is
    user_tastes: dict[str, list[str]]  # user → their tastes, the main one first
    pairs: list[Pair]
    showcase: Showcase

    def import_into(self, store: Store) -> None:
        import_events(store, self.events)
        import_attributes(store, "item", self.items)
        import_attributes(store, "user", self.users)
        import_links(store, self.links)


class _Event(NamedTuple):
    user: str
    item: str
    type: str
    rating: float | None
    time: float
    group: str | None


def generate_shop(seed: int = 0) -> Shop:
    random = Random(seed)
    items = pl.DataFrame(list(_products(random)))
    tastes = dict(items.group_by("category", maintain_order=True).agg("item").iter_rows())
    pairs = [Pair(ids[0], ids[-len(_TIERS)]) for ids in tastes.values()]
    user_tastes = {
        f"shopper-{number}": random.sample(list(tastes), random.choice((1, 1, 2)))
        for number in range(1, _SHOPPERS + 1)
    }
    shopping = _Shopping(random, tastes, pairs)
    histories = [list(shopping.history(user, liked)) for user, liked in user_tastes.items()]
    schema = dict.fromkeys(_Event._fields, pl.String) | {"rating": pl.Float64, "time": pl.Float64}
    events = pl.DataFrame([tuple(event) for history in histories for event in history], schema, orient="row")
    return Shop(
        events=events.sort("time", maintain_order=True),
        items=items,
        users=_users(random, user_tastes),
        links=_friends(random, user_tastes),
        tastes=tastes,
        user_tastes=user_tastes,
        pairs=pairs,
        showcase=next(_showcases(histories, dict(pairs))),
    )


def _products(random: Random) -> Iterator[dict[str, object]]:
    for taste, (brands, products) in _RANGES.items():
        for product in products.split(", "):
            name, _, price = product.rpartition(" ")
            for brand, (tier, markup) in zip(brands.split(), _TIERS.items(), strict=True):
                yield {
                    "item": f"{brand} {name}".lower().replace("'", "").replace(" ", "-"),
                    "title": f"{brand} {name}",
                    "category": taste,
                    "brand": brand,
                    "price": round(round(int(price) * markup * random.uniform(0.9, 1.1)) + 0.99, 2),
                    "tags": [taste, tier, *(tag for tag in ("eco", "gift") if random.random() < 0.2)],
                }


class _Shopping:
    """Draws what shoppers do."""

    def __init__(self, random: Random, tastes: dict[str, list[str]], pairs: list[Pair]) -> None:
        self._random, self._tastes, self._effects = random, tastes, dict(pairs)
        self._orders = count(1)
        # A long tail within each taste. An effect is at its very end, since few want it without its cause.
        self._appeal = {}
        for (taste, ids), pair in zip(tastes.items(), pairs, strict=True):
            rest = [item for item in ids if item not in pair]
            random.shuffle(rest)
            ranked = [*rest[:4], pair.cause, *rest[4:]]
            appeal = {item: 1 / (rank + 2) for rank, item in enumerate(ranked)}
            self._appeal[taste] = [appeal.get(item, 0.002) for item in ids]

    def history(self, user: str, liked: list[str]) -> Iterator[_Event]:
        random, seen = self._random, set[str]()
        due: list[str] = []
        time = _OPENING + random.randrange(150 * DAY)
        for _ in range(2 + min(int(random.expovariate(0.6)), 6)):
            order, taste = f"order-{next(self._orders)}", liked[-1] if random.random() < 0.3 else liked[0]
            browsed = [self._pick(taste) for _ in range(random.randint(2, 4))]
            wanted, due = due, []
            for item in dict.fromkeys(item for item in (*wanted, *browsed) if item not in seen):
                seen.add(item)
                time += random.randint(60, 300)
                yield _Event(user, item, "view", None, time, None)
                keenness = 1 if item in wanted or item in self._effects else random.random()
                if keenness > 0.3:
                    yield _Event(user, item, "cart", None, time + 10, None)
                if keenness > 0.4:
                    yield _Event(user, item, "purchase", None, time + 20, order)
                if 0.4 < keenness < 0.55:
                    stars = random.choices((1.0, 2.0, 3.0, 4.0, 5.0), (1, 1, 2, 8, 8))[0]
                    yield _Event(user, item, "rating", stars, time + 30, None)
                if item in self._effects and random.random() < _FOLLOWS:
                    due.append(self._effects[item])
            time += random.randrange(DAY, 10 * DAY)

    def _pick(self, taste: str) -> str:
        if self._random.random() < 0.05:  # a present for someone else
            taste = self._random.choice(list(self._tastes))
        return self._random.choices(self._tastes[taste], self._appeal[taste])[0]


def _users(random: Random, user_tastes: dict[str, list[str]]) -> pl.DataFrame:
    """Age leans with taste, so that it says a little about a shopper who has done nothing yet."""
    usual_age = {taste: 24 + 4 * i for i, taste in enumerate(_RANGES)}
    ages = [max(18, round(random.gauss(usual_age[liked[0]], 6))) for liked in user_tastes.values()]
    regions = random.choices(("north", "south", "east", "west"), k=len(ages))
    return pl.DataFrame({"user": list(user_tastes), "age": ages, "region": regions})


def _friends(random: Random, user_tastes: dict[str, list[str]]) -> pl.DataFrame:
    everyone = list(user_tastes)
    circles = {taste: [user for user in everyone if user_tastes[user][0] == taste] for taste in _RANGES}
    links = set()
    for user, liked in user_tastes.items():
        for _ in range(random.randint(1, 3)):
            friend = random.choice(circles[liked[0]] if random.random() < 0.85 else everyone)
            if friend != user:
                links |= {(user, friend), (friend, user)}
    return pl.DataFrame(sorted(links), ["source", "target"], orient="row")


def _showcases(histories: list[list[_Event]], effects: dict[str, str]) -> Iterator[Showcase]:
    """The coffee drinkers first, and each with one cause only, so that the story is plain."""
    for cause, effect in effects.items():
        for history in histories:
            items = list(dict.fromkeys(event.item for event in history))
            satisfied = any(item.endswith(effect.partition("-")[2]) for item in items)  # by any brand
            waiting = len(items) >= 6 and items[-2] == cause and not satisfied
            if waiting and len(effects.keys() & items) == 1:
                yield Showcase(history[0].user, cause, effect)
