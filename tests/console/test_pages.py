import html
import re

import pytest

from shortlist_engine.console.words import WORDS
from shortlist_engine.offline.evaluation.evaluate import evaluate
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.training.train import train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace
from tests.consoles import link, lists, text

FILMS = {
    "reloaded": "Matrix Reloaded, The (2003)",
    "matrix": "Matrix, The (1999)",
    "hope": "Star Wars: Episode IV - A New Hope (1977)",
    "chameleon": "Chameleon (1998)",
    "leon": "Léon: The Professional (1994)",
    "about": "Talk to Her (2002)",
    "film": "Her (2013)",
    **{f"father-{number}": f"Godfather {number}" for number in range(11)},
}


def test_two_pipelines_show_what_a_server_gives(console, shop, shop_client, titles):
    user = shop.showcase.user
    served = shop_client.rank(user), shop_client.rank(user, generators=["popular"], rankers=[])
    body = console.page(user=f" {user} ", right="generator:popular")
    assert lists(body) == [[titles[id] for id in slate.ids] for slate in served]
    assert f"popular alone for user {user}" in text(body)


@pytest.mark.parametrize(
    "query",
    [{"max.price": 20, "is.category": "coffee"}, {"filter": '{"price": {"le": 20}, "category": "coffee"}'}],
)
def test_a_filter_in_the_address_holds_and_the_lists_show_its_attributes(console, shop_client, titles, query):
    slate = shop_client.rank(
        "shopper-1", filter={"price": {"le": 20}, "category": "coffee"}, attributes=["*"]
    )
    body = console.page(user="shopper-1", **query)
    assert lists(body)[0] == [titles[id] for id in slate.ids]
    assert f"price {slate[0].attributes['price']} coffee" in text(body)


def test_finding_takes_words_in_any_order_ignores_accents_and_puts_exact_titles_first(console_on):
    # The earlier in FILMS, the more popular.
    events = [(f"u{user}", film) for at, film in enumerate(FILMS) for user in range(len(FILMS) - at)]
    console = console_on(events, items={id: {"product_name": title} for id, title in FILMS.items()})
    asked = {
        "The Matrix": "matrix",
        "star wars new hope": "hope",
        "Leon": "leon",
        "her": "film",
        "about": "about",
    }
    for words, film in asked.items():
        assert lists(console.page(find=words), "found")[0][0] == FILMS[film]
    assert (
        len(lists(console.page(link(console.page(find="godfather"), "11 items found")), "catalogue")[0]) == 11
    )
    for nothing in ("no such title", ".*", "("):
        assert "No item matches" in console.page(find=nothing)


def test_a_history_is_assembled_from_found_items(console, shop, titles):
    _, cause, effect = shop.showcase
    body = console.page(link(console.page(find=titles[cause].upper()), "Add"))
    assert titles[effect] in lists(body)[0]
    assert "for a new visitor" in text(console.page(link(body, "looked at")))


def test_all_of_a_history_shows_as_what_the_user_did(console_on):
    events = [("ann", f"item-{number}", "view", None, None, 1e9 + number) for number in range(230)]
    events += [("ann", "mug", "purchase", None, 2, 1.1e9), ("ann", "mug", "purchase", None, -1, 1.1e9 + 60)]
    console = console_on([*events, ("ann", "pot", None, 4, None, 1.1e9 + 120)])
    body = console.page(user="ann")
    assert "pot rated 4 mug returned 1 mug bought × 2 item-229 viewed" in text(body)
    first = console.page(link(body, "All 233 events"))
    shown = re.findall(r"viewed item-(\d+)", text(first + console.page(link(first, "Next"))))
    assert shown == [str(number) for number in reversed(range(230))]


def test_an_explanation_has_plain_words_the_chance_and_causes_that_add_up(console, shop, shop_client):
    user = shop.showcase.user
    best = shop_client.rank(user)[0]
    body = console.page("/why", user=user, item=best.id)
    shown = float(re.search(r"take it next is ([\d.]+)%", text(body))[1])
    assert shown / 100 == pytest.approx(best.probability, rel=0.05)
    influences, causes = re.findall(r'<table class="chart.*?</table>', body, re.DOTALL)
    assert set(re.findall("<th>(.*)</th>", influences)) <= {*WORDS.values(), "Everything else"}
    for chart in (influences, causes):
        assert sum(map(int, re.findall(r"(\d+)%</td>", chart))) == pytest.approx(100, abs=4)
    assert f"{best.score:+.3f}" in body


def test_every_built_in_signal_has_words(shop, shop_client):
    names = {
        part.name.partition(".")[0] for why in shop_client.explain("shopper-1") for part in why.contributions
    }
    names |= {name for name, plugin in PluginRegistry().plugins.items() if plugin.role != "ranker"}
    assert names - WORDS.keys() <= {"history_length"}


def test_why_asks_the_side_that_it_was_clicked_on(console, shop):
    user, _, effect = shop.showcase
    body = console.page(user=user, find=effect, right="generator:popular")
    assert "(default pipeline)" in console.page(link(body, "Why? default"))
    assert "(popular alone)" in console.page(link(body, "Why? popular"))


def test_an_absent_item_says_why(console, shop):
    user, _, effect = shop.showcase
    assert re.search(
        "Not recommended.*filter", console.page("/why", user=user, item=effect, **{"max.price": 0})
    )
    assert "Not recommended" in console.page("/why", user=user, item="no such item")


def test_the_question_survives_a_visit_to_another_page(console):
    body = console.page(user="shopper-1", right="home", **{"max.price": 20})
    assert console.page(link(console.page(link(body, "Data")), "Recommendations")) == body


def test_the_data_page_gives_the_shape(console, shop):
    body = console.page("/data")
    for part in (f"{len(shop.events):,}", "Events over time", "purchase", "users like them", "price"):
        assert part in body


def test_snapshots_and_the_last_evaluation_are_charted(shop_copy, start):
    console = start(shop_copy)
    assert "shortlist evaluate" in console.page("/snapshots")
    with Workspace(shop_copy) as workspace:
        result = evaluate(workspace, EvaluationOptions(only=["popular"], users=20))
        body = console.page("/snapshots")
        assert workspace.snapshots.active() in body
    assert str(result["popularity"]["ndcg"]) in body


def test_empty_states_say_what_to_do_next_and_a_training_shows_at_once(tmp_path, start):
    console = start(tmp_path)
    assert "<code>shortlist import events FILE</code>" in console.page()
    assert "No events yet" in console.page("/data")
    assert "<code>shortlist train</code>" in console.page("/snapshots")
    with Workspace(tmp_path) as workspace:
        fill(workspace.store, "u1:A u1:B u2:A")
        assert "Nothing is trained" in console.page("/data")
        train(workspace, only=["item_knn"])
        assert lists(console.page(user="u2")) == [["B"], ["B"]]
        evaluate(workspace, EvaluationOptions(split="last", only=["item_knn"]))
    assert "Not measured" in console.page("/snapshots")


def test_a_wrong_question_gets_its_cause(console, shop):
    assert "no page at this address" in console.page("/nowhere", 404)
    assert "less than or equal to 100" in console.page("/", 400, k=101)
    assert "limit" in console.page("/", 400, user="u" * 600)
    assert "unknown name 'category'" in text(console.page("/", 400, category="coffee"))
    assert "must be a JSON object" in console.page("/", 400, filter="price < 20")
    assert "must be a number" in console.page("/", 400, **{"max.price": "cheap"})
    assert "Unknown attribute" in console.page(**{"is.colour": "red"})
    assert "unknown user" in console.page(user="nobody")
    body = console.page(user=shop.showcase.user, left="missing")
    assert "Unknown pipeline" in body and len(lists(body)) == 1


def test_a_forgotten_user_is_gone_at_once(console_on, tmp_path):
    console = console_on("first-user:A first-user:B other:A")
    assert lists(console.page(user="first-user"), "history") == [["B", "A"]]
    assert "first-user" in console.page()
    with Workspace(tmp_path) as workspace:
        workspace.store.forget("first-user")
    assert "first-user" not in console.page()
    assert lists(console.page(user="first-user"), "history") == []


def test_a_store_that_was_moved_away_is_refused_and_the_restored_one_is_shown(
    console_on, shortlist, tmp_path
):
    console = console_on("ann:A ann:B bob:A")
    assert shortlist("backup", tmp_path / "backup.tar", "--dir", tmp_path)[0] == 0
    with Workspace(tmp_path) as workspace:
        fill(workspace.store, "bob:B")
    assert lists(console.page(user="bob"), "history") == [["B", "A"]]

    (tmp_path / "aside").mkdir()
    for path in tmp_path.glob("store.db*"):
        path.rename(tmp_path / "aside" / path.name)
    assert "store.db" in console.page("/", 503, user="bob")
    assert shortlist("restore", tmp_path / "backup.tar", "--dir", tmp_path)[0] == 0
    body = console.page(user="bob")
    assert lists(body, "history") == [["A"]] and lists(body)[0] == ["B"]


def test_a_search_shows_what_a_shopper_would_get(console, shop_client, titles):
    slate = shop_client.rank("shopper-1", text="stove camp")
    body = console.page(user="shopper-1", text="stove camp")
    assert slate and lists(body)[0] == [titles[id] for id in slate.ids]
    assert f"{slate.matches} items for “stove camp”" in body
    assert "Number 1 for user" in console.page(html.unescape(re.search(r'href="(/why[^"]*)"', body)[1]))


def test_a_whole_page_shows_what_a_server_gives(console, shop_client, titles):
    slates = shop_client.page("shopper-1", [{"pipeline": "home", "k": 5}, {"by": "category", "k": 5}])
    body = console.page("/page", user="shopper-1", rows=["home", "by:category"])
    assert lists(body, "tiles") == [[titles[id] for id in slate.ids] for slate in slates]
    assert f"{slates[-1].value} by category" in text(body)
    assert "Bought together" in console.page("/page", history=slates[0].ids[0]).partition("<aside>")[0]


def test_the_data_page_reports_strays_and_unknown_types(console_on):
    events = [(f"u{n}", f"i{n % 9}", "zap", n % 5 + 1, None, 1e9 + 60 * n) for n in range(300)]
    shown = text(console_on([*events, ("u1", "i2", "Order Completed", 100, None, 1e9)]).page("/data"))
    assert "Set aside 1 rating above the scale" in shown
    assert "zap view unknown type" in shown and "order completed purchase" in shown


def test_a_snapshot_that_is_cut_short_is_warned_of_and_the_one_before_answers(console_on, tmp_path):
    console = console_on("ann:A ann:B bob:A")
    with Workspace(tmp_path) as workspace:
        older, newer = workspace.snapshots.active(), train(workspace, only=["item_knn"]).manifest.id
    assert "damaged" not in console.page(user="bob")
    for path in (tmp_path / "snapshots" / newer).rglob("*.npy"):
        path.write_bytes(b"")
    warning = f"The active snapshot is damaged, or is not of this store; {older} serves instead"
    assert warning in (body := console.page(user="bob")) and lists(body)[0] == ["B"]
    assert warning in (shown := text(console.page("/snapshots")))
    assert f"{newer} active, but cannot serve" in shown


def test_a_change_to_the_config_shows_at_once_and_a_bad_one_is_named(console_on, tmp_path):
    console = console_on("ann:A ann:B bob:A")
    (tmp_path / "shortlist.toml").write_text("[pipelines.again]\nallow_repeats = true")
    assert sorted(lists(console.page(user="bob", left="again"))[0]) == ["A", "B"]
    (tmp_path / "shortlist.toml").write_text("[pipelines.again")
    body = console.page(user="bob", left="again")
    assert "not valid TOML" in body and len(lists(body)[0]) == 2
