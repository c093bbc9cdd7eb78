"""Say what to install if this machine cannot build Shortlist. It runs on any Python 3, before any install."""

import importlib.util
import os
import shutil
import sys
import sysconfig


def missing():
    if sys.version_info < (3, 11):  # noqa: UP036
        yield "Python 3.11 or later is needed. Install it, then name it: make PYTHON=python3.12"
        return
    if not importlib.util.find_spec("ensurepip"):
        yield "Python's venv module is needed. On Debian or Ubuntu: sudo apt install python3-venv"
    compiler = os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++"
    if not shutil.which(compiler.split()[0]):
        yield (
            "A C++ compiler is needed to build hnswlib. On Debian or Ubuntu: sudo apt install g++. "
            "On Fedora: sudo dnf install gcc-c++. On macOS: xcode-select --install"
        )
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        yield (
            "hnswlib needs Python's headers. On Debian or Ubuntu: sudo apt install python3-dev. "
            "On Fedora: sudo dnf install python3-devel"
        )


if __name__ == "__main__":
    sys.exit("\n".join(missing()) or None)
