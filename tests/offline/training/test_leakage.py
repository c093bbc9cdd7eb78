import numpy as np
import pytest

from shortlist_engine.api import Ranker
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

GENERATORS = ["wmf", "item_knn", "user_knn", "association", "two_tower", "popular"]


def examples_of(events, directory):
    """What a ranker is taught with, in a real training."""
    taught = []

    class Spy(Ranker):
        name = "spy"

        @classmethod
        def fit(cls, data, examples, config, run):
            taught.append(examples)
            return {}

        def rank(self, query, candidates, params):
            return candidates.scores

    with Workspace(directory) as workspace:
        fill(workspace.store, events)
        train(workspace, PluginRegistry([Spy]), [*GENERATORS, "spy"])
    return taught[0]


@pytest.mark.parametrize("users", [45, 250])
def test_changing_the_held_out_events_changes_labels_and_no_feature(tmp_path, users):
    # Few enough items that every one is a candidate and no negative is sampled away.
    rng = np.random.default_rng(0)
    walks = [(rng.integers(16) + np.arange(7)) % 16 for _ in range(users)]
    earlier = [
        (f"u{user}", f"i{item}", None, None, None, float(n))
        for user, walk in enumerate(walks)
        for n, item in enumerate(walk)
    ]

    def ending(step):
        return [
            (f"u{user}", f"i{(walk[-1] + step) % 16}", None, None, None, 99.0)
            for user, walk in enumerate(walks)
        ]

    one, other = (examples_of(earlier + ending(step), tmp_path / str(step)) for step in (1, 5))
    # From 50 users on, labels do choose which signals to keep, and so the order of the candidates.
    shared = [name for name in one.names if name in other.names and ":standard" not in name]
    signals = {name.partition(".")[0] for name in shared}.intersection(GENERATORS)
    assert signals == set(GENERATORS) if users < 50 else signals
    rows, other_rows = (
        sorted(e.features[:, [e.names.index(n) for n in shared]].tolist()) for e in (one, other)
    )
    assert rows == other_rows
    assert not np.array_equal(one.labels, other.labels)
