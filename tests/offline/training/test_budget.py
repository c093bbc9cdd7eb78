from types import SimpleNamespace

import numpy as np
import pytest

from shortlist_engine.api import Cost
from shortlist_engine.offline.training.budget import DEPTHS, Budget
from shortlist_engine.offline.training.costs import Costs
from shortlist_engine.offline.training.surrogate import Sample, Surrogate, WholePool
from shortlist_engine.pipeline.signals import Signal

CHEAP, DEAR = Cost(), Cost(score=300, top=300, at=100)
CANDIDATES = 200


def chosen(generators, cold_start=(), second=1.0):
    """Users take by two tastes. Each generator is (the taste that it knows or None, its cost)."""
    random, samples, pools = np.random.default_rng(0), [], []
    for _ in range(400):
        tastes = random.normal(size=(2, CANDIDATES))
        taken = np.argmax([1, second] @ tastes + random.gumbel(size=CANDIDATES)) == np.arange(CANDIDATES)
        noise = random.normal(size=(len(generators), CANDIDATES))
        known = [
            n if t is None else tastes[t] + n / 20
            for n, (t, _) in zip(noise, generators.values(), strict=True)
        ]
        features = np.array(known, np.float32).T
        ranks = (-features).argsort(axis=0).argsort(axis=0).astype(np.float32)
        samples.append(Sample(features, taken.astype(np.float32), np.zeros(CANDIDATES, np.float32)))
        pools.append(WholePool(features, ranks, np.zeros(CANDIDATES, bool)))
    described = {
        name: SimpleNamespace(cost=cost, personal=True, details=(), cold_start=name in cold_start)
        for name, (_, cost) in generators.items()
    }
    signals = [*map(Signal, generators)]
    budget = Budget(Surrogate(samples, pools), Costs(described, 30), [*generators], signals, len(signals))
    depths, kept = budget.choose()
    return dict(zip(generators, depths, strict=True)), {signal.generator for signal in kept}


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_generators_that_know_the_same_the_cheaper_stays(order):
    depths, signals = chosen(dict([("dear", (0, DEAR)), ("cheap", (0, CHEAP))][::order]))
    assert depths == {"dear": 0, "cheap": DEPTHS[0]} and signals == {"cheap"}


def test_a_dear_generator_stays_for_what_only_it_knows_and_a_cheap_one_goes_if_it_knows_nothing():
    _, signals = chosen({"cheap": (0, CHEAP), "dear": (1, DEAR), "noise": (None, CHEAP)})
    assert signals == {"cheap", "dear"}


@pytest.mark.parametrize(("microseconds", "kept"), [(700, {"cheap", "slow"}), (7000, {"cheap"})])
def test_a_few_hundredths_of_the_quality_are_given_up_only_for_very_much_time(microseconds, kept):
    generators = {"cheap": (0, CHEAP), "slow": (1, Cost(score=microseconds))}
    assert chosen(generators, second=0.2)[1] == kept


def test_what_finds_new_items_stays_whatever_the_replay_shows():
    depths, signals = chosen({"cheap": (0, CHEAP), "cold": (None, DEAR)}, cold_start=["cold"])
    assert depths["cold"] > 0 and "cold" in signals
