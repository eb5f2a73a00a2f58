import itertools

import pytest

from moorage.explain.text import as_text
from tests.engine.reservations.support import HOUR, WAIT, TimedWorld, limit, running
from tests.explain.support import fixes, why
from tests.support.builders import gang, member, node, pod, pod_group, quota, taint
from tests.support.native import VERSIONS, composite, native_gang, nested
from tests.support.racks import nested_job, policy, subgroup, without_tiers
from tests.support.volcano import JobWorld, group, helm, job, queue
from tests.support.world import World


def test_a_gang_is_told_what_the_scheduler_tells_it_and_how_to_fit():
    spare = node("spare", "8", taints=[taint("gpu")])
    world = World(node("a"), node("b", "3"), spare, *gang("g", 4, "2"))
    found = why(world, "g")
    assert (found.kind, found.outcome, found.gang.waiting) == ("PodGroup", "waits", 4)
    each = "in each of its 4 pod(s) like default/g-0"
    assert fixes(found) == [
        f"fits by also using spare with a toleration for gpu:NoSchedule {each}",
        f"fits with 500m less CPU (1500m in all) {each}",
        "fits with minMember 3",
    ]
    assert why(world, "g-2").message == found.message == f"waits: {world.settle()['g-0']}"


def test_a_change_that_suits_one_member_is_no_fix_if_the_gang_still_lacks_room():
    world = World(node("n", "2", taints=[taint("gpu")]), *gang("g", 2, "2"))
    assert fixes(why(world, "g")) == []


def test_a_gang_that_fits_is_shown_its_seats_and_its_spare_member_waits():
    world = World(node("a", "2"), node("b", "2"), *gang("g", 3, "2", min_member=2))
    found, spare = why(world, "g"), why(world, "g-2")
    assert (found.outcome, spare.outcome, spare.node) == ("fits", "waits", "")
    world.settle()
    assert found.gang.placements == {f"default/{k}": node for k, node in world.bound().items()}
    assert (why(world, "g").outcome, why(world, "g-0").outcome) == ("bound", "bound")
    assert "Insufficient cpu" in why(world, "g-2").message


def test_a_gangs_victims():
    low = [pod(f"low-{n}", "2", nodeName="n", priority=n) for n in range(3)]
    world = World(node("n", "6"), *low, *gang("g", 2, "2", priority=9))
    found = why(world, "g")
    world.settle()
    assert found.outcome == "evicts"
    assert {v.pod for v in found.victims} == {f"default/{name}" for name in world.evicted}


def test_room_that_a_gang_has_reserved_is_shown_to_others():
    world = TimedWorld(node("n"), running("x", "3", "n", **limit(WAIT + HOUR)), *gang("g", 2, "2"))
    world.until(WAIT)
    world.apply(pod("small", "1"))
    found = why(world, "small")
    assert found.outcome == "waits"
    assert "n  for default/g-0  reserved for gang default/g, due to start in 1h (" in as_text(found)
    assert [held.own for held in why(world, "g").holds] == [True, True]


OLD = pod_group("g", 2) | {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1"}
ABSENT = "waits: 2 of its pods have yet to be created"


@pytest.mark.parametrize(
    ("objects", "api_group", "message"),
    [
        ([pod_group("g", 2)], "scheduling.x-k8s.io", ABSENT),
        ([OLD], "scheduling.sigs.k8s.io", ABSENT),
        ([group("g", 2)], "scheduling.volcano.sh", ABSENT),
        (
            [pod_group("g", 2, minResources={"cpu": "9"})],
            "scheduling.x-k8s.io",
            f"{ABSENT}, and its minResources asks for 9 cpu, and the cluster has 4 free",
        ),
        (
            [pod_group("g", 2, minResources={"cpu": "3"}), quota("default", max={"cpu": "2"})],
            "scheduling.x-k8s.io",
            f"{ABSENT}, and for its minResources, ElasticQuota default/quota is at its max: "
            "cpu: 0 in use + 3 requested > 2",
        ),
        (
            [
                queue("q", capability={"cpu": "2"}),
                group("g", 2, queue="q", minResources={"cpu": "3"}),
            ],
            "scheduling.volcano.sh",
            f"{ABSENT}, and it is not admitted: queue resource quota insufficient: "
            "Queue q would pass its capability: cpu: 0 in use + 3 requested > 2",
        ),
        (
            [pod_group("g", 2), member("g", "one")],
            "scheduling.x-k8s.io",
            "waits: gang default/g has 1 of the 2 members that it needs",
        ),
        ([member("g", "one")], "scheduling.x-k8s.io", "waits: there is no PodGroup default/g in"),
    ],
)
def test_a_gang_that_lacks_pods(objects, api_group, message):
    world = JobWorld(node("n"), *objects)
    world.settle()
    found = why(world, "g")
    assert (found.outcome, found.gang.api_group) == ("waits", api_group)
    assert found.message.startswith(message)
    assert message != ABSENT or found.message == ABSENT


def test_a_pod_goes_before_a_group_of_its_name_unless_the_gang_is_asked_for():
    world = World(node("n"), pod("g"), pod_group("g", 1))
    assert (why(world, "g").kind, why(world, "g", gang=True).kind) == ("Pod", "PodGroup")


def test_a_queue_is_named_with_its_figures():
    limited = queue("q", capability={"cpu": "3"})
    world = JobWorld(node("n", "8"), limited, *job("j", 2, 1, cpu="2", queue="q"), conf=helm())
    world.settle()
    found = why(world, "j-t-1")
    assert found.denial == "Queue q is at its capability: cpu: 2 in use + 2 requested > 3"
    (share,) = found.shares
    assert (share.name, share.used["cpu"], share.deserved["cpu"]) == ("q", "2", "3")
    assert fixes(found) == ["fits on n with 1 less CPU (1 in all)"]


def test_the_turn_of_jobs_follows_their_queues():
    queues = [queue("slow"), queue("urgent", priority=5)]
    world = JobWorld(
        node("n", "1"), *queues, *job("a", 2, queue="slow"), *job("b", 3, queue="urgent")
    )
    world.settle()
    assert [why(world, name).turn.ahead for name in "ab"] == [3, 0]


def test_a_gang_is_told_what_it_lacks_even_if_the_search_for_victims_takes_too_long():
    low = [pod(f"low-{n}", "1", nodeName="n") for n in range(40)]
    world = World(node("n", "40"), *low, *gang("g", 40, "1", priority=9))
    found = why(world, "g", clock=itertools.count(step=0.05).__next__)
    assert (found.outcome, found.complete) == ("waits", False)
    assert [each.reason for each in found.filtering.removed] == ["Insufficient cpu"]


@pytest.mark.parametrize("version", VERSIONS)
def test_kubernetes_own_gang_is_found_by_its_groups_name(version):
    group, *pods = native_gang("g", 3, "2", version=version)
    world = World(node("a", "4"), group, version=version)
    assert "3 of its pods have yet to be created" in why(world, "g").message
    world.apply(*pods)
    world.settle()
    for found in (why(world, "g"), why(world, "g-0")):
        assert "needs 3 pod(s) placed together, and there is room for 2" in found.message
        assert (found.gang.api_group, found.gang.waiting) == ("scheduling.k8s.io", 3)


def test_a_pod_in_a_subgroup_is_explained_with_that_once_its_job_runs():
    pods = [each for n in range(3) for each in subgroup(f"w/{n}", 6)]
    world = without_tiers(nested_job(1, policy("w", 6, 1)), *pods)
    told = world.settle()
    found = why(world, "j-w2-0")
    assert (found.gang.name, found.gang.waiting) == ('subgroup "w/2" of default/j', 6)
    assert found.message == f"waits: {told['j-w2-0']}"
    assert not any("minMember" in fix for fix in fixes(found))
    whole = why(world, "j")
    assert (whole.outcome, whole.notes) == (
        "bound",
        ["1 subgroup(s) are not whole; explain their pods by name"],
    )


@pytest.mark.parametrize("name", ["root", "x", "x-0"])
def test_a_group_is_explained_with_the_composite_that_it_waits_for(name):
    children = [each for x in "xy" for each in native_gang(x, 3, group=nested("root"))]
    world = World(node("a", "5"), composite("root", 2), *children, version="1.37")
    found = why(world, name)
    assert (found.gang.name, found.message) == ("default/root", f"waits: {world.settle()['x-0']}")
