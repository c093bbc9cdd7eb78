"""Outages, staged with a relay on loopback between the store and the real server."""

import select
import socket
import socketserver
import threading
import time
import traceback

import pytest

from shortlist_engine.errors import InvalidInput, Unavailable
from shortlist_engine.store import Event, open_store

psycopg = pytest.importorskip("psycopg", reason="the extra `postgres` is not installed")
pytestmark = pytest.mark.parametrize("new_place", ["postgres"], indirect=True)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while self.server.state != "down":
                for source in select.select(list(other), [], [], 0.01)[0]:
                    if not (data := source.recv(65_536)):
                        return
                    if self.server.state == "up":
                        other[source].sendall(data)


@pytest.fixture
def relay(place):
    with psycopg.connect(place[1]) as direct:
        upstream = direct.info.host, direct.info.port
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.state = upstream, "up"
        server.url = psycopg.conninfo.make_conninfo(place[1], host="127.0.0.1", port=server.server_address[1])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.state = "down"
        server.shutdown()


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_an_outage_is_unavailable_and_ends_by_itself(place, relay, outage):
    from shortlist_engine.store.postgres import RETRY_SECONDS

    with open_store(place[0], relay.url) as store:
        store.record([Event("u", "a")])
        relay.state = outage
        time.sleep(0.1)
        with pytest.raises(Unavailable, match="PostgreSQL"):
            store.fresh("u", 0)
        with pytest.raises(Unavailable, match="PostgreSQL"):
            store.record([Event("u", "b")])
        relay.state = "up"
        time.sleep(RETRY_SECONDS)
        store.record([Event("u", "c")])
        assert [event.item for event in store.fresh("u", 0).events] == ["a", "c"]


def test_connections_that_died_while_idle_fail_no_call(store, place):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'shortlist'"
    with psycopg.connect(place[1], autocommit=True) as admin:
        for call in (lambda: store.record([Event("u", "a")]), lambda: store.fresh("u", 0)):
            assert admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}").fetchall()
            call()
    assert store.counts()["events"] == 1


def test_a_migration_that_alters_a_table_fails_no_later_call(store):
    store.record([Event("ü", "a")])
    for _ in range(2):
        assert store.fresh("ü", 0).events[0].user == "ü"
        with store._database.writing() as session:
            session.run("ALTER TABLE restores ADD COLUMN IF NOT EXISTS later BIGINT")


@pytest.mark.parametrize(
    "password", ["hun@ter2", "hun/ter2", "1/ter2", "h@n/ter2", "hun%ter2", "%ffter2", "h?n#ter2"]
)
@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_no_part_of_a_password_is_shown(place, relay, scheme, password):
    relay.state = "down"
    address = f"hostaddr=127.0.0.1&port={relay.server_address[1]}"  # wherever the rest is taken to point
    with pytest.raises((InvalidInput, Unavailable)) as raised:
        open_store(place[0], f"{scheme}://user:{password}@127.0.0.1/shop?{address}")
    shown = "".join(traceback.format_exception(raised.value))
    assert "ter2" not in shown and "hun" not in shown


def test_a_lock_outlasts_the_servers_idle_timeout(place):
    url = psycopg.conninfo.make_conninfo(place[1], options="-c idle_session_timeout=300")
    with open_store(place[0], url) as store, store.exclusive("training") as held:
        time.sleep(1)
        with store.exclusive("training") as again:
            assert (held, again) == (True, False)


def test_a_batch_larger_than_one_jsonb_value_is_stored(store):
    # As much text as 10,000 items with 1,536 floats each, which would take a minute to check.
    text = "x" * 30_000
    assert store.upsert("item", [(str(n), {"text": text}) for n in range(10_000)]) == 10_000
    assert store.get("item", ["9999"]) == {"9999": {"text": text}}
