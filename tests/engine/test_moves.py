"""Carrying moves out, under a profile that makes them."""

import copy
import random

import pytest

from moorage.engine import MOVE
from moorage.engine.placement.bookings import BOOKED_SECONDS, REST_SECONDS
from moorage.plugins.preemption.budgets import Budgets
from tests.explain.support import why
from tests.support import volcano
from tests.support.builders import ZONE, apart, budget, gang, node, pod, quota, term
from tests.support.moves import fixed, replacement, replica, scattered
from tests.support.world import World

WEB = {"app": "web"}
X = replica("x", 2, "a", labels=WEB)


def moving(world):
    for profile in world.engine.profiles.values():
        profile.moves_pods = True
    return world


def decide_to_move(world):
    while not getattr(decision := world.engine.decide(), "victims", None):
        assert decision is not None
        world.act(decision)
    assert {each.action for each in decision.rejections if each.victims} == {MOVE}
    return decision


def start_leaving(world, decision, until="2026-01-01T00:00:30Z"):
    for victim in decision.victims:
        manifest = copy.deepcopy(world.manifests["Pod", victim.key])
        manifest["metadata"]["deletionTimestamp"] = until
        world.apply(manifest)
    world.engine.decision_done(decision)


def test_nothing_moves_by_default():
    world = World(*scattered(X), pod("big", "8"))
    assert "Insufficient cpu" in world.settle()["big"]
    assert not world.evicted


def test_the_replacement_takes_its_booking_from_which_others_are_kept():
    world = moving(World(*scattered(X), pod("big", "8")))
    decision = decide_to_move(world)
    assert decision.rejections[0].nominated == "a"
    start_leaving(world, decision)
    world.apply(pod("intruder", "7", priority=5, preemptionPolicy="Never"))
    assert "Insufficient cpu" in world.settle()["intruder"]
    held = why(world, "intruder").holds
    assert [(each.node, each.pod, each.moving) for each in held] == [("b", "default/x", True)]
    world.delete("Pod", "default/intruder")
    world.apply(node("roomier", "7"), replacement(X, "x2"))
    assert world.settle()["x2"] == "b"
    world.delete("Pod", "default/x")
    assert world.settle() == {"big": "a"}
    assert not world.evicted
    assert not world.engine.state.nominations
    assert world.engine.next_deadline() is None


def test_a_move_comes_before_preemption_and_a_pod_that_never_preempts_moves_none():
    world = moving(World(*scattered(X), pod("big", "8", priority=9)))
    assert [each.key for each in decide_to_move(world).victims] == ["default/x"]
    world = moving(World(*scattered(X), pod("big", "8", preemptionPolicy="Never")))
    world.settle()
    assert not world.evicted


def test_a_replacement_of_higher_priority_does_not_go_back_when_its_node_is_gone():
    high = replica("x", 2, "a", priority=9, preemptionPolicy="Never")
    world = moving(World(*scattered(high), pod("big", "8")))
    world.act(decide_to_move(world))
    world.delete("Node", "b")
    world.apply(replacement(high, "x2"))
    outcomes = world.settle()
    assert outcomes["big"] == "a"
    assert "Insufficient cpu" in outcomes["x2"]
    assert not world.engine.state.nominations


def test_a_replacement_that_its_predecessor_repels_waits_for_it_and_keeps_the_room():
    lonely = replica("x", 2, "a", labels=WEB, affinity=apart(term(ZONE, WEB)))
    nodes = [node("a", "8", zone="z"), node("b", "2", zone="z")]
    world = moving(World(*nodes, lonely, pod("big", "8")))
    start_leaving(world, decide_to_move(world))
    world.apply(replacement(lonely, "x2"), pod("intruder", "2"))
    assert world.settle()["x2"] == "it takes the place of default/x, on b, once that pod is gone"
    world.delete("Pod", "default/x")
    world.settle()
    assert world.bound() == {"big": "a", "x2": "b"}


def test_a_move_within_a_full_quota_completes():
    full = quota("default", {"cpu": "11"}, {"cpu": "11"})
    world = moving(World(*scattered(X), full, pod("big", "8")))
    start_leaving(world, decide_to_move(world))
    world.apply(replacement(X, "x2"))
    world.settle()
    world.delete("Pod", "default/x")
    world.settle()
    assert (world.bound(), world.evicted) == ({"fixed": "b", "big": "a", "x2": "b"}, [])


def test_a_refused_eviction_undoes_the_booking_and_another_pod_moves():
    dearer = [node("c", "8"), replica("y", 2, "c", priority=1)]
    world = moving(World(*scattered(X), *dearer, budget(WEB, 1), pod("big", "8")))
    decision = decide_to_move(world)
    budgets = world.cluster.index(Budgets)
    assert budgets.allowed("default/budget") == 0
    world.apply(budget(WEB, 1))
    world.engine.decision_done(decision, decision.victims)
    assert budgets.allowed("default/budget") == 1
    assert [each.owner.key for each in world.engine.state.nominations] == ["default/big"]
    world.now += REST_SECONDS / 2
    assert [each.key for each in decide_to_move(world).victims] == ["default/y"]


def test_a_booking_ends_if_no_replacement_comes():
    world = moving(World(*scattered(X), pod("big", "8")))
    start_leaving(world, decide_to_move(world), until="2026-01-01T00:10:00Z")
    world.apply(pod("later", "7"))
    world.now = 600
    assert "Insufficient cpu" in world.settle()["later"]
    world.delete("Pod", "default/x")
    assert world.settle()["big"] == "a"
    assert world.engine.next_deadline() == 600 + BOOKED_SECONDS
    world.now = 600 + BOOKED_SECONDS
    assert world.settle() == {"later": "b"}


def test_a_controller_that_binds_its_pods_itself_loses_only_one():
    world = moving(World(*scattered(X), pod("big", "8")))
    world.act(decide_to_move(world))
    world.apply(replica("x2", 2, "a", of="x", labels=WEB))
    for _ in range(5):
        world.settle()
        world.now += BOOKED_SECONDS
    assert world.evicted == ["x"]


def test_room_that_frees_up_elsewhere_wakes_the_waiting_pod():
    world = moving(World(*scattered(X), fixed("done", 6, "b"), pod("big", "8")))
    world.settle()
    world.delete("Pod", "default/done")
    assert world.settle()["big"] == "a"


def test_a_system_pod_may_preempt_on_a_node_with_a_booking():
    world = moving(World(*scattered(X), pod("big", "8")))
    start_leaving(world, decide_to_move(world))
    only_b = {"kubernetes.io/hostname": "b"}
    world.apply(pod("system", "8", priority=2_000_000_000, nodeSelector=only_b))
    assert world.settle()["system"] == "b"


def test_a_job_moves_a_gang_of_one_under_volcanos_tiers():
    ours = {"schedulerName": "volcano", "annotations": {volcano.GROUP_ANNOTATION: "g"}}
    lone = replica("x", 2, "a", **ours)
    cluster = [*scattered(volcano.group("g"), lone), *volcano.job("big", 1, cpu="8")]
    world = moving(volcano.JobWorld(*cluster, conf=volcano.helm()))
    world.settle()
    world.apply(node("roomier", "7"), replacement(lone, "x2"))
    world.settle()
    assert world.bound() == {"fixed": "b", "big-t-0": "a", "x2": "b"}


@pytest.mark.parametrize("seed", range(30))
def test_every_replacement_goes_where_it_was_booked_and_the_cluster_settles(seed):
    rng = random.Random(seed)
    pods = [
        replica(f"r{n}-{i}", rng.randint(1, 2), f"n{n}", of=f"w{rng.randrange(6)}")
        for n in range(8)
        for i in range(rng.randint(1, 2))
    ]
    waiting = [*gang("g", 2, "8"), pod("p", "7"), pod("q", "8")]
    world = moving(World(*(node(f"n{n}", "8") for n in range(8)), *pods, *waiting))
    booked = {}
    for _ in range(200):
        if decision := world.engine.decide():
            for victim in getattr(decision, "victims", ()):
                name = f"{victim.pod.metadata.name}+"
                booked[name] = world.engine.view.move_of(victim.uid).target
                world.apply(replacement(world.manifests["Pod", victim.key], name))
            world.act(decision)
        elif (due := world.engine.next_due() or world.engine.next_deadline()) is not None:
            world.now = max(world.now, due)
        else:
            break
    else:
        pytest.fail("it does not settle")
    bound = world.bound()
    last = {name: target for name, target in booked.items() if f"{name}+" not in booked}
    assert last
    assert last.keys() <= bound.keys()
    if len(last) == len(booked):  # replicas that are alike may swap their seats
        assert sorted(bound[name] for name in last) == sorted(last.values())
