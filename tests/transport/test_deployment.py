"""The Dockerfile, systemd unit and Kubernetes manifests, as far as they can be tried without running."""

import http.client
import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import typer
import yaml

from shortlist import Client
from shortlist_engine.cli import app
from tests.servers import server_process

ROOT = Path(__file__).parents[2]
UNIT = (ROOT / "deploy/shortlist.service").read_text()
CONFIG_MAP, *_, STATEFUL_SET = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
CONTAINER = STATEFUL_SET["spec"]["template"]["spec"]["containers"][0]
COMMANDS = {
    "docker": json.loads(re.search(r"^CMD (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]),
    "systemd": re.search(r"^ExecStart=\S+ (.*)", UNIT, re.MULTILINE)[1].split(),
    "kubernetes": CONTAINER["args"],
}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_each_gives_options_that_serve_takes(command):
    serve = typer.main.get_command(app).commands[command[0]]
    assert serve.make_context("serve", command[1:]).params["http_port"] == 8080


def test_the_pods_command_config_and_probes_work_on_loopback(directory, tmp_path):
    (tmp_path / "mounted.toml").write_text(CONFIG_MAP["data"]["shortlist.toml"])
    (directory / "shortlist.toml").symlink_to(tmp_path / "mounted.toml")
    options = [
        re.sub(r"port=\d+", "port=0", each).replace("0.0.0.0", "127.0.0.1") for each in CONTAINER["args"]
    ]
    with server_process(directory, *options[1:], LOKY_MAX_CPU_COUNT="1") as server:
        address = server.stdout.readline().split("://")[1].strip()
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
                connection.request("GET", CONTAINER[probe]["httpGet"]["path"])
                assert connection.getresponse().status == 200
        with Client(server.address) as client:
            assert client.rank("0")
        server.terminate()
        assert server.wait(60) == 0


def test_a_wheel_builds_from_the_files_that_docker_is_given(tmp_path):
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    assert list(tmp_path.glob("dist/shortlist-*.whl"))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / "shortlist.service").write_text(UNIT.replace("/opt/shortlist/bin/shortlist", "/bin/true"))
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "shortlist.service"]
    verified = subprocess.run(command, capture_output=True, text=True)
    assert verified.returncode == 0 and "shortlist.service" not in verified.stderr
