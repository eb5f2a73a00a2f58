"""A job's pods reach the watch one by one, in any order."""

import random

import pytest

from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import node, pod
from tests.support.volcano import JobWorld, group, job, priority_class, task

PAUSE = 0.1


def watching(*manifests):
    world = JobWorld(node("n", "3"), *manifests)
    cycles_of(world.engine).arrivals.pause = PAUSE
    world.decisions()
    return world


def after(seconds, world):
    """Unlike `World.wait`, this lets no further time pass."""
    world.now += seconds
    while decision := world.engine.decide():
        world.act(decision)


def members():
    workers = [task(f"j-worker-{n}", "j", role="worker", priority=10) for n in range(6)]
    return [*workers, task("j-master-0", "j", role="master", priority=100)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("gap", "roles"), [(0.008, {}), (0.09, {}), (0.15, {"master": 1, "worker": 6})]
)
def test_the_best_pods_get_the_room_whichever_come_first(seed, gap, roles):
    world, pods = watching(group("j", 2, minTaskMember=roles)), members()
    random.Random(seed).shuffle(pods)
    for each in pods:
        after(gap, world)
        world.apply(each)
        after(0, world)
    after(PAUSE, world)
    assert world.bound().keys() == {"j-master-0", "j-worker-0", "j-worker-1"}


@pytest.mark.parametrize("roles", [{}, {"never": 1}])
def test_a_job_whose_pods_never_stop_coming_waits_a_second_at_most(roles):
    world, placed = watching(group("j", 1, minTaskMember=roles | {"worker": 1})), []
    for n in range(18):
        world.apply(task(f"j-worker-{n}", "j", role="worker"))
        after(0.06, world)
        placed.append(len(world.bound()))
    assert placed == [0] * 16 + [3, 3]


@pytest.mark.parametrize(("roles", "delay"), [({}, 0.01), ({"never": 1, "": 3}, 0.5)])
def test_a_lesser_job_that_comes_meanwhile_does_not_take_the_room(roles, delay):
    urgent = job("high", 3, priorityClassName="high", minTaskMember=roles)
    world = watching(priority_class("high", 9), urgent[0], group("podgroup-uid-default-low"))
    world.apply(*urgent[1:])
    after(delay, world)
    world.apply(pod("low", "1", schedulerName="volcano"))
    after(0, world)
    assert world.placed() == {"high": 3}


def test_a_stream_of_new_jobs_holds_others_up_for_about_a_second():
    world = watching(group("podgroup-uid-default-plain"))
    for n in range(24):
        world.apply(*job(f"j{n}", 1, cpu="9"))
        if n == 1:
            world.apply(pod("plain", "1", schedulerName="volcano"))
        after(0.05, world)
    assert world.bound().keys() == {"plain"}


def test_pods_that_lose_their_gates_one_by_one_keep_their_order():
    gates = {"schedulingGates": [{"name": "example.com/own"}]}
    world = watching(group("j", 2), *(m | {"spec": m["spec"] | gates} for m in members()))
    for each in members():
        world.apply(each)
        after(0.01, world)
    world.decisions()
    assert world.bound().keys() == {"j-master-0", "j-worker-0", "j-worker-1"}


def test_pods_that_were_there_at_the_start_do_not_wait():
    world = JobWorld(node("n", "3"))
    cycles_of(world.engine).arrivals.pause = PAUSE
    world.apply(group("j", 2), *members())
    assert world.placed() == {"j": 3}


def test_neither_a_running_job_nor_one_of_alike_pods_waits():
    world = watching(group("j", 1), task("first", "j"), group("podgroup-uid-default-plain"))
    world.apply(task("second", "j"), pod("plain", schedulerName="volcano"))
    world.decisions()
    assert world.bound().keys() == {"first", "second", "plain"}
