"""Generate the SDK's stubs from the protos. With --check, fail if the committed ones differ."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Stubs refuse a runtime older than their generator, so this is the oldest grpcio that the SDK supports. It
# requires an old protobuf that generating does not use, so it is installed apart, without dependencies.
GENERATOR = "grpcio-tools==1.66.2"


def generator_folder() -> Path:
    folder = Path(sys.prefix) / GENERATOR.replace("==", "-")
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={folder}"]
        subprocess.run([*install, GENERATOR], check=True)
    return folder


def generate(target: Path) -> None:
    plugin = Path(sysconfig.get_path("scripts")) / "protoc-gen-mypy"
    outputs = [f"--{kind}_out={target}" for kind in ("python", "grpc_python")]
    types = [f"--plugin=protoc-gen-mypy={plugin}", f"--mypy_out=quiet:{target}"]
    protos = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("protos/**/*.proto"))
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iprotos", *outputs, *types, *protos]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(generator_folder())}, check=True)


def stubs(folder: Path) -> set[tuple[str, bytes]]:
    return {(path.name, path.read_bytes()) for path in folder.glob("shortlist/v1/*_pb2*")}


def check() -> None:
    with tempfile.TemporaryDirectory() as fresh:
        generate(Path(fresh))
        stale = {name for name, _ in stubs(Path(fresh)) ^ stubs(ROOT / "client")}
    if stale:
        sys.exit(f"These stubs do not match the protos: {', '.join(sorted(stale))}. Run `make stubs`.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        check()
    else:
        generate(ROOT / "client")
