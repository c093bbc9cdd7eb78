"""What the person at the console is asking. It lives in the address, so every view can be bookmarked."""

from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from shortlist_engine.config import parse


class Question(BaseModel):
    token: str = ""  # the console's, which every link and form carries
    user: str = ""
    history: list[str] = []  # item ids, oldest first
    # How each side is served: a pipeline's name, "generator:NAME" or "ranker:NAME".
    left: str = "default"
    right: str = "fast"
    k: int = Field(default=10, ge=1, le=100)
    find: str = ""  # a part of an item's title or id
    item: str = ""  # the one to explain
    way: str = "default"  # and how it was served

    @classmethod
    def of(cls, query: Mapping[str, list[str]]) -> Self:
        values = {name: each if name == "history" else each[-1] for name, each in query.items()}
        return parse(cls, values, "the address")

    def link(self, path: str = "/", **changes: Any) -> str:
        """The address of this question, changed so."""
        kept = self.model_copy(update={"find": "", "item": "", "way": "default"} | changes)
        return f"{path}?{urlencode(kept.model_dump(exclude_defaults=True), doseq=True)}".removesuffix("?")

    def request(self, way: str) -> dict[str, Any]:
        """Arguments for the SDK's `rank` and `explain`."""
        kind, _, name = way.partition(":")
        special: dict[str, dict[str, Any]] = {
            "generator": {"generators": [name], "rankers": [], "rules": []},
            "ranker": {"rankers": name.split(",")},
        }
        choices = special[kind] if name and kind in special else {"pipeline": way}
        return {"user": self.user or None, "history": self.history, "k": self.k, **choices}
