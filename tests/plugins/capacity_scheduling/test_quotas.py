import pytest

from moorage.engine.decisions import Unschedulable
from tests.support.builders import GPU, gang, node, pod, quota, taint
from tests.support.world import World


def pods(namespace, count, cpu="2", start=0, **fields):
    names = (f"{namespace}{start + i}" for i in range(count))
    return [pod(name, cpu, namespace=namespace, **fields) for name in names]


def usage(world):
    return {ns: sum(name.startswith(ns) for name in world.bound()) for ns in "ab"}


def two_teams(*nodes):
    quotas = [quota("a", {"cpu": 4}, {"cpu": 10}), quota("b", {"cpu": 8}, {"cpu": 12})]
    return World(*(nodes or [node("n", "12")]), *quotas)


def test_the_worked_example():
    world = two_teams()
    world.apply(*pods("a", 6))
    [*_, refused] = world.decisions()
    assert (refused.reason, refused.message) == (
        "WaitingForQuota",
        "ElasticQuota a/quota is at its max: cpu: 10 in use + 2 requested > 10",
    )
    for number, expected in enumerate([(5, 1), (4, 2), (3, 3), (2, 4), (2, 4)]):
        world.apply(*pods("b", 1, start=number))
        outcome = world.settle()
        assert tuple(usage(world).values()) == expected
    assert "sum of all quotas' min: cpu: 12 in use + 2 requested > 12" in outcome["b4"]


def test_reclaims_that_overlap_take_no_more_than_they_need():
    world = two_teams(*(node(f"n{i}", "8") for i in range(6)))
    world.apply(*pods("a", 5))
    world.settle()
    world.apply(*pods("b", 3))
    victims = {v.key for each in world.decisions(evict=False) for v in getattr(each, "victims", ())}
    assert len(victims) == 2


def test_reclaim_ignores_priority_and_keeps_the_room_from_the_replacement():
    world = World(
        node("n"), quota("a", {"cpu": 0}), quota("b", {"cpu": 40}), *pods("a", 1, "4", priority=9)
    )
    world.settle()
    world.apply(*pods("b", 1, "4"))
    [reclaim] = world.decisions(evict=False)
    world.delete("Pod", "a/a0")
    world.apply(*pods("a", 1, "4", start=1, priority=9))
    world.settle()
    world.engine.decision_done(Unschedulable([reclaim]))
    world.settle()
    assert (list(world.bound()), world.evicted) == (["b0"], [])


@pytest.mark.parametrize(
    ("preemptor", "victims"),
    [
        pytest.param(pods("a", 1, start=9, priority=5), ["a0"], id="a borrower: its own lower"),
        pytest.param(pods("a", 1, start=9), [], id="and nobody else"),
        pytest.param(pods("free", 1, priority=5), ["free9"], id="no quota: others without one"),
        pytest.param(pods("b", 1, start=9), [], id="nobody is above their min"),
    ],
)
def test_who_may_evict_whom(preemptor, victims):
    placed = [*pods("a", 1, nodeName="n"), *pods("b", 1, nodeName="n", priority=-5)]
    placed += pods("free", 1, start=9, nodeName="n", priority=1)
    world = World(
        node("n", "6"), quota("a", {"cpu": 2}), quota("b", {"cpu": 8}), *placed, *preemptor
    )
    world.settle()
    assert world.evicted == victims


def test_a_quota_gives_only_until_it_is_within_its_min():
    world = two_teams(node("n", "8"))
    world.apply(*pods("a", 4, nodeName="n"), *pods("b", 1, "6"))
    world.settle()
    assert world.evicted == []


@pytest.mark.parametrize(
    ("limits", "admitted"),
    [
        (quota("a", {"cpu": 2, GPU: 1}), True),
        (quota("a", {"cpu": 2, GPU: 1}, {"memory": "1Gi", "pods": 0}), True),
        (quota("a", {"cpu": 2, GPU: 1}, {GPU: 0}), False),
        (quota("a", {"cpu": 2}), False),  # no quota's min has the GPU
        (quota("a", {"cpu": 9, GPU: 1}, {"cpu": 1}), False),
    ],
)
def test_what_is_left_out_of_min_and_max(limits, admitted):
    world = World(node("n", more={GPU: "1"}), limits, *pods("a", 1, more={GPU: "1"}))
    assert (world.settle()["a0"] == "n") == admitted


def test_a_late_quota_counts_existing_pods_and_a_change_wakes_those_that_wait():
    world = World(node("n", "64"), *pods("a", 2, nodeName="n"), quota("a", {"cpu": 4}))
    world.apply(*pods("a", 1, start=2))
    assert "4 in use" in world.settle()["a2"]
    world.apply(quota("b", {"cpu": 2}))
    assert world.settle() == {"a2": "n"}


def test_of_two_quotas_in_a_namespace_the_older_counts():
    older, newer = quota("a", {"cpu": 2}, name="z"), quota("a", {"cpu": 0}, {"cpu": 0})
    older["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    newer["metadata"]["creationTimestamp"] = "2026-01-02T00:00:00Z"
    assert World(node("n"), newer, older, *pods("a", 1)).settle() == {"a0": "n"}


def test_a_gang_is_admitted_whole_or_waits_with_the_numbers():
    world = two_teams()
    world.apply(*gang("a", 6, "2", namespace="a"))
    refused = world.decisions()
    assert {(each.reason, each.nominated) for each in refused} == {("WaitingForQuota", "")}
    assert refused[0].message.endswith("is at its max: cpu: 0 in use + 12 requested > 10")


@pytest.mark.parametrize(("size", "evicted"), [(4, 3), (5, 0)])
def test_a_gang_reclaims_only_if_all_of_it_is_within_its_min(size, evicted):
    world = two_teams()
    world.apply(*pods("a", 5, nodeName="n"), *gang("b", size, "2", namespace="b"))
    world.settle()
    assert len(world.evicted) == evicted


@pytest.mark.parametrize(("rival", "victims"), [([], ["a0"]), (pods("b", 1, "1"), [])])
def test_a_quota_evicts_to_borrow_more_only_while_no_guarantee_is_waiting(rival, victims):
    cluster = [
        node("n", "5"),
        quota("a", {"cpu": 4}),
        quota("b", {"cpu": 9}),
        *pods("a", 1, "4", nodeName="n"),
    ]
    world = World(*cluster, *pods("a", 1, "5", start=1, priority=9), *rival)
    world.settle()
    assert world.evicted == victims


def test_a_borrowing_gang_is_reclaimed_whole():
    world = two_teams()
    world.apply(*gang("a", 5, "2", namespace="a"))
    world.settle()
    world.apply(*pods("b", 2))
    world.settle()
    assert usage(world) == {"a": 0, "b": 2}


def test_a_resource_that_a_pod_does_not_request_never_holds_it_back():
    quotas = [quota("a", {"cpu": 8}), quota("b", {"cpu": 8}, {GPU: 0})]
    over = [
        pod("logs", "1", namespace="a", nodeName="n", more={"ephemeral-storage": "1Mi"}),
        pod("card", "1", namespace="b", nodeName="n", more={GPU: "1"}),
    ]
    world = World(node("n", "16"), *quotas, *over, *pods("b", 1, "1"))
    assert (world.settle(), world.evicted) == ({"b0": "n"}, [])


@pytest.mark.parametrize("wanted", [None, {GPU: "1"}])
def test_a_quota_that_borrows_only_gpus_gives_nothing_for_cpu(wanted):
    quotas = [quota("a", {"cpu": 10, GPU: 1}), quota("b", {"cpu": 8, GPU: 3})]
    nodes = [node("big", "8", more={GPU: "4"}), node("small", "2", more={GPU: "4"})]
    theirs = [
        pod("server", "8", namespace="a", nodeName="big"),
        pod("train", "1", namespace="a", nodeName="small", more={GPU: "2"}),
    ]
    world = World(*nodes, *quotas, *theirs, *pods("b", 1, "8", more=wanted))
    assert "Insufficient cpu" in world.settle()["b0"]
    assert world.evicted == []


def test_a_quota_that_borrows_gpus_may_still_reclaim_its_cpu_or_preempt_its_own():
    quotas = [quota("a", {"cpu": 0, GPU: 1}), quota("b", {"cpu": 8})]
    card = pod("card", namespace="b", nodeName="n", more={GPU: "1"})
    running = [*pods("a", 1, nodeName="n"), *pods("b", 1, nodeName="n")]
    world = World(node("n", more={GPU: "1"}), *quotas, card, *running)
    for number, victim in ((1, "a0"), (2, "b0")):
        world.apply(*pods("b", 1, start=number, priority=1))
        assert world.settle()[f"b{number}"] == "n"
        assert world.evicted[-1] == victim


def test_a_gang_does_not_reclaim_for_its_smaller_member_what_the_whole_may_not():
    """It would be reclaimed from in turn, and so on for ever."""
    quotas = [quota("b", {"cpu": 7}), quota("c", {"cpu": 4})]
    group, large, small = gang("job", 2, "3", namespace="b")
    small["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2"
    theirs = gang("theirs", 7, "1", namespace="c", nodeName="n")
    ours = pods("b", 2, nodeName="n")
    world = World(node("n", "12"), *quotas, *theirs, *ours, group, large, small)
    world.settle()
    assert world.evicted == []


def borrower_preempts():
    quotas = [quota("a", {"cpu": 2}), quota("b", {"cpu": 2}), quota("c", {"cpu": 0})]
    world = World(node("n"), *quotas, *pods("a", 1, "4", nodeName="n"))
    world.apply(*pods("a", 1, "4", start=1, priority=1))
    [rejection] = world.decisions(evict=False)
    world.engine.decision_done(Unschedulable([rejection]))
    return world


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("namespace", ["c", "no-quota"])
def test_another_teams_higher_priority_does_not_get_the_room_freed_for_a_pod(namespace, restart):
    world = borrower_preempts()
    world.delete("Pod", "a/a0")
    world.apply(pod("boss", "2", namespace=namespace, priority=99))
    if restart:
        world.manifests["Pod", "a/a1"]["status"] = {"nominatedNodeName": "n"}
        world = World(*reversed(world.manifests.values()))
    assert world.settle()["a1"] == "n"


def test_a_deleted_pod_on_a_dead_node_stops_counting():
    lost = pods("a", 1, "4", nodeName="dead")[0]
    lost["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    world = World(node("dead"), node("n"), quota("a", {"cpu": 4}), lost, *pods("a", 1, "4", 1))
    assert "sum of all quotas' min" in world.settle()["a1"]
    world.apply(node("dead", taints=[taint("node.kubernetes.io/unreachable")]))
    assert world.settle()["a1"] == "n"


@pytest.mark.parametrize(("selector", "evicted"), [({}, []), ({"no": "node"}, ["a0"])])
def test_only_a_rival_that_could_run_keeps_a_quota_from_evicting_to_borrow(selector, evicted):
    quotas = [quota("a", {"cpu": 2}), quota("b", {"cpu": 4})]
    rival = pods("b", 1, "4", nodeSelector=selector, preemptionPolicy="Never")
    world = World(node("n"), *quotas, *pods("a", 1, nodeName="n"), *rival)
    world.apply(*pods("a", 1, "3", start=1, priority=1))
    world.settle()
    assert world.evicted == evicted
    world.delete("Pod", "b/b0")
    world.settle()
    assert world.evicted == ["a0"]


def test_what_another_schedulers_pods_borrowed_takes_nothing_from_a_guarantee():
    world = two_teams(node("n", "32"))
    world.apply(*pods("a", 6, schedulerName="other", nodeName="n"), *pods("b", 5))
    world.settle()
    assert (usage(world), world.evicted) == ({"a": 6, "b": 4}, [])
