"""The order of the jobs that wait for room, and what a pod's end costs."""

import pytest

from moorage.engine.decisions import Placement
from tests.engine.reservations.support import HOUR, TimedWorld, limit, running
from tests.support.builders import ENDS, gang, node, pod


def full(*waiting, **settings):
    world = TimedWorld(node("a"), running("old", "4", "a", priority=9, **ENDS), **settings)
    for each in waiting:
        world.submit(each)
    return world


def order_of_starts(world):
    order, last = [], "old"
    while placed := [name for name, told in world.end(last).items() if told == "a"]:
        order.append(last := placed[0])
    return order


def test_priority_goes_first_then_services_in_order_of_arrival_and_then_the_shortest():
    world = full(
        pod("long", "4", **limit(9 * HOUR)),
        pod("web", "4"),
        pod("short", "3", **limit(HOUR)),
        pod("api", "3"),
        pod("boss", "4", priority=1, **limit(99 * HOUR)),
    )
    assert order_of_starts(world) == ["boss", "web", "api", "short", "long"]


def test_without_the_plugin_pods_keep_their_order_of_arrival():
    pods = [pod(name, "4", **limit(n * HOUR)) for name, n in (("long", 9), ("short", 1))]
    world = full(*pods, plugins={"Reservations": {"enabled": False}})
    assert order_of_starts(world) == ["long", "short"]


def test_a_team_that_uses_little_of_its_limits_is_expected_to_again():
    brief = running("brief", "0", "a", namespace="hasty", **limit(100 * HOUR))
    hasty = pod("hasty", "4", namespace="hasty", **limit(10 * HOUR))
    world = full(brief, pod("exact", "4", **limit(HOUR)), hasty)
    world.until(60)
    assert world.end("hasty/brief", "old") == {"hasty": "a"}


@pytest.mark.parametrize("make", [lambda n: [pod(n, "4")], lambda n: gang(n, 2, "2")])
def test_a_pods_end_leads_to_no_attempt_but_that_of_the_job_that_starts(make):
    world = full(*(each for n in range(30) for each in make(f"job{n}")))
    world.delete("Pod", "default/old")
    decisions = world.decisions()
    assert all(isinstance(each, Placement) for each in decisions)
    assert {each.pod.pod.metadata.name.partition("-")[0] for each in decisions} == {"job0"}


def test_a_job_that_one_pod_repels_does_not_hold_back_its_like():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    repels = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world = full(pod("repelled", "4", labels={"a": "b"}), pod("other", "4"))
    world.submit(running("guard", "0", "a", affinity=repels))
    assert world.end("old")["other"] == "a"


@pytest.mark.parametrize("is_replay", [False, True])
def test_a_new_node_is_offered_to_every_job_of_a_kind(is_replay):
    world = full(*(pod(name, "4", **ENDS) for name in "xyz"))
    if is_replay:
        world.engine.retry_only_what_may_fit()
    assert world.submit(node("b", "12")) == dict.fromkeys("xyz", "b")


def test_waiting_jobs_count_as_unschedulable():
    world = full(pod("one", "4"), *gang("two", 2, "2"))
    figures = world.engine.view.queue_figures()
    assert figures.sizes["unschedulable"] == sum(figures.unschedulable.values()) == 3
