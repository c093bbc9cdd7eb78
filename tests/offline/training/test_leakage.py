"""A training example holds what serving would have known at its moment, and nothing later."""

import numpy as np
import pytest

from shortlist_engine.config import Config
from shortlist_engine.data.records import Event
from shortlist_engine.offline.training import search
from shortlist_engine.offline.training.examples import drawn
from shortlist_engine.offline.training.fitter import Fitter
from shortlist_engine.offline.training.replay import Replay
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.offline.training.train import train
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.run import answer
from shortlist_engine.registry.instances import to_train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.serving.live import Live
from shortlist_engine.snapshots import Defaults, Snapshot
from shortlist_engine.testing.data import dataset, fill
from shortlist_engine.workspace import Workspace

GENERATORS = ["item_knn", "association", "popular", "trending", "covisits", "repeats"]
SIGNALS = [*GENERATORS[:-1], "covisits.last", "trending.details", "item_knn:repeat", "repeats.details:repeat"]
DEFAULTS = Defaults(candidates=dict.fromkeys(GENERATORS, 100), signals=SIGNALS, fast="item_knn")
CONFIG = Config.model_validate({"events": {"ordered": True}})
CUT, START = 500, 1_700_000_000


def traffic(seed, start, count):
    """Twenty minutes apart. New users and items keep arriving, and users come back to their items."""
    rng = np.random.default_rng(seed)
    return [
        Event(
            f"u{rng.integers(20 + n // 25):02}",
            f"i{rng.integers(5 + n // 20):02}",
            str(rng.choice(["view", "view", "cart", "purchase"])),
            time=START + 1200.0 * n,
        )
        for n in range(start, start + count)
    ]


def examples_of(events):
    """By the user and the time, each candidate's features."""
    data = dataset(events, CONFIG.events)
    replay = Replay.of(data, data.events.times >= events[CUT].time, CONFIG.events, seed=0, threads=2)
    jobs = [
        search.rule_of_thumb(each, replay.earlier) for each in to_train(CONFIG, PluginRegistry(), GENERATORS)
    ]
    fits = Fitter(CONFIG.training, Reporter()).fit(jobs, replay.earlier)
    model = Model.of(replay.earlier, {fit.job.instance.name: fit.component() for fit in fits}, DEFAULTS)

    def ask(case):
        items, features = drawn(case)
        moment = data.user_ids[replay.events.users[case.number]], replay.events.times[case.number]
        return moment, dict(zip(data.catalogue.ids.take(items), features, strict=True))

    return dict(replay.each(model, Plan.of(model, DEFAULTS.candidates), ask))


def assert_same(one, other):
    assert one.keys() == other.keys()
    np.testing.assert_allclose([*one.values()], [other[item] for item in one], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_later_event_changes_an_examples_features(seed):
    shared = traffic(0, 0, CUT + 60)
    one, other = (examples_of(shared + traffic(each, len(shared), 60)) for each in (0, seed))
    earlier = [moment for moment in one if moment[1] <= shared[-1].time]
    assert len(earlier) > 40
    for moment in earlier:
        assert_same(one[moment], other[moment])


def test_an_examples_features_are_what_serving_computes_at_that_moment(tmp_path):
    events = traffic(0, 0, CUT + 100)
    examples = examples_of(events)
    with Workspace(tmp_path, CONFIG) as workspace:
        fill(workspace.store, events[:CUT])
        trained = workspace.snapshots.load(train(workspace, only=GENERATORS).manifest.id)
        manifest = trained.manifest.model_copy(update={"defaults": DEFAULTS})
        live = Live(Snapshot(manifest, trained.data, trained.states), workspace.store, PluginRegistry())
        compared = 0
        for event in events[CUT:]:
            if example := examples.get((event.user, event.time)):
                context = live.read(event.user)
                plan = Plan.of(context.model, DEFAULTS.candidates)
                outcome, _ = answer(context, plan, Request(event.user, allow_repeats=True))
                ids = context.model.catalogue.ids.take(outcome.pool.items)
                assert_same(example, dict(zip(ids, outcome.features(), strict=True)))
                compared += 1
            workspace.store.record([event])
    assert compared > 80
