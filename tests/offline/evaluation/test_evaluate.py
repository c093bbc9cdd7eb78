import json

import numpy as np
import polars as pl
import pytest

from shortlist_engine.api import DenseScores, Generator
from shortlist_engine.cli import main
from shortlist_engine.data.records import Event
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.files import read_events
from shortlist_engine.offline.accuracy import accuracy
from shortlist_engine.offline.evaluation import trials
from shortlist_engine.offline.evaluation.evaluate import evaluate
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.evaluation.questions import Questions
from shortlist_engine.offline.evaluation.report import Evaluation
from shortlist_engine.offline.training.train import train
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.snapshots import Defaults
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace


class Constant(Generator):
    """Scores every item alike, and predicts a 3."""

    name = "constant"

    @classmethod
    def fit(cls, data, config, run):
        return {"scores": np.ones(data.n_items, np.float32)}

    def score(self, query, params):
        return DenseScores(self.state["scores"])

    def predict_ratings(self, query, items):
        return np.full(len(items), 3, np.float32)


class Unseen(Constant):
    """Favours the items that it was not trained on."""

    name = "unseen"

    @classmethod
    def fit(cls, data, config, run):
        return {"scores": (data.catalogue.popularity == 0).astype(np.float32)}


class Broken(Constant):
    name = "broken"

    def score(self, query, params):
        raise RuntimeError


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


def scored(workspace, test=None, only=("constant",), **options):
    events = None if test is None else read_events(pl.DataFrame(test))[0]
    options = EvaluationOptions(only=list(only), **options)
    return evaluate(workspace, options, events, PluginRegistry([Constant, Unseen, Broken]))


def trial_of(workspace, events, **options):
    fill(workspace.store, events)
    return trials.from_store(workspace.store.read(), workspace.config, EvaluationOptions(**options))


def pairs(data):
    return set(
        zip(data.user_ids.take(data.events.users), data.catalogue.ids.take(data.events.items), strict=True)
    )


def asked(trial, repeats):
    """Each question's history and right answers, for items whose ids are letters."""
    questions, data = Questions(trial, 0, repeats), trial.replay.earlier
    model = Model.of(data, {}, Defaults(candidates={}, fast=""))
    histories = questions.each(model, Plan({}, {}), lambda case: case.query.items)
    both = zip(histories, questions.truths, strict=True)
    return sorted(tuple("".join(data.catalogue.ids.take(items)) for items in pair) for pair in both)


def test_a_user_with_no_test_items_is_reported_and_not_averaged(workspace):
    fill(workspace.store, "u1:A u1:B u2:A")
    result = scored(workspace, {"user": ["u2", "stranger"], "item": ["B", "A"]})
    assert result["default"]["ndcg"].value == 1
    assert result.users == 1
    assert result.skipped == {
        "they liked no new item in the held-out events": 1,
        "they liked nothing in the training events": 1,
    }


def test_a_test_item_that_the_store_never_saw_is_a_miss(workspace):
    fill(workspace.store, "u1:A u1:B u2:A")
    result = scored(workspace, {"user": ["u2"] * 3, "item": ["B", "B", "new"]})
    assert result["default"]["recall"].value == 0.5


def test_a_constant_scorer_does_no_better_than_chance(workspace):
    rng = np.random.default_rng(0)
    fill(
        workspace.store, [(f"u{u}", f"i{i}") for u in range(1000) for i in rng.choice(100, 2, replace=False)]
    )
    assert scored(workspace, split="last")["constant"]["hit_rate"].value == pytest.approx(0.1, abs=0.03)


def test_a_model_gains_nothing_from_knowing_that_a_held_out_item_exists(workspace):
    fill(workspace.store, "u1:A u1:future u2:B u2:future")
    assert scored(workspace, only=["unseen"], split="last")["unseen"]["recall"].value == 0


@pytest.mark.parametrize("split", ["last", "random"])
def test_no_pair_is_on_both_sides(workspace, split):
    share = 0.5 if split == "random" else None
    halves = trial_of(workspace, "u:A u:B u:A u:A", split=split, share=share)
    assert len(pairs(halves.replay.earlier)) == len(pairs(halves.later)) == 1
    assert pairs(halves.replay.earlier) != pairs(halves.later)


def test_a_split_by_time_scores_only_new_items(workspace):
    events = [{"user": "u", "item": item, "time": 1e9 + day} for day, item in enumerate("AACAB")]
    halves = trial_of(workspace, events, split="time", share=0.4)
    assert pairs(halves.later) == {("u", "A"), ("u", "B")}
    assert asked(halves, repeats=False) == [("AC", "B")]
    assert asked(halves, repeats=True) == [("AC", "AB")]


@pytest.mark.parametrize("items", ["AB", "BA"])
def test_of_two_events_at_one_instant_the_second_is_last(workspace, items):
    events = [{"user": "u", "item": item, "time": 1e9} for item in items]
    assert pairs(trial_of(workspace, events, split="last").later) == {("u", items[1])}


@pytest.mark.parametrize(("config", "ordered"), [("", False), ("events.ordered = true", True)])
def test_a_random_split_ignores_order_unless_the_config_insists(tmp_path, config, ordered):
    (tmp_path / "shortlist.toml").write_text(config)
    with Workspace(tmp_path) as workspace:
        events = [{"user": "u", "item": item, "time": 1e9 + day} for day, item in enumerate("ABCDE")]
        trial = trial_of(workspace, events, split="random")
    assert trial.replay.earlier.ordered == trial.config.events.ordered == ordered


DAY = 86_400
EARLIER = [Event(f"other{n}", "Z", time=1e9 - n * DAY) for n in range(40)]  # so that the cut is at day 2


def test_a_replay_asks_before_each_step_with_all_that_came_before(workspace):
    days = {"A": 0, "B": 2, "C": 2, "D": 3}
    late = [Event(f"late{n}", "Z", time=1e9 + 1.5 * DAY) for n in range(4)]
    events = [Event("u", item, time=1e9 + day * DAY) for item, day in days.items()]
    assert asked(trial_of(workspace, EARLIER + late + events), False) == [("A", "BC"), ("ABC", "D")]


def test_the_next_basket_is_the_first_orders_purchases_asked_before_the_visit(workspace):
    done = [
        ("A", "purchase", -9),
        ("B", "view", 2),
        ("C", "view", 2),
        ("B", "purchase", 2),
        ("A", "purchase", 2),
    ]
    done += [("D", "purchase", 3), ("E", "view", 3), ("F", "view", 3)]
    events = [Event("u", item, type, time=1e9 + day * DAY + n) for n, (item, type, day) in enumerate(done)]
    bought = [event._replace(type="purchase") for event in EARLIER]
    trial = trial_of(workspace, bought + events, split="next-basket")
    assert (asked(trial, True), asked(trial, False)) == ([("A", "AB")], [("A", "B")])


def test_with_no_times_the_next_basket_is_each_users_last_group(workspace):
    lines = [("u", "A", "1"), ("u", "B", "2"), ("u", "A", "3"), ("u", "C", "3"), ("once", "A", "4")]
    events = [Event(user, item, group=group) for user, item, group in lines]
    assert asked(trial_of(workspace, events, split="next-basket"), True) == [("AB", "AC")]


def test_the_next_click_is_asked_as_a_guest_with_the_session_alone(workspace):
    done = [("A", 0), *((item, 2) for item in "BCB"), *((item, 3) for item in "DEFG")]
    events = [Event("u", item, time=1e9 + day * DAY + n) for n, (item, day) in enumerate(done)]
    expected = [("B", "C"), ("BC", "B"), ("D", "E"), ("DE", "F"), ("DEF", "G")]
    assert asked(trial_of(workspace, EARLIER + events, split="next-click"), True) == expected


def test_live_updates_let_the_replay_find_todays_story(workspace):
    readers = [(day, user) for day in range(20) for user in range(40)]
    events = [Event(f"u{user}", f"story{day}", time=1e9 + day * DAY + 60 * user) for day, user in readers]
    fill(workspace.store, events)
    live, frozen = (scored(workspace, only=["trending"], k=1, split=split) for split in (None, "time"))
    assert live["trending"]["hit_rate"].value > 0.9 < live["most taken lately"]["hit_rate"].value
    assert frozen["trending"]["hit_rate"].value == frozen["most taken lately"]["hit_rate"].value == 0


def test_the_baselines_find_what_a_customer_always_buys(workspace):
    orders = [(week, user, item) for week in range(10) for user in range(30) for item in (user, 100 + week)]
    fill(workspace.store, [Event(f"u{u}", f"i{i}", time=1e9 + week * 7 * DAY) for week, u, i in orders])
    result = scored(workspace, k=1, split="next-basket")
    assert result["own most frequent"]["precision"].value == 1
    assert result["popularity"]["precision"].value == 0


def test_rmse_counts_low_ratings_too(workspace):
    ratings = [("u1", "A", 5), ("u1", "B", 1), ("u2", "B", 5), ("u2", "A", 4)]
    fill(workspace.store, [(user, item, None, rating) for user, item, rating in ratings])
    assert scored(workspace, split="last")["constant"]["rmse"].value == pytest.approx(np.sqrt((4 + 1) / 2))


def test_a_generator_that_fails_is_named(workspace):
    fill(workspace.store, "u1:A u1:B u2:B u2:A")
    assert "broken failed" in str(scored(workspace, only=["constant", "broken"], split="last"))


def test_what_cannot_be_evaluated_is_refused_with_the_mend(workspace):
    with pytest.raises(NotReady, match="shortlist import events"):
        scored(workspace)
    fill(workspace.store, "u1:A u2:B")
    with pytest.raises(InvalidInput, match="no event has a time"):
        scored(workspace, split="time")
    with pytest.raises(InvalidInput, match="no baskets"):
        scored(workspace, split="next-basket")
    with pytest.raises(InvalidInput, match="nobody can be scored"):
        scored(workspace)
    with pytest.raises(InvalidInput, match="not both"):
        scored(workspace, {"user": ["u1"], "item": ["B"]}, split="last")


def test_it_scores_the_slates_that_a_server_gives(shop, tmp_path, serve):
    (tmp_path / "shortlist.toml").write_text("[pipelines.default]\nfilter = { price = { lt = 60 } }")
    last = pl.col("item") == pl.col("item").sort_by("time").last().over("user")
    test, only = shop.events.filter(last).select("user", "item").unique(), ["item_knn", "popular", "logistic"]
    with Workspace(tmp_path) as workspace:
        type(shop)(**{**vars(shop), "events": shop.events.filter(~last)}).import_into(workspace.store)
        train(workspace, only=only)
        result = scored(workspace, test, only, users=0)

    client = serve(tmp_path)
    seen = dict(shop.events.filter(~last).group_by("user").agg("item").rows())
    slates = client.rank_many([{"user": user, "exclude": seen[user]} for user in test["user"]])
    served = accuracy([np.array(s.ids) for s in slates], [np.array([i]) for i in test["item"]], 10)
    assert served["ndcg"].sum() == pytest.approx(result["default"]["ndcg"].value * result.users)
    assert result["default"]["ndcg"].value > result["popularity"]["ndcg"].value


def test_the_command_compares_everything_and_leaves_the_snapshots_alone(shop_copy, capsys):
    before = sorted((shop_copy / "snapshots").iterdir())
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "evaluate",
                "--only",
                "item_knn,popular,logistic",
                "--users",
                "50",
                "--json",
                f"--dir={shop_copy}",
            ]
        )
    printed = json.loads(capsys.readouterr().out)

    names = [row["name"] for row in printed["rows"]]
    baselines = ["popularity", "most taken lately", "what followed"]
    assert names == ["default", "logistic", "no ranker", "item_knn", "popular", *baselines]
    assert printed["questions"] == 50
    assert Evaluation.last(shop_copy) == Evaluation(**printed)
    assert sorted((shop_copy / "snapshots").iterdir()) == before
