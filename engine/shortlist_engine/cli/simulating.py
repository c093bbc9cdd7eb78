"""A simulated week in the demo's shop, so that the results have something to show.

The slates are the engine's own, and are counted as any others are. The shoppers are invented.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from shortlist_engine.cli.demo_shop import Shop
from shortlist_engine.cli.printing import say
from shortlist_engine.cli.results import show_results
from shortlist_engine.config import FILE, load_config
from shortlist_engine.data.durations import DAY
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput
from shortlist_engine.offline.results.report import results
from shortlist_engine.pipeline.request import PipelineChoice, Request
from shortlist_engine.pipeline.results import Slate
from shortlist_engine.serving.engine import Engine
from shortlist_engine.serving.slates import stamp
from shortlist_engine.store.slates import Served
from shortlist_engine.workspace import Workspace

_VISITS_A_DAY = 300
_EXPERIMENT = """
# `shortlist demo` added this for its simulated week.
[experiments.simulated]
variants = { personal = "default", holdout = "fallback" }
"""


def show_simulated_week(directory: Path, shop: Shop) -> None:
    """Add an experiment to the config, log seven days of visits that end now, and print the results."""
    if load_config(directory).experiments:
        raise InvalidInput(f"{directory / FILE} has an experiment already; give the demo a new directory")
    with (directory / FILE).open("a", encoding="utf-8") as file:
        file.write(_EXPERIMENT)
    say("== Results of a SIMULATED week: the slates are real, and the shoppers are made up")
    with Workspace(directory) as workspace:
        engine = Engine(workspace)
        engine.refresh(warm=False)
        shoppers, start = _Shoppers(engine, shop), time.time() - 7 * DAY - 300
        for day in range(7):
            moments = [start + DAY * (day + number / _VISITS_A_DAY) for number in range(_VISITS_A_DAY)]
            events = [event for moment in moments for event in shoppers.visit(moment)]
            workspace.store.slates.append(shoppers.served)
            workspace.store.record(events)
            shoppers.served.clear()
        show_results(results(workspace))
    say()


class _Shoppers:
    """They click mostly on what suits their taste, and buy some of that."""

    def __init__(self, engine: Engine, shop: Shop) -> None:
        self._engine, self._random, self._users = engine, Random(0), list(shop.user_tastes)
        self._tastes = shop.user_tastes
        self._products = {
            id: rest for id, *rest in shop.items.select("item", "category", "price").iter_rows()
        }
        self.served: list[Served] = []

    def visit(self, moment: float) -> Iterator[Event]:
        """The home page, and after a click, that product's page."""
        user = self._random.choice(self._users)
        home = list(self._react(Request(user, k=6, placement="simulated home"), moment))
        yield from home
        if home:
            similar, history = PipelineChoice("similar_items"), [Event("", home[0].item)]
            request = Request(user, history, k=4, pipeline=similar, placement="simulated product page")
            yield from self._react(request, moment + 120)

    def _react(self, request: Request, moment: float) -> Iterator[Event]:
        slate, chance = self._serve(request, moment), self._random.random
        for item in slate.ids:
            category, price = self._products[item]
            if chance() < (0.07 if category in self._tastes[request.user] else 0.01):
                id = slate.provenance.recommendation_id
                yield (click := Event(request.user, item, "click", time=moment + 20, recommendation_id=id))
                if chance() < 0.3:
                    # Some checkouts pass the slate's id on, and some do not.
                    named = id if chance() < 0.8 else None
                    yield click._replace(
                        type="purchase", time=moment + 90, price=price, recommendation_id=named
                    )
                return

    def _serve(self, request: Request, moment: float) -> Slate:
        slate = self._engine.rank(request)
        self.served.append(
            stamp(request, self._engine.experiments.route(request), slate.provenance, slate.ids, moment)
        )
        return slate
