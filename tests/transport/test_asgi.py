import http.client
import socket

import pytest
from starlette.responses import PlainTextResponse

from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport import asgi
from shortlist_engine.transport.port import Port


@pytest.fixture
def port():
    port = Port("127.0.0.1", 0)
    with asgi.AsgiServer(PlainTextResponse("hello"), port):
        yield port


def test_an_application_answers_on_a_free_port_which_is_then_taken(port):
    connection = http.client.HTTPConnection(str(port))
    for _ in range(2):
        connection.request("GET", "/")
        assert connection.getresponse().read() == b"hello"
    connection.close()
    with pytest.raises(InvalidInput, match="in use"):
        Port("127.0.0.1", port.number).listen()


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET /" + b"a" * 70_000])
def test_a_connection_whose_headers_never_end_is_closed(port, monkeypatch, sent):
    monkeypatch.setattr(asgi, "_HEADER_SECONDS", 0.1 if len(sent) < 100 else 600)
    with socket.create_connection((port.host, port.number), timeout=30) as connection:
        connection.sendall(sent)
        assert b"hello" not in connection.makefile("rb").read()
