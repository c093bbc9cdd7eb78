from contextlib import closing

import polars as pl
import pytest

from shortlist_engine.files import ImportOptions, Report, read_events
from shortlist_engine.files.attributes import AttributeReader
from shortlist_engine.files.backlog import Backlog
from shortlist_engine.store import open_store


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, and gives its path. A frame passes through."""

    def save(content, name="data.csv"):
        if not isinstance(content, str | bytes):
            return content
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def events(saved):
    """The events of a file, each as a tuple of the fields that it has."""

    def read(content, name="data.csv", **options):
        frame, _ = read_events(saved(content, name), ImportOptions(**options))
        return [tuple(cell for cell in row if cell is not None) for row in frame.iter_rows()]

    return read


@pytest.fixture
def column(saved):
    """The kind and the values of a file's last attribute."""

    def read(content, **options):
        path, backlog = saved(content), Backlog()
        with closing(backlog):
            reader = AttributeReader("item", path, ImportOptions(**options), {}, Report(str(path)), backlog)
            rows = pl.concat(reader.rows())
        return reader.kinds[rows.columns[-1]], rows[:, -1].to_list()

    return read


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "data") as opened:
        yield opened
