"""The verdicts of the scenario of costly inputs, and its cases on the engine alone."""

from dataclasses import replace

import pytest

from bench.scenarios.overload.cases import cases
from bench.scenarios.overload.measure import Run
from bench.scenarios.overload.report import report
from tests.bench.test_scenarios import FULL
from tests.support.world import World

FINE = Run("x", 1.0, 0, 40, longest_wait=4.9, longest_between_renewals=2.0, lease_changes=0)


@pytest.mark.parametrize(
    ("change", "failures"), [({}, 0), ({"longest_wait": 5.1}, 1), ({"lease_changes": 1}, 1)]
)
def test_a_long_wait_or_a_lost_lease_fails(change, failures):
    assert len(report(FULL, [FINE, replace(FINE, **change)], []).failures) == failures


@pytest.mark.parametrize("build", cases(0.01))
def test_each_case_starts_or_is_told_why_not(build):
    case = build()
    world = World(*case.cluster, *case.arrivals, **case.scheduler)
    outcome = world.settle()
    for name in case.pods:
        assert case.told in outcome[name] if case.told else name in world.bound()
