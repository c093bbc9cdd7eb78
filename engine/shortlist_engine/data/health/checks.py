"""From counts of events to a report."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from shortlist_engine.data.durations import HOUR
from shortlist_engine.data.event_types import recognised, squeezed
from shortlist_engine.data.health.report import Finding, Health, Topic, TypeCount
from shortlist_engine.data.health.tally import Tally
from shortlist_engine.data.inference import Period
from shortlist_engine.data.meaning import Meaning
from shortlist_engine.errors import counted, quoted

_KEY = pl.col("key")
_MOST_TYPES, _EXAMPLES = 50, 3
_OUTSIZED_SHARE, _OUTSIZED_TIMES = 0.03, 20  # of all events, and times the mean
_SHARP, _ENOUGH = 0.25, 100  # a change in a share, and the events that it takes to tell


def check(tally: Tally, meaning: Meaning, period: Period, missing: Collection[str]) -> Health:
    """`missing` are the items that only events name."""
    if not tally.events:
        return Health()
    configured = {squeezed(name) for name in (*meaning.weights, *meaning.synonyms)}
    types = [
        TypeCount(
            type=name,
            events=count,
            taken_for=str(meaning.of(name)),
            weight=meaning.of(name).weight,
            known=bool(recognised(name)) or squeezed(name) in configured,
        )
        for name, count in tally.by("type").head(_MOST_TYPES).iter_rows()
    ]
    absent = tally.by("item", _KEY.is_in(list(missing)))
    counts = {
        f"are of the type {quoted(each.type)}" if each.type else "have no type": each.events for each in types
    }
    counts |= {
        "have a time": _total(tally.by("hour")),
        "have a rating": _total(tally.by("rating")),
        "have a low rating": _total(tally.by("rating", meaning.dislike_below > _KEY))
        * (not meaning.ratings_are_amounts),
        "name an item that the catalogue lacks": _total(absent),
    }
    findings = [
        *_ratings(tally, meaning),
        *_values(tally, meaning),
        *_dates(tally, period),
        *_catalogue(tally, meaning, absent),
        *_outsized(tally, "users"),
        *_outsized(tally, "items"),
    ]
    return Health(
        events=tally.events,
        types=types,
        findings=[finding for finding in findings if finding.events],
        inferred={
            "Ratings": "amounts" if meaning.ratings_are_amounts else _scale(meaning),
            "Purchases": "present" if meaning.has_purchases else "absent",
            "The items served": "the catalogue's" if meaning.has_catalogue else "all that events name",
        },
        shares={what: count / tally.events for what, count in counts.items()},
    )


def changes(trained: Health, later: Health) -> list[Finding]:
    """What differs sharply between the last training's events and those that came after them."""
    texts = [
        f"{what}: now {now}, but {trained.inferred[what]} at the last training."
        for what, now in later.inferred.items()
        if trained.inferred.get(what, now) != now
    ]
    if min(trained.events, later.events) >= _ENOUGH:
        for what in trained.shares | later.shares:
            before, after = trained.shares.get(what, 0), later.shares.get(what, 0)
            if abs(after - before) >= _SHARP:
                texts.append(
                    f"{after:.0%} of the new events {what}, against {before:.0%} at the last training."
                )
    return [Finding(topic="change", text=text) for text in texts]


def _ratings(tally: Tally, meaning: Meaning) -> Iterator[Finding]:
    if meaning.ratings_are_amounts:
        text = "Read {} as amounts, since they fit no scale; `rating_scale` under [events] overrules that."
        yield _finding("ratings", text, "ratings", tally.by("rating"), examples=False)
        return
    unrated = (_KEY == 0) & meaning.zero_is_unrated | (_KEY < 0) & meaning.negative_is_unrated
    yield _finding("ratings", 'Took {} to mean "not rated".', "ratings", tally.by("rating", unrated))
    above = tally.by("rating", meaning.top_rating < _KEY)
    yield _finding("ratings", f"Set aside {{}} above the scale of {_scale(meaning)}.", "ratings", above)
    below = tally.by("rating", (min(meaning.bottom_rating, 0) > _KEY) & ~unrated)
    yield _finding(
        "ratings", f"Took {{}} below the scale of {_scale(meaning)} for its lowest.", "ratings", below
    )


def _values(tally: Tally, meaning: Meaning) -> Iterator[Finding]:
    zeros = tally.by("zero", ~_KEY.is_in(list(meaning.usual_values)))
    yield _finding("values", 'Took a value of 0 to mean "no amount" in {}.', "events", zeros, examples=False)


def _dates(tally: Tally, period: Period) -> Iterator[Finding]:
    if np.isnan(period.now):
        return
    strays = tally.by("hour", (period.last < _KEY * HOUR) | (period.first > (_KEY + 1) * HOUR))
    days = pl.Series("key", [_day(hour * HOUR) for hour in strays["key"]], pl.String)
    text = f"Set aside the date of {{}}, far from the rest, which reach {_day(period.now)}."
    yield _finding("dates", text, "events", strays.with_columns(days))


def _catalogue(tally: Tally, meaning: Meaning, absent: pl.DataFrame) -> Iterator[Finding]:
    lacks = f"The catalogue lacks {counted(len(absent), 'item ids')}, named by {{}}"
    if meaning.has_catalogue:
        yield _finding("catalogue", lacks + "; only the catalogue's items are served.", "events", absent)
    elif len(absent) < len(tally.by("item")):
        text = lacks + "; they are served until it describes the items of most events."
        yield _finding("catalogue", text, "events", absent)


def _outsized(tally: Tally, topic: Topic) -> Iterator[Finding]:
    side = topic.removesuffix("s")
    counts = tally.by(side)
    least = tally.events * max(_OUTSIZED_SHARE, _OUTSIZED_TIMES / len(counts))
    for id, count in counts.filter(pl.col("count") > least).head(_EXAMPLES).iter_rows():
        text = f"One {side} holds {count / tally.events:.0%} of the events."
        yield Finding(topic=topic, text=text, events=count, examples=[id])


def _finding(topic: Topic, text: str, plural: str, counts: pl.DataFrame, examples: bool = True) -> Finding:
    """`text` has a {} for how many there are."""
    keys = counts["key"].unique(maintain_order=True).head(_EXAMPLES * examples)
    shown = [f"{key:g}" if isinstance(key, float) else key for key in keys]
    total = _total(counts)
    return Finding(topic=topic, text=text.format(counted(total, plural)), events=total, examples=shown)


def _total(counts: pl.DataFrame) -> int:
    return int(counts["count"].sum())


def _scale(meaning: Meaning) -> str:
    return f"{meaning.bottom_rating:g} to {meaning.top_rating:g}"


def _day(time: float) -> str:
    return str(np.datetime64(int(np.clip(time, -1e15, 1e15)), "s").astype("datetime64[D]"))
