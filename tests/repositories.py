"""Fixtures for tests of snapshots and backups: a tiny store, with its snapshots in each kind of place.

The S3 one needs the server that `make test-cluster` starts, which takes the keys below.
"""

import os
import secrets
from functools import cache

import pytest
import tomlkit

from shortlist_engine.offline.training.train import train
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

__all__ = ["storage", "workspace"]

EVENTS = "ann:tent ann:rope bob:tent bob:rope bob:stove cat:pan cat:lid dan:pan"


@cache
def bucket():
    """Its URL and the options to reach it. With keys given, the client looks for none elsewhere."""
    if not (endpoint := os.environ.get("SHORTLIST_TEST_S3")):
        pytest.skip("SHORTLIST_TEST_S3 does not hold the address of an S3 server; run `make test-cluster`")
    import fsspec

    options = {"endpoint_url": endpoint, "key": "test", "secret": "test-secret"}
    options["client_kwargs"] = {"region_name": "us-east-1"}
    fsspec.filesystem("s3", **options).mkdir(name := f"test-{secrets.token_hex(4)}")
    return f"s3://{name}", options


def in_bucket():
    url, options = bucket()
    return {"snapshots": f"{url}/{secrets.token_hex(4)}", "options": options}


@pytest.fixture(params=["local", "shared", "s3"])
def storage(request, tmp_path):
    if request.param == "local":
        return {}
    pytest.importorskip("fsspec", reason="the extra `s3` is not installed")
    return {"snapshots": str(tmp_path / "shared")} if request.param == "shared" else in_bucket()


@pytest.fixture
def workspace(storage, tmp_path):
    with configured(tmp_path / "data", storage=storage) as workspace:
        fill(workspace.store, EVENTS)
        yield workspace


def configured(directory, **sections):
    directory.mkdir(exist_ok=True)
    (directory / "shortlist.toml").write_text(tomlkit.dumps(sections))
    return Workspace(directory)


def trained(workspace):
    """The id of a new, active snapshot."""
    return train(workspace, only=["item_knn", "popular"]).manifest.id


def stored_files(workspace):
    """The file system that keeps the snapshots, and their folder in it."""
    storage = workspace.config.storage
    fsspec = pytest.importorskip("fsspec", reason="the extra `s3` is not installed")
    url = storage.snapshots or str(workspace.directory / "snapshots")
    return fsspec.url_to_fs(url, use_listings_cache=False, **storage.options)
