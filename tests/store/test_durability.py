"""Several writers at once, writers that are killed, and a disk that fills."""

import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest

from shortlist_engine.errors import OutOfSpace
from shortlist_engine.store import Event, Written, open_store

PRELUDE = """
import itertools, sys, time
from shortlist_engine.store import Event, open_store
store, name = open_store(sys.argv[1], sys.argv[2] or None), sys.argv[3]
"""


@contextmanager
def process(place, program, name=""):
    """A program that has the store open, and is killed at the end."""
    command = [sys.executable, "-u", "-c", PRELUDE + program, place[0], place[1] or "", name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def test_a_reader_that_follows_the_sequence_misses_nothing_from_several_processes(place):
    program = """
for n in range(60):
    store.record([Event("u", f"{name}{n}"), Event("u", f"shared{n}", event_id=str(n))])
"""
    with (
        process(place, program, "a") as a,
        process(place, program, "b") as b,
        process(place, program, "c") as c,
        open_store(*place) as store,
    ):
        seen, since, running = [], 0, True
        while running:
            running = any(child.poll() is None for child in (a, b, c))
            fresh = store.fresh("u", since)
            seen += [event.item for event in fresh.events]
            since = fresh.sequence
            time.sleep(0.002)
        assert seen == store.export_events()["item"].to_list()
    assert sorted(seen) == sorted(f"{name}{n}" for name in ("a", "b", "c", "shared") for n in range(60))


def test_threads_that_commit_together_each_get_their_own_counts(store):
    def write(n):
        return store.record([Event("u", "a", event_id="shared"), *[Event(f"u{n}", "b")] * n])

    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(write, range(64)))
    assert sorted(written.stored - n for n, written in enumerate(results)) == [0] * 63 + [1]
    assert store.counts()["events"] == 1 + sum(range(64))


@pytest.mark.parametrize(
    ("write", "size"),
    [
        ("store.record([Event(f'u{i}', batch) for i in range(size)])", 200),
        (
            "from polars import *; store.import_events(select(user=int_range(size), item=lit(batch)))",
            5_000,
        ),
    ],
    ids=["record", "import"],
)
def test_a_kill_loses_no_acknowledged_write_and_leaves_none_half_done(place, write, size):
    program = f"""
size = {size}
for n in itertools.count():
    batch = f"{{name}} {{n}}"
    {write}
    print(batch)
"""
    chance, acknowledged = random.Random(0), []
    for run in range(4):
        with process(place, program, str(run)) as child:
            acknowledged.append(child.stdout.readline().strip())
            time.sleep(chance.uniform(0, 0.08))
            child.kill()
            acknowledged += [line.strip() for line in child.stdout if line.endswith("\n")]
        with open_store(*place) as store:
            stored = Counter(store.read().events["item"])
        assert set(stored.values()) == {size}
        assert set(acknowledged) <= set(stored)


def test_a_lock_has_one_holder_and_ends_with_it(store, place):
    program = """
with store.exclusive("training") as held:
    print(held)
    time.sleep(60)
"""

    def free(name):
        with store.exclusive(name) as held:
            return held

    with store.exclusive("training") as held:
        assert (held, free("training"), free("other")) == (True, False, True)
    with process(place, program) as child:
        assert child.stdout.readline() == "True\n"
        assert not free("training")
    deadline = time.monotonic() + 10  # PostgreSQL takes a moment to notice
    while not free("training"):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_full_store_loses_nothing_and_recovers(tmp_path):
    def allow_pages(count):  # SQLite then fails just as it does on a full disk
        with store._database.writing() as session:
            session.run(f"PRAGMA max_page_count = {count}")

    many = [Event(f"u{n}", "b", event_id=str(n)) for n in range(2_000)]
    with open_store(tmp_path) as store:
        store.record([Event("u", "a")])
        allow_pages(1)
        with pytest.raises(OutOfSpace, match="free some space"):
            store.record(many)
        with pytest.raises(OutOfSpace):
            store.import_events(pl.DataFrame(many))
        assert store.counts()["events"] == len(store.fresh("u", 0).events) == 1
        allow_pages(10_000)
        assert store.record(many) == Written(2_000)
