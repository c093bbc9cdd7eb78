"""What each page shows. Every recommendation and reason comes through the SDK, as a caller's would."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import shortlist
from shortlist.queries import Row
from shortlist_engine.config import load_config
from shortlist_engine.console import users, words
from shortlist_engine.console.items import Items
from shortlist_engine.console.question import Question
from shortlist_engine.console.shape import daily_totals, shape_of
from shortlist_engine.errors import InvalidInput, NotFound
from shortlist_engine.offline.evaluation.evaluate import ranker_chain
from shortlist_engine.offline.evaluation.report import LABELS, Evaluation
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport.local import local_client

Values = dict[str, object]

# The rows of a whole page until others are chosen, where they exist. Earlier rows have first pick.
_HOME_PAGE = ("buy_again", "recently_viewed", "default", "trending", "new_in")
_ITEM_PAGE = ("bought_together", "similar_items", "default")
_ROW_LENGTH = 5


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
        self._engine, self._client, self._workspace = engine, local_client(engine), engine.workspace
        self._items: Items | None = None
        self._lock = threading.Lock()

    def at(self, path: str, question: Question) -> Page:
        pages = {
            "/": ("compare.html", self._compare),
            "/page": ("page.html", self._whole_page),
            "/why": ("why.html", self._why),
            "/items": ("items.html", self._catalogue),
            "/user": ("user.html", self._asked),
            "/results": ("results.html", self._results),
            "/data": ("data.html", self._data),
            "/snapshots": ("snapshots.html", self._snapshots),
        }
        if path not in pages:
            raise NotFound("there is no page at this address; choose one above")
        template, values = pages[path]
        with self._lock:
            warnings = self._catch_up()
            return Page(template, {"warnings": warnings} | values(question))

    def _catch_up(self) -> list[str]:
        """Follow the config and the active snapshot. Gives what an operator should be warned of."""
        workspace, warnings = self._workspace, []
        if (loaded := self._engine.snapshot) and workspace.snapshots.fault(loaded.manifest.id):
            # Reading a mapped file that has been cut short would end the process.
            self._engine = Engine(workspace, self._engine.registry)
            self._client = local_client(self._engine)
        try:
            config = load_config(workspace.directory).model_copy(update={"storage": workspace.config.storage})
            if config != workspace.config:
                self._engine.reconfigure(config)
                workspace.config = config
        except InvalidInput as error:
            warnings.append(f"{error}. The last good config is shown")
        self._engine.refresh(warm=False)
        if workspace.snapshots.active() != ((loaded := self._engine.snapshot) and loaded.manifest.id):
            warnings += workspace.snapshots.warnings()
        return list(dict.fromkeys([*warnings, *self._client.status().problems.values()]))

    def _compare(self, question: Question) -> Values:
        return self._asked(question) | {
            "found": self._current_items().find(question.find, {}),
            "sides": [self._side(question, way) for way in (question.left, question.right)],
        }

    def _side(self, question: Question, way: str) -> Side:
        user, options = question.user or None, question.request(way)
        try:
            slate, reasons = self._client.rank(user, **options), self._client.explain(user, **options)
        except shortlist.ShortlistError as error:
            return Side(way, str(error))
        return Side(way, "", slate, {why.id: why.sentence for why in reasons})

    def _whole_page(self, question: Question) -> Values:
        pipelines = list(self._engine.planner.pipelines(self._engine.live.model))
        groupings = [f"by:{facet.name}" for facet in self._current_items().facets if facet.choices]
        usual = [*_ITEM_PAGE] if question.history else [*_HOME_PAGE, *groupings[:1]]
        offered = [*pipelines, *groupings]
        choices = list(dict.fromkeys([*(row for row in usual if row in offered), *offered]))
        rows = question.rows or [row for row in usual if row in offered]
        asked = [
            Row(by=row[3:], k=_ROW_LENGTH) if row.startswith("by:") else Row(pipeline=row, k=_ROW_LENGTH)
            for row in rows
        ]
        condition = {"and": question.conditions()}
        slates = self._client.page(question.user or None, asked, history=question.history, filter=condition)
        return self._asked(question) | {"rows": rows, "choices": choices, "slates": slates}

    def _why(self, question: Question) -> Values:
        if not question.item:
            raise NotFound("this address names no item; open one from the Recommendations page")
        user, options = question.user or None, question.request(question.way)
        answer = self._client.explain(user, [question.item], **options)
        why = answer[0]
        plugins = {name: each.plugin for name, each in self._engine.live.snapshot.manifest.components.items()}
        return self._asked(question) | {
            "answer": answer,
            "why": why,
            "influences": words.influences(why, plugins),
        }

    def _catalogue(self, question: Question) -> Values:
        found = self._current_items().find(question.find, {"and": question.conditions()})
        return self._asked(question) | {"found": found}

    def _current_items(self) -> Items:
        model = self._engine.live.read("").model
        if self._items is None or self._items.catalogue is not model.catalogue:
            self._items = Items(model)
        return self._items

    def _asked(self, question: Question) -> Values:
        """What every page about a user and items needs."""
        model, items = self._engine.live.read(question.user).model, self._current_items()
        named = [*(facet.name for facet in items.facets), *_attributes_in(question.conditions())]
        return {
            "items": items,
            "columns": list(dict.fromkeys(named)),
            "actions": users.actions(self._engine, question.user),
            "suggested_users": [] if question.user else users.some_users(self._engine),
            "ways": {
                "Pipelines": list(self._engine.planner.pipelines(model)),
                "Generators": [f"generator:{name}" for name in model.generators],
                "Rankers": [f"ranker:{','.join(ranker_chain(model, name))}" for name in model.rankers],
            },
        }

    def _results(self, question: Question) -> Values:
        results = self._client.results(question.days)
        return {"results": results, "daily": daily_totals(results.days)}

    def _data(self, _: Question) -> Values:
        snapshot = self._engine.snapshot
        return {
            "counts": dict(self._client.status().counts),
            "health": self._client.data_health(),
            "shape": snapshot and shape_of(snapshot.data),
        }

    def _snapshots(self, _: Question) -> Values:
        workspace = self._workspace
        return {
            "serving": self._engine.snapshot and self._engine.snapshot.manifest.id,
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
