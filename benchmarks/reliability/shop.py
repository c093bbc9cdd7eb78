"""A shop small enough to train many times."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from shortlist_engine.cli.demo_shop import Shop, generate_shop
from shortlist_engine.offline.training.train import train
from shortlist_engine.workspace import Workspace

QUICK = ("item_knn", "wmf", "content", "popular")


def stock(directory: Path, only: Sequence[str] = QUICK) -> Shop:
    """Store a part of the demo's shop in a data directory, and train `only` if it names anything."""
    shop = generate_shop()
    users = shop.users.head(250)
    ours = users["user"].implode()
    shop = replace(
        shop,
        users=users,
        events=shop.events.filter(pl.col("user").is_in(ours)),
        links=shop.links.filter(pl.col("source").is_in(ours)),
    )
    with Workspace(directory) as workspace:
        shop.import_into(workspace.store)
        if only:
            train(workspace, only=only)
    return shop
