"""Fixtures for tests that need a server: a small trained shop, served from a thread or a process."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from shortlist import Client
from shortlist_engine.offline.training.train import train
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.transport import local_client, serve_in_thread
from shortlist_engine.workspace import Workspace

__all__ = ["address", "any_client", "client", "directory", "engine", "start"]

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
    with Client(address) as client:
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
