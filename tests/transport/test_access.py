import shutil
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPException, HTTPSConnection

import grpc
import pytest
from grpc import StatusCode

from shortlist import AccessDenied, Client, Tls, Unavailable
from shortlist.rpcs import RPCS
from shortlist_engine.config import KeysConfig
from shortlist_engine.errors import InvalidInput
from shortlist_engine.transport.access import Keys
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.supervisor import check_exposure
from shortlist_engine.workspace import Workspace
from tests.servers import health

KEYS = {scope: f"{scope}-0123456789abcdef" for scope in ("read", "write", "admin")}
CONFIG = "[server.keys]\n" + "".join(f'{scope} = ["{key}"]\n' for scope, key in KEYS.items())
ALLOWED = {"Recommender": ["read", "write", "admin"], "Data": ["write", "admin"], "Admin": ["admin"]}


def code_of(channel, rpc, key):
    """The request is malformed, so a call that gets past the key does nothing."""
    metadata = [("authorization", f"Bearer {key}")] if key else []
    with pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary(rpc.path)(b"\xff", metadata=metadata, timeout=30)
    return failure.value.code()


def test_every_rpc_refuses_a_missing_key_and_one_of_too_low_a_scope(start):
    address, _ = start(CONFIG)
    assert {rpc.service for rpc in RPCS.values()} == set(ALLOWED)
    with grpc.insecure_channel(address) as channel:
        for rpc in RPCS.values():
            for key in (None, "wrong-0123456789abcdef", KEYS["admin"][:-1]):
                assert code_of(channel, rpc, key) == StatusCode.UNAUTHENTICATED, rpc.name
            for scope, key in KEYS.items():
                allowed = scope in ALLOWED[rpc.service]
                expected = StatusCode.INVALID_ARGUMENT if allowed else StatusCode.PERMISSION_DENIED
                assert code_of(channel, rpc, key) == expected, (rpc.name, scope)
    assert health(address) == "SERVING"


def test_the_sdk_sends_its_key_and_keys_can_come_from_the_environment(start, monkeypatch):
    monkeypatch.setenv("SHORTLIST_READ_KEYS", f"another-0123456789abcdef, {KEYS['read']}")
    with Client(start()[0], api_key=KEYS["read"]) as client:
        assert client.rank("0")
        with pytest.raises(AccessDenied, match="scope write"):
            client.forget("0")


def test_a_weak_key_is_refused_and_not_shown():
    with pytest.raises(InvalidInput, match="16 or more") as failure:
        Keys(KeysConfig(admin=["hunter2"]))
    assert "hunter2" not in str(failure.value)


def test_listening_beyond_loopback_takes_keys_or_an_explicit_word(tmp_path):
    everywhere = Port("0.0.0.0", 0)  # never entered, so nothing is bound
    with pytest.raises(InvalidInput, match="--without-keys"):
        check_exposure(Workspace(tmp_path), everywhere, without_keys=False)
    check_exposure(Workspace(tmp_path), everywhere, without_keys=True)
    check_exposure(Workspace(tmp_path), Port("127.0.0.1", 0), without_keys=False)
    (tmp_path / "shortlist.toml").write_text(CONFIG)
    check_exposure(Workspace(tmp_path), everywhere, without_keys=False)


@pytest.fixture
def pem(directory):
    """Self-signed certificates, each of which is its own authority."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make certificates")
    for name in ("server", "friend", "stranger"):
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name}"
        )
        command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return lambda name: (directory / f"{name}.crt", directory / f"{name}.key")


TLS = '[server.tls]\ncertificate = "server.crt"\nkey = "server.key"\n'


def reaches(address, tls):
    with Client(address, tls=tls, retries=0) as client:
        try:
            return bool(client.rank("0"))
        except Unavailable:
            return False


def test_a_tls_server_answers_only_clients_that_trust_it(start, pem):
    address, _ = start(TLS)
    assert reaches(address, Tls(pem("server")[0]))
    assert not reaches(address, Tls(pem("stranger")[0]))
    assert not reaches(address, False)


def test_mutual_tls_takes_a_known_client_certificate(start, pem):
    address, _ = start(TLS + 'client_authority = "friend.crt"')
    authority = pem("server")[0]
    assert reaches(address, Tls(authority, *pem("friend")))
    assert not reaches(address, Tls(authority, *pem("stranger")))
    assert not reaches(address, Tls(authority))


def test_a_key_that_does_not_match_its_certificate_is_named(start, pem):
    with pytest.raises(InvalidInput, match="a key that matches"):
        start(TLS.replace("server.key", "friend.key"))


def test_http_has_the_same_tls_and_takes_the_same_client_certificates(start_http, pem):
    server = start_http(TLS + 'client_authority = "friend.crt"')

    def status(name):
        context = ssl.create_default_context(cafile=pem("server")[0])
        context.load_cert_chain(*pem(name))
        with closing(HTTPSConnection(str(server.http), context=context, timeout=30)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status

    assert status("friend") == 200
    for refused in (lambda: status("stranger"), lambda: server.call("Rank", {})):
        with pytest.raises((OSError, HTTPException)):
            refused()
