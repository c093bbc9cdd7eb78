import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist_engine.api import NO_ROWS, top_k

SHAPES = {
    "spread": lambda random, n: random.normal(size=n),
    "ascending": lambda random, n: np.arange(n) - n / 2,
    "mostly zeros": lambda random, n: random.random(n) * (random.random(n) < 0.02),
    "ties": lambda random, n: random.integers(-1, 2, n),
    "not finite": lambda random, n: random.choice([np.nan, -np.inf, np.inf, -1e38, 1, 2], n),
}


@given(
    st.sampled_from(list(SHAPES)),
    st.sampled_from([0, 1, 33, 700, 5000]),
    st.sampled_from([0, 1, 10, 100, 400, 6000]),
    st.sampled_from([0.01, 0.7, 1]),
    st.sampled_from([-np.inf, 0.0]),
    st.integers(0, 99),
)
@settings(max_examples=400, derandomize=True, deadline=None)
def test_top_k_is_a_stable_sort_of_the_allowed_values_above_the_floor(shape, n, k, share, floor, seed):
    random = np.random.default_rng(seed)
    values, allowed = SHAPES[shape](random, n).astype(np.float32), random.random(n) < share
    order = np.argsort(-values, kind="stable")
    expected = order[allowed[order] & (values[order] > floor)][:k].tolist()
    shuffled = random.permutation(n).astype(np.int32)
    for items, given_values in ((NO_ROWS, values), (shuffled, values[shuffled])):
        best, scores = top_k(items, given_values, allowed, k, floor)
        assert best.tolist() == expected and scores.tolist() == values[expected].tolist()
