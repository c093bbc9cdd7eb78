"""The Recommender's calls on the active snapshot. The server, the CLI and notebooks all use this."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput, NotFound, NotReady, ShortlistError, Unavailable
from shortlist_engine.pipeline import answers
from shortlist_engine.pipeline.explain import title_of
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.live import Live
from shortlist_engine.snapshots import Snapshot
from shortlist_engine.workspace import Workspace

log = logging.getLogger(__name__)

# Takes the pipeline's name, whether a fallback answered, and (stage, plugin, seconds) for each step.
Observer = Callable[[str, bool, list[tuple[str, str, float]]], None]

_UNTRAINED = "there is no trained model; run `shortlist import events FILE`, then `shortlist train`"


class Engine:
    def __init__(self, workspace: Workspace, registry: PluginRegistry | None = None) -> None:
        self.workspace, self.registry = workspace, registry or PluginRegistry()
        self.planner = Planner(workspace.config, self.registry)
        self.observer: Observer | None = None
        self._live: Live | None = None
        self._tried: list[str] = []
        self._why_not = _UNTRAINED
        self._lock = threading.Lock()

    @property
    def ready(self) -> bool:
        return self._live is not None

    @property
    def snapshot(self) -> Snapshot | None:
        return self._live.snapshot if self._live else None

    @property
    def live(self) -> Live:
        if self._live is None:
            raise NotReady(self._why_not)
        return self._live

    def refresh(self, warm: bool = True) -> bool:
        """Swap to the active snapshot, or to the last good one before it. True if it swapped."""
        with self._lock:
            try:
                activated = self.workspace.snapshots.activated()
                # What a model has followed of the store's writes may be undone by a restore.
                undone = self._live is not None and self._live.restores != self.workspace.store.restores()
                changed = (undone or activated != self._tried) and self._swap(activated, warm, undone)
            except Unavailable as error:
                self._why_not = str(error)
                return False
            self._tried = activated
            return changed

    def title(self, item_id: str) -> str:
        """What to call an item in front of a person."""
        catalogue = self.live.read("").model.catalogue
        return title_of(catalogue, item) if (item := catalogue.ids.find(item_id)) >= 0 else item_id

    def generate(self, request: pb.GenerateRequest) -> pb.GenerateResponse:
        return self._answer(self.live, answers.generate, request, request)

    def rank(self, request: pb.RankRequest) -> pb.RankResponse:
        return self._answer(self.live, answers.rank, request, request)

    def explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        return self._answer(self.live, answers.explained, request.request, request)

    def batch_rank(self, batch: pb.BatchRankRequest) -> pb.BatchRankResponse:
        limits.check("the number of requests in a batch", len(batch.requests), limits.BATCH_REQUESTS)
        asked = sum(max(request.k, len(request.candidates.values), 0) or 10 for request in batch.requests)
        limits.check("the number of items that a batch asks for", asked, limits.BATCH_ITEMS)
        live, response = self.live, pb.BatchRankResponse()
        for number, request in enumerate(batch.requests, 1):
            try:
                response.responses.append(self._answer(live, answers.rank, request, request))
            except InvalidInput as error:
                raise InvalidInput(f"request {number}: {error}") from None
        return response

    def predict_ratings(self, request: pb.PredictRatingsRequest) -> pb.PredictRatingsResponse:
        live = self.live
        response = answers.predict_ratings(live.read(request.query.user), request)
        response.provenance.snapshot_id = live.snapshot.manifest.id
        return response

    def find_similar_users(self, request: pb.FindSimilarUsersRequest) -> pb.FindSimilarUsersResponse:
        live = self.live
        response = answers.similar_users(
            live.read(request.query.user), request, self.workspace.store.forgotten
        )
        response.provenance.snapshot_id = live.snapshot.manifest.id
        return response

    def _answer(self, live: Live, answer: Callable[..., Any], asked: Any, message: Any) -> Any:
        reading = live.read(asked.query.user)
        plan = live.plan(reading.model, asked.pipeline)
        response, outcome = answer(reading, plan, message)
        response.provenance.snapshot_id = live.snapshot.manifest.id
        if self.observer:
            self.observer(plan.name, response.provenance.fallback, outcome.cache.timings)
        return response

    def _swap(self, activated: list[str], warm: bool, undone: bool) -> bool:
        for id in activated:
            if self.snapshot and self.snapshot.manifest.id == id and not undone:
                return False
            try:
                live = Live(
                    self.workspace.snapshots.load(id), self.workspace.store, self.registry, self.planner
                )
            except (NotReady, NotFound) as error:
                if id == activated[0]:
                    self._why_not = str(error)
                    log.warning("%s", error)
                continue
            if warm:
                _warm(live, self.planner)
            self._live = live
            return True
        if undone:
            self._live = None
        return undone


def _warm(live: Live, planner: Planner) -> None:
    """Take every component down its paths once, so that no caller waits for a kernel to load."""
    model = live.read("").model
    data = model.data
    everything = pb.Pipeline(
        generators=pb.Names(values=model.generators), rankers=pb.Names(values=model.rankers)
    )
    inline = pb.Query(
        history=[pb.Interaction(item=model.catalogue.ids[int(model.catalogue.popularity.argmax())])]
    )
    busiest = pb.Query(user=data.user_ids[int((data.starts[1:] - data.starts[:-1]).argmax())])
    pipelines = [everything, *(pb.Pipeline(name=name) for name in planner.pipelines(model))]
    for pipeline in pipelines:
        for query in (inline, busiest, pb.Query()):
            reading = live.read(query.user)
            request = pb.ExplainRequest(request=pb.RankRequest(query=query, pipeline=pipeline))
            try:
                answers.explained(reading, live.plan(reading.model, pipeline), request)
            except ShortlistError as error:
                log.warning("pipeline %s cannot answer: %s", pipeline.name, error)
                break
