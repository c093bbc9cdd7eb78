import subprocess
import sys

SEARCH = """
import sys
import numpy as np
import shortlist_plugins
from shortlist_engine.api import IndexSettings, Run, VectorIndex

vectors = np.random.default_rng(0).normal(size=(50, 4))
VectorIndex.build(vectors, vectors, IndexSettings(), Run())
assert "hnswlib" not in sys.modules
"""


def test_hnswlib_is_not_imported_without_a_graph():
    subprocess.run([sys.executable, "-c", SEARCH], check=True)
