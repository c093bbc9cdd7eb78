"""What the person at the console is asking. It lives in the address, so Back and a copied link both work."""

import json
from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import urlencode

from pydantic import Field, StringConstraints

from shortlist.queries import RankOptions
from shortlist_engine import limits
from shortlist_engine.config import Settings, parse
from shortlist_engine.errors import InvalidInput, quoted

_Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
_LISTS = ("history", "rows")
# The filter's fields are named like `is.category` and `max.price`.
_OPERATORS = {"is": "any", "min": "ge", "max": "le"}
# What belongs to one page, and is left behind on the way to another.
_LOCAL = ("find", "item", "way", "start")


class Question(Settings):
    token: str = ""  # the console's, which every link and form carries
    user: _Trimmed = ""
    history: list[str] = Field(default_factory=list)  # item ids, oldest first
    text: _Trimmed = ""  # what the shopper searches for
    fields: dict[str, str] = Field(default_factory=dict)  # of the filter's form
    filter: _Trimmed = ""  # as JSON, in the API's language
    # How each side is served: a pipeline's name, "generator:NAME" or "ranker:NAME".
    left: str = "default"
    right: str = "fast"
    k: int = Field(default=10, ge=1, le=100)
    rows: list[str] = Field(default_factory=list)  # of a whole page: a pipeline's name, or "by:ATTRIBUTE"
    find: _Trimmed = Field(default="", max_length=limits.SEARCH_LENGTH)  # an item's id, or words
    item: str = ""  # the one to explain
    way: str = "default"  # and how it was served
    days: int | None = Field(default=None, ge=1, le=36_500)  # of results; by default all
    start: int = Field(default=0, ge=0)  # how much of a long list to skip

    @classmethod
    def of(cls, query: Mapping[str, list[str]]) -> Self:
        fields = {name: each[-1] for name, each in query.items() if name.startswith(("is.", "min.", "max."))}
        rest = {
            name: each if name in _LISTS else each[-1] for name, each in query.items() if name not in fields
        }
        return parse(cls, {"fields": fields} | rest, "the address")

    def pairs(self, **changes: object) -> list[tuple[str, object]]:
        """The address's names and values, changed so."""
        local = {name: type(self).model_fields[name].default for name in _LOCAL}
        values = self.model_copy(update=local | changes).model_dump(exclude_defaults=True)
        values |= values.pop("fields", {})
        return [
            (name, each) for name, value in values.items() for each in (value if name in _LISTS else [value])
        ]

    def link(self, path: str = "/", **changes: object) -> str:
        return f"{path}?{urlencode(self.pairs(**changes))}"

    def conditions(self) -> list[dict[str, object]]:
        """The filters that must all hold."""
        conditions: list[dict[str, object]] = []
        for field, value in self.fields.items():
            operator, _, attribute = field.partition(".")
            operand = value if operator == "is" else _json(field, value, "a number")
            conditions.append({attribute: {_OPERATORS[operator]: operand}})
        if self.filter:
            example = 'a JSON object, such as {"price": {"lt": 20}}'
            if not isinstance(written := _json("the filter", self.filter, example), dict):
                raise InvalidInput(f"the filter must be {example}")
            conditions.append(written)
        return conditions

    def request(self, way: str) -> RankOptions:
        """Options for the SDK's `rank` and `explain`."""
        options = RankOptions(history=self.history, k=self.k, filter={"and": self.conditions()})
        options["text"] = self.text or None
        match way.partition(":"):
            case "generator", ":", name:
                options.update({"generators": [name], "rankers": [], "rules": []})
            case "ranker", ":", names:
                options["rankers"] = names.split(",")
            case _:
                options["pipeline"] = way
        return options


def _json(name: str, text: str, wanted: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidInput(f"{name} must be {wanted}, not {quoted(text)}") from None
