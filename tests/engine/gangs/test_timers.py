"""Starving gangs and half-bound ones."""

import random

import pytest

from moorage.engine.decisions import Evict
from tests.support.builders import (
    GPU,
    ZONE,
    gang,
    member,
    node,
    owned,
    pod,
    pod_group,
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
            world.apply(pod(f"small{(serial := serial + 1)}", **ONE_GPU))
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
    started, _ = run_against_endless_arrivals(200, big, *extra, starvationSeconds=30)
    assert 40 <= started <= 110  # its wait, then at most the longest pod's life


def test_without_holds_it_would_starve():
    big = gang("big", 8, more={GPU: "8"})
    assert run_against_endless_arrivals(150, big, starvationSeconds=0)[0] is None


def starving(*manifests, **args):
    world = World(*manifests, plugins=coscheduling(starvationSeconds=10, **args))
    world.settle()
    world.now += 10
    world.settle()
    return world


def test_a_hold_is_no_nomination_and_yields_to_higher_priorities():
    world = starving(node("a"), node("b"), pod("old", "1", nodeName="a"), *gang("job", 2, "4"))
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
    service, job = owned(pod("web", "1", nodeName="a"), "ReplicaSet"), pod("x", "3", nodeName="b")
    world = starving(node("a"), node("b"), service, job, *gang("job", 1, "4"))
    assert world.feasible(pod("peer", "1")) == {"a"}


def test_only_the_oldest_gang_holds_and_then_the_next():
    world = starving(node("a"), pod("old", "1", nodeName="a"), *gang("first", 1, "4"))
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


def test_a_hold_that_leads_nowhere_ends():
    cluster = [node("a"), pod("old", "1", nodeName="a"), *gang("job", 1, "4")]
    world = starving(*cluster, maxHoldSeconds=100)
    world.apply(pod("peer", "1"))
    assert "Insufficient cpu" in world.settle()["peer"]
    world.now = world.engine.next_alarm() + 100
    assert world.settle()["peer"] == "a"


def test_a_borrowers_hold_does_not_keep_a_quota_from_its_guarantee():
    quotas = [quota("default", {"cpu": 2}), quota("owner", {"cpu": 2})]
    world = starving(node("a"), *quotas, pod("old", "1", nodeName="a"), *gang("job", 1, "4"))
    assert len(world.engine.state.nominations) == 1
    world.apply(pod("entitled", "2", namespace="owner"))
    assert world.settle()["entitled"] == "a"


def half_bound(*more, **args):
    pods = [member("job", "bound", "4", nodeName="a"), member("job", "rest", "4")]
    group = pod_group("job", 2, scheduleTimeoutSeconds=30)
    return World(node("a"), node("b"), *more, group, *pods, plugins=coscheduling(**args))


@pytest.mark.parametrize(("priority", "winner"), [(-1, "rest"), (0, "rest"), (1, "eager")])
def test_after_a_restart_the_rest_of_a_gang_goes_before_all_but_higher_priorities(priority, winner):
    world = half_bound(pod("eager", "4", priority=priority, preemptionPolicy="Never"))
    assert world.settle()[winner] == "b"


def test_the_rest_holds_room_as_it_frees_up():
    world = half_bound(*(pod(name, "2", nodeName="b") for name in "xy"))
    world.settle()
    world.delete("Pod", "default/x")
    assert world.feasible(pod("eager", "2")) == set()
    assert world.feasible(pod("boss", "2", priority=1)) == {"b"}
    world.delete("Pod", "default/y")
    assert world.settle() == {"rest": "b"}
    world.now += 60
    assert world.settle() == {}


def test_a_refused_binding_keeps_its_room_through_the_backoff():
    world = World(node("a"), *gang("job", 2, "2"))
    first, second = world.decisions(bind=False)
    world.bind(first.pod.key, first.node)
    world.engine.binding_failed(second, "denied")
    world.apply(pod("eager", "2"))
    assert list(world.settle()) == ["eager"]
    world.now += 1
    assert world.settle()[second.pod.pod.metadata.name] == "a"


@pytest.mark.parametrize("release", [False, True])
def test_past_the_timeout_it_says_so_and_may_release_the_bound_members(release):
    world = half_bound(pod("x", "2", nodeName="b"), releaseHalfBoundGangs=release)
    world.settle()
    world.now = 29
    world.settle()
    assert not any(isinstance(each, Evict) for each in world.gang_decisions)
    world.now = 30
    world.settle()
    [overdue] = [each for each in world.gang_decisions if isinstance(each, Evict)]
    assert overdue.message.startswith(
        "only 1 of the 2 members that gang default/job needs are bound"
    )
    assert world.evicted == (["bound"] if release else [])
    assert "b" in world.feasible(pod("peer", "2"))


def test_a_binding_that_is_always_refused_runs_into_the_timeout():
    world = World(node("a"), *gang("job", 2, "2", group={"scheduleTimeoutSeconds": 20}))
    first, second = world.decisions(bind=False)
    world.bind(first.pod.key, first.node)
    tries = 0
    while not any(isinstance(each, Evict) for each in world.gang_decisions):
        world.engine.binding_failed(second, "denied")
        world.now, tries = world.engine.next_alarm(), tries + 1
        [second] = world.decisions(bind=False) or [second]
    assert 20 <= world.now <= 31
    assert tries < 10


def test_a_gang_whose_members_finish_one_by_one_is_not_half_bound():
    world = World(node("a"), *gang("job", 2, "1"), plugins=coscheduling(releaseHalfBoundGangs=True))
    world.settle()
    world.apply(world.manifests["Pod", "default/job-0"] | {"status": {"phase": "Succeeded"}})
    world.now += 3600
    assert (world.settle(), world.evicted) == ({}, [])


@pytest.mark.parametrize("minutes", [0, 60])
def test_a_running_gangs_replacement_gets_its_node_back_before_an_older_pod(minutes):
    world = World(node("a"), node("b"), *gang("job", 2, "4"))
    lost = next(name for name, where in world.settle().items() if where == "b")
    world.apply(node("b", unschedulable=True), pod("other", "4"))
    world.settle()
    world.delete("Pod", f"default/{lost}")
    world.apply(member("job", "again", "4"))
    world.settle()
    world.now += 60 * minutes
    world.settle()
    world.apply(node("b"))
    assert world.settle()["again"] == "b"


def scaled_past_what_fits():
    busy = pod("busy", "1", nodeName="g")
    rest = [member("job", f"rest-{i}", "4") for i in range(6)]
    group = pod_group("job", 7, scheduleTimeoutSeconds=86400)
    world = World(*map(node, "abcdefg"), busy, group, member("job", "x", "4", nodeName="a"), *rest)
    world.settle()
    return world


def test_a_half_bound_gang_holds_nothing_against_a_higher_priority():
    world = scaled_past_what_fits()
    world.apply(pod("peer", "4"), pod("boss", "4", priority=1_000_000))
    outcome = world.settle()
    assert outcome["boss"] in "bcdef"
    assert "Insufficient cpu" in outcome["peer"]


def test_a_groups_own_timeout_counts_for_a_quarter_of_an_hour_at_most():
    world = scaled_past_what_fits()
    world.now = 890
    world.settle()
    assert world.feasible(pod("peer", "4")) == set()
    world.now = 901
    world.apply(pod("peer", "4"))
    assert world.settle()["peer"] in "bcdef"


@pytest.mark.parametrize(("zones", "used", "size"), [("xxx", "324", 5), ("yxx", "343", 3)])
def test_a_starving_gang_that_spreads_is_idle_after_a_node_changes_zone(zones, used, size):
    nodes = [node(name, zone=zone) for name, zone in zip("abc", zones, strict=True)]
    pods = [pod(f"on-{name}", cpu, nodeName=name) for name, cpu in zip("abc", used, strict=True)]
    rule = [spread(ZONE, {"app": "job"})]
    members = gang("job", size, "1", labels={"app": "job"}, topologySpreadConstraints=rule)
    world = starving(*nodes, *pods, pod("too-large", "9"), *members)
    world.apply(node("c", zone="y"))
    for _ in range(5):
        world.now += 10
        while decision := world.engine.decide():
            world.act(decision)
    assert (len(world.engine.state.nominations), world.engine.next_due()) == (size, None)
