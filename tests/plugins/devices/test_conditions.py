import pytest

from moorage.api.meta import format_time
from tests.support.builders import node, pod
from tests.support.devices import (
    allocated,
    claim,
    claimant,
    device_class,
    driver_report,
    resource_slice,
    slow_device,
)
from tests.support.world import EPOCH, World


@pytest.mark.parametrize(
    ("reported", "age", "usable"),
    [
        ({}, 599, True),
        ({}, 600, False),
        ({}, None, True),
        ({"Attached": "False", "Broken": "Unknown"}, 0, True),
        ({"Attached": "False"}, 600, False),
        ({"Attached": "True"}, 9999, True),
        ({"Attached": "True", "Broken": "True"}, 0, False),
    ],
)
def test_an_allocation_that_failed_or_timed_out_is_of_no_use(reported, age, usable):
    taken = allocated(claim("c"), "a", "gpu")
    allocation = taken["status"]["allocation"]
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    allocation["devices"]["results"][0] |= conditions
    if age is not None:
        allocation["allocationTimestamp"] = format_time(EPOCH - age)
    taken["status"] |= driver_report("a", "gpu", **reported)["status"]
    devices = resource_slice("a", [slow_device("gpu")])
    world = World(node("a"), device_class(), devices, taken, version="1.36")
    assert world.feasible(claimant("p", "c")) == ({"a"} if usable else set())


@pytest.mark.parametrize(
    ("policy", "plugins"),
    [("Never", None), ("PreemptLowerPriority", {"DefaultPreemption": {"enabled": False}})],
)
def test_a_new_leader_ends_a_nomination_that_no_eviction_backs(policy, plugins):
    stranded = pod("p", "3", preemptionPolicy=policy) | {"status": {"nominatedNodeName": "a"}}
    others = (node("a"), pod("bound", "2", nodeName="a"), pod("small", "2"))
    world = World(stranded, *others, plugins=plugins, version="1.35")
    first, *_ = world.decisions()
    assert (first.pod.key, first.nominated) == ("default/p", "")
    assert world.bound()["small"] == "a"
