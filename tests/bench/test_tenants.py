"""The inputs, check and verdicts of the tenants scenario."""

import pytest

from bench.scenarios.tenants import Run, measure, report
from bench.scenarios.tenants.inputs import CASES
from tests.bench.test_scenarios import FULL

QUEUES, QUOTAS, APART = CASES
RIGHT = {f"tenant-{tenant}/pod-{n}": f"node-{tenant}" for tenant in range(2) for n in range(4)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_small_cluster_has_the_right_outcome(case):
    assert measure(case, 6).violations == []


@pytest.mark.parametrize(
    ("case", "change", "evicted", "complaints"),
    [
        (APART, {}, 0, []),
        (QUEUES, {}, 1, ["1 pods were evicted, not 0"]),
        (QUEUES, {"tenant-0/pod-4": "node-2"}, 0, ["tenant-0 has 5 pods placed, not 4"]),
        (
            APART,
            {"tenant-0/pod-0": "node-1"},
            0,
            ["node-1 is overfilled", "2 tenants share node-1"],
        ),
    ],
)
def test_the_check_of_an_outcome(case, change, evicted, complaints):
    assert case.violations(2, RIGHT | change, evicted) == complaints


@pytest.mark.parametrize(("seconds", "failures"), [(6.0, 0), (6.1, 1)])
def test_the_verdict(seconds, failures):
    runs = [Run(QUOTAS.name, 125, 1.0, []), Run(QUOTAS.name, 500, seconds, [])]
    assert len(report(FULL, runs).failures) == failures
