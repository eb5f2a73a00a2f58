"""Which moves are planned."""

import pytest

from moorage.api.access import Access
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.explain.subject import Subject
from tests.support import volcano
from tests.support.builders import (
    GROUP,
    HOST,
    ZONE,
    apart,
    budget,
    gang,
    node,
    pod,
    pod_group,
    quota,
    spread,
    term,
)
from tests.support.moves import SAFE, fixed, moves_in, replica, scattered
from tests.support.world import World

WEB = {"app": "web"}
CLAIM = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}


def planned(world, name="big"):
    subject = Subject(f"default/{name}", False).find(world.engine)
    return moves_in(world.engine.propose(subject, evicting=False, moving=True))


def moves(*manifests, **settings):
    return planned(World(*manifests, pod("big", "8"), **settings))


def volume(**source):
    return {"volumes": [{"name": "v", **source}]}


def marked(key, value):
    return {"annotations": {key: value}}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"kind": "StatefulSet"},
        {"priority": 1000},
        {"kind": "Job", "annotations": SAFE},
        marked("karpenter.sh/do-not-disrupt", "false"),
        volume(emptyDir={"medium": "Memory"}),
        volume(configMap={"name": "c"}),
        volume(hostPath={"path": "/data"}) | {"annotations": SAFE},
    ],
)
def test_pods_that_move(fields):
    assert moves(*scattered(replica("x", 1, "a", **fields))) == {"x": "b"}


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "Job"},
        {"kind": "DaemonSet", "annotations": SAFE},
        {"kind": "Node", "annotations": SAFE},
        {"kind": "Workflow", "annotations": SAFE},
        {"schedulerName": "another"},
        {"namespace": "kube-system"},
        {"priorityClassName": "system-cluster-critical", "priority": 2_000_000_000},
        marked("karpenter.sh/do-not-disrupt", "true"),
        marked("karpenter.sh/do-not-disrupt", "30m"),
        marked("karpenter.sh/do-not-evict", "true"),
        marked("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        marked("volcano.sh/preemptable", "false"),
        volume(emptyDir={}),
        volume(hostPath={"path": "/data"}),
        volume(ephemeral={"volumeClaimTemplate": {}}),
        volume(persistentVolumeClaim={"claimName": "absent"}),
        CLAIM,
        {"nodeSelector": {HOST: "a"}},
        {"labels": {GROUP: "absent"}},
    ],
)
def test_pods_that_stay(fields):
    assert moves(*scattered(replica("x", 1, "a", **fields))) == {}


def test_a_bare_pod_stays_and_so_does_one_that_this_scheduler_would_not_place():
    assert moves(*scattered(fixed("x", 1, "a", annotations=SAFE))) == {}
    foreign = replica("x", 1, "a", schedulerName="another")
    assert moves(*scattered(foreign), evictForeignPods=True) == {}


def test_a_node_can_forbid_it():
    guarded = node("a", "8", annotations={"karpenter.sh/do-not-disrupt": "true"})
    assert moves(*scattered(replica("x", 1, "a")), guarded) == {}


@pytest.mark.parametrize(("allowed", "count"), [(0, 0), (1, 0), (2, 2)])
def test_budgets_count_in_sum(allowed, count):
    pods = (replica(name, 1, "a", labels=WEB) for name in "xy")
    assert len(moves(*scattered(*pods), budget(WEB, allowed))) == count


def test_nothing_moves_under_two_budgets_or_unknown_ones():
    cluster = scattered(replica("x", 1, "a", labels=WEB))
    assert moves(*cluster, budget(WEB, 5), budget(WEB, 5, name="second")) == {}
    assert moves(*cluster, plugins={"DefaultPreemption": {"enabled": False}}) == {}
    world = World(*cluster, pod("big", "8"))
    world.engine.observe_access(DISRUPTION_BUDGET, Access.FORBIDDEN)
    assert planned(world) == {}


@pytest.mark.parametrize(("minimum", "count"), [(1, 2), (2, 0), (3, 0)])
def test_a_gang_keeps_its_minimum(minimum, count):
    members = (replica(f"m{n}", 1, on, labels={GROUP: "g"}) for n, on in enumerate("aab"))
    cluster = scattered(pod_group("g", minimum), *members)
    assert len(moves(*cluster)) == count


def test_a_gang_of_one_moves_under_volcanos_tiers():
    ours = {"schedulerName": "volcano", "annotations": {volcano.GROUP_ANNOTATION: "g"}}
    cluster = scattered(volcano.group("g"), replica("x", 1, "a", **ours))
    world = volcano.JobWorld(*cluster, *volcano.job("big", 1, cpu="8"), conf=volcano.helm())
    world.settle()
    assert planned(world) == {"x": "b"}


def test_a_replacement_must_pass_its_quota():
    def under(limit):
        limits = quota("team", {"cpu": limit}, {"cpu": limit})
        return moves(*scattered(replica("x", 2, "a", namespace="team")), limits)

    assert (under("2"), under("1")) == ({"x": "b"}, {})


def test_nothing_moves_for_a_pod_that_its_quota_refuses():
    assert (
        moves(*scattered(replica("x", 1, "a")), quota("default", {"cpu": "9"}, {"cpu": "9"})) == {}
    )


def test_nothing_moves_if_a_pod_that_is_leaving_frees_enough():
    leaving = fixed("leaving", 3, "c")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:30Z"
    cluster = [*scattered(replica("x", 1, "a")), node("c", "8"), leaving]
    assert moves(*cluster) == {}
    assert moves(*cluster, fixed("y", 1, "c")).keys() == {"x"}


def test_replacements_are_packed_where_scores_would_leave_one_without_room():
    holes = [node("a", "8"), node("b", "4"), node("c", "3")]
    pods = [replica("x", 3, "a"), replica("y", 2, "a"), replica("z", 2, "a")]
    assert moves(*holes, node("d", "1"), *pods) == {"x": "c", "y": "b", "z": "b"}


def test_a_pod_may_move_within_the_zone_that_it_alone_may_be_in():
    nodes = [node("a", "8", zone="z"), node("b", "4", zone="z")]
    lonely = replica("x", 1, "a", labels=WEB, affinity=apart(term(ZONE, WEB)))
    assert moves(*nodes, lonely) == {"x": "b"}


def test_a_replacement_may_not_skew_the_waiting_pods_spread():
    nodes = [node("a", "8", zone="1"), node("b", "2", zone="1"), node("c", "1", zone="2")]
    world = World(*nodes, fixed("full", 1, "c"), replica("x", 1, "a", labels=WEB))
    world.apply(pod("big", "8", labels=WEB, topologySpreadConstraints=[spread(ZONE, WEB)]))
    assert planned(world) == {}


@pytest.mark.parametrize(
    "stuck",
    [
        lambda n: replica(f"c{n}", 5, f"n{n}"),
        lambda n: replica(f"c{n}", 1, f"n{n}", of="c", nodeSelector={"pool": "none"}),
        lambda n: replica(f"c{n}", 1, f"n{n}", labels={"app": "c"}),
    ],
    ids=["too large", "selector", "budget"],
)
def test_many_cheap_pods_with_nowhere_to_go_do_not_hide_a_dear_one(stuck):
    cheap = [each for n in range(500) for each in (node(f"n{n}", "8"), stuck(n))]
    dear = [node("a", "8"), *(replica(name, 3, "a", priority=9) for name in "xy")]
    assert moves(*cheap, *dear, budget({"app": "c"}, 0)).keys() == {"x", "y"}


def test_a_gang_shares_one_hole_among_cheap_pods_and_moves_dearer_ones_too():
    cheap = [each for n in range(90) for each in (node(f"n{n}", "8"), replica(f"c{n}", 6, f"n{n}"))]
    dear = [replica(f"x{n}", 2, n, priority=9) for n in "ab"]
    sizes = [node("a", "7"), node("b", "7"), node("hole", "6")]
    found = planned(World(*cheap, *dear, *sizes, *gang("big", 3, "7")))
    assert sorted(name[0] for name in found) == ["c", "x", "x"]


def test_a_gang_moves_pods_out_of_one_rack():
    racks = {"a": "1", "b": "1", "c": "2", "d": "2", "e": "3"}
    nodes = [node(name, "8", labels={"rack": rack}) for name, rack in racks.items()]
    group, *members = gang("big", 2, "8")
    group["metadata"]["annotations"] = {"moorage.gang/required-topology": "rack"}
    pods = [replica("w", 1, "a"), fixed("f", 1, "b"), replica("x", 7, "c"), replica("y", 7, "d")]
    found = planned(World(*nodes, *pods, group, *members))
    assert found.keys() == {"x", "y"}
    assert len(set(found.values()) & set("abe")) == 2


def test_too_little_room_in_sum_is_ruled_out_before_any_pod_is_looked_at(monkeypatch):
    world = World(*scattered(replica("x", 8, "a")), pod("big", "8"))
    monkeypatch.setattr(type(world.profile.post_filters[-1]), "movable", None)
    assert planned(world) == {}
