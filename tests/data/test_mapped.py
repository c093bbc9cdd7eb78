import errno
import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.config import EventsConfig
from shortlist_engine.data import mapped
from shortlist_engine.errors import OutOfSpace
from shortlist_engine.offline.training.holdout import hold_out, moments
from shortlist_engine.offline.training.train import train
from shortlist_engine.store import frames
from shortlist_engine.testing.data import dataset, fill
from shortlist_engine.testing.world import World
from tests.repositories import configured

EVENTS = st.lists(
    st.fixed_dictionaries(
        {
            "user": st.sampled_from("uvwxé"),
            "item": st.sampled_from("ABCDE"),
            "type": st.sampled_from([None, "View", "view", "purchase", "dislike", "impression"]),
            "rating": st.sampled_from([None, 1.0, 5.0]),
            "time": st.none() | st.integers(1_700_000_000, 1_700_000_009),
            "group": st.sampled_from([None, "g", "h"]),
        }
    ),
    max_size=40,
)


def shrink(patch, shard):
    patch.setattr(mapped, "SHARD", shard)
    patch.setattr(mapped, "_LARGE", 16)
    patch.setattr(frames, "_BATCH_CHARACTERS", 1)


def is_mapped(array):
    return isinstance(array.base, mmap.mmap) or (isinstance(array.base, np.ndarray) and is_mapped(array.base))


def arrays(data):
    matrices = data.sequences, data.likes, data.ratings
    return [
        *data.events,
        *data.histories,
        *data.liked_events,
        data.starts,
        data.catalogue.popularity,
        *(part for each in matrices for part in (each.data, each.indices, each.indptr)),
    ]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(EVENTS, st.integers(1, 9))
def test_shards_on_disk_give_the_data_set_that_memory_gives(tmp_path_factory, events, shard):
    whole = arrays(dataset(events))
    with pytest.MonkeyPatch.context() as patch, mapped.using(tmp_path_factory.getbasetemp()):
        shrink(patch, shard)
        sharded = arrays(dataset(events))
    for one, other in zip(whole, sharded, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("dated", [True, False])
def test_the_moments_do_not_depend_on_the_shards(monkeypatch, dated):
    events = [
        {"user": f"u{n % 30}", "item": f"i{n * n % 17}", "time": 1_700_000_000 + n if dated else None}
        for n in range(300)
    ]
    data = dataset(events, EventsConfig(ordered=True))
    whole = moments(data, hold_out(data, 0)[1], 0)
    shrink(monkeypatch, 25)
    np.testing.assert_equal(moments(data, hold_out(data, 0)[1], 0), whole)
    assert len(whole[1].users) >= 30


def test_a_scratch_file_has_no_name_and_keeps_what_is_written_to_it(tmp_path):
    with mapped.using(tmp_path):
        array = mapped.spilled(np.ones((2**20, 4), np.float32))
    array[5, 1] = 7
    mapped.release()
    assert is_mapped(array) and not list(tmp_path.iterdir())
    assert array.shape == (2**20, 4) and array[5].tolist() == [1, 7, 1, 1]
    assert not is_mapped(mapped.spilled(array.copy()))


def test_a_training_from_scratch_files_saves_the_same_snapshot(tmp_path, monkeypatch):
    only = ["wmf", "item_knn", "user_knn", "association", "complements", "popular", "repeats"]
    with configured(tmp_path) as workspace:
        fill(workspace.store, **vars(World.planted()))
        whole = train(workspace, only=only).manifest
        shrink(monkeypatch, 500)
        sharded = train(workspace, only=only).manifest
        sums = {each.id: each.checksums for each in workspace.snapshots.manifests()}
    assert sums[whole.id] == sums[sharded.id] and whole.health == sharded.health


def test_a_disk_that_is_full_of_scratch_files_is_told(tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with configured(tmp_path) as workspace:
        fill(workspace.store, **vars(World.planted()))
        shrink(monkeypatch, 500)
        monkeypatch.setattr(mapped.tempfile, "TemporaryFile", full)
        with pytest.raises(OutOfSpace, match="is full"):
            train(workspace, only=["popular"])
