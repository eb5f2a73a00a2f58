from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.engine.cache.tally import Tally


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(-2, 2))))
def test_a_tally_agrees_with_a_counter_and_keeps_no_zeros(updates):
    tally, expected = Tally(), Counter()
    for row, amount in updates:
        tally.add(row, amount)
        expected[row] += amount
    assert dict(zip(tally.rows, tally.counts, strict=True)) == {
        r: n for r, n in expected.items() if n
    }
