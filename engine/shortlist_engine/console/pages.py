"""What each page shows. Every recommendation and reason comes through the SDK, as a caller's would."""

from typing import Any, NamedTuple

import shortlist
from shortlist_engine.console import browsing
from shortlist_engine.console.question import Question
from shortlist_engine.console.shape import shape_of
from shortlist_engine.errors import NotFound
from shortlist_engine.offline.evaluation.evaluate import ranker_chain
from shortlist_engine.offline.evaluation.report import LABELS, Evaluation
from shortlist_engine.pipeline.explain import title_of
from shortlist_engine.pipeline.model import Model
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport.local import local_client


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


class Pages:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._client = engine, local_client(engine)

    def at(self, path: str, question: Question) -> Page:
        pages = {"/": self._compare, "/why": self._why, "/data": self._data, "/snapshots": self._snapshots}
        if path not in pages:
            raise NotFound("there is no page at this address; choose one above")
        self._engine.refresh(warm=False)
        return pages[path](question)

    def _compare(self, question: Question) -> Page:
        live = self._engine.live
        values = self._asked(question) | {
            "sides": [self._side(question, way) for way in (question.left, question.right)]
            if question.user or question.history
            else [],
            "suggested_users": browsing.some_users(live),
            "found": browsing.search(live.read("").model.catalogue, question.find),
        }
        return Page("compare.html", values)

    def _side(self, question: Question, way: str) -> dict[str, Any]:
        """One side may fail, and the other still shows."""
        request = question.request(way)
        try:
            slate, reasons = self._client.rank(**request), self._client.explain(**request)
        except shortlist.ShortlistError as error:
            return {"way": way, "error": str(error), "ids": []}
        sentences = {why.id: why.sentence for why in reasons}
        return {"way": way, "error": "", "ids": slate.ids, "slate": slate, "sentences": sentences}

    def _why(self, question: Question) -> Page:
        if not question.item:
            raise NotFound("this address names no item; open one from the Recommendations page")
        answer = self._client.explain(items=[question.item], **question.request(question.way))
        attributes = self._client.get_items([question.item]).get(question.item, {})
        values = {"answer": answer, "why": answer[0], "attributes": attributes}
        return Page("why.html", self._asked(question) | values)

    def _asked(self, question: Question) -> dict[str, Any]:
        reading = self._engine.live.read(question.user)
        catalogue = reading.model.catalogue

        def title(item_id: str) -> str:
            return title_of(catalogue, item) if (item := catalogue.ids.find(item_id)) >= 0 else item_id

        return {
            "title": title,
            "ways": self._ways(reading.model),
            "past": browsing.past(reading, question.user),
        }

    def _ways(self, model: Model) -> dict[str, dict[str, str]]:
        """Labels by heading, and then by the value that `Question` takes."""
        chains = [",".join(ranker_chain(model, name)) for name in model.rankers]
        return {
            "Pipelines": {name: f"{name} pipeline" for name in self._engine.planner.pipelines(model)},
            "Generators": {f"generator:{name}": f"{name} alone" for name in model.generators},
            "Rankers": {f"ranker:{chain}": f"ranked by {chain.replace(',', ' then ')}" for chain in chains},
        }

    def _data(self, _: Question) -> Page:
        snapshot = self._engine.snapshot
        values = {"counts": dict(self._client.status().counts), "shape": snapshot and shape_of(snapshot.data)}
        return Page("data.html", values)

    def _snapshots(self, _: Question) -> Page:
        workspace = self._engine.workspace
        values = {
            "manifests": workspace.snapshots.manifests()[::-1],
            "active": workspace.snapshots.active(),
            "evaluation": Evaluation.last(workspace.directory),
            "labels": LABELS,
        }
        return Page("snapshots.html", values)
