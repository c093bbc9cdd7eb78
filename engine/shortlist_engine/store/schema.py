"""The tables, and the migrations that lead to them. docs/storage.md explains the design."""

import secrets

from shortlist_engine.errors import InvalidInput
from shortlist_engine.store.database import Database, Session

# Sequence numbers to an era. SQLite indexes blocks by era and then by user, so that a batch of
# events by many users rewrites the few pages of the newest era, and not a page for each event.
ERA = 65_536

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
    CREATE INDEX blocks_by_owner ON blocks ({blocks_by_owner});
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
]
VERSION = len(MIGRATIONS)
TABLES = "state eras blocks event_ids items users kinds links merges marks tombstones restores".split()  # noqa: SIM905


def prepare(database: Database) -> None:
    """Create the tables or bring them up to date. A store that is current waits for no writer."""
    with database.reading() as session:
        if version(session) == VERSION:
            return
    with database.writing() as session:
        found = version(session)  # another process may have come first
        for migration in MIGRATIONS[found:]:
            for statement in migration.split(";"):
                session.run(statement)
        if found == 0:
            identity = secrets.token_hex(16)
            session.insert("state", [(VERSION, identity, 0, 0, identity)])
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
