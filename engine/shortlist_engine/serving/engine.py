"""The Recommender's calls on the active snapshot. The server, the CLI and notebooks all use this."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from shortlist_engine.config import Config
from shortlist_engine.data.titles import title_of
from shortlist_engine.errors import InvalidInput, NotFound, NotReady, Unavailable
from shortlist_engine.pipeline import abilities, page, search
from shortlist_engine.pipeline.explain import explain
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.plan import Plan, Planner
from shortlist_engine.pipeline.request import PageRow, Request
from shortlist_engine.pipeline.results import Explanation, PageSlate, Provenance, Slate
from shortlist_engine.pipeline.run import recommend
from shortlist_engine.pipeline.stage import Timing
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving import warming
from shortlist_engine.serving.audience import audience
from shortlist_engine.serving.experiments import Experiments, Route
from shortlist_engine.serving.live import Live
from shortlist_engine.serving.slates import SlateLog, stamp
from shortlist_engine.snapshots import Snapshot
from shortlist_engine.workspace import Workspace

log = logging.getLogger(__name__)

# Takes the pipeline's name, whether a fallback answered, and the time of each step.
Observer = Callable[[str, bool, Sequence[Timing]], None]

_UNTRAINED = "there is no trained model; run `shortlist import events FILE`, then `shortlist train`"


class Engine:
    def __init__(self, workspace: Workspace, registry: PluginRegistry | None = None) -> None:
        self.workspace, self.registry = workspace, registry or PluginRegistry()
        self._config = workspace.config
        # One value, so that a request never has one config's experiments with another's pipelines.
        self._routing = Planner(self._config, self.registry), Experiments({})
        self.observer: Observer | None = None
        self.slate_log: SlateLog | None = None  # only a server has one
        self._live: Live | None = None
        self._tried: list[str] = []
        self._why_not = _UNTRAINED
        self._lock = threading.Lock()

    @property
    def planner(self) -> Planner:
        return self._routing[0]

    @property
    def experiments(self) -> Experiments:
        return self._routing[1]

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

    def reconfigure(self, config: Config) -> None:
        """Answer with this config's pipelines, rules and experiments. If it raises, nothing has changed."""
        with self._lock:
            planner, live = Planner(config, self.registry), self._live
            experiments = Experiments(config.experiments, planner.pipelines(live.model) if live else None)
            if experiments.problem:
                raise InvalidInput(experiments.problem)
            self._config, self._routing = config, (planner, experiments)

    def problems(self) -> dict[str, str]:
        """What has gone wrong with the serving model without failing calls, by plugin."""
        return dict(self._live.model.problems) if self._live else {}

    def generate(self, request: Request) -> Slate:
        """The fused candidates, with no ranker or rule."""
        return self._answer(replace(request, k=request.count(100)), self.live, ranked=False)

    def rank(self, request: Request, live: Live | None = None) -> Slate:
        """`live` keeps the requests of a batch on one snapshot."""
        return self._answer(request, live or self.live)

    def page(self, rows: Sequence[PageRow]) -> list[PageSlate]:
        """All the rows' requests are for one user."""
        page.check(rows)
        context, routes, slates = self.live.read(rows[0].request.user), [], []
        shared = page.Page(context.model, context.user, context.warnings)
        for number, row in enumerate(rows):
            try:
                route, plan = self._plan(context.model, row.request)
                routes.append(route)
                slates += list(shared.fill(number, row, plan))
            except InvalidInput as error:
                raise InvalidInput(f"row {number + 1}: {error}") from None
        for each, outcome in slates:
            self._served(rows[each.row].request, routes[each.row], each.slate, outcome)
        return [each for each, _ in slates]

    def explain(self, request: Request, item_ids: Sequence[str] = ()) -> tuple[list[Explanation], Provenance]:
        context = self.live.read(request.user)
        route, plan = self._plan(context.model, request)
        explanations, outcome = explain(context, plan, request, item_ids)
        provenance = context.provenance(request, outcome)
        stamp(request, route, provenance, (), time.time())
        return explanations, provenance

    def predict_ratings(
        self, request: Request, item_ids: Sequence[str], generator: str
    ) -> tuple[list[tuple[str, float]], Provenance]:
        context = self.live.read(request.user)
        return abilities.predict_ratings(context, request, item_ids, generator), context.provenance(request)

    def similar_users(self, request: Request, generator: str) -> tuple[list[tuple[str, float]], Provenance]:
        live = self.live
        context = live.read(request.user)
        removed = partial(self.workspace.store.removed, after=live.snapshot.manifest.sequence)
        users = abilities.similar_users(context, request, generator, removed)
        return users, context.provenance(request)

    def audience(
        self, item_id: str, k: int, allow_repeats: bool
    ) -> tuple[list[tuple[str, float]], Provenance]:
        if not item_id:
            raise InvalidInput("give the item whose audience to find")
        live = self.live
        context = live.read("")
        users = audience(live, self.workspace.store, context, item_id, k, allow_repeats)
        return users, context.provenance(Request())

    def _answer(self, request: Request, live: Live, ranked: bool = True) -> Slate:
        context = live.read(request.user)
        route, plan = self._plan(context.model, request, ranked)
        slate, outcome = recommend(context, plan, request)
        self._served(request, route, slate, outcome)
        return slate

    def _plan(self, model: Model, request: Request, ranked: bool = True) -> tuple[Route, Plan]:
        planner, experiments = self._routing
        route = experiments.route(request)
        return route, planner.plan(
            model, route.choice if ranked else route.choice._replace(rankers=(), rules=())
        )

    def _served(self, request: Request, route: Route, slate: Slate, outcome: Outcome) -> None:
        """Every slate that a caller gets comes through here."""
        served = stamp(request, route, slate.provenance, slate.ids, time.time())
        if self.slate_log:
            self.slate_log.add(served)
        if self.observer:
            self.observer(route.label, outcome.by_fallback, outcome.cache.timings)

    def _swap(self, activated: list[str], warm: bool, undone: bool) -> bool:
        for id in activated:
            if self.snapshot and self.snapshot.manifest.id == id and not undone:
                return False
            try:
                live = Live(self.workspace.snapshots.load(id), self.workspace.store, self.registry)
            except (NotReady, NotFound) as error:
                if id == activated[0]:
                    self._why_not = str(error)
                    log.warning("%s", error)
                continue
            if warm:
                warming.warm(live, self.planner)
                search.prepare(live.model, self._live is not None and self._live.model.indexes.searched)
            experiments = Experiments(self._config.experiments, self.planner.pipelines(live.model))
            self._routing, self._live = (self.planner, experiments), live
            return True
        if undone:
            self._live = None
        return undone
