"""A quota's borrower that another profile places does not take back what was reclaimed from it."""

import pytest

from tests.settling.checks import check
from tests.settling.cluster import Cluster
from tests.settling.manifests import VOLCANO
from tests.settling.scenarios import Scenario, Workload
from tests.support.builders import node, quota
from tests.support.volcano import priority_class, queue

WITHOUT_QUOTAS = {"schedulerName": "other", "plugins": {"CapacityScheduling": {"enabled": False}}}


def service(team, arrival, **fields):
    """One pod of 4 CPUs, which is made again whenever it goes."""
    pod = {"cpus": [4], "gpus": 0, "durations": [None], "priority": 0, "grace": 30}
    return Workload(
        team, team, arrival, min_member=0, waits_for_the_end=False, budget=None, **pod, **fields
    )


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"volcano": {}}, {"scheduler_name": "volcano", "api": VOLCANO, "queue": "q"}),
        ({"profiles": [{}, WITHOUT_QUOTAS]}, {"scheduler_name": "other"}),
    ],
    ids=["queues", "no CapacityScheduling"],
)
def test_a_quota_gets_its_min_for_one_eviction_at_most(settings, fields):
    limits = [quota("a", {"cpu": 2}), quota("b", {"cpu": 4}), queue("q"), priority_class("p0", 0)]
    borrower, owner = service("a", 0, **fields), service("b", 10)
    scenario = Scenario("", [node("n", "32")], limits, [borrower, owner], [], settings, "1.34")
    check(cluster := Cluster(scenario, 0))
    assert len(cluster.evictions) <= 1
    assert [life.is_running for life in cluster.members(owner)] == [True]
