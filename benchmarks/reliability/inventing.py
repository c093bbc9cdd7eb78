"""Requests for any RPC, from its message's fields and the plugins' schemas. Most are valid, if odd."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from shortlist_engine.cli.demo_shop import Shop
from shortlist_engine.registry.plugins import PluginRegistry

TEXTS = [
    *("007", "1e5", "NA", "null", " ", " a ", "a,b", 'a"b', "a\r\nb", "a\rb", "=1+1", "a|b", "a/b", "%s{0}"),
    *("é", "e\u0301", "日本語", "😀", "\ufeff", "\u2028", "\\", "'", "*", "not", "2024-01-31", "x" * 512),
]
BAD_TEXTS = ["", "a\0b", "x" * 513, "😀" * 600]
NUMBERS = [0.0, -0.0, 1.0, -1.0, 0.5, 3.0, 5.0, 100.0, 1e9, 1e15, -1e15, 1e-30, 1e-40, 5e-324]
BAD_NUMBERS = [float("nan"), float("inf"), -float("inf"), 1e39, 1.7e308, -1.7e308]
TIMES = [0.0, -1e11, 1e11, 1.7e9, 1.71e9, 4e9, 1e-9, -1.0]
DATES = ["2020-02-29", "2090-01-01T00:00:00Z", "0001-01-01", "9999-12-31T23:59:59", "1969-12-31T23:00+05:30"]
BAD_DATES = ["0001-01-01T00:00+23:59", "9999-12-31T23:59:59.999999-23:59", "2023-02-30", "soon"]
TYPES = ["", "view", "cart", "purchase", "PURCHASE", "rating", "dislike", "return", "impression", "é,\n"]
FILLED = ["", "default", "fast", "home", "similar_items", "bought_together", "trending", "fallback"]
REPEATING = ["buy_again", "recently_viewed"]
PIPELINES = [*FILLED, *REPEATING, "new_in"]
SEARCHES = ["camp", "stove camp", "cofee", "Crema espr", "a", "日本", '"tent" OR *']
KINDS = {
    **dict.fromkeys(("price", "age", "size"), "number"),
    **dict.fromkeys(("title", "category", "brand", "region", "a.b é"), "text"),
    **dict.fromkeys(("tags", "colours"), "list"),
    **dict.fromkeys(("hidden", "sale"), "boolean"),
    **dict.fromkeys(("available_from", "available_until", "released"), "date"),
    "look": "vector",
}
# How often a field is set, where that is not 0.3.
_CHANCES = {
    **dict.fromkeys(("id", "item", "source", "target", "guest", "side", "values", "ids", "request"), 1.0),
    **dict.fromkeys(("events", "items", "users", "links", "requests", "query", "only", "keep"), 1.0),
    **{"user": 0.85, "pipeline": 0.8, "params": 0.7, "rules": 0.5, "eligibility": 0.5, "k": 0.5},
    **{"filter": 0.5, "allow": 0.2, "candidates": 0.15, "page_token": 0.1, "event_id": 0.1},
    **{"rows": 0.9, "text": 0.15, "search_in": 0.05, "all_users": 0},
}


class Inventor:
    def __init__(self, shop: Shop, seed: int) -> None:
        self.random = Random(seed)
        self.items = [*shop.items["item"], *TEXTS, *(f"new-{n}" for n in range(40))]
        self.users = [*shop.users["user"], *TEXTS, *(f"guest-{n}" for n in range(20))]
        self.tokens, self.snapshots = [""], ["none"]  # The caller adds those that the server gives.
        self._labels = [*shop.tastes, "premium", "budget", "south", "Crema", ""]
        self._plugins = PluginRegistry().plugins
        self._schemas = {name: each.cls.Params.model_json_schema() for name, each in self._plugins.items()}
        self._slips = 0.0

    def request(self, kind: Any) -> Any:
        self._slips = self.random.choice((0, 0, 0, 0, 0.03, 0.2))
        return self._message(kind, "")

    def _slip(self) -> bool:
        return self.random.random() < self._slips

    def _one(self, good: Sequence[Any], bad: Sequence[Any] = (*BAD_TEXTS, *TEXTS)) -> Any:
        return self.random.choice(bad if self._slip() else good)

    def _some(self, make: Callable[[], Any], most: int = 300) -> list[Any]:
        [count] = self.random.choices((0, 1, 2, 5, 20, 300), (8, 35, 30, 22, 4.7, 0.3))
        return [make() for _ in range(min(count, most))]

    def _message(self, kind: Any, parent: str) -> Any:
        fields = {}
        for field in kind.DESCRIPTOR.fields:
            always = (
                field.name == "user" and parent != "query"
            ) or kind.__name__ + field.name == "Rowattributes"
            if self.random.random() < (1 if always else _CHANCES.get(field.name, 0.3)) and not self._slip():
                fields[field.name] = self._field(field, kind.__name__, parent)
        return kind(**fields)

    def _field(self, field: Any, owner: str, parent: str) -> Any:
        if parent in ("generators", "rankers", "rules"):
            names = self._named(parent[:-1])
            count = self.random.choice((parent == "generators", 1, 1, 2, len(names)))
            return [self._one([name]) for name in self.random.sample(names, count)]
        if field.is_repeated:
            most = 5 if field.name in ("requests", "return_attributes", "only", "rows") else 300
            return self._some(lambda: self._value(field, owner, parent), most)
        return self._value(field, owner, parent)

    def _value(self, field: Any, owner: str, parent: str) -> Any:
        if field.message_type and field.message_type.name != "Struct":
            return self._message(GetMessageClass(field.message_type), field.name)
        match field.name:
            case "id" if owner == "ActivateSnapshotRequest":
                return self._one(self.snapshots)
            case "id" if owner == "UndoImportRequest":
                return self._one((2, 99), (0, -1))  # not the shop's own, which the next training needs
            case "values" if parent == "search_in":
                return self._one(["title", "brand", "tags"])
            case "by":
                return self._one(["category", "brand", "tags"], [*KINDS, *TEXTS])
            case "text":
                return self._one(SEARCHES)
            case "placement":
                return self._one(["home", "é,", "cart page"])
            case "rows" | "days":
                return self._one((1, 2, 3), (0, -1, 51, 2**31 - 1))
            case "user" | "guest":
                return self._one(self.users)
            case "id" | "ids":
                return self._one(self.users if "user" in (owner + parent).lower() else self.items)
            case "source" | "target":
                return self._one(self.random.choice((self.users, self.items)))
            case "item" | "items" | "values" | "exclude":
                return self._one(self.items)
            case "type":
                return self._one(TYPES)
            case "rating" | "value" | "weight" | "price":
                return self._one(self.random.choice((NUMBERS, (1, 2, 3, 4, 5))), BAD_NUMBERS)
            case "time" | "since" | "until":
                return self._one(TIMES, [*BAD_NUMBERS, 1.7e12])
            case "k" | "keep":
                return self._one((1, 2, 3, 10, 10, 10, 20, 20, 101, 10_000), (0, -1, 10_001, 2**31 - 1))
            case "seed":
                return self.random.getrandbits(32)
            case "side":
                return self._one((1, 2), (0, 7))
            case "allow_repeats" | "dry_run":
                return self.random.random() < 0.5
            case "name":
                return self._one(PIPELINES)
            case "generator":
                return self._one(["", "", "rating_mf", "user_knn"])
            case "only":
                return self._one(self._named("generator"))
            case "return_attributes":
                return self._one(["*", "*", "title", "price", "tags"])
            case "page_token":
                return self._one(
                    [token := self.random.choice(self.tokens)], [token[:-5], token[::-1], *TEXTS]
                )
            case "attributes" | "context":
                names = self.random.sample(list(KINDS), self.random.choice((0, 1, 3, 6)))
                return {self._one([name], BAD_TEXTS): self._cell(KINDS[name], True) for name in names}
            case "filter":
                return self._filter(self._one((0, 0, 0, 1, 2, 6), (9, 12)))
            case "params":
                names = [*self.random.sample(list(self._schemas), 4), self.random.choice(self._named("rule"))]
                return {self._one([n]): self._fitting(self._schemas[n], self._schemas[n], n) for n in names}
        return self._one(TEXTS, BAD_TEXTS)

    def _named(self, role: str) -> list[str]:
        return [name for name, plugin in self._plugins.items() if plugin.role == role]

    def _cell(self, kind: str, stored: bool = False) -> Any:
        """A value of an attribute, or with `stored` false, one to compare it with."""
        if self._slip():
            return self.random.choice([None, True, 1.5, "x", [], [[1]], {"a": {}}, [None], "y" * 70_000])
        if stored and self.random.random() < 0.1:
            return None
        match kind:
            case "number":
                return self._one(NUMBERS, BAD_NUMBERS)
            case "boolean":
                return self.random.random() < 0.3
            case "date":
                return self._one(DATES, BAD_DATES)
            case "vector":
                return [self._cell("number") for _ in range(8)] if self.random.random() < 0.8 else [0] * 8
            case "list" if stored:
                return self._some(lambda: self._cell("text"), 20)
        return self._one(self.random.choice((self._labels, self._labels, TEXTS)))

    def _filter(self, depth: int) -> dict[str, Any]:
        if depth:
            word, inner = self.random.choice(("not", "and", "or")), self._filter(depth - 1)
            return {word: inner if word == "not" else [inner, *self._some(lambda: self._filter(0), 2)]}
        name, kind = self.random.choice(list(KINDS.items()))
        operators = ["eq", "ne", "any", "all", "exists", ""]
        operators += ["lt", "le", "gt", "ge"] if kind in ("number", "date") else []
        operator = self._one(["exists"] if kind == "vector" else operators)
        operand = self._cell("boolean" if operator == "exists" else kind)
        if operator in ("any", "all", ""):
            operand = self._some(lambda: self._cell(kind), 20)
        return {self._one([name]): {operator: operand} if operator else operand}

    def _fitting(self, schema: dict[str, Any], root: dict[str, Any], name: str) -> Any:
        """A value that a JSON Schema allows, often at one of its ends."""
        if self._slip():
            return self.random.choice([None, True, "x", [], {"x": 1}, -1, *BAD_NUMBERS])
        schema = self.random.choice(schema.get("anyOf", [schema]))
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        if "enum" in schema:
            return self.random.choice(schema["enum"])
        match schema["type"]:
            case "object" if name == "filter":
                return self._filter(0)
            case "object" if "properties" in schema:
                chosen = [each for each in schema["properties"].items() if self.random.random() < 0.5]
                return {key: self._fitting(inner, root, key) for key, inner in chosen}
            case "object":
                keys = self._some(lambda: self._fitting({"type": "string"}, root, name), 2)
                return {str(key): self._fitting(schema["additionalProperties"], root, "") for key in keys}
            case "array":
                return self._some(lambda: self._fitting(schema["items"], root, name), 5)
            case "integer" | "number":
                low, high = schema.get("minimum", 5e-324), schema.get("maximum", 1.7e308)
                return self.random.choice((low, high, min(max(low, 2), high), schema.get("default") or low))
            case "boolean":
                return self._cell("boolean")
            case "string" if schema.get("format") == "date-time":
                return self._cell("date")
            case "string":
                labelled = ["category", "brand", "tags"]
                words = {
                    "items": self.items,
                    "value": self._labels,
                    "attribute": ["released"],
                    "blend": TYPES,
                }
                return self._one(words.get(name, labelled), list(KINDS))
        return None
