"""The engine's plans against the exact solver's. `make exact` judges many more."""

from tests.planner.totals import Totals


def test_gangs_that_fit_run_with_the_least_harm():
    totals = Totals()
    for seed in range(200):
        totals.add(seed)
    assert totals.passed, "\n".join(totals.report())
