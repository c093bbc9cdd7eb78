"""The median time of each generator, ranker, rule and RPC, through the SDK and a real server.

python -m benchmarks.components DATA_DIRECTORY...
"""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.running import running
from benchmarks.serving import median_ms
from benchmarks.serving_peer import data_of
from shortlist import Client, NotReady


def calls(client: Client, items: list[str]) -> dict[str, Callable[[str], object]]:
    trained, found = client.status().snapshot.components, {}
    for plugin in client.plugins().plugins:
        if plugin.kind == "generator" and plugin.name in trained:
            found[f"{plugin.name} alone"] = partial(client.rank, generators=[plugin.name], rankers=[])
    found["default, no ranker"] = partial(client.rank, rankers=[])
    for plugin in client.plugins().plugins:
        if plugin.kind == "ranker" and plugin.name in trained:
            found[f"default by {plugin.name}"] = partial(client.rank, rankers=[plugin.name])
        elif plugin.kind == "rule":
            found[f"default + {plugin.name}"] = partial(client.rank, rules=[plugin.name])
    return found | {
        "Generate, k = 100": client.generate,
        "Rank, 100 candidates": partial(client.rank, candidates=items),
        "Rank, a guest": lambda user: client.rank(history=items[hash(user) % 95 :][:5]),
        "Rank, the fallback": lambda user: client.rank(),
        "Explain": client.explain,
        "BatchRank of 10": lambda user: client.rank_many([user] * 10),
        "FindSimilarUsers": client.similar_users,
        "PredictRatings of 100": partial(client.predict_ratings, items=items),
    }


def main() -> None:
    directories, table = [Path(each) for each in sys.argv[1:]], {}
    for directory in directories:
        data, rng = data_of(directory), np.random.default_rng(0)
        users = data.user_ids.take(rng.choice(np.flatnonzero(np.diff(data.sequences.indptr)), 5000))
        items = data.catalogue.ids.take(
            rng.choice(np.flatnonzero(data.catalogue.popularity), 100, replace=False)
        )
        with running(directory) as server, Client(server.address) as client:
            for name, call in calls(client, items).items():
                try:
                    call(users[0])
                except NotReady:
                    continue
                table.setdefault(name, {})[directory] = f"{median_ms(call, itertools.cycle(users), 0.5):.2f}"
    print(f"{'median ms':26}" + "".join(f"{each.name:>16}" for each in directories))
    for name, row in table.items():
        print(f"{name:26}" + "".join(f"{row.get(each, '-'):>16}" for each in directories))


if __name__ == "__main__":
    main()
