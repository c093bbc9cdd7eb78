"""The tables, and the migrations that lead to them. docs/storage.md explains the design."""

import json
import secrets
from collections import Counter

from shortlist_engine.errors import InvalidInput
from shortlist_engine.store import blocks, lines
from shortlist_engine.store.database import Database, Session

# Entry n takes a store from version n to n + 1. Append to the list; never edit a released entry.
MIGRATIONS = [
    """
    CREATE TABLE state (
        version {integer}, identity {text}, sequence {integer}, erasure {integer}, salts {text}
    ) {appended};
    CREATE TABLE eras (era {integer} PRIMARY KEY) {appended};
    CREATE TABLE blocks (
        sequence {integer} PRIMARY KEY, era {integer}, owner {text}, size {integer}, lines {text}
    ) {appended};
    CREATE INDEX blocks_by_owner ON blocks (owner);
    CREATE TABLE event_ids (id {text} PRIMARY KEY) {keyed};
    CREATE TABLE items (
        id {text} PRIMARY KEY, created {integer}, sequence {integer}, deleted {integer}, attributes {text}
    ) {appended};
    CREATE INDEX items_by_sequence ON items (sequence);
    CREATE TABLE users (id {text} PRIMARY KEY, sequence {integer}, attributes {text}) {appended};
    CREATE TABLE kinds (
        side {text}, name {text}, kind {text}, width {integer}, PRIMARY KEY (side, name)
    ) {keyed};
    CREATE TABLE links (
        side {text}, source {text}, target {text}, weight {real}, PRIMARY KEY (side, source, target)
    ) {keyed};
    CREATE INDEX links_by_target ON links (side, target);
    CREATE TABLE merges (owner {text}, guest {text}, PRIMARY KEY (owner, guest)) {keyed};
    CREATE TABLE marks (
        digest {text}, change {text}, sequence {integer}, PRIMARY KEY (digest, change)
    ) {keyed};
    CREATE TABLE tombstones (
        digest {text} PRIMARY KEY, sequence {integer}, erased {real}, horizon {real}
    ) {keyed}
    """,
    "CREATE TABLE restores (kept {integer}, resumed {integer} PRIMARY KEY) {appended}",
    """
    ALTER TABLE state ADD COLUMN scrubbed {integer} DEFAULT 0;
    ALTER TABLE state ADD COLUMN copy {text} DEFAULT '';
    ALTER TABLE state ADD COLUMN events {integer} DEFAULT 0;
    ALTER TABLE state ADD COLUMN users {integer} DEFAULT 0;
    ALTER TABLE state ADD COLUMN items {integer} DEFAULT 0;
    ALTER TABLE state ADD COLUMN links {integer} DEFAULT 0;
    ALTER TABLE items ADD COLUMN listing {integer} DEFAULT 0;
    ALTER TABLE kinds ADD COLUMN holders {integer} DEFAULT 0;
    ALTER TABLE tombstones RENAME COLUMN horizon TO cutoff;
    CREATE INDEX marks_by_sequence ON marks (sequence);

    DROP TABLE eras;
    DROP INDEX blocks_by_owner;
    ALTER TABLE blocks RENAME TO old_blocks;
    CREATE TABLE segments (segment {integer} PRIMARY KEY) {appended};
    CREATE TABLE blocks (
        sequence {integer} PRIMARY KEY, segment {integer}, owner {text}, size {integer}, origin {integer},
        import_id {integer}, earliest {real}, latest {real}, lines {text}
    ) {appended};
    CREATE INDEX blocks_by_owner ON blocks ({blocks_by_owner});
    CREATE INDEX blocks_by_time ON blocks ({blocks_by_time});
    CREATE INDEX blocks_by_origin ON blocks (origin) WHERE origin > 0;
    CREATE TABLE user_ids (id {text} PRIMARY KEY) {keyed};
    CREATE TABLE imports (
        id {integer} PRIMARY KEY, source {text}, time {real}, stored {integer}, duplicates {integer},
        undone {integer}, first {integer}, last {integer}
    ) {appended};
    CREATE TABLE watermarks (source {text} PRIMARY KEY, value {text}) {keyed};

    CREATE TABLE slates (
        id {text} PRIMARY KEY, period {integer}, owner {text}, pipeline {text}, placement {text},
        variant {text}, snapshot {text}, items {text}, clicked {integer}
    ) {keyed};
    CREATE INDEX slates_by_owner ON slates ({slates_by_owner});
    CREATE TABLE slate_periods (period {integer} PRIMARY KEY) {appended};
    CREATE TABLE attributed (sequence {integer}) {appended};
    CREATE TABLE participants (
        owner {text}, experiment {text}, variant {text}, since {real},
        conversion {real}, clicks {real}, revenue {real}, PRIMARY KEY (owner, experiment)
    ) {keyed};
    CREATE TABLE purchases (
        sequence {integer} PRIMARY KEY, owner {text}, item {text}, moment {real}, quantity {real},
        revenue {real}, day {integer}, pipeline {text}, placement {text}, measure {text}
    ) {appended};
    CREATE INDEX purchases_by_owner ON purchases (owner);
    CREATE TABLE daily_totals (
        day {integer}, pipeline {text}, placement {text}, measure {text}, amount {real},
        PRIMARY KEY (day, pipeline, placement, measure)
    ) {keyed};
    CREATE TABLE variant_totals (
        experiment {text}, variant {text}, measure {text}, amount {real},
        PRIMARY KEY (experiment, variant, measure)
    ) {keyed};

    UPDATE items SET listing = 1 WHERE length(attributes) > 2 OR deleted = 1;
    INSERT INTO user_ids SELECT owner FROM old_blocks UNION SELECT id FROM users;
    UPDATE state SET
        events = (SELECT coalesce(sum(size), 0) FROM old_blocks),
        users = (SELECT count(*) FROM user_ids),
        items = (SELECT count(*) FROM items WHERE deleted = 0),
        links = (SELECT count(*) FROM links)
    """,
]
VERSION = len(MIGRATIONS)
TABLES = [
    *("state", "restores", "imports", "watermarks", "marks", "tombstones"),
    *("segments", "blocks", "event_ids", "items", "users", "user_ids", "kinds", "links", "merges"),
    *("slates", "slate_periods", "attributed", "participants", "purchases", "daily_totals", "variant_totals"),
]


def prepare(database: Database) -> None:
    """Create the tables or bring them up to date. A store that is current waits for no writer."""
    with database.reading() as session:
        if version(session) == VERSION:
            return
    with database.writing() as session:
        found = version(session)  # another process may have come first
        for number, migration in enumerate(MIGRATIONS[found:], found + 1):
            for statement in migration.split(";"):
                session.run(statement)
            if number == 1:
                identity = secrets.token_hex(16)
                session.insert("state", [(number, identity, 0, 0, identity)])
            elif number == 3:
                _convert_blocks(session)
                _count_holders(session)
        session.run("UPDATE state SET version = ?1", VERSION)


def version(session: Session) -> int:
    """The schema version, or 0 where there is no store yet."""
    found = session.value("SELECT version FROM state") if session.has_table("state") else 0
    if found > VERSION:
        raise InvalidInput(
            f"the store has schema version {found}, and this Shortlist knows only up to {VERSION}; "
            "upgrade Shortlist"
        )
    return found


def _convert_blocks(session: Session) -> None:
    """Version 3 gives each line a price, before its guest, and each block its times."""
    for rows in session.stream("SELECT sequence, lines FROM old_blocks ORDER BY sequence"):
        converted = []
        for number, text in rows:
            own = [[*fields, "", guest] for *fields, guest in lines.decode([text])]
            # Where a merged block came from was not kept, so it is taken to be among the oldest.
            origin = int(any(line[lines.GUEST] for line in own))
            # Nor was how events arrived, but the SDK gives each live one an id.
            converted.append(blocks.make(number, own, origin, 0 if own[0][lines.EVENT_ID] else -1))
        blocks.insert(session, converted)
    session.run("DROP TABLE old_blocks")


def _count_holders(session: Session) -> None:
    for side in ("item", "user"):
        batches = session.stream(f"SELECT attributes FROM {side}s")
        holders = Counter(name for rows in batches for (text,) in rows for name in json.loads(text))
        for name, count in holders.items():
            session.run("UPDATE kinds SET holders = ?1 WHERE side = ?2 AND name = ?3", count, side, name)
