"""These tests need the servers that `make test-cluster` starts, and are skipped without them."""

import os

import pytest


@pytest.fixture(scope="session")
def provided():
    def find(name):
        return os.environ.get(f"SHORTLIST_TEST_{name}") or pytest.skip("run `make test-cluster` for this")

    return find
