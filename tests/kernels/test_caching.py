import os
import subprocess
import sys

import pytest

from shortlist_engine.kernels.caching import fingerprint

CALLER = """
import library
from library import OFFSET
from shortlist_engine.api import kernel

@kernel
def answer(pair):
    return library.outer(pair[0]) + OFFSET
"""
LIBRARY = """
from typing import NamedTuple
from shortlist_engine.api import kernel

OFFSET = {offset}

class {pair}(NamedTuple):
    first: int
    second: int

@kernel
def inner(x):
    return x * {factor}

@kernel
def outer(x):
    return inner(x)

argument = {pair}(1, 0)
"""


def test_a_plugins_kernel_is_cached_until_what_it_uses_from_another_file_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def run(**library):
        (tmp_path / "library.py").write_text(LIBRARY.format(**library))
        code = "from caller import *; print(answer(library.argument), len(answer.stats.cache_hits))"
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, env=env).split()

    assert run(factor=2, offset=0, pair="Pair") == [b"2", b"0"]
    assert run(factor=2, offset=0, pair="Pair") == [b"2", b"1"]
    assert run(factor=3, offset=0, pair="Pair") == [b"3", b"0"]
    assert run(factor=3, offset=10, pair="Renamed") == [b"13", b"0"]


@pytest.mark.parametrize(("change", "same"), [("OFFSET = 1", False), ("UNUSED = 1", True)])
def test_only_the_constants_that_a_kernel_reads_count(change, same):
    scope = {}
    exec("OFFSET = UNUSED = 0\ndef answer(): return [OFFSET for _ in range(2)]", scope)
    before = fingerprint(scope["answer"])
    exec(change, scope)
    assert (fingerprint(scope["answer"]) == before) == same
