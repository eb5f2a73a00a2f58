"""Gangs that a greedy search gets wrong. No order of pods and nodes may change the outcome."""

from random import Random

import pytest

from tests.support import devices, volcano
from tests.support.builders import GPU, gang, member, near, node, pod, pod_group, quota, term
from tests.support.volcano import PLACING, helm, job, plugin, priority_class, queue, task
from tests.support.world import World

RACK = "example.com/rack"
CLASSES = [priority_class("low", 10), priority_class("high", 100)]


@pytest.fixture(params=range(8))
def settled(request):
    """Settles a world whose objects come in an order of the seed's."""

    def settle(*manifests, conf=None):
        shuffled = Random(request.param).sample(manifests, len(manifests))
        world = World(*shuffled, seed=request.param, **{"volcano": {"conf": conf}} if conf else {})
        world.decisions()
        return world

    return settle


def gpus(count):
    return {GPU: str(count)}


def gpu_node(name, count, cpu="32", rack=None):
    return node(name, cpu, more=gpus(count), labels={RACK: rack} if rack else None)


def running_job(name, count, *nodes, **spec):
    pods = [
        task(f"{name}-{n}", name, more=gpus(count), nodeName=each, phase="Running")
        for n, each in enumerate(nodes)
    ]
    return [volcano.group(name, len(nodes), **spec) | {"status": {"phase": "Running"}}, *pods]


def seats(world, prefix):
    return {name: node for name, node in world.bound().items() if name.startswith(prefix)}


def test_a_gang_that_just_fits_idle_room_evicts_nothing(settled):
    sizes = enumerate((6, 4, 4, 4, 3, 3))
    world = settled(
        node("n0", "16"),
        node("n1", "8"),
        node("busy", "4"),
        pod("victim", "4", nodeName="busy"),
        pod_group("g", 6),
        *(member("g", f"g-{n}", str(cpu), priority=100) for n, cpu in sizes),
    )
    assert (len(seats(world, "g-")), world.evicted) == (6, [])


def test_members_of_two_sizes_fill_two_nodes(settled):
    members = [member("g", f"g-{n}", "1", more=gpus(size)) for n, size in enumerate((3, 3, 4, 4))]
    world = settled(gpu_node("small", 6), gpu_node("big", 8), pod_group("g", 4), *members)
    assert world.bound() == {"g-0": "small", "g-1": "small", "g-2": "big", "g-3": "big"}


def test_a_leader_goes_where_its_followers_fit(settled):
    following = near(term(RACK, {"role": "leader"}))
    world = settled(
        gpu_node("a1", 4, "64", "a"),
        *(gpu_node(f"b{n}", 4, rack="b") for n in range(3)),
        pod_group("g", 3),
        member("g", "leader", "8", more=gpus(4), labels={"role": "leader"}),
        *(member("g", f"f{n}", "8", more=gpus(4), affinity=following) for n in range(2)),
    )
    assert sorted(world.bound().values()) == ["b0", "b1", "b2"]


def test_the_only_rack_with_room_is_found_behind_forty_better_nodes(settled):
    own = {"job": "g"}
    world = settled(
        *(gpu_node(f"r{n}", 8, "64", f"r{n}") for n in range(40)),
        *(gpu_node(f"good{n}", 8, "48", "good") for n in range(2)),
        *gang("g", 2, "8", more=gpus(8), labels=own, affinity=near(term(RACK, own))),
    )
    assert sorted(world.bound().values()) == ["good0", "good1"]


@pytest.mark.parametrize("claims", [("either", "large"), ("large", "either")])
def test_a_member_leaves_the_device_that_it_prefers_to_one_that_needs_it(settled, claims):
    large, small = (f'{devices.attribute("size")} == "{size}"' for size in ("large", "small"))
    options = devices.option("large", 1, large), devices.option("small", 1, small)
    cards = [devices.device("d0", size="large"), devices.device("d1", size="small")]
    world = settled(
        node("n1"),
        devices.device_class(),
        devices.resource_slice("n1", cards),
        devices.claim("either", devices.first_available("gpu", *options)),
        devices.claim("large", devices.request("gpu", 1, large)),
        pod_group("g", 2),
        *(member("g", f"g-{n}", resourceClaims=devices.using(c)) for n, c in enumerate(claims)),
    )
    assert world.bound() == {"g-0": "n1", "g-1": "n1"}


def test_a_surplus_members_bad_selector_stops_nobody_else(settled):
    world = settled(
        node("n1"),
        devices.device_class(),
        devices.resource_slice("n1", [devices.device("d0", size="large")]),
        devices.claim("bad", devices.request("gpu", 1, f'{devices.attribute("absent")} == "x"')),
        volcano.group("g", 2),
        task("g-0", "g", resourceClaims=devices.using("bad")),
        task("g-1", "g"),
        task("g-2", "g"),
        conf=helm("binpack", actions=PLACING),
    )
    assert world.bound() == {"g-1": "n1", "g-2": "n1"}


def test_a_gang_that_must_go_anyway_is_the_only_victim(settled):
    singles = [running_job(f"single{n}", 8, f"n{n}", priorityClassName="low") for n in (4, 5, 6)]
    world = settled(
        *CLASSES,
        *(gpu_node(f"n{n}", 8) for n in range(7)),
        *running_job("wide", 8, "n0", "n1", "n2", "n3", priorityClassName="low"),
        *(manifest for single in singles for manifest in single),
        *job("g", 4, pods={"more": gpus(8)}, priorityClassName="high"),
        conf=helm("binpack", actions=f"{PLACING}, preempt"),
    )
    assert sorted(world.evicted) == ["wide-0", "wide-1", "wide-2", "wide-3"]
    assert sorted(seats(world, "g-").values()) == ["n0", "n1", "n2", "n3"]


def test_a_capability_is_freed_on_two_nodes_for_one_pod(settled):
    world = settled(
        *CLASSES,
        gpu_node("n1", 8),
        gpu_node("n2", 8),
        queue("q", capability=gpus(4)),
        *running_job("low1", 2, "n1", queue="q", priorityClassName="low"),
        *running_job("low2", 2, "n2", queue="q", priorityClassName="low"),
        *job("g", 1, pods={"more": gpus(4)}, queue="q", priorityClassName="high"),
        conf=helm("binpack", actions=f"{PLACING}, preempt"),
    )
    assert (sorted(world.evicted), list(world.bound())) == (["low1-0", "low2-0"], ["g-t-0"])


def test_reclaim_takes_one_small_job_where_that_is_enough(settled):
    shares = {"deserved": gpus(10), "guarantee": gpus(2), "capability": gpus(16)}

    def asking(count):
        return {"minResources": {"cpu": "1", **gpus(count)}}

    world = settled(
        gpu_node("n1", 8),
        gpu_node("n2", 8),
        queue("low", priority=1, reclaimable=True, **shares),
        queue("high", priority=9, reclaimable=True, **shares),
        queue("rest", reclaimable=False),
        *running_job("big", 8, "n1", queue="low", **asking(8)),
        *running_job("s1", 2, "n2", queue="low", **asking(2)),
        *running_job("s2", 2, "n2", queue="low", **asking(2)),
        *running_job("service", 1, "n2", queue="rest"),
        *job("g", 1, pods={"more": gpus(5)}, queue="high", **asking(5)),
        conf=helm("binpack", shares="capacity", actions=f"{PLACING}, reclaim"),
    )
    assert world.evicted in (["s1-0"], ["s2-0"])
    assert seats(world, "g-") == {"g-t-0": "n2"}


@pytest.mark.parametrize(
    "actions", ["preempt, reclaim", "reclaim, preempt", "gangpreempt, gangreclaim"]
)
def test_a_gang_preempts_in_its_queue_and_reclaims_from_another_at_once(settled, actions):
    world = settled(
        *CLASSES,
        *(gpu_node(f"n{n}", 8) for n in range(2)),
        queue("a", deserved=gpus(16)),
        queue("b", deserved=gpus(0)),
        *running_job("own", 8, "n0", queue="a", priorityClassName="low"),
        *running_job("lent", 8, "n1", queue="b"),
        *job("g", 2, pods={"more": gpus(8)}, queue="a", priorityClassName="high"),
        conf=helm(shares="capacity", actions=f"{PLACING}, {actions}"),
    )
    assert (sorted(world.evicted), len(seats(world, "g-"))) == (["lent-0", "own-0"], 2)


def test_a_gang_preempts_under_its_quota_and_reclaims_from_another_at_once(settled):
    world = settled(
        *(gpu_node(f"n{n}", 8) for n in range(2)),
        quota("a", gpus(16)),
        quota("b", gpus(0)),
        pod("own", more=gpus(8), nodeName="n0", namespace="a"),
        pod("lent", more=gpus(8), nodeName="n1", namespace="b"),
        *gang("g", 2, more=gpus(8), namespace="a", priority=100),
    )
    assert (sorted(world.evicted), len(seats(world, "g-"))) == (["lent", "own"], 2)


def test_a_gang_reclaims_from_a_sibling_and_from_an_outsider_at_once(settled):
    world = settled(
        *(gpu_node(f"n{n}", 8) for n in range(2)),
        queue("org", deserved=gpus(16)),
        queue("a", parent="org", deserved=gpus(16)),
        queue("sibling", parent="org"),
        queue("outsider"),
        *running_job("near", 8, "n0", queue="sibling"),
        *running_job("far", 8, "n1", queue="outsider"),
        *job("g", 2, pods={"more": gpus(8)}, queue="a"),
        conf=helm(shares=plugin("capacity", enableHierarchy=True)),
    )
    assert (sorted(world.evicted), len(seats(world, "g-"))) == (["far-0", "near-0"], 2)


def test_a_borrower_that_may_shrink_may_also_go_entirely(settled):
    group, *pods = running_job("elastic", 4, "n1", "n0", "n1", queue="b")
    group["spec"]["minMember"] = 1
    world = settled(
        *(gpu_node(f"n{n}", 8) for n in range(2)),
        queue("a", deserved=gpus(16)),
        queue("b", deserved=gpus(0)),
        group,
        *pods,
        *running_job("small", 2, "n0", queue="b"),
        *job("g", 2, pods={"more": gpus(8)}, queue="a"),
        conf=helm(shares=plugin("capacity", enableHierarchy=True)),
    )
    assert (len(world.evicted), len(seats(world, "g-"))) == (4, 2)
