"""What several generators need of the data, in the form of `unfit`."""

from shortlist_engine.api import Dataset


def needs_events(data: Dataset) -> str | None:
    return None if data.sequences.nnz else "no event shows interest in an item"
