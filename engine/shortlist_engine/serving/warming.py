"""Takes a model down its paths once before it serves, so that no caller waits for a kernel to load."""

import logging
from dataclasses import replace

from shortlist_engine.data.records import Event
from shortlist_engine.errors import ShortlistError
from shortlist_engine.pipeline.explain import explain
from shortlist_engine.pipeline.plan import Planner
from shortlist_engine.pipeline.request import PipelineChoice, Request
from shortlist_engine.serving import feed
from shortlist_engine.serving.live import Live

log = logging.getLogger(__name__)


def warm(live: Live, planner: Planner) -> None:
    model, data = live.read("").model, live.snapshot.data
    feed.warm(model)
    everything = PipelineChoice(generators=tuple(model.generators), rankers=tuple(model.rankers))
    requests = [Request()]
    if len(data.events.items):
        best_seller = int(data.catalogue.popularity.argmax())
        busiest = data.user_ids[int((data.starts[1:] - data.starts[:-1]).argmax())]
        requests += [Request(history=[Event("", data.catalogue.ids[best_seller])]), Request(busiest)]
        # A copy, which is thrown away, follows a write that changes nothing.
        written = frozenset(model.catalogue.attributes)
        replace(model, untold=frozenset([best_seller]), untold_attributes=written).informed()
    for choice in (everything, *map(PipelineChoice, planner.pipelines(model))):
        try:
            for request in requests:
                context = live.read(request.user)
                explain(context, planner.plan(context.model, choice), request, ())
        except ShortlistError as error:
            log.warning("pipeline %s cannot answer: %s", choice.name, error)
