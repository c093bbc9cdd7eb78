"""Fixtures for tests that need a server: a small trained shop, served from a thread or a process."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from shortlist import Client
from shortlist.rpcs import RPCS
from shortlist_engine.offline.training.train import train
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.transport import local_client, serve_in_thread
from shortlist_engine.transport.port import Port
from shortlist_engine.transport.server import Server
from shortlist_engine.workspace import Workspace

__all__ = ["address", "any_client", "client", "directory", "engine", "start", "start_http"]

COMPONENTS = ["item_knn", "user_knn", "rating_mf", "popular"]


@cache
def _trained(base):
    """Even users like tents, and odd ones pans."""
    events = [
        {
            "user": str(user),
            "item": f"{('tent', 'pan')[user % 2]}{(user // 2 + step) % 12}",
            "rating": 4 + step % 2,
        }
        for user in range(48)
        for step in range(5)
    ]
    items = {f"{kind}{n}": {"kind": kind, "price": float(n)} for kind in ("tent", "pan") for n in range(12)}
    with Workspace(base / "served-shop") as workspace:
        fill(workspace.store, events, items)
        train(workspace, only=COMPONENTS)
    return workspace.directory


@pytest.fixture
def directory(tmp_path, tmp_path_factory):
    return shutil.copytree(_trained(tmp_path_factory.getbasetemp()), tmp_path / "data")


@pytest.fixture
def engine(directory):
    with Workspace(directory) as workspace:
        yield Engine(workspace)


@pytest.fixture
def address(engine):
    with serve_in_thread(engine) as address:
        yield address


@pytest.fixture
def client(address):
    with Client(address, timeout=120) as client:
        yield client


@pytest.fixture(params=["network", "in-process"])
def any_client(request, engine):
    if request.param == "network":
        yield request.getfixturevalue("client")
    else:
        with local_client(engine) as client:
            yield client


@pytest.fixture
def start(directory):
    """Serves the shop with a config, and returns the address and the engine."""
    with ExitStack() as stack:

        def start(config="", directory=directory):
            directory.mkdir(exist_ok=True)
            (directory / "shortlist.toml").write_text(config)
            engine = Engine(stack.enter_context(Workspace(directory)))
            return stack.enter_context(serve_in_thread(engine)), engine

        yield start


class HttpServer:
    """A running server with both protocols."""

    def __init__(self, engine, port, http_port):
        self.engine, self.address, self.http = engine, str(port), http_port

    def request(self, method, path, body=None, headers=None):
        """The response, with its `body` read."""
        with closing(http.client.HTTPConnection(str(self.http), timeout=60)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
        return response

    def call(self, rpc, request, key=None, **headers):
        """The status and the JSON of the answer."""
        headers = {"content-type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        body = json.dumps(request) if isinstance(request, dict) else request
        response = self.request("POST", RPCS[rpc].path, body, headers)
        return response.status, json.loads(response.body)


@pytest.fixture
def start_http(directory):
    """Like `start`, with HTTP too. Returns an `HttpServer`."""
    with ExitStack() as stack:

        def start(config="", directory=directory):
            (directory / "shortlist.toml").write_text(config)
            engine = Engine(stack.enter_context(Workspace(directory)))
            server, ports = Server(engine), (Port("127.0.0.1", 0), Port("127.0.0.1", 0))
            server.start(*ports)
            stack.callback(server.stop)
            return HttpServer(engine, *ports)

        yield start


def serve_command(directory, *arguments):
    return [sys.executable, "-m", "shortlist_engine.cli", "serve", f"--dir={directory}", *arguments]


@contextmanager
def server_process(directory, *arguments, **variables):
    """`shortlist serve` on a free port. Yields the process, with its `address` and a `log` to read."""
    path = directory.parent / f"server-{time.time_ns()}.log"
    command, environment = serve_command(directory, "--port=0", *arguments), os.environ | variables
    with (
        path.open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):
        try:
            process.log = path.read_text
            listening = re.fullmatch(r"Listening on (\S+)\n", process.stdout.readline())
            assert listening, process.log()
            process.address = listening[1]
            yield process
        finally:
            process.terminate()


def health(address, service=""):
    with grpc.insecure_channel(address) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        response = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(response.status)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return outcome
