"""Shoppers with no id. Each is known by their cookie, or else is one guest for each order or session."""

from functools import partial

import polars as pl

from shortlist_engine.files.headers import EVENTS, UNUSED, Roles, is_unnamed, pattern
from shortlist_engine.files.roles import follows
from shortlist_engine.files.table import Table, as_text

_NOBODY = rf"(?i)^(?:{pattern('{nobody}')}|#?n/a|\\n|-1?|\(not set\))$"


def users(table: Table, roles: Roles, events: pl.DataFrame) -> pl.Series:
    """Each event's user, from the columns `user`, `guest` and `group`."""
    options, given = table.options, events["user"]
    if options.user:
        return pl.repeat(options.user, len(events), eager=True)
    if not ({"user", "guest"} & roles.keys() or table.decide("all are guests", _all_guests, table, roles)):
        more = ". With --map user=_, each order or session is a guest; --user NAME names a file's one user"
        raise EVENTS.missing(table, "user", more)
    doubtful = given.filter(given.str.contains(_NOBODY) & (not table.exported and not options.lines)).unique()
    is_nobody = partial(_is_nobody, events)
    nobody = options.anonymous or [id_ for id_ in doubtful if table.decide(f"user {id_}", is_nobody, id_)]
    found = (given.replace(nobody, None) if nobody else given).fill_null(events["guest"])
    if found.has_nulls():
        guests = found.is_null() & events["group"].is_not_null()
        table.report.note("Found no user for {}: each such group is one guest.", guests.sum(), "events")
        found = found.fill_null("guest-" + events["group"])
        table.reject(found.is_null() & given.is_null(), "the user is empty")
        table.reject(found.is_null(), "stands for nobody (if it is a user, pass --anonymous _)", given)
    return found


def _all_guests(table: Table, roles: Roles) -> bool:
    """Whether there are groups, and no column is left that could be their users under an unknown name."""
    if "group" not in roles or table.options.lines or table.options.map.get("user") in UNUSED:
        return "group" in roles
    for cells in table.frame.drop(roles.values()).select(~pl.selectors.nested()):
        flag = as_text(cells).is_in(["0", "1", "true", "false"]).all()
        if not (flag or is_unnamed(cells.name)) and follows(table, cells.name, roles["group"], repeats=0):
            return False
    return True


def _is_nobody(events: pl.DataFrame, id_: str) -> bool:
    """Among orders, such an id is nobody unless users are numbered from 0. Elsewhere it has to stand out."""
    grouped = events["group"].count() + events["guest"].count() > 0
    numbered = id_ == "0" and events["user"].is_in(["1", "2"]).any()
    if grouped and not numbered:
        return True
    sizes = events.group_by("user").agg(size=pl.col("group").n_unique() if grouped else pl.len())
    own, others = sizes.filter(user=id_)["size"][0], sizes.filter(pl.col("user") != id_)["size"]
    margin = 1 if id_ != "0" else 1.5 if grouped else 10
    return len(others) > 0 and (own > others * margin).all()
