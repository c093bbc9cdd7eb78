import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.experiments import simulate
from shortlist_engine.offline.results.inference import Sample, compare, skewed


def sample(values):
    return Sample(len(values), float(np.sum(values)), float(np.sum(np.square(values))))


@pytest.mark.parametrize(
    ("priced", "difference", "standard_error", "lift", "single_look"),
    [
        (False, 0.01, 0.004442933144986826, 0.1, (0.0131, 0.1943)),
        (True, 0.5445416666666665, 0.267543853280606, 0.10404757734503134, (0.0045, 0.2134)),
    ],
)
def test_estimates_and_standard_errors_match_tea_tasting(
    priced, difference, standard_error, lift, single_look
):
    """The figures are what `tea_tasting.Mean` of version 1.14.0 gives for these values."""
    user = np.arange(20_000)
    treated = user % 5 < 2
    values = (user * 7919 % 1000 < 100 + 10 * treated) * (5.0 + user * 31 % 97 if priced else 1.0)
    found = compare(sample(values[~treated]), sample(values[treated]))
    assert found[:3] == pytest.approx((difference, standard_error, lift))
    assert found.interval[0] < single_look[0] < single_look[1] < found.interval[1]


@pytest.mark.parametrize(
    "design",
    [
        {"shares": (0.5, 0.5)},
        {"shares": (0.95, 0.05), "rate": 0.01},
        {"shares": (0.25,) * 4, "metric": "revenue"},
    ],
)
def test_equal_variants_looked_at_daily_seldom_have_a_winner(design):
    runs = [simulate(seed, users_a_day=200, **design) for seed in range(200)]
    assert sum(run.winner is not None for run in runs) <= 10
    assert not any(run.skewed for run in runs)


@pytest.mark.parametrize(("lift", "winner"), [(0.3, "v1"), (-0.3, "v0")])
def test_a_true_difference_is_found(lift, winner):
    assert {simulate(seed, users_a_day=3000, lift=lift).winner for seed in range(5)} == {winner}


@given(*[st.integers(100, 5000), st.floats(0, 1)] * 2)
def test_the_interval_leaves_out_zero_just_when_a_difference_is_shown(users, rate, others, other_rate):
    hits, other_hits = round(users * rate), round(others * other_rate)
    found = compare(Sample(users, hits, hits), Sample(others, other_hits, other_hits))
    if found.interval:
        low, high = found.interval
        assert low - 1e-9 <= found.lift <= high + 1e-9
        assert found.sign == (low > 1e-9) - (high < -1e-9)


def test_a_split_that_lost_a_tenth_of_one_group_is_skewed():
    assert skewed([10_000, 9_000], [0.5, 0.5]) and skewed([500, 0], [0.5, 0.5])
    assert not skewed([10_000, 9_800], [0.5, 0.5]) and not skewed([9_000, 1_020], [0.9, 0.1])
    assert not skewed([0, 0], [0.5, 0.5])
