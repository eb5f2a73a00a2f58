"""The checker finds a wait that is too long or needless, and lets pass one that is explained."""

import pytest

from tests.settling.streams.checker import Checker
from tests.settling.streams.model import GRACE, Job, Node, Scenario

NOW = 1000  # a job from the start is overdue


def placed(**fields):
    return Job("placed", "a", (2,), nodes={0: "n"}, started=NOW, **fields)


def large(size=4):
    return Job("large", "a", (size,), has_pods=True)


def small(**fields):
    return Job("small", "a", (1,), arrival=NOW, has_pods=True, **fields)


def verdict(waiting, running, seconds):
    services = [job for job in running if job.owner]
    scenario = Scenario([Node("n", "p", "r")], "cpu", 100, starvation=500, services=services)
    checker = Checker(scenario)
    checker.look(NOW, waiting, running)
    try:
        checker.check(NOW + seconds)
    except AssertionError as error:
        return str(error).partition(":")[0]
    return None


@pytest.mark.parametrize(
    ("waiting", "running", "seconds", "expected"),
    [
        ([large()], [placed()], 900, None),
        ([large()], [placed()], 1000, "starved"),
        ([large()], [placed(limit=100)], 100 + GRACE, None),
        ([large()], [placed(limit=100)], 200, "late"),
        ([large()], [placed(owner="ReplicaSet")], 5000, None),
        ([small()], [placed()], 60, "idle room"),
        ([large(), small()], [placed(limit=200)], 60, None),
        ([large(), small(limit=300)], [placed(limit=200)], 60, None),
        ([large(), small(limit=100)], [placed(limit=200)], 60, "idle room"),
        ([large(), small(priority=1)], [placed()], 60, "idle room"),
        ([large(), small()], [placed(owner="ReplicaSet")], 60, "idle room"),
        ([large(5), small()], [placed()], 60, "idle room"),
    ],
)
def test_verdicts(waiting, running, seconds, expected):
    assert verdict(waiting, running, seconds) == expected
