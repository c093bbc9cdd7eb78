"""Items and users with their attributes, and the links between them."""

import json
from collections.abc import Collection, Iterable, Sequence

from shortlist_engine.data.records import Kind, Link, Side
from shortlist_engine.store import attributes, tombstones
from shortlist_engine.store.attributes import Attributes
from shortlist_engine.store.database import Session

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode

# A row that is written again unchanged keeps its number, so a nightly import disturbs no server.
_REPLACE_ITEM = """
    ON CONFLICT (id) DO UPDATE
    SET sequence = excluded.sequence, deleted = excluded.deleted, attributes = excluded.attributes
    WHERE items.attributes <> excluded.attributes OR items.deleted <> excluded.deleted
"""
_REPLACE_USER = """
    ON CONFLICT (id) DO UPDATE SET sequence = excluded.sequence, attributes = excluded.attributes
    WHERE users.attributes <> excluded.attributes
"""


def get(session: Session, side: Side, ids: list[str]) -> dict[str, Attributes]:
    source = "items WHERE deleted = 0 AND" if side == "item" else "users WHERE"
    rows = session.run(f"SELECT id, attributes FROM {source} id IN ?1", ids)
    return {id_: json.loads(text) for id_, text in rows}


def upsert(
    session: Session, side: Side, ids: list[str], rows: list[Attributes], kinds: dict[str, Kind]
) -> int:
    texts = dict(zip(ids, map(_text, attributes.fitted(session, side, rows, kinds)), strict=True))
    return _put(session, side, texts)


def patch(
    session: Session, side: Side, ids: list[str], rows: list[Attributes], kinds: dict[str, Kind]
) -> int:
    merged = get(session, side, ids)
    for id_, changes in zip(ids, attributes.fitted(session, side, rows, kinds), strict=True):
        merged.setdefault(id_, {}).update(changes)
    sql = "SELECT id FROM items WHERE deleted = 1 AND id IN ?1"
    deleted = set(session.column(sql, ids) if side == "item" else [])
    return _put(session, side, {id_: _text(values) for id_, values in merged.items() if id_ not in deleted})


def delete_items(session: Session, ids: list[str]) -> int:
    """Mark items as deleted, unknown ones too, since an event may yet name them. Returns how many existed."""
    existing = session.value("SELECT count(*) FROM items WHERE deleted = 0 AND id IN ?1", ids)
    _put(session, "item", dict.fromkeys(ids, "{}"), deleted=True)
    return existing


def name_items(session: Session, ids: Collection[str], sequence: int) -> None:
    """Enter in the catalogue those items of some events that it does not hold."""
    session.insert("items", ((id_, sequence, sequence, 0, "{}") for id_ in ids), "ON CONFLICT DO NOTHING")


def add_links(session: Session, side: Side, links: Iterable[Link]) -> int:
    weights = {(source, target): float(weight) for source, target, weight in links}
    session.insert(
        "links",
        [(side, *pair, weight) for pair, weight in sorted(weights.items())],
        "ON CONFLICT (side, source, target) DO UPDATE SET weight = excluded.weight",
    )
    _note_links(session, side, [source for source, _ in weights])
    return len(weights)


def remove_links(session: Session, side: Side, links: Iterable[Link]) -> int:
    sql = "DELETE FROM links WHERE side = ?1 AND source = ?2 AND target = ?3 RETURNING source"
    sources = [source for link in links for source in session.column(sql, side, link[0], link[1])]
    _note_links(session, side, sources)
    return len(sources)


def take_links(session: Session, user: str) -> list[Link]:
    """Delete and return the links from and to a user."""
    sql = "DELETE FROM links WHERE side = 'user' AND {} = ?1 RETURNING source, target, weight"
    links = [Link(*row) for end in ("source", "target") for row in session.run(sql.format(end), user)]
    _note_links(session, "user", [link.source for link in links])
    return links


def _note_links(session: Session, side: Side, sources: Sequence[str]) -> None:
    if sources:
        sequence = session.advance()
        if side == "user":
            tombstones.mark(session, sources, "links", sequence)


def _text(values: Attributes) -> str:
    return _encode({name: value for name, value in values.items() if value is not None})


def _put(session: Session, side: Side, texts: dict[str, str], deleted: bool = False) -> int:
    if texts:
        sequence = session.advance()
        if side == "item":
            items = ((id_, sequence, sequence, int(deleted), texts[id_]) for id_ in sorted(texts))
            session.insert("items", items, _REPLACE_ITEM)
        else:
            session.insert("users", ((id_, sequence, texts[id_]) for id_ in sorted(texts)), _REPLACE_USER)
    return len(texts)
