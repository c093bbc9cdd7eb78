"""What live updates are worth: Online Retail's last 30 days, basket by basket, against a frozen snapshot.

python -m benchmarks.replay [--only NAMES] [--baskets N] [--halves]

Both sides serve one snapshot, trained on all that came before. Each basket is predicted, and then recorded on
the live side alone. The truth is its items that are new to the customer. The frozen side is told to exclude
what the customer has bought since, so that the live side gains nothing by merely avoiding repeats. The column
`untold` is the frozen side without that help, which wastes places on what has just been bought.

With `--halves`, each half of a basket is a step, so the live side also follows a visit in progress.
"""

import argparse
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from benchmarks.datasets import online_retail_lines
from benchmarks.quality_scorer import score
from shortlist_engine.files import import_attributes, import_events
from shortlist_engine.offline.training.train import train
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport import local_client
from shortlist_engine.workspace import Workspace

K = 10
_MONTH = 30 * 86_400


def replay(
    folder: Path, only: Sequence[str] | None = None, baskets: int | None = None, halves: bool = False
) -> pl.DataFrame:
    """NDCG@10 of each side, for all baskets and by whether the snapshot knew the customer."""
    events, items = online_retail_lines()
    later = pl.col("time") > events["time"].max() - _MONTH
    past, month = events.filter(~later), events.filter(later).sort("time", maintain_order=True)
    with Workspace(folder / "live") as workspace:
        import_events(workspace.store, past)
        import_attributes(workspace.store, "item", items.join(past, on="item", how="semi"))
        train(workspace, only=only)
    shutil.copytree(folder / "live", folder / "frozen")

    seen = defaultdict(set, {user: set(own) for user, own in past.group_by("user").agg("item").rows()})
    customers, unlisted = set(seen), dict(items.join(past, on="item", how="anti").rows())
    since, truth, slates = defaultdict(list), [], defaultdict(list)
    with (
        Workspace(folder / "live") as one,
        Workspace(folder / "frozen") as other,
        local_client(Engine(one)) as live,
        local_client(Engine(other)) as frozen,
    ):
        second = (pl.int_range(pl.len()) >= pl.len() / 2).over("group") & halves
        steps = month.with_columns(step=pl.format("{} {}", "group", second)).partition_by("step")
        for basket in steps[:baskets]:
            user, group, lines = basket["user"][0], basket["step"][0], basket.drop("step").to_dicts()
            if new := {line["item"] for line in lines if line["value"] > 0} - seen[user]:
                state = (
                    "known" if user in customers else "new, returning" if since[user] else "new, first visit"
                )
                truth += [(group, item, state) for item in new]
                answers = {
                    "live": live.rank(user, k=K),
                    "frozen": frozen.rank(user, k=K, exclude=since[user]),
                }
                assert all(seen[user].isdisjoint(slate.ids) for slate in answers.values())
                answers["untold"] = frozen.rank(user, k=K) if since[user] else answers["frozen"]
                for side, slate in answers.items():
                    slates[side] += [(group, item, rank) for rank, item in enumerate(slate.ids, 1)]
            ids = basket["item"].to_list()
            live.upsert_items([{"item": id, "title": unlisted.pop(id)} for id in ids if id in unlisted])
            live.record(lines)
            seen[user].update(ids)
            since[user] += ids
    return _scores(pl.DataFrame(truth, ["user", "item", "customers"], orient="row"), slates)


def _scores(truth: pl.DataFrame, slates: dict[str, list]) -> pl.DataFrame:
    """The scorer's users are baskets here."""
    frames = {
        side: pl.DataFrame(rows, ["user", "item", "rank"], orient="row") for side, rows in slates.items()
    }
    parts = {"all": truth} | {part["customers"][0]: part for part in truth.partition_by("customers")}
    table = pl.DataFrame(
        {"customers": name, "baskets": part["user"].n_unique()}
        | {side: score(frame, part, K)["ndcg"] for side, frame in frames.items()}
        for name, part in parts.items()
    )
    return table.with_columns(
        (pl.col("live") / pl.col(side) - 1).round(3).alias(f"gain on {side}") for side in ("frozen", "untold")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda names: names.split(","))
    parser.add_argument("--baskets", type=int)
    parser.add_argument("--halves", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(replay(Path(folder), options.only, options.baskets, options.halves))


if __name__ == "__main__":
    main()
