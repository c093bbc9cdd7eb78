"""The engine's names for signals, in a merchandiser's words."""

from collections import defaultdict
from collections.abc import Mapping

from shortlist import Explanation

# By plugin, or by the name of one of the rankers' features.
WORDS = {
    "item_knn": "What goes with their items",
    "user_knn": "What similar shoppers take",
    "wmf": "Their overall taste",
    "svd": "Their overall taste",
    "clusters": "The groups of items that they take",
    "two_tower": "What they did lately",
    "association": "What comes next, or in the same order",
    "content": "Its likeness to their items",
    "substitutes": "How well it stands in for these items",
    "complements": "How often it shares an order with these items",
    "rating_mf": "The rating that they would give",
    "friends": "What their friends take",
    "popular": "Its popularity",
    "popularity": "Its popularity",
    "fallback": "Its popularity",
    "trending": "What people are taking now",
    "covisits": "What people lately took with their items",
    "repeats": "Whether they took it before",
    "relevance": "How well it matches the search",
    "trend": "Whether it is on the rise",
    "item_age": "How new it is",
    "rating": "How others rate it",
    "repeat": "Whether they took it before",
    "ignored": "Whether they ignored it before",
    "pagerank": "How central it is in the catalogue",
    "diversity": "Your rule for variety",
    "freshness": "Your rule for new items",
    "exploration": "Your rule for trying items out",
    "fatigue": "Your rule against repeated showings",
    "objective": "Your rule for value, such as revenue",
    "editorial": "Your pins and boosts",
}
_THE_SAME_FOR_EVERY_ITEM = {"history_length"}
_MOST_INFLUENCES = 7


def in_words(name: str, plugins: Mapping[str, str]) -> str:
    """`plugins` gives each component's plugin. A name that is not known stays nearly as it is."""
    component = name.partition(".")[0]
    return WORDS.get(plugins.get(component, component), component.replace("_", " ").capitalize())


def influences(why: Explanation, plugins: Mapping[str, str]) -> list[tuple[str, float]]:
    """What moved an item's score, largest first, as signed shares whose sizes add up to 1."""
    totals: dict[str, float] = defaultdict(float)
    for part in why.contributions:
        if part.name not in _THE_SAME_FOR_EVERY_ITEM:
            totals[in_words(part.name, plugins)] += part.value
    ordered = sorted(totals.items(), key=lambda pair: -abs(pair[1]))
    if rest := ordered[_MOST_INFLUENCES:]:
        ordered[_MOST_INFLUENCES:] = [("Everything else", sum(value for _, value in rest))]
    whole = sum(abs(value) for _, value in ordered)
    return [(words, value / whole) for words, value in ordered if value]


def way_in_words(way: str) -> str:
    """How a list was served: see `Question.left`."""
    match way.partition(":"):
        case "generator", ":", name:
            return f"{name} alone"
        case "ranker", ":", names:
            return f"ranked by {names.replace(',', ' then ')}"
        case "by", ":", attribute:
            return f"by {attribute}"
    return f"{way} pipeline"


def heading(row: str) -> str:
    """What a shop would put over a row: see `Question.rows`."""
    if row.startswith("by:"):
        return f"Their top three by {row.removeprefix('by:')}"
    return "For you" if row == "default" else row.replace("_", " ").capitalize()
