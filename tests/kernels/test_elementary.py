import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist_engine.api import exp2, log


@given(st.floats(2.0**-100, 2.0**100, width=32))
def test_log_is_the_natural_logarithm(value):
    assert log(value) == pytest.approx(math.log(value), rel=1e-6, abs=1e-7)


@given(st.floats(-99, 127, width=32))
def test_exp2_is_the_power_of_two(power):
    assert exp2(power) == pytest.approx(2.0**power, rel=1e-6, abs=0)


def test_a_power_that_is_far_below_any_count_is_zero():
    assert exp2(-1e18) == exp2(-100.0) == 0
