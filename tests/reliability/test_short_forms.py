"""The runs of benchmarks/reliability, cut short. Each raises at the first fault."""

import sys

import pytest

from benchmarks.reliability import kills, load, requests

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with load.trial(tmp_path_factory.mktemp("load")) as trial:
        yield trial


def test_generated_requests_find_no_fault(tmp_path, pytestconfig):
    statuses, faults = requests.run(tmp_path, 1000, pytestconfig.cache.mkdir("kernels-with-bounds-checks"))
    assert faults == []
    assert statuses["OK"] > 600 and statuses["INVALID_ARGUMENT"] > 100


def test_a_write_counts_in_the_next_read_on_either_worker(trial):
    assert trial.pairs(300).pairs == [150, 150]


def test_swaps_and_rollbacks_under_load_fail_no_call(trial):
    tally = trial.swaps(3)
    older, newer = tally.snapshots[:2]
    assert older != newer and tally.snapshots == [older, newer] * 3
    assert all(tally.pairs)


def test_a_training_under_load_fails_no_call(trial):
    tally = trial.soak(1)
    assert len(tally.snapshots) == 1 and all(tally.pairs)


def test_kills_lose_nothing_and_every_restart_serves(tmp_path):
    assert kills.Killer(tmp_path, seed=0).run(4) >= 600  # two imports and a write, at the least
