import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shortlist import Client, DeadlineExceeded, InvalidArgument, Unavailable
from shortlist.channels import _credentials
from shortlist_engine import errors
from shortlist_engine.transport.server import Server
from tests.servers import eventually, server_process


@pytest.fixture
def nobody():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_an_unreachable_server_is_named_with_a_hint(nobody):
    with Client(nobody, retries=1) as client, pytest.raises(Unavailable, match=f"{nobody}.*shortlist serve"):
        client.rank("0")


def test_even_a_call_that_is_unsafe_to_repeat_passes_over_a_replica_that_it_never_reached(nobody, address):
    with Client([nobody, address]) as client, pytest.raises(InvalidArgument, match="`only`"):
        client.start_training([""])


def test_a_slow_answer_meets_the_deadline(client, engine):
    release = threading.Event()
    engine.observer = lambda *_: release.wait(30)
    with pytest.raises(DeadlineExceeded):
        client.rank("0", timeout=0.1)
    release.set()


def test_a_write_whose_acknowledgement_is_lost_is_retried_and_stored_once(engine):
    outcomes = []

    def lose_the_first(_, written):
        outcomes.append(written.stored)
        if len(outcomes) == 1:
            raise errors.Unavailable("the connection broke")

    server = Server(engine)
    server.data.observer = lose_the_first
    with Client(f"127.0.0.1:{server.start('127.0.0.1:0')}") as client:
        client.record([{"user": "new", "item": "pan1"}] * 2)
    server.stop()
    assert outcomes == [2, 0]


def test_killing_a_replica_under_load_fails_no_call(directory, address, engine):
    before, done, stop = engine.workspace.store.counts()["events"], [], threading.Event()
    with server_process(directory) as doomed, Client([doomed.address, address]) as client:

        def load():
            while not stop.is_set():
                client.record([{"user": "new", "item": "pan1"}])
                done.append(client.rank("0"))

        with ThreadPoolExecutor(3) as pool:
            loads = [pool.submit(load) for _ in range(3)]
            try:
                eventually(lambda: len(done) > 30)
                doomed.kill()
                then = len(done)
                eventually(lambda: len(done) > then + 60 or any(each.done() for each in loads))
            finally:
                stop.set()
        assert [each.result() for each in loads] == [None] * 3
    assert engine.workspace.store.counts()["events"] == before + len(done)


@pytest.mark.parametrize(
    ("address", "tls", "secret", "encrypted"),
    [
        ("shop.example:443", None, True, True),
        ("shop.example:443", None, False, False),
        ("shop.example:443", False, True, False),
        ("localhost:1", None, True, False),
        ("[::1]:1", None, True, False),
        ("127.0.0.1:1", True, False, True),
    ],
)
def test_a_key_leaves_the_machine_only_under_tls_unless_told(address, tls, secret, encrypted):
    assert (_credentials(address, tls, secret) is not None) == encrypted


@pytest.mark.parametrize(
    "arguments", [{"address": []}, {"address": 50051}, {"api_key": "key\n"}, {"channels": 0}]
)
def test_a_client_that_could_not_work_is_refused(arguments):
    with pytest.raises(InvalidArgument):
        Client(**arguments)
