import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import root_mean_squared_error

from shortlist_engine.offline.accuracy import accuracy
from shortlist_engine.offline.evaluation import metrics

items = st.integers(0, 30)
users = st.tuples(st.lists(items, unique=True, min_size=1), st.lists(items, min_size=1))


@given(st.lists(users, min_size=1, max_size=5), st.integers(1, 12))
def test_ranking_metrics_match_trec_eval(cases, k):
    ours = accuracy(*([np.array(case[side]) for case in cases] for side in (0, 1)), k)

    names = {
        "recall": f"recall_{k}",
        "precision": f"P_{k}",
        "hit_rate": f"success_{k}",
        "ndcg": f"ndcg_cut_{k}",
        "map": f"map_cut_{k}",
        "mrr": "recip_rank",
    }
    truths = {str(u): {str(item): 1 for item in truth} for u, (_, truth) in enumerate(cases)}
    runs = {
        str(u): {str(i): -float(r) for r, i in enumerate(slate[:k])} for u, (slate, _) in enumerate(cases)
    }
    theirs = pytrec_eval.RelevanceEvaluator(truths, set(names.values())).evaluate(runs)
    for name, their_name in names.items():
        assert ours[name] == pytest.approx([theirs[user][their_name] for user in runs]), name


def test_a_right_answer_that_is_given_twice_counts_once():
    a, b, c = range(3)
    assert accuracy([np.array([a, c])], [np.array([a, a, b])], 2)["recall"] == [0.5]


def test_an_empty_slate_scores_zero():
    assert not any(accuracy([np.array([], int)], [np.array([1])], 5).values())


def test_the_interval_is_students():
    values = np.array([0.1, 0.5, 0.2, 0.9])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert metrics.mean(values).margin == pytest.approx((high - low) / 2)
    assert metrics.mean(values[:1]).margin is None


def test_rmse_matches_scikit_learn_and_its_interval_a_bootstrap_over_users():
    rng = np.random.default_rng(0)
    errors = [rng.normal(rng.normal(), 0.5, rng.integers(1, 30)) for _ in range(400)]
    flat, ours = np.concatenate(errors), metrics.rmse(errors)
    assert ours.value == pytest.approx(root_mean_squared_error(flat, np.zeros_like(flat)))

    resampled = [metrics.rmse([errors[u] for u in rng.integers(400, size=400)]).value for _ in range(200)]
    assert ours.margin == pytest.approx(1.96 * np.std(resampled), rel=0.2)


def test_coverage_and_novelty_follow_their_definitions():
    slates = [np.array([0, 1]), np.array([1, 2])]
    assert metrics.coverage(slates, 4).value == 0.75
    # Of 8 users, 8, 2 and none like these: 0, 2 and 3 bits.
    assert metrics.novelty(slates, np.array([8, 2, 0, 0]), 8).value == (1 + 2.5) / 2


def test_asking_each_user_the_same_thing_again_does_not_narrow_the_interval():
    values = np.random.default_rng(0).random(30)
    repeated = metrics.mean_by_user(np.repeat(values, 4), np.repeat(np.arange(30, dtype=np.int32), 4))
    assert repeated.model_dump() == pytest.approx(metrics.mean(values).model_dump())
