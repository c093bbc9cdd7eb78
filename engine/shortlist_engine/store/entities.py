"""Items and users with their attributes, and the links between them."""

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from shortlist_engine.data import validation
from shortlist_engine.data.records import Attributes, Kind, Link, Side
from shortlist_engine.errors import InvalidInput
from shortlist_engine.store import blocks, tombstones
from shortlist_engine.store.database import BATCH_ROWS, Session, batches
from shortlist_engine.store.kinds import KindsWriter

Rows = Iterable[tuple[str, Attributes]]

# An item's `listing`: only events have named it, it was written, or a feed hid it as missing or out of stock.
# One that is NAMED and deleted has lost its events, and is as if it had never been.
NAMED, WRITTEN, LEFT_OUT = range(3)
_HIDDEN = {"hidden": True}

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode

_REPLACE_ITEM = """
    ON CONFLICT (id) DO UPDATE SET sequence = excluded.sequence, deleted = excluded.deleted,
        attributes = excluded.attributes, listing = excluded.listing
"""
_REPLACE_USER = (
    "ON CONFLICT (id) DO UPDATE SET sequence = excluded.sequence, attributes = excluded.attributes"
)


class LiveWrite(NamedTuple):
    side: Side
    rows: list[tuple[str, Attributes]]
    patch: bool


class _Stored(NamedTuple):
    text: str = "{}"
    deleted: int = 0
    listing: int = WRITTEN


_ABSENT = _Stored(deleted=1, listing=NAMED)


def get(session: Session, side: Side, ids: list[str]) -> dict[str, Attributes]:
    return {id_: json.loads(row.text) for id_, row in _stored(session, side, ids).items() if not row.deleted}


def write(
    session: Session,
    side: Side,
    rows: Rows,
    given: dict[str, Kind],
    patch: bool = False,
    unavailable: Collection[str] | None = None,
) -> set[str]:
    """Replace or patch rows, and return their ids. A feed gives `unavailable`, even if it is empty."""
    kinds, written, first_row = KindsWriter(session, side, given), set[str](), 1
    feed = unavailable is not None
    if unavailable:
        kinds.fit([_HIDDEN], 1)
    for batch in batches(rows, BATCH_ROWS):
        ids = [id_ for id_, _ in batch]
        validation.check_ids(side, ids, first_row=first_row)
        old = _stored(session, side, ids)
        new: dict[str, _Stored] = {}
        for id_, values in zip(ids, kinds.fit([values for _, values in batch], first_row), strict=True):
            row = new.get(id_) or old.get(id_, _ABSENT)
            if patch and row.deleted and row.listing != NAMED:
                continue
            if kinds.changing and id_ not in written:
                held = json.loads(row.text).keys()
                kinds.overwritten(held & values.keys() if patch else held)
            values, listing = _updated(row, values, side, patch, feed)
            if unavailable and id_ in unavailable and not values.get("hidden"):
                values, listing = values | _HIDDEN, LEFT_OUT
            new[id_] = _replacement(values, listing, row, kinds)
            written.add(id_)
        _put(session, side, old, new)
        first_row += len(batch)
    kinds.save()
    return written


def write_together(session: Session, writes: list[LiveWrite]) -> list[None]:
    """Those in a row that are of one sort make one write."""
    for (side, patch), alike in groupby(writes, lambda each: (each.side, each.patch)):
        write(session, side, [row for each in alike for row in each.rows], {}, patch)
    return [None] * len(writes)


def hide_others(session: Session, listed: set[str], force: bool) -> int:
    """Hide the items that a complete feed left out, and return how many."""
    missing, offered, lost = [], 0, 0
    for rows in session.stream("SELECT id, listing, attributes FROM items WHERE deleted = 0"):
        for id_, listing, text in rows:
            if not _hidden(text):
                offered += listing == WRITTEN
                if id_ not in listed:
                    missing.append(id_)
                    lost += listing == WRITTEN
    if not listed:
        raise InvalidInput("the feed is empty, and would hide every item; nothing was stored")
    if lost and not force and (2 * lost >= offered or lost > max(5, offered / 5)):
        raise InvalidInput(
            f"the feed lacks {lost:,} of the {offered:,} items on offer, so it may be cut short; nothing was "
            "stored. If they really are gone, add --force"
        )
    kinds = KindsWriter(session, "item", {})
    for ids in batches(missing):
        kinds.fit([_HIDDEN], 1)
        old = _stored(session, "item", ids)
        new = {
            id_: _replacement(json.loads(row.text) | _HIDDEN, LEFT_OUT, row, kinds)
            for id_, row in old.items()
        }
        _put(session, "item", old, new)
    kinds.save()
    return len(missing)


def delete_items(session: Session, ids: list[str]) -> int:
    """Mark items as deleted, unknown ones too, since an event may yet name them. Returns how many existed."""
    kinds, old = KindsWriter(session, "item", {}), _stored(session, "item", ids)
    _put(session, "item", old, dict.fromkeys(ids, _Stored(deleted=1)))
    for row in old.values():
        kinds.count(json.loads(row.text), {})
    kinds.save()
    return sum(not row.deleted for row in old.values())


def take_user(session: Session, user_id: str) -> Attributes:
    """Delete and return a user's attributes."""
    texts = session.column("DELETE FROM users WHERE id = ?1 RETURNING attributes", user_id)
    attributes = json.loads(texts[0]) if texts else {}
    if attributes:
        kinds = KindsWriter(session, "user", {})
        kinds.count(attributes, {})
        kinds.save()
    return attributes


def name_items(session: Session, ids: Collection[str], sequence: int) -> None:
    """Enter in the catalogue those items of some events that it does not hold."""
    sql = f"SELECT id FROM items WHERE id IN ?1 AND (deleted = 0 OR listing <> {NAMED})"
    if new := sorted(set(ids).difference(session.column(sql, list(ids)))):
        session.insert("items", ((id_, sequence, sequence, 0, "{}", NAMED) for id_ in new), _REPLACE_ITEM)
        session.count("items", len(new))


def withdraw_items(session: Session, ids: list[str]) -> None:
    """Take out of the catalogue those of these items that only events had named."""
    sql = f"""
        UPDATE items SET deleted = 1, sequence = ?2 WHERE id IN ?1 AND deleted = 0 AND listing = {NAMED}
        RETURNING id
    """
    session.count("items", -len(session.run(sql, ids, session.advance())))


def add_links(session: Session, side: Side, links: Iterable[Link]) -> int:
    weights = {(source, target): float(weight) for source, target, weight in links}
    sources = list({source for source, _ in weights})
    count = "SELECT count(*) FROM links WHERE side = ?1 AND source IN ?2"
    before = session.value(count, side, sources)
    session.insert(
        "links",
        [(side, *pair, weight) for pair, weight in sorted(weights.items())],
        "ON CONFLICT (side, source, target) DO UPDATE SET weight = excluded.weight",
    )
    _note_links(session, side, sources, session.value(count, side, sources) - before)
    return len(weights)


def remove_links(session: Session, side: Side, links: Iterable[Link]) -> int:
    sql = "DELETE FROM links WHERE side = ?1 AND source = ?2 AND target = ?3 RETURNING source"
    sources = [source for link in links for source in session.column(sql, side, link[0], link[1])]
    _note_links(session, side, sources, -len(sources))
    return len(sources)


def take_links(session: Session, user_id: str) -> list[Link]:
    """Delete and return the links from and to a user."""
    sql = "DELETE FROM links WHERE side = 'user' AND {} = ?1 RETURNING source, target, weight"
    links = [Link(*row) for end in ("source", "target") for row in session.run(sql.format(end), user_id)]
    _note_links(session, "user", [link.source for link in links], -len(links))
    return links


def _note_links(session: Session, side: Side, sources: Sequence[str], added: int) -> None:
    if sources:
        session.count("links", added)
        sequence = session.advance()
        if side == "user":
            tombstones.mark(session, sources, "links", sequence)


def _stored(session: Session, side: Side, ids: list[str]) -> dict[str, _Stored]:
    columns = "attributes, deleted, listing" if side == "item" else "attributes"
    rows = session.run(f"SELECT id, {columns} FROM {side}s WHERE id IN ?1", ids)
    return {id_: _Stored(*rest) for id_, *rest in rows}


def _updated(row: _Stored, values: Attributes, side: Side, patch: bool, feed: bool) -> tuple[Attributes, int]:
    """Unless `values` mention it, an item stays hidden. One that a feed hid comes back when it is listed."""
    kept, listing = json.loads(row.text) if patch else {}, WRITTEN
    if side == "item" and "hidden" not in values:
        if row.listing != LEFT_OUT:
            kept |= _HIDDEN if _hidden(row.text) else {}
        elif patch and not feed:
            listing = LEFT_OUT
        else:
            kept.pop("hidden", None)
    return kept | values, listing


def _hidden(text: str) -> bool:
    return '"hidden":true' in text and json.loads(text).get("hidden", False)


def _replacement(values: Attributes, listing: int, old: _Stored, kinds: KindsWriter) -> _Stored:
    """The row that takes the place of `old`."""
    values = {name: value for name, value in values.items() if value is not None}
    if (text := _encode(values)) != old.text:
        kinds.count({} if old is _ABSENT else json.loads(old.text), values)
    return _Stored(text, 0, listing)


def _put(session: Session, side: Side, old: dict[str, _Stored], new: dict[str, _Stored]) -> None:
    # A row that is written again unchanged keeps its number, so a nightly import disturbs no server.
    changed = sorted((id_, row) for id_, row in new.items() if row != old.get(id_))
    if not changed:
        return
    sequence = session.advance()
    if side == "item":
        items = ((id_, sequence, sequence, row.deleted, row.text, row.listing) for id_, row in changed)
        session.insert("items", items, _REPLACE_ITEM)
        session.count("items", sum(old.get(id_, _ABSENT).deleted - row.deleted for id_, row in changed))
    else:
        session.insert("users", ((id_, sequence, row.text) for id_, row in changed), _REPLACE_USER)
        blocks.enrol(session, new)
