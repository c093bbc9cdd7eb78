"""Tests that take `place` or `store` run on SQLite, and on PostgreSQL if SHORTLIST_TEST_POSTGRES is set.

That variable holds the URL of a server where the role may create databases.
"""

import os
import secrets
from contextlib import contextmanager

import pytest

from shortlist_engine.store import open_store


@pytest.fixture(scope="session")
def postgres_url():
    """A database of this run's own, so that the one in the URL is never touched."""
    server = os.environ.get("SHORTLIST_TEST_POSTGRES")
    if not server:
        pytest.skip("SHORTLIST_TEST_POSTGRES does not hold the URL of a PostgreSQL server")
    import psycopg

    name = f"shortlist_test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield psycopg.conninfo.make_conninfo(server, dbname=name)
    with psycopg.connect(server, autocommit=True) as admin:  # anew, since some tests restart the server
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def new_place(request, tmp_path):
    """Gives the arguments of `open_store` for a place with no store in it."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None

    def make():
        if url:
            import psycopg

            with psycopg.connect(url, autocommit=True) as admin:
                admin.execute("DROP SCHEMA IF EXISTS shortlist CASCADE")
        return tmp_path / secrets.token_hex(4), url

    return make


@pytest.fixture
def place(new_place):
    return new_place()


@pytest.fixture
def store(place):
    with open_store(*place) as opened:
        yield opened


@pytest.fixture
def refused(store):
    """Expects an error with these words, and that the store is left as it was."""

    @contextmanager
    def expect(error, words):
        before = store.counts()
        with pytest.raises(error, match=words):
            yield
        assert store.counts() == before

    return expect
