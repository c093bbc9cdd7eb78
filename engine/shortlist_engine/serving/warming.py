"""Takes a model down its paths once before it serves, so that no caller waits for a kernel to load."""

import logging
from dataclasses import replace

from shortlist_engine.api import Query
from shortlist_engine.data.records import CatalogueChanges, Event, Item
from shortlist_engine.errors import ShortlistError
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.explain import explain
from shortlist_engine.pipeline.indexes import Indexes
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.pipeline.request import PipelineChoice, Request
from shortlist_engine.pipeline.run import recommend
from shortlist_engine.serving import feed
from shortlist_engine.serving.live import Live

log = logging.getLogger(__name__)

_NO_ITEM = "\0"  # which no real id holds


def warm(live: Live, planner: Planner) -> None:
    model, data = live.read("").model, live.snapshot.data
    feed.warm(model)
    everything = PipelineChoice(generators=tuple(model.generators), rankers=tuple(model.rankers))
    requests, best_seller = [Request()], None
    if len(data.events.items):
        best_seller = int(data.catalogue.popularity.argmax())
        busiest = data.user_ids[int((data.starts[1:] - data.starts[:-1]).argmax())]
        requests += [Request(history=[Event("", data.catalogue.ids[best_seller])]), Request(busiest)]
    for choice in (everything, *map(PipelineChoice, planner.pipelines(model))):
        try:
            for request in requests:
                context = live.read(request.user)
                explain(context, planner.plan(context.model, choice), request, ())
            if choice is everything and best_seller is not None:
                grown = _with_a_copy(model, best_seller)
                recommend(RequestContext(grown), planner.plan(grown, choice), requests[1])
        except ShortlistError as error:
            log.warning("pipeline %s cannot answer: %s", choice.name, error)


def _with_a_copy(model: Model, item: int) -> Model:
    """A model to throw away, which has followed the writing of a new item like this one."""
    attributes = model.catalogue.attributes
    kinds = {name: column.kind for name, column in attributes.items()}
    changes = CatalogueChanges(0, [Item(_NO_ITEM, attributes.row(item))], kinds, {})
    return replace(model, indexes=Indexes()).updated(changes, lambda *_: Query())
