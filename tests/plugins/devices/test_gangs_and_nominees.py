"""Devices for pods that preempt, and for the members of a gang."""

import pytest

from moorage.api.devices import RESOURCE_CLAIM
from tests.plugins.devices.support import WritingWorld
from tests.support.builders import GPU, gang, member, node, pod, pod_group
from tests.support.devices import (
    claim,
    claimant,
    device_class,
    gpus,
    request,
    resource_slice,
    using,
)

SERVING = device_class(extendedResourceName=GPU)


def full_node(devices):
    fillers = [pod(f"low-{n}", "1", nodeName="n") for n in range(4)]
    return node("n", "4"), resource_slice("n", gpus(devices)), *fillers


def by_name(name, **fields):
    return [pod(name, more={GPU: "1"}, **fields)]


def by_claim(name, **fields):
    return [claim(name), claimant(name, name, **fields)]


@pytest.mark.parametrize("asking", [by_name, by_claim])
@pytest.mark.parametrize("devices", [1, 3])
def test_only_as_many_pods_preempt_as_there_are_devices(asking, devices):
    world = WritingWorld(SERVING, *full_node(devices))
    world.apply(*(each for n in range(4) for each in asking(f"p{n}", cpu="1", priority=9)))
    placed = [name for name, where in world.settle().items() if where == "n"]
    assert len(placed) == len(world.evicted) == devices


def test_of_two_gangs_only_the_one_that_gets_the_devices_preempts():
    world = WritingWorld(SERVING, *full_node(2))
    for name in "gh":
        world.apply(*gang(name, 2, "1", more={GPU: "1"}, priority=9))
    assert list(world.settle().values()).count("n") == len(world.evicted) == 2


@pytest.mark.parametrize(("priority", "takes_it"), [(0, False), (9, False), (10, True)])
def test_a_nominees_device_goes_only_to_a_higher_priority(priority, takes_it):
    world = WritingWorld(SERVING, *full_node(1), *by_name("nominee", cpu="1", priority=9))
    assert world.decisions(evict=False)[0].victims
    world.apply(*by_name("other", priority=priority))
    world.decisions(evict=False)
    assert ("other" in world.bound()) == takes_it


def test_the_device_is_given_back_when_the_nominee_goes():
    world = WritingWorld(SERVING, *full_node(1), *by_name("nominee", cpu="1", priority=9))
    world.decisions(evict=False)
    world.apply(*by_name("other"))
    world.decisions(evict=False)
    world.delete("Pod", "default/nominee")
    world.now += 15
    assert world.settle() == {"other": "n"}


def test_members_share_a_claim_that_is_not_yet_allocated():
    members = [member("g", name, resourceClaims=using("c")) for name in "xy"]
    nodes = [each for name in "ab" for each in (node(name), resource_slice(name, gpus(2)))]
    world = WritingWorld(device_class(), *nodes, claim("c"), pod_group("g", 2), *members)
    assert set(world.settle().values()) in ({"a"}, {"b"})
    status = world.cluster.objects(RESOURCE_CLAIM)["default/c"].status
    assert (len(status.allocation.devices.results), len(status.reserved_for)) == (1, 2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("counts", [(1, 4), (4, 1)])
def test_members_with_claims_of_different_sizes_fit_in_any_order(counts, seed):
    world = WritingWorld(device_class(), pod_group("g", 2), seed=seed)
    for count in counts:
        name = f"of-{count}"
        world.apply(node(name), resource_slice(name, gpus(count)))
        world.apply(
            claim(name, request("gpu", count)), member("g", name, resourceClaims=using(name))
        )
    assert world.settle() == {"of-1": "of-1", "of-4": "of-4"}


@pytest.mark.parametrize(("devices", "starts"), [(3, False), (4, True)])
def test_min_resources_counts_devices(devices, starts):
    group = pod_group("g", 2, minResources={GPU: "4"})
    members = [member("g", name, more={GPU: "1"}) for name in "xy"]
    world = WritingWorld(SERVING, node("n"), resource_slice("n", gpus(devices)), group, *members)
    told = world.settle()["x"]
    assert told == "n" if starts else told.endswith("the cluster has 3 free")
