import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from shortlist import Client, DeadlineExceeded, InvalidArgument, ShortlistError, Unavailable
from shortlist.channels import Channel
from shortlist_engine import errors
from shortlist_engine.transport.port import Port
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


@pytest.mark.parametrize("variable", ["https_proxy", "http_proxy", "grpc_proxy"])
def test_a_call_to_this_machine_bypasses_the_proxy(address, monkeypatch, variable):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("no_proxy", "no_grpc_proxy", "https_proxy", "http_proxy", "grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for target in (address, f"dns:///{address.replace('127.0.0.1', 'localhost')}"):
            with Client(target, api_key="secret-0123456789abcdef", retries=0) as client:
                assert client.rank("0")
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_key_sent_without_tls_never_goes_through_a_proxy():
    options = {tls: dict(Channel(grpc, "shop.example:1", tls, secret=True)._options) for tls in (False, None)}
    assert (options[False]["grpc.enable_http_proxy"], options[None]["grpc.enable_http_proxy"]) == (0, 1)


@pytest.mark.parametrize("error", [errors.Unavailable("failed to connect"), errors.OutOfSpace("overloaded")])
def test_a_call_that_is_unsafe_to_repeat_is_sent_once_whatever_its_error_says(client, engine, error):
    tries = []

    def rollback():
        tries.append(1)
        raise error

    engine.workspace.snapshots.rollback = rollback
    with pytest.raises(ShortlistError):
        client.roll_back()
    assert len(tries) == 1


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
    server.start(port := Port("127.0.0.1", 0))
    with Client(str(port)) as client:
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
        ("dns:///LocalHost", None, True, False),
        ("ipv4:127.0.0.1:1,127.0.0.2:1", None, True, False),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", None, True, True),
        ("localhost.shop.example:443", None, True, True),
        ("127.0.0.1:1", True, False, True),
    ],
)
def test_a_key_leaves_the_machine_only_under_tls_unless_told(address, tls, secret, encrypted):
    assert (Channel(grpc, address, tls, secret).credentials is not None) == encrypted


@pytest.mark.parametrize(
    "arguments", [{"address": []}, {"address": 50051}, {"api_key": "key\n"}, {"channels": 0}]
)
def test_a_client_that_could_not_work_is_refused(arguments):
    with pytest.raises(InvalidArgument):
        Client(**arguments)
