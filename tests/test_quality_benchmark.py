import math

import polars as pl
import pytest

from benchmarks.jobs import protocols, scoring
from benchmarks.quality_scorer import score


def frame(rows, *columns):
    return pl.DataFrame(rows, list(columns), orient="row")


def test_the_scorer_counts_every_test_user_and_only_the_first_k():
    test = frame([("u", "A"), ("u", "A"), ("u", "B"), ("u", "C"), ("unserved", "A")], "user", "item")
    slates = frame([("u", "X", 1), ("u", "A", 2), ("u", "B", 3), ("other", "A", 1)], "user", "item", "rank")
    found, second = score(slates, test, 2), 1 / math.log2(3)
    assert found["hit_rate"] == 0.5
    assert found["recall"] == pytest.approx(1 / 3 / 2, abs=1e-5)
    assert found["ndcg"] == pytest.approx(second / (1 + second) / 2, abs=1e-5)


def test_the_scorer_refuses_an_item_given_twice():
    with pytest.raises(ValueError, match="twice"):
        score(
            frame([("u", "A", 1), ("u", "A", 2)], "user", "item", "rank"),
            frame([("u", "A")], "user", "item"),
            2,
        )


def test_the_jobs_scorer_counts_every_case_and_only_the_first_k():
    cases = [protocols.Case({"A", "B", "C"}), protocols.Case({"A"})]
    second = 1 / math.log2(3)
    expected = {"hit_rate": 0.5, "recall": 1 / 6, "mrr": 0.25, "ndcg": second / (1 + second) / 2}
    assert scoring.score([["X", "A", "B"], []], cases, 2) == pytest.approx(expected, abs=1e-4)


def test_the_feeds_validation_lies_in_its_training_part_and_asks_before_it_tells(real_data, monkeypatch):
    monkeypatch.setattr(protocols, "DATA", real_data)
    test, validation = protocols.feed(validation=False), protocols.feed(validation=True)
    assert (
        max(event["time"] for case in validation.cases for event in case.before) <= test.train["time"].max()
    )
    told = set(test.train.select("user", "item").rows())
    for case in test.cases:
        told.update((event["user"], event["item"]) for event in case.before)
        assert (case.user, *case.truth) not in told
