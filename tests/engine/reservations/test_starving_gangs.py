"""A gang that has waited long enough reserves room."""

import random

import pytest

from tests.support.builders import (
    ENDS,
    GPU,
    ZONE,
    gang,
    node,
    owned,
    pod,
    quota,
    spread,
)
from tests.support.world import World

ONE_GPU = {"more": {GPU: "1"}}


def coscheduling(**args):
    return {"Coscheduling": {"args": args}}


def run_against_endless_arrivals(seconds, big, *extra, **args):
    """One-GPU pods arrive faster than they end. Returns when the gang started, and the world."""
    rng = random.Random(1)
    nodes = [node(f"n{i}", "64", more={GPU: "8"}) for i in range(10)]
    world = World(*nodes, *extra, plugins=coscheduling(**args))
    ends, serial = {}, 0
    for tick in range(0, seconds, 5):
        world.now = max(world.now, tick)
        for name in [name for name, end in ends.items() if end <= tick]:
            world.delete("Pod", f"default/{name}")
            del ends[name]
        while len(world.engine.state.queue.entries) < 90:
            world.apply(pod(f"small{(serial := serial + 1)}", **ONE_GPU, **ENDS))
        if tick == 10:
            world.apply(*big)
        for name, where in world.settle().items():
            if name.startswith("big") and where in world.cluster.rows:
                return tick, world
            if where in world.cluster.rows:
                ends[name] = tick + rng.randrange(10, 60)
    return None, world


@pytest.mark.parametrize(("size", "gpus"), [(64, "1"), (8, "8")])
@pytest.mark.parametrize("extra", [[], [quota("default", {GPU: 80}, {GPU: 70})]])
def test_a_64_gpu_gang_starts_despite_endless_one_gpu_arrivals(size, gpus, extra):
    big = gang("big", size, more={GPU: gpus})
    started, _ = run_against_endless_arrivals(300, big, *extra, starvationSeconds=30)
    # Its wait; estimates are trusted for twice the longest pod's life; and two more such lives.
    assert 40 <= started <= 40 + 4 * 60


def test_without_reservations_it_would_starve():
    big = gang("big", 8, more={GPU: "8"})
    assert run_against_endless_arrivals(150, big, starvationSeconds=0)[0] is None


def starving(*manifests, **args):
    world = World(*manifests, plugins=coscheduling(starvationSeconds=10, **args))
    world.settle()
    world.now += 10
    world.settle()
    return world


def test_a_reservation_is_no_nomination_and_yields_to_higher_priorities():
    world = starving(
        node("a"), node("b"), pod("old", "1", nodeName="a", **ENDS), *gang("job", 2, "4")
    )
    assert world.feasible(pod("peer", "1")) == set()
    assert world.feasible(pod("boss", "1", priority=1)) == {"a", "b"}
    told = [each for decision in world.gang_decisions for each in decision.rejections]
    assert {(each.reason, each.nominated) for each in told} == {("Unschedulable", "")}


@pytest.mark.parametrize(
    "cluster",
    [
        pytest.param([node("a")], id="too few nodes"),
        pytest.param([node("a"), node("b", unschedulable=True)], id="a cordon"),
        pytest.param(
            [node("a"), node("b"), owned(pod("agent", "1", nodeName="b"), "DaemonSet")],
            id="a daemon that never ends",
        ),
        pytest.param(
            [node("a"), node("b"), quota("default", {"cpu": 7})], id="a quota that is too small"
        ),
    ],
)
def test_a_gang_that_can_never_fit_blocks_nobody(cluster):
    world = starving(*cluster, *gang("job", 2, "4"))
    assert len(world.engine.state.nominations) == 0


def test_it_waits_behind_jobs_rather_than_behind_services():
    service, job = (
        owned(pod("web", "1", nodeName="a"), "ReplicaSet"),
        pod("x", "3", nodeName="b", **ENDS),
    )
    world = starving(node("a"), node("b"), service, job, *gang("job", 1, "4"))
    assert world.feasible(pod("peer", "1")) == {"a"}


def test_only_the_oldest_gang_reserves_and_then_the_next():
    world = starving(node("a"), pod("old", "1", nodeName="a", **ENDS), *gang("first", 1, "4"))
    world.apply(*gang("second", 1, "4"))
    world.settle()
    world.now += 10
    world.settle()
    assert [hold.owner.key for hold in world.engine.state.nominations.on("a")] == [
        "default/first-0"
    ]
    world.delete("Pod", "default/first-0")
    world.settle()
    assert [hold.owner.key for hold in world.engine.state.nominations.on("a")] == [
        "default/second-0"
    ]


def test_a_reservation_that_leads_nowhere_ends():
    cluster = [node("a"), pod("old", "1", nodeName="a", **ENDS), *gang("job", 1, "4")]
    world = starving(*cluster, maxHoldSeconds=100)
    world.apply(pod("peer", "1"))
    assert "Insufficient cpu" in world.settle()["peer"]
    world.now = world.engine.next_alarm() + 100
    assert world.settle()["peer"] == "a"


def test_a_borrowers_reservation_does_not_keep_a_quota_from_its_guarantee():
    quotas = [quota("default", {"cpu": 2}), quota("owner", {"cpu": 2})]
    world = starving(
        node("a"), *quotas, pod("old", "1", nodeName="a", **ENDS), *gang("job", 1, "4")
    )
    assert len(world.engine.state.nominations) == 1
    world.apply(pod("entitled", "2", namespace="owner"))
    assert world.settle()["entitled"] == "a"


@pytest.mark.parametrize(("zones", "used", "size"), [("xxx", "324", 5), ("yxx", "343", 3)])
def test_a_starving_gang_that_spreads_is_idle_after_a_node_changes_zone(zones, used, size):
    nodes = [node(name, zone=zone) for name, zone in zip("abc", zones, strict=True)]
    pods = [
        pod(f"on-{name}", cpu, nodeName=name, **ENDS) for name, cpu in zip("abc", used, strict=True)
    ]
    rule = [spread(ZONE, {"app": "job"})]
    members = gang("job", size, "1", labels={"app": "job"}, topologySpreadConstraints=rule)
    world = starving(*nodes, *pods, pod("too-large", "9"), *members)
    world.apply(node("c", zone="y"))
    for _ in range(5):
        world.now += 10
        while decision := world.engine.decide():
            world.act(decision)
    assert (len(world.engine.state.nominations), world.engine.next_due()) == (size, None)
