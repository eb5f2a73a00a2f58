import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.api.quantity import QuantityError, milli_value, nanos, scheduling_units, value


@pytest.mark.parametrize(
    ("quantity", "whole", "milli"),
    [
        ("100m", 1, 100),
        ("0.1m", 1, 1),
        ("-0.1m", -1, -1),
        ("1.", 1, 1000),
        ("+.5", 1, 500),
        (0.1, 1, 100),
        (1e-07, 1, 1),
        (3, 3, 3000),
        ("0.1Ki", 103, 102400),
        ("1.5Gi", 1536 * 2**20, 1536000 * 2**20),
        ("1E", 10**18, 10**21),
        ("1E3", 1000, 10**6),
        ("100E", 10**20, 10**23),
        ("16Ei", 2**63 - 1, (2**63 - 1) * 1000),
        ("1e2000000000", 10**30, 10**33),
        ("1e-2000000000", 1, 1),
        ("0e9999", 0, 0),
        pytest.param("-" + "9" * 5000, -(10**30), -(10**33), id="5000 nines"),
        pytest.param("0" * 200 + "2." + "0" * 200, 2, 2000, id="padded"),
    ],
)
def test_values_are_exact_and_round_away_from_zero(quantity, whole, milli):
    assert (value(quantity), milli_value(quantity)) == (whole, milli)


@pytest.mark.parametrize(
    "quantity",
    ["", ".", "1K", "1ki", "1 Gi", "1GB", "1e1.5", "1,5", "Gi", "٣", True, math.nan],
)
def test_anything_else_is_refused(quantity):
    with pytest.raises(QuantityError, match="is not a quantity"):
        nanos(quantity)


def test_only_cpu_is_counted_in_thousandths():
    assert scheduling_units("cpu", nanos("1.5")) == 1500
    assert scheduling_units("memory", nanos("1.5")) == 2


@settings(derandomize=True, deadline=None)
@given(
    st.from_regex(r"[0-9]{1,6}\.[0-9]{1,12}", fullmatch=True),
    st.sampled_from([("", 1), ("u", Fraction(1, 10**6)), ("G", 10**9), ("Mi", 2**20), ("e2", 100)]),
)
def test_parsing_agrees_with_fractions(number, unit):
    assert nanos(number + unit[0]) == math.ceil(Fraction(number) * unit[1] * 10**9)
