"""Half-bound gangs."""

import pytest

from moorage.engine.decisions import Evict
from tests.support.builders import (
    gang,
    member,
    node,
    pod,
    pod_group,
)
from tests.support.world import World


def coscheduling(**args):
    return {"Coscheduling": {"args": args}}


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
