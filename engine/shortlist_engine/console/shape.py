"""Labelled counts to chart: the shape of the data that a snapshot was trained on, and results by day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shortlist.v1.admin_pb2 import ResultRow
from shortlist_engine.api import Dataset
from shortlist_engine.data.titles import title_of

Counts = list[tuple[str, float]]

_MOST_BARS = 12
_MOST_DAYS = 120


@dataclass(frozen=True)
class Shape:
    timeline: Counts
    charts: dict[str, Counts]  # by heading
    attributes: list[tuple[str, str, str, float]]  # of items or users, name, kind, share filled in


def shape_of(data: Dataset) -> Shape:
    events, catalogue = data.events, data.catalogue
    most_liked = np.argsort(-catalogue.popularity, kind="stable")[:_MOST_BARS].tolist()
    charts = {
        "Users, by how many items they like": _doubling(np.diff(data.sequences.indptr)),
        "Items, by how many users like them": _doubling(catalogue.popularity),
        "Most liked items": [(title_of(catalogue, item), catalogue.popularity[item]) for item in most_liked],
        "Ratings": _ratings(events.ratings[~np.isnan(events.ratings)]),
    }
    attributes = [
        (side, name, str(column.kind), float(column.present().mean()))
        for side, columns in (("item", catalogue.attributes), ("user", data.user_attributes))
        for name, column in columns.items()
    ]
    telling = {heading: counts for heading, counts in charts.items() if len(counts) > 1}
    return Shape(_timeline(events.times[~np.isnan(events.times)]), telling, attributes)


def daily_totals(rows: Sequence[ResultRow]) -> dict[str, Counts]:
    """By heading, for the latest days. A day on which nothing was served counts as 0."""
    if not rows:
        return {}
    days = np.array([row.day for row in rows], "datetime64[D]")
    labels = np.arange(days.min(), days.max() + 1).astype(str).tolist()
    slates, clicked, revenue = (
        np.bincount((days - days.min()).astype(int), [getattr(row, name) for row in rows])
        for name in ("slates", "clicked_slates", "revenue")
    )
    totals = {"Lists served": slates, "Click-through": clicked / np.maximum(slates, 1), "Revenue": revenue}
    return {
        name: list(zip(labels, each.tolist(), strict=True))[-_MOST_DAYS:] for name, each in totals.items()
    }


def _doubling(sizes: np.ndarray) -> Counts:
    """In classes of 0, 1, 2-3, 4-7 and so on, from the first that has any."""
    counts = np.bincount(np.frexp(sizes)[1])
    labels = [str(n) if n < 2 else f"{2 ** (n - 1):,}–{2**n - 1:,}" for n in range(len(counts))]
    return list(zip(labels, counts.tolist(), strict=True))[np.argmax(counts > 0) :]


def _ratings(ratings: np.ndarray) -> Counts:
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) <= _MOST_BARS:
        return [(f"{value:g}", count) for value, count in zip(values, counts.tolist(), strict=True)]
    counts, edges = np.histogram(ratings.astype(float), 10)
    return [(f"from {edge:.3g}", count) for edge, count in zip(edges, counts.tolist(), strict=False)]


def _timeline(times: np.ndarray) -> Counts:
    if not len(times) or np.ptp(times) < 1:
        return []
    counts, edges = np.histogram(times, 80)
    starts = np.datetime_as_string(edges[:-1].astype("datetime64[s]"), "D" if np.ptp(times) > 7e6 else "m")
    return list(zip(starts.tolist(), counts.tolist(), strict=True))
