"""Chooses the default pipeline: which generators propose, how deep, and which signals the rankers read.

Nothing reads the clock, so the same data gives the same pipeline.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from shortlist_engine.api import Component, Dataset, Generator
from shortlist_engine.offline.training.budget import DEPTHS, Budget
from shortlist_engine.offline.training.costs import Costs
from shortlist_engine.offline.training.examples import negative_chances
from shortlist_engine.offline.training.replay import Case, Replay
from shortlist_engine.offline.training.surrogate import Sample, Surrogate, WholePool
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import DEPTH, Plan
from shortlist_engine.pipeline.pool import draw
from shortlist_engine.pipeline.score_cache import ScoreCache
from shortlist_engine.pipeline.signals import LATEST, Signal, View
from shortlist_engine.pipeline.stage import Stage
from shortlist_engine.snapshots import Defaults

_QUERIES = 4000
_NEGATIVES = 80  # of each, to weigh the signals by
_WHOLE_POOLS = 800  # to judge each choice on
_REPEATING = 0.005  # the share of moments at which users must come back to an item


def trim(data: Dataset, components: Mapping[str, Component], replay: Replay) -> Defaults:
    stages = Model.of(data, components, Defaults(candidates={}, fast="")).generators
    # With no feed to replay, the rankers cannot learn what a live signal is worth.
    stages = {n: each for n, each in stages.items() if len(replay.feed.times) or not each.follows} or stages
    generators = {name: stage.component for name, stage in stages.items()}
    own = [name for name, each in generators.items() if each.repeats]
    others = [name for name in generators if name not in own]
    sources = [name for name in others if generators[name].personal or stages[name].follows] or others or own
    fast = next((name for name in sources if generators[name].personal), sources[0])

    def defaults(depths: Mapping[str, int], signals: Iterable[Signal]) -> Defaults:
        return Defaults(candidates=dict(depths), signals=[*map(str, signals)], fast=fast)

    repeats = dict.fromkeys(own if _repeats_matter(data, replay) else (), DEPTH)
    signals = _possible_signals(stages, data.ordered, bool(repeats))
    whole = defaults(dict.fromkeys(sources, DEPTHS[0]) | repeats, signals)
    model = Model.of(data, generators, whole)

    def probe(case: Case) -> tuple[Sample, WholePool | None, int] | None:
        if not len(case.query.items):
            return None
        cache = ScoreCache(case.plan.generators, {}, case.query, case.plan.trained)
        pool = draw(cache, whole.candidates, data.catalogue, case.eligible(bool(repeats)), DEPTH)
        items = pool.items[np.argsort(-pool.scores, kind="stable")]
        if not (taken := (case.labels(items) > 0) * np.float32(case.hit_weight)).any():
            return None
        features, rng = model.features.of(cache, items), np.random.default_rng(case.number)
        chances = np.where(taken > 0, 1, negative_chances(len(items), _NEGATIVES))
        kept = rng.random(len(items)) < chances
        sample = Sample(features[kept], taken[kept], -np.log(chances[kept]).astype(np.float32))
        if rng.random() * len(asked) > _WHOLE_POOLS:
            return sample, None, len(case.query.items)
        ranks, again = pool.ranks(items, np.inf), np.isin(items, case.query.seen)
        return sample, WholePool(features, ranks[:, : len(sources)], again), len(case.query.items)

    asked = replay[:_QUERIES]
    probes = [each for each in asked.each(model, Plan.of(model, whole.candidates), probe) if each]
    pools = [pool for _, pool, _ in probes if pool]
    if len(probes) < 50 or not pools:
        simple = (signal for signal in signals if signal.view is View.WHOLE)
        return defaults(dict.fromkeys([*sources, *repeats], DEPTH), simple)
    surrogate = Surrogate([each[0] for each in probes], pools)
    costs = Costs(generators, float(np.mean([length for *_, length in probes])))
    del probes, pools
    chosen = Budget(surrogate, costs, sources, model.features.sources, len(model.features.names)).choose()
    depths = dict(zip(sources, chosen.depths, strict=True))
    # One source gives enough that any k up to DEPTH is met from the same pool.
    deepest = (name for name in sources if depths[name] == DEPTHS[0])
    depths[min(deepest, key=lambda name: generators[name].cost.top)] = DEPTH
    return defaults(depths | repeats, (signal for signal in signals if signal in chosen.signals))


def _repeats_matter(data: Dataset, replay: Replay) -> bool:
    """Whether users come back to their items often enough to learn from."""
    model = Model.of(data, {}, Defaults(candidates={}, fast=""))
    again = replay[:1000].each(
        model, Plan({}, {}), lambda case: len(case.wanted(False)) < len(case.next_items)
    )
    return sum(again) > _REPEATING * len(again)


def _possible_signals(stages: Mapping[str, Stage[Generator]], ordered: bool, repeats: bool) -> list[Signal]:
    others = {name: stage for name, stage in stages.items() if not stage.component.repeats}
    signals = [Signal(name) for name in others]
    signals += [
        Signal(n, view)
        for n, each in others.items()
        for view in LATEST
        if ordered and each.component.personal
    ]
    signals += [Signal(name, View.DETAILS) for name, each in others.items() if each.component.details]
    for name, stage in stages.items() if repeats else ():
        # Live neighbours of a repeat would mostly echo the user's own events, which a guest's are not among.
        if not (stage.follows and stage.component.personal):
            signals.append(Signal(name, View.WHOLE, True))
            if ordered and stage.slow and stage.component.personal:
                signals.append(Signal(name, View.LAST, True))
        # A personal generator's details may depend on the other candidates, and a live one's would echo.
        if stage.component.details and (
            stage.component.repeats or (stage.slow and not stage.component.personal)
        ):
            signals.append(Signal(name, View.DETAILS, True))
    return signals
