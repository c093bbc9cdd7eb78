"""Runs a command beside PostgreSQL, MariaDB, an S3 server and a Ray cluster of two nodes, all on loopback.

    python scripts/cluster.py pytest tests/cluster

The command finds them in SHORTLIST_TEST_POSTGRES, SHORTLIST_TEST_MARIADB, SHORTLIST_TEST_S3 and
SHORTLIST_TEST_RAY, and can stop and start PostgreSQL with SHORTLIST_TEST_PG_CTL. Given the rights, all of it
runs in a network namespace that has only loopback.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HOST = "127.0.0.1"
TOOLS = Path(__file__).resolve().parents[1] / ".tools"
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
NOBODY = 65534


def main(command: list[str]) -> int:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    pg_ctl, weed = program("pg_ctl", "postgresql", *debian[-1:]), program("weed", "seaweedfs")
    mariadbd = program("mariadbd", "mariadb", Path("/usr/sbin"))
    if [name for _, name in socket.if_nameindex()] != ["lo"] and "SHORTLIST_ISOLATED" not in os.environ:
        if (
            shutil.which("unshare")
            and not subprocess.run([*ISOLATED, "true"], capture_output=True).returncode
        ):
            os.environ["SHORTLIST_ISOLATED"] = "1"
            os.execvp("unshare", [*ISOLATED, sys.executable, __file__, *command])
        print("No network namespace: that needs root, unshare and ip. The servers bind only loopback.")
    signal.signal(signal.SIGTERM, unwind)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sl-", dir="/tmp")))
        home.chmod(0o711)
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_", "PG"))]:
            del os.environ[name]
        os.environ.update(HOME=str(home), AWS_EC2_METADATA_DISABLED="true", no_proxy=HOST)
        databases = postgres(pg_ctl, home / "postgres"), mariadb(mariadbd, home / "mariadb")
        for part in (*databases, s3(weed, home / "s3"), ray_cluster(home)):
            os.environ.update(stack.enter_context(part))
        with subprocess.Popen(command) as process:
            try:
                return process.wait()
            finally:
                process.terminate()


def unwind(*_: object) -> None:
    signal.signal(
        signal.SIGTERM, signal.SIG_IGN
    )  # `timeout` sends two, and the servers must still be stopped
    sys.exit(1)


def program(name: str, package: str, *folders: Path) -> Path:
    """Find a program, or install it from conda-forge."""
    own = TOOLS / package
    path = os.pathsep.join(map(str, [*folders, os.environ["PATH"], own / "bin"]))
    if not shutil.which(name, path=path) and shutil.which("micromamba"):
        print(f"Installing {package} in {own}.", flush=True)
        subprocess.run(
            ["micromamba", "create", "-qyp", own, "--override-channels", "-c", "conda-forge", package]
        )
    if not (found := shutil.which(name, path=path)):
        sys.exit(f"{name} is missing. Install {package}, or install micromamba and it is fetched for you.")
    return Path(found).resolve()


@contextmanager
def postgres(pg_ctl: Path, folder: Path) -> Iterator[dict[str, str]]:
    folder.mkdir()
    control = [str(pg_ctl), "--silent", "--wait", "--timeout=300", f"--pgdata={folder}/data"]
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        os.chown(folder, NOBODY, NOBODY)
        control = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *control]
    options = "--username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync"
    subprocess.run([*control, "initdb", "-o", options], check=True, cwd=folder)
    [port] = free_ports(1)
    with (folder / "data/postgresql.conf").open("a") as settings:
        settings.write(f"listen_addresses = '{HOST}'\nport = {port}\nunix_socket_directories = ''\n")
    control.append(f"--log={folder}/log")
    subprocess.run([*control, "start"], check=True, cwd=folder)
    try:
        url = f"postgresql://postgres@{HOST}:{port}/postgres"
        yield {"SHORTLIST_TEST_POSTGRES": url, "SHORTLIST_TEST_PG_CTL": shlex.join(control)}
    finally:
        subprocess.run([*control, "stop", "--mode=immediate"], cwd=folder)


@contextmanager
def mariadb(mariadbd: Path, folder: Path) -> Iterator[dict[str, str]]:
    folder.mkdir()
    base, [port] = mariadbd.parents[1], free_ports(1)
    common = ["--no-defaults", f"--basedir={base}", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
    common += ["--skip-name-resolve", *["--user=root"] * (os.geteuid() == 0)]
    install = shutil.which("mariadb-install-db", path=f"{base}/bin:{base}/scripts") or "mariadb-install-db"
    subprocess.run(
        [install, *common, "--auth-root-authentication-method=normal"], check=True, capture_output=True
    )
    own = [f"--bind-address={HOST}", f"--port={port}", f"--socket={folder}/socket"]
    with server([str(mariadbd), *common, *own], folder, port):
        yield {"SHORTLIST_TEST_MARIADB": f"mysql://root@{HOST}:{port}/test"}


@contextmanager
def s3(weed: Path, folder: Path) -> Iterator[dict[str, str]]:
    folder.mkdir()
    keys = [{"accessKey": "test", "secretKey": "test-secret"}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
    (folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    settings = ports | {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1000,
        "volume.max": 100,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "keys.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [str(weed), "server", *(f"-{name}={value}" for name, value in settings.items())]
    with server(command, folder, ports["s3.port"]):
        yield {"SHORTLIST_TEST_S3": f"http://{HOST}:{ports['s3.port']}"}


@contextmanager
def server(command: list[str], folder: Path, port: int) -> Iterator[None]:
    """Run a program, and wait until it listens."""
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{command[0]} did not start:\n{(folder / 'log').read_text()[-2000:]}")
                time.sleep(0.2)
            yield
        finally:
            process.kill()


@contextmanager
def ray_cluster(home: Path) -> Iterator[dict[str, str]]:
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="nowhere",  # or it reports that reporting is off
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system: use loopback, and probe for no other address
        RAY_TMPDIR=str(home),
        RAY_idle_worker_killing_time_threshold_ms="60000",  # or workers start afresh between two sweeps
        RAY_worker_niceness="0",  # or they starve on a busy machine
    )
    # Without this file it asks the clouds' metadata services where it runs, even with reporting off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    from ray.cluster_utils import Cluster

    cluster = Cluster(shutdown_at_exit=False)  # or it takes over SIGTERM, and drains for half a minute
    try:
        node = {"node_ip_address": HOST, "num_cpus": 1, "object_store_memory": 2**30}
        cluster.add_node(include_dashboard=False, no_monitor=True, include_log_monitor=False, **node)
        cluster.add_node(**node)
        yield {"SHORTLIST_TEST_RAY": cluster.address}
    finally:
        cluster.shutdown()


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
