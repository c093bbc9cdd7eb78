"""The log of served slates, and the totals that outlive it. docs/experiments.md describes the tables."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shortlist_engine.data.durations import DAY
from shortlist_engine.store import tombstones
from shortlist_engine.store.database import Session

SEPARATOR = "\x1f"  # between a slate's items

# A slate's key is its time in microseconds and then random digits, in hexadecimal. So the table grows at its
# end, expires from its start, and is searched by user within periods, whose index pages stay few and warm.
_TIME_DIGITS, _PERIOD_DIGITS = 13, 5  # a period is 71 minutes
_EXPIRED_AT_ONCE = 5_000

_IN_ANY_PERIOD = "period IN (SELECT period FROM slate_periods)"
_ADD = "DO UPDATE SET amount = {}.amount + excluded.amount"


class Served(NamedTuple):
    """One slate, as the log keeps it."""

    key: str  # the end of its recommendation id
    user: str  # or a guest's session, or ""
    pipeline: str
    placement: str
    experiment: str
    variant: str
    snapshot: str
    items: Sequence[str]


class DailyKey(NamedTuple):
    day: int  # since 1970, in UTC
    pipeline: str
    placement: str
    measure: str


class VariantKey(NamedTuple):
    experiment: str
    variant: str
    measure: str


class Totals(NamedTuple):
    """Sums that name no user."""

    daily: dict[DailyKey, float]
    variants: dict[VariantKey, float]


def new_key(moment: float) -> str:
    return f"{int(moment * 1e6):013x}{os.urandom(6).hex()}"


def moment_of(key: str) -> float:
    return int(key[:_TIME_DIGITS], 16) / 1e6


def period_of(key: str) -> int:
    return int(key[:_PERIOD_DIGITS], 16)


def begin(session: Session) -> None:
    """The events that are there before the first slate cannot have come of one."""
    session.run(
        "INSERT INTO attributed SELECT sequence FROM state WHERE NOT EXISTS (SELECT 1 FROM attributed)"
    )


def append(session: Session, slates: Sequence[Served], dropped: int = 0) -> None:
    """Log slates, count them, and enrol their users. Repeating a batch changes nothing."""
    begin(session)
    if session.run("SELECT 1 FROM slates WHERE id = ?1", slates[0].key):
        return
    slates = _without_erased_users(session, slates)
    rows = [
        (key, period_of(key), user, pipeline, placement, variant, snapshot, SEPARATOR.join(items), 0)
        for key, user, pipeline, placement, _, variant, snapshot, items in slates
    ]
    session.insert("slates", rows)
    session.insert("slate_periods", zip({row[1] for row in rows}), "ON CONFLICT DO NOTHING")
    counts = Counter([(moment_of(each.key) // DAY, each.pipeline, each.placement) for each in slates])
    daily = {DailyKey(int(day), name, place, "slates"): float(n) for (day, name, place), n in counts.items()}
    if dropped:
        daily[DailyKey(int(time.time() // DAY), "", "", "dropped_slates")] = dropped
    add(session, Totals(daily, _enrol(session, [each for each in slates if each.experiment and each.user])))


def add(session: Session, totals: Totals) -> None:
    for table, key, amounts in (
        ("daily_totals", DailyKey, totals.daily),
        ("variant_totals", VariantKey, totals.variants),
    ):
        rows = [(*each, float(amount)) for each, amount in amounts.items()]
        session.insert(table, rows, f"ON CONFLICT ({', '.join(key._fields)}) {_ADD.format(table)}")


def totals(session: Session) -> Totals:
    return Totals(
        {DailyKey(*key): amount for *key, amount in session.run("SELECT * FROM daily_totals")},
        {VariantKey(*key): amount for *key, amount in session.run("SELECT * FROM variant_totals")},
    )


def expire(session: Session, before: float, running: Sequence[str]) -> bool:
    """Delete some of what is older, except the participants of `running`. True if more is left."""
    first = new_key(before)
    oldest = f"SELECT id FROM slates WHERE id < ?1 ORDER BY id LIMIT {_EXPIRED_AT_ONCE}"
    gone = session.column(f"DELETE FROM slates WHERE id IN ({oldest}) RETURNING id", first)
    if len(gone) == _EXPIRED_AT_ONCE:
        return True
    session.run("DELETE FROM slate_periods WHERE period < ?1", period_of(first))
    session.run("DELETE FROM purchases WHERE moment < ?1", before)
    session.run("DELETE FROM participants WHERE since < ?1 AND NOT experiment IN ?2", before, list(running))
    return False


def user_ids(session: Session) -> list[str]:
    return session.column(
        "SELECT owner FROM slates UNION SELECT owner FROM participants UNION SELECT owner FROM purchases"
    )


def of_user(session: Session, user_id: str) -> dict[str, list[dict[str, object]]]:
    """All that is kept here about one user."""

    def select(table: str, *columns: str, where: str = "TRUE") -> list[dict[str, object]]:
        sql = f"SELECT {', '.join(columns)} FROM {table} WHERE {where} AND owner = ?1 ORDER BY 1"
        return [dict(zip(columns, row, strict=True)) for row in session.run(sql, user_id)]

    slates = select(
        "slates", "id", "pipeline", "placement", "variant", "snapshot", "items", where=_IN_ANY_PERIOD
    )
    for slate in slates:
        slate |= {"time": moment_of(str(slate["id"])), "items": str(slate["items"]).split(SEPARATOR)}
    experiments = select("participants", "experiment", "variant", "since", "conversion", "clicks", "revenue")
    return {"slates": slates, "experiments": experiments}


def move(session: Session, guest: str, user_id: str) -> None:
    """Give a guest's slates to a user, and the guest's place in each experiment that the user is not in."""
    session.run(f"UPDATE slates SET owner = ?2 WHERE {_IN_ANY_PERIOD} AND owner = ?1", guest, user_id)
    session.run("UPDATE purchases SET owner = ?2 WHERE owner = ?1", guest, user_id)
    session.run(
        """UPDATE participants SET owner = ?2
        WHERE owner = ?1 AND experiment NOT IN (SELECT experiment FROM participants WHERE owner = ?2)""",
        guest,
        user_id,
    )


def erase(session: Session, user_id: str) -> None:
    session.run(f"DELETE FROM slates WHERE {_IN_ANY_PERIOD} AND owner = ?1", user_id)
    session.run("DELETE FROM purchases WHERE owner = ?1", user_id)
    session.run("DELETE FROM participants WHERE owner = ?1", user_id)


def _without_erased_users(session: Session, slates: Sequence[Served]) -> Sequence[Served]:
    """An erased user's slates name nobody, until new events show that the user has started afresh."""
    erased = set(tombstones.find(session, (each.user for each in slates)))
    if erased:
        erased.difference_update(session.column("SELECT id FROM user_ids WHERE id IN ?1", list(erased)))
    return [each._replace(user="") if each.user in erased else each for each in slates] if erased else slates


def _enrol(session: Session, slates: Sequence[Served]) -> dict[VariantKey, float]:
    """Note when each user was first served in an experiment. Returns how many are new to each variant."""
    if not slates:
        return {}
    first: Mapping[tuple[str, str], Served] = {
        (each.user, each.experiment): each for each in reversed(slates)
    }
    sql = "SELECT owner, experiment, since FROM participants WHERE owner IN ?1"
    known = {(user, key): since for user, key, since in session.run(sql, list({user for user, _ in first}))}
    rows = [
        (*key, slate.variant, moment_of(slate.key), 0.0, 0.0, 0.0)
        for key, slate in first.items()
        if key not in known or moment_of(slate.key) < known[key]  # another worker's batch may have come first
    ]
    session.insert(
        "participants", rows, "ON CONFLICT (owner, experiment) DO UPDATE SET since = excluded.since"
    )
    new = Counter(
        VariantKey(s.experiment, s.variant, "users") for key, s in first.items() if key not in known
    )
    return dict(new)
