"""The claims that a PodGroup of scheduling.k8s.io shares between its members."""

import pytest

from moorage.api.devices import RESOURCE_CLAIM, Consumer
from moorage.plugins.devices.ledger import Ledger
from tests.plugins.devices.support import WritingWorld
from tests.support.builders import node, pod
from tests.support.devices import allocated, claim, device_class, gpus, resource_slice, using
from tests.support.native import native_gang, native_member

GROUP = Consumer("scheduling.k8s.io", "podgroups", "g", "uid-default-g")
policies = pytest.mark.parametrize("min_count", [0, 2], ids=["basic", "gang"])


def cluster(*manifests, nodes="a"):
    parts = [each for name in nodes for each in (node(name, "4"), resource_slice(name, gpus(2)))]
    return WritingWorld(device_class(), *parts, *manifests, version="1.37")


def sharing(size, cpu="0", *, entries=None, of_group=None, **fields):
    entries = entries or using("c")
    group = {"resourceClaims": of_group or entries}
    return native_gang("g", size, cpu, group=group, resourceClaims=entries, **fields)


def status(world):
    return world.cluster.objects(RESOURCE_CLAIM)["default/c"].status


def settle_past_a_backoff(world):
    world.settle()
    world.now += 10
    world.settle()


def kept_on_a():
    """As a group leaves its claim when its pods have gone."""
    manifest = allocated(claim("c"), "a", "gpu-0")
    consumer = {"apiGroup": GROUP.api_group, "resource": "podgroups", "name": "g", "uid": GROUP.uid}
    manifest["status"]["reservedFor"] = [consumer]
    return manifest


@pytest.mark.parametrize("min_count", [0, 300])
def test_it_is_reserved_once_for_any_number_of_members(min_count):
    large = node("a", "4")
    large["status"]["allocatable"]["pods"] = "500"
    world = cluster(large, claim("c"), *sharing(300, min_count=min_count))
    world.settle()
    assert len(world.bound()) == 300
    assert status(world).reserved_for == (GROUP,)
    assert len(status(world).allocation.devices.results) == 1
    assert not len(world.cluster.index(Ledger))


def test_an_entry_that_differs_from_the_groups_is_the_pods_own():
    world = cluster(claim("c"), *sharing(2, of_group=[{"name": "x", "resourceClaimName": "c"}]))
    world.settle()
    assert {each.name for each in status(world).reserved_for} == {"g-0", "g-1"}


@policies
@pytest.mark.parametrize(("owner", "bound"), [(GROUP.uid, 2), ("an-earlier-group", 0)])
def test_a_claim_from_a_template_must_be_the_groups(min_count, owner, bound):
    made = claim("c")
    made["metadata"]["ownerReferences"] = [{"kind": "PodGroup", "uid": owner, "controller": True}]
    group, *pods = sharing(2, entries=using(template="t"), min_count=min_count)
    for each in pods:
        each["status"] = {"resourceClaimStatuses": [{"name": "own", "resourceClaimName": "c"}]}
    world = cluster(made, *pods)
    world.settle()
    world.apply(group)  # its watch is the slowest
    told = world.settle()
    assert len(world.bound()) == bound
    assert bound or "was not created for pod" in told["g-0"]


@policies
def test_it_moves_if_no_member_has_a_node(min_count):
    filler = pod("filler", "4", nodeName="a")
    world = cluster(filler, kept_on_a(), *sharing(2, "2", min_count=min_count), nodes="ab")
    settle_past_a_backoff(world)
    assert world.bound() == {"filler": "a", "g-0": "b", "g-1": "b"}
    assert status(world).reserved_for == (GROUP,)


def test_it_moves_if_its_node_has_room_for_only_part_of_the_gang():
    world = cluster(pod("filler", "2", nodeName="a"), kept_on_a(), *sharing(2, "2"), nodes="ab")
    settle_past_a_backoff(world)
    assert world.bound() == {"filler": "a", "g-0": "b", "g-1": "b"}


@pytest.mark.parametrize(
    ("metadata", "phase", "claims", "moves"),
    [
        ({}, "Running", using("c"), False),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, "Running", using("c"), False),
        ({}, "Succeeded", using("c"), True),
        ({}, "Running", [], True),
    ],
    ids=["running", "terminating", "finished", "without the claim"],
)
def test_it_stays_while_a_member_uses_it(metadata, phase, claims, moves):
    first = native_member("g", "first", "0", nodeName="a", resourceClaims=claims)
    first["metadata"] |= metadata
    first["status"] = {"phase": phase}
    filler = pod("filler", "4", nodeName="a")
    world = cluster(filler, first, kept_on_a(), *sharing(1, "2", min_count=0), nodes="ab")
    settle_past_a_backoff(world)
    assert status(world).allocation.devices.results[0].pool == ("b" if moves else "a")
    assert ("g-0" in world.bound()) == moves


def test_a_deallocation_is_not_written_once_another_member_is_placed():
    filler = pod("filler", "3", nodeName="a")
    world = cluster(filler, kept_on_a(), *sharing(1, "2", min_count=0), nodes="ab")
    [release] = world.engine.decide().rejections[0].post_filter_writes
    assert release.deallocate
    assert not release.is_needed()
    world.apply(native_member("g", "small", "1", resourceClaims=using("c")))
    assert world.engine.decide().placements[0].node == "a"
    assert release.is_needed()
