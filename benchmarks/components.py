"""The median time of each generator, ranker, rule and RPC, through the SDK and a real server.

    python -m benchmarks.components DATA_DIRECTORY...

It works on a copy of each directory. For the generators that are not trained by default, it gives the users
whom it asks about random ratings and friends, and trains again.
"""

import itertools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.running import running
from benchmarks.serving_peer import data_of
from shortlist import Client

Calls = dict[str, Callable[[str], object]]  # each takes a user

ROUNDS, SECONDS = 4, 0.1
OPTIONAL = ["svd", "clusters", "rating_mf", "friends"]


def medians(calls: Calls, users: Iterator[str]) -> dict[str, float]:
    """In milliseconds. The calls take turns, so that a drift in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(ROUNDS), calls.items()):
        end = time.perf_counter() + SECONDS
        while (started := time.perf_counter()) < end:
            call(next(users))
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(each)) * 1000 for name, each in times.items()}


def once(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000


def alone(client: Client) -> Calls:
    trained = client.status().snapshot.components
    names = [p.name for p in client.plugins().plugins if p.kind == "generator" and p.name in trained]
    return {f"{name} alone": partial(client.rank, generators=[name], rankers=[]) for name in names}


def reads(client: Client, items: list[str]) -> Calls:
    found = alone(client) | {"default, no ranker": partial(client.rank, rankers=[])}
    for plugin in client.plugins().plugins:
        if plugin.kind == "ranker":
            found[f"default by {plugin.name}"] = partial(client.rank, rankers=[plugin.name])
        elif plugin.kind == "rule" and plugin.name != "objective":  # which needs prices
            found[f"default + {plugin.name}"] = partial(client.rank, rules=[plugin.name])
    return found | {
        "Generate, k = 100": client.generate,
        "Rank, 100 candidates": partial(client.rank, candidates=items),
        "Rank, a guest": lambda user: client.rank(history=items[hash(user) % 95 :][:5]),
        "Rank, the fallback": lambda user: client.rank(),
        "Explain": client.explain,
        "Page of three rows": lambda user: client.page(
            user, [{}, {"pipeline": "trending"}, {"pipeline": "buy_again"}]
        ),
        "FindAudience of 500": lambda user: client.audience(items[hash(user) % 100], k=500),
        "BatchRank of 10": lambda user: client.rank_many([user] * 10),
        "FindSimilarUsers": client.similar_users,
        "GetItems of 100": lambda user: client.get_items(items),
        "GetUsers": lambda user: client.get_users([user]),
        "GetStatus": lambda user: client.status(),
        "GetResults": lambda user: client.results(),
        "ListPlugins": lambda user: client.plugins(),
        "ListSnapshots": lambda user: client.snapshots(),
    }


def writes(client: Client, items: list[str]) -> Calls:
    def event(user: str) -> dict[str, str]:
        return {"user": user, "item": items[hash(user) % 100]}

    def then_rank(write: Callable[[str], object]) -> Callable[[str], object]:
        return lambda user: (write(user), client.rank(user))

    return {
        "RecordEvents": lambda user: client.record([event(user)]),
        "RecordEvents, then Rank": then_rank(lambda user: client.record([event(user)])),
        "StreamEvents of 100": lambda user: client.record_stream([event(f"{user} in bulk")] * 100),
        "UpsertItems": lambda user: client.upsert_items([{"item": f"new {user}", "stock": 1}]),
        "PatchItems": lambda user: client.patch_items([{"item": items[0], "stock": hash(user) % 100}]),
        "PatchItems, then Rank": then_rank(
            lambda user: client.patch_items([{"item": items[0], "stock": hash(user) % 100}])
        ),
        "DeleteItems": lambda user: client.delete_items([f"new {user}"]),
        "UpsertUsers": lambda user: client.upsert_users([{"user": user, "age": 30}]),
        "PatchUsers": lambda user: client.patch_users([{"user": user, "age": 31}]),
        "AddLinks": lambda user: client.add_links("user", [(user, "someone")]),
        "RemoveLinks": lambda user: client.remove_links("user", [(user, "someone")]),
    }


def removals(client: Client) -> Calls:
    return {
        "MergeGuest": lambda user: client.merge(user, f"{user} logged in"),
        "DeleteUsers": lambda user: client.delete_users([user]),
        "ForgetUser": client.forget,
    }


@contextmanager
def copy_of(directory: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=directory.resolve().parent) as folder:
        shutil.copy(directory / "store.db", folder)
        shutil.copytree(directory / "snapshots", Path(folder, "snapshots"), copy_function=os.link)
        yield Path(folder)


def measure(directory: Path) -> dict[str, float]:
    data, rng = data_of(directory), np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(np.diff(data.sequences.indptr)))[:4000]
    users, ids = data.user_ids.take(rows), data.catalogue.ids
    items = ids.take(rng.choice(np.flatnonzero(data.catalogue.popularity), 100, replace=False))
    asked = itertools.cycle(users)
    with copy_of(directory) as copy, running(copy) as server, Client(server.address, timeout=120) as client:
        found = medians(reads(client, items), asked) | medians(writes(client, items), asked)

        client.add_links("user", [(user, users[at]) for user in users for at in rng.choice(len(users), 20)])
        client.record(
            {"user": user, "item": item, "rating": int(rng.integers(3, 6))}
            for user, row in zip(users, rows.tolist(), strict=True)
            for item in ids.take(data.query(row).items[-20:])
        )
        found["StartTraining"] = once(lambda: client.start_training(OPTIONAL))
        while (training := client.training()).state == training.STATE_RUNNING:
            time.sleep(0.5)
        newest = client.activate(client.snapshots()[0].id).id  # `only` does not replace a full model unasked
        while client.rank(users[0]).snapshot_id != newest:
            time.sleep(0.5)
        more = {
            "PredictRatings of 100": partial(client.predict_ratings, items=items),
            "GetTraining": lambda user: client.training(),
        }
        found |= medians(alone(client) | more, asked)
        found["RollBackSnapshot"] = once(client.roll_back)
        found["ActivateSnapshot"] = once(partial(client.activate, newest))
        found["PruneSnapshots"] = once(partial(client.prune, 1))
        return found | medians(removals(client), asked)


def main() -> None:
    columns = {Path(each).name: measure(Path(each)) for each in sys.argv[1:]}
    names = dict.fromkeys(name for column in columns.values() for name in column)
    print(f"{'median ms':24}" + "".join(f"{each:>15}" for each in columns))
    for name in sorted(names, key=lambda name: not name.endswith(" alone")):
        cells = (f"{column[name]:,.2f}" if name in column else "-" for column in columns.values())
        print(f"{name:24}" + "".join(f"{cell:>15}" for cell in cells))


if __name__ == "__main__":
    main()
