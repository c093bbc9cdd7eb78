"""What each page shows. Every recommendation and reason comes through the SDK, as a caller's would."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import shortlist
from shortlist_engine.console import users, words
from shortlist_engine.console.items import Items
from shortlist_engine.console.question import Question
from shortlist_engine.console.shape import shape_of
from shortlist_engine.errors import NotFound
from shortlist_engine.offline.evaluation.evaluate import ranker_chain
from shortlist_engine.offline.evaluation.report import LABELS, Evaluation
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport.local import local_client

Values = dict[str, object]


class Page(NamedTuple):
    template: str
    values: Values


class Side(NamedTuple):
    """One of the two lists that are compared. It may fail, and the other still shows."""

    way: str
    error: str = ""
    slate: shortlist.Slate | None = None
    sentences: dict[str, str] | None = None  # by item id


class Pages:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._client = engine, local_client(engine)
        self._items_of = lru_cache(1)(Items)

    def at(self, path: str, question: Question) -> Page:
        pages = {
            "/": ("compare.html", self._compare),
            "/why": ("why.html", self._why),
            "/items": ("items.html", self._items),
            "/user": ("user.html", self._asked),
            "/data": ("data.html", self._data),
            "/snapshots": ("snapshots.html", self._snapshots),
        }
        if path not in pages:
            raise NotFound("there is no page at this address; choose one above")
        self._engine.refresh(warm=False)
        template, values = pages[path]
        return Page(template, values(question))

    def _compare(self, question: Question) -> Values:
        return self._asked(question) | {
            "found": self._catalogue().find(question.find, {}),
            "sides": [self._side(question, way) for way in (question.left, question.right)],
            "suggested_users": users.some_users(self._engine),
        }

    def _side(self, question: Question, way: str) -> Side:
        user, options = question.user or None, question.request(way)
        try:
            slate, reasons = self._client.rank(user, **options), self._client.explain(user, **options)
        except shortlist.ShortlistError as error:
            return Side(way, str(error))
        return Side(way, "", slate, {why.id: why.sentence for why in reasons})

    def _why(self, question: Question) -> Values:
        if not question.item:
            raise NotFound("this address names no item; open one from the Recommendations page")
        user, options = question.user or None, question.request(question.way)
        answer = self._client.explain(user, [question.item], **options)
        why = answer[0]
        options["k"] = max(question.k, why.rank)
        chances = {item.id: item.probability for item in self._client.rank(user, **options)}
        plugins = {name: each.plugin for name, each in self._engine.live.snapshot.manifest.components.items()}
        return self._asked(question) | {
            "answer": answer,
            "why": why,
            "chance": chances.get(why.id),
            "influences": words.influences(why, plugins),
        }

    def _items(self, question: Question) -> Values:
        found = self._catalogue().find(question.find, {"and": question.conditions()})
        return self._asked(question) | {"found": found}

    def _catalogue(self) -> Items:
        return self._items_of(self._engine.live.read("").model.catalogue)

    def _asked(self, question: Question) -> Values:
        """What every page about a user and items needs."""
        model, items = self._engine.live.read(question.user).model, self._catalogue()
        named = [*(facet.name for facet in items.facets), *_attributes_in(question.conditions())]
        return {
            "items": items,
            "columns": list(dict.fromkeys(named)),
            "actions": users.actions(self._engine, question.user),
            "ways": {
                "Pipelines": list(self._engine.planner.pipelines(model)),
                "Generators": [f"generator:{name}" for name in model.generators],
                "Rankers": [f"ranker:{','.join(ranker_chain(model, name))}" for name in model.rankers],
            },
        }

    def _data(self, _: Question) -> Values:
        snapshot = self._engine.snapshot
        return {"counts": dict(self._client.status().counts), "shape": snapshot and shape_of(snapshot.data)}

    def _snapshots(self, _: Question) -> Values:
        workspace = self._engine.workspace
        return {
            "manifests": workspace.snapshots.manifests()[::-1],
            "active": workspace.snapshots.active(),
            "evaluation": Evaluation.last(workspace.directory),
            "labels": LABELS,
        }


def _attributes_in(condition: object) -> Iterator[str]:
    """The attributes that a filter, or a list of them, names."""
    if isinstance(condition, list):
        for part in condition:
            yield from _attributes_in(part)
    elif isinstance(condition, dict):
        for name, wanted in condition.items():
            yield from _attributes_in(wanted) if name in ("and", "or", "not") else [name]
