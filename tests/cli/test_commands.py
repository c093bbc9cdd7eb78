import csv
import json

import pytest


def test_the_demo_calls_the_three_rpcs_and_names_the_planted_cause(shortlist, shop):
    code, printed = shortlist("demo")
    assert code == 0
    assert all(f"== {rpc}" in printed for rpc in ("Generate", "Rank", "Explain"))
    assert f"Led to by: {shop.items.filter(item=shop.showcase.cause)['title'].item()}" in printed


def test_the_demo_leaves_other_data_alone(shortlist, tmp_path):
    (tmp_path / "events.csv").write_text("user,item\nu,A\n")
    shortlist("import", "events", tmp_path / "events.csv", "--dir", tmp_path)
    assert shortlist("demo", "--dir", tmp_path)[0] == 1
    assert json.loads(shortlist("status", "--json", "--dir", tmp_path)[1])["store"]["events"] == 1


def test_recommend_explain_and_export_agree_with_the_server(shortlist, trained_shop, shop_client, tmp_path):
    slate = shop_client.rank("shopper-7", k=3)
    listed = json.loads(shortlist("recommend", "shopper-7", "-k", 3, "--json", "--dir", trained_shop)[1])
    assert [(item["id"], item["score"]) for item in listed["items"]] == [
        (item.id, item.score) for item in slate
    ]
    assert "is number 2." in shortlist("explain", "shopper-7", slate[1].id, "--dir", trained_shop)[1]

    shortlist("export", "recommendations", tmp_path / "out.csv", "-k", 3, "--dir", trained_shop)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert len(rows) == 3 * 1500 and list(rows[0]) == ["user", "item", "rank", "score"]
    assert [(row["item"], row["rank"]) for row in rows if row["user"] == "shopper-7"] == list(
        zip(slate.ids, "123", strict=True)
    )


def test_export_has_new_users_and_not_forgotten_ones(shortlist, shop_copy, serve, shop, tmp_path):
    client = serve(shop_copy)
    client.forget("shopper-7")
    client.record([{"user": "newcomer", "item": shop.showcase.cause}])
    options = ["-k", 2, "--generators", "wmf", "--rankers", "none", "--dir", shop_copy]
    shortlist("export", "recommendations", tmp_path / "out.csv", *options)
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert "shopper-7" not in {row[0] for row in rows}
    assert [row[1] for row in rows if row[0] == "newcomer"] == client.rank(
        "newcomer", k=2, generators=["wmf"], rankers=[]
    ).ids


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "u"], "shortlist train"),
        (["train"], "shortlist import events"),
        (["train", "--only", "magic"], "valid: association"),
        (["recommend", "u", "--filter", "{"], "not JSON"),
        (["export", "recommendations", "out.csv"], "shortlist train"),
        (["plugins", "--show", "magic"], "valid: association"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_mend(shortlist, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, printed = shortlist(*arguments, "--dir", tmp_path)
    assert code == 1 and message in printed.splitlines()[-1]


def test_status_and_plugins_describe_what_there_is(shortlist, trained_shop):
    assert "Default pipeline:" in shortlist("status", "--dir", trained_shop)[1]
    plugins = {each["name"]: each for each in json.loads(shortlist("plugins", "--json")[1])["plugins"]}
    assert (plugins["wmf"]["package"], "factors" in plugins["wmf"]["settings"]) == ("shortlist", True)


def test_movielens_imports_with_no_flags_trains_and_serves(shortlist, real_data, tmp_path, serve):
    for what, name in (("events", "ratings.csv"), ("items", "movies.csv")):
        assert shortlist("import", what, real_data / "ml-latest-small" / name, "--dir", tmp_path)[0] == 0
    assert shortlist("train", "--dir", tmp_path)[0] == 0
    client = serve(tmp_path)
    assert len(client.generate("1", k=200)) == 200
    assert all(why.causes for why in client.explain("1"))
    star_wars, the_empire_strikes_back = "260", "1196"
    assert the_empire_strikes_back in client.rank(history=[star_wars]).ids


def test_an_export_in_several_processes_is_the_same_file(shortlist, tmp_path):
    lines = (f"u{user},i{(user * step) % 50}\n" for user in range(10_000) for step in (1, 7))
    (tmp_path / "events.csv").write_text("user,item\n" + "".join(lines))
    shortlist("import", "events", tmp_path / "events.csv", "--dir", tmp_path)
    shortlist("train", "--only", "item_knn", "--dir", tmp_path)
    for threads in (1, 2):
        (tmp_path / "shortlist.toml").write_text(f"[training]\nthreads = {threads}")
        assert (
            shortlist("export", "recommendations", tmp_path / f"{threads}.csv", "-k", 2, "--dir", tmp_path)[0]
            == 0
        )
    assert (tmp_path / "1.csv").read_bytes() == (tmp_path / "2.csv").read_bytes()
