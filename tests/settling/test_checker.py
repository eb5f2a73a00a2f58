"""The checker finds what it should, and lets pass what a limit or a waiting job explains."""

import pytest

from tests.settling.checker import Checker
from tests.support.builders import (
    HOST,
    ZONE,
    apart,
    gang,
    native_group,
    node,
    pod,
    quota,
    spread,
    taint,
    term,
)
from tests.support.volcano import job, queue

APP = {"app": "web"}
SMALL = job("small", 1, cpu="2", queue="q")
# It would fit on an empty node, and not beside the resident.
LARGE = job("large", 1, cpu="8", queue="q", minResources={"cpu": 8})
RESIDENT = pod("resident", "4", nodeName="n")
OWN = node("own", taints=[taint("pool")])
TOLERANT = job("small", 1, cpu="2", queue="q", pods={"tolerations": [{"key": "pool"}]})


def idle(*manifests, holds_room=False):
    """Beside a node of 8 CPUs, and a queue that a later one of its name replaces."""
    checker = Checker([node("n", "8", zone="a"), queue("q"), *manifests])
    return [line.split()[0].partition("/")[2] for line in checker.idle_room(holds_room=holds_room)]


def native(size, min_count):
    group = {"schedulingGroup": {"podGroupName": "g"}}
    return [native_group("g", min_count), *(pod(f"g-{n}", "3", **group) for n in range(size))]


def web(size, **rules):
    return gang("g", size, "1", labels=APP, **rules)


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        ([pod("p", "8")], ["p"]),
        ([pod("p", "5"), RESIDENT], []),
        ([pod("p", "5"), RESIDENT | {"status": {"phase": "Succeeded"}}], ["p"]),
        ([pod("p", "9"), node("m", "9", unschedulable=True)], []),
        ([pod("p", "9"), node("m", "9", taints=[taint("pool")])], []),
        ([pod("p", "1", nodeSelector={ZONE: "b"})], []),
        (gang("g", 2, "3"), ["g"]),
        (gang("g", 3, "3"), []),
        (gang("g", 1, "3", min_member=2), []),
        (native(3, 2), ["g"]),
        (native(3, 3), []),
        (native(3, 0), ["g"]),
        (web(2, affinity=apart(term(HOST, APP))), []),
        ([*web(2, affinity=apart(term(HOST, APP))), node("m")], ["g"]),
        ([*web(3, topologySpreadConstraints=[spread(ZONE, APP)]), node("m", "1", zone="b")], ["g"]),
        ([*web(4, topologySpreadConstraints=[spread(ZONE, APP)]), node("m", "1", zone="b")], []),
    ],
)
def test_what_fits(manifests, expected):
    assert idle(*manifests) == expected


@pytest.mark.parametrize(
    ("limits", "is_idle"),
    [
        ([queue("q", capability={"cpu": 2})], True),
        ([queue("q", capability={"cpu": 1})], False),
        ([queue("q", state="Closed")], False),
        ([queue("r", 100, deserved={"cpu": 8})], True),
        ([queue("r", guarantee={"cpu": 6})], True),
        ([queue("r", guarantee={"cpu": 7})], False),
        ([queue("q", guarantee={"cpu": 7})], True),
        ([queue("r", guarantee={"cpu": 4000})], True),
        ([quota("default", {"cpu": 1})], False),
        ([quota("default", {"cpu": 1}), quota("lender", {"cpu": 1})], True),
        ([quota("default", {"cpu": 1}, {"cpu": 1}), quota("lender", {"cpu": 1})], False),
    ],
)
def test_limits_explain_a_wait_and_shares_do_not(limits, is_idle):
    assert idle(*SMALL, *limits) == (["small"] if is_idle else [])


@pytest.mark.parametrize(
    ("manifests", "holds_room", "expected"),
    [
        ([*SMALL, *LARGE, RESIDENT], False, []),
        ([*SMALL, *LARGE], False, ["small", "large"]),
        ([*SMALL, *job("huge", 1, cpu="9", queue="q", minResources={"cpu": 9})], True, ["small"]),
        ([*TOLERANT, OWN, *LARGE, RESIDENT], True, ["small"]),
        ([*SMALL, *gang("g", 2, "4"), RESIDENT], True, []),
        ([*SMALL, *gang("g", 2, "4"), RESIDENT], False, ["small"]),
        ([*SMALL, *gang("g", 2, "4", priority=-1), RESIDENT], True, ["small"]),
    ],
)
def test_only_a_job_that_can_come_true_keeps_room(manifests, holds_room, expected):
    assert idle(*manifests, holds_room=holds_room) == expected


@pytest.mark.parametrize(
    ("limits", "passed"),
    [
        ([node("n", "4"), queue("q", capability={"cpu": 4})], None),
        ([node("n", "3"), queue("q")], "the size of n"),
        ([node("n"), queue("q", capability={"cpu": 3})], "the capability of Queue q"),
        ([node("n"), queue("q"), quota("default", {"cpu": 1}, {"cpu": 4})], None),
        (
            [node("n"), queue("q"), quota("default", {"cpu": 1}, {"cpu": 3})],
            "the max of the ElasticQuota of default",
        ),
    ],
)
def test_a_binding_past_a_limit(limits, passed):
    manifests = job("j", 2, cpu="2", queue="q", pods={"nodeName": "n"})
    assert Checker([*limits, *manifests]).overrun(manifests[-1]) == passed
