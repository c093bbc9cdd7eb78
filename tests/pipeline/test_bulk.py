import polars as pl
import pytest

from shortlist_engine.offline import export
from shortlist_engine.workspace import Workspace


@pytest.mark.parametrize("generator", ["wmf", "two_tower", "item_knn"])
def test_an_export_gives_each_user_what_rank_gives_after_any_write(shop_copy, serve, shop, generator):
    client, choices = serve(shop_copy), {"generators": [generator], "rankers": []}
    best = client.rank("shopper-1", k=2, **choices).ids
    client.record([{"user": "shopper-2", "item": "new"}, {"user": "newcomer", "item": shop.showcase.cause}])
    client.record([{"user": "shopper-1", "item": best[0]}, {"user": "guest", "item": best[1]}])
    client.patch_items([{"item": best[1], "hidden": True}])
    client.upsert_users([{"user": "lurker", "town": "Leeds"}])
    client.merge("shopper-3", "shopper-4")
    client.delete_users(["shopper-5"])
    client.upsert_users([{"user": "shopper-5", "town": "York"}])

    with Workspace(shop_copy) as workspace:
        rows = pl.concat(export.recommendations(workspace, 5, "default", [generator], []))
    assert "shopper-3" not in rows["user"]
    for user in ["newcomer", "guest", "lurker", *(f"shopper-{n}" for n in range(1, 40) if n != 3)]:
        slate, own = client.rank(user, k=5, **choices), rows.filter(user=user)
        assert own["item"].to_list() == slate.ids
        assert own["score"].to_list() == pytest.approx([item.score for item in slate], abs=1e-4)
