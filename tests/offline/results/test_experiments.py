from collections import Counter
from datetime import date

import pytest

from shortlist_engine.config import Config, parse
from shortlist_engine.errors import InvalidInput
from shortlist_engine.offline.results.report import judge
from shortlist_engine.pipeline.request import Request
from shortlist_engine.serving.experiments import Experiments
from shortlist_engine.store.slates import VariantKey

VARIANTS = {"a": "default", "b": "fast", "c": "fallback"}
USERS = [str(number) for number in range(6000)]


def experiments(**sections):
    sections = {name: {"variants": VARIANTS} | each for name, each in sections.items()}
    return Experiments(parse(Config, {"experiments": sections}, "test").experiments)


def variants(running):
    return [running.route(Request(user)).variant for user in USERS]


def test_users_are_split_by_the_shares_and_afresh_for_each_experiment():
    one, other = (variants(experiments(**{name: {"shares": {"c": 0.1}}})) for name in ("one", "other"))
    sizes = Counter(one)
    assert [sizes[name] / len(USERS) for name in "abc"] == pytest.approx([0.45, 0.45, 0.1], abs=0.02)
    same = sum(first == second for first, second in zip(one, other, strict=True))
    assert same / len(USERS) == pytest.approx(2 * 0.45**2 + 0.1**2, abs=0.02)


def test_an_experiment_runs_only_between_its_dates():
    past, future = {"end": date(2020, 1, 1)}, {"start": date(2999, 1, 1)}
    assert set(variants(experiments(past=past, future=future))) == {""}
    assert set(variants(experiments(past=past, now={"start": date(2020, 1, 1)}))) == set(VARIANTS)


def test_only_a_change_that_moves_users_starts_the_counts_again():
    changes = ({}, {"end": date(2999, 1, 1), "metric": "revenue"}, {"shares": {"c": 0.1}})
    [plain], [extended], [reshared] = (experiments(trial=change) for change in changes)
    assert plain.key == extended.key != reshared.key


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"x": {"variants": {"a": "default"}}}, "at least 2"),
        ({"x": {"shares": {"d": 0.5}}}, "'d', which is not one of"),
        ({"x": {"shares": {"a": 50}}}, "fractions of 1"),
        ({"x": {"start": date(2030, 1, 2), "end": date(2030, 1, 1)}}, "after start"),
        ({"x": {"variant": {}}}, "valid: pipeline, variants"),
        ({"x": {}, "y": {"start": date(2030, 1, 1)}}, "at the same time"),
    ],
)
def test_a_wrong_experiment_is_refused_with_the_cause(sections, message):
    with pytest.raises(InvalidInput, match=message):
        experiments(**sections)


@pytest.mark.parametrize(
    ("groups", "winner", "words"),
    [
        ([(9000, 900), (9000, 1200), (9000, 1400)], "c", "c is 55.6% better than a"),
        ([(9000, 900), (9000, 600), (9000, 500)], "a", "b is 33.3% worse than a"),
        ([(9000, 900), (9000, 920), (9000, 500)], None, "No winner yet"),
        ([(9000, 900), (7000, 1400), (9000, 900)], None, "skewed"),
        ([(20, 0), (20, 20), (20, 0)], None, "Too few users"),
        ([(500, 0), (500, 90), (500, 0)], "b", "b is better than a"),
    ],
)
def test_the_verdict_names_a_winner_only_when_it_is_shown(groups, winner, words):
    [trial] = experiments(trial={})
    totals = {
        VariantKey(trial.key, name, measure): amount
        for name, (users, buyers) in zip(VARIANTS, groups, strict=True)
        for measure, amount in (("users", users), ("conversion", buyers), ("conversion squared", buyers))
    }
    result = judge(trial, totals)
    assert result.winner == winner and words in result.verdict
