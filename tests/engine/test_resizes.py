import pytest

from moorage.engine.decisions import Evict
from tests.support.builders import (
    GROUP,
    HOST,
    apart,
    budget,
    node,
    pod,
    pod_group,
    quota,
    taint,
    term,
)
from tests.support.resizes import RESIZE_GATE, growing
from tests.support.world import World, parts_of


def low(name, cpu="1", priority=0, **spec):
    return pod(name, cpu, **({"nodeName": "a", "priority": priority} | spec))


def leaving(manifest):
    manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return manifest


def new_world(*manifests, **options):
    return World(
        node("a"), node("spare"), *manifests, version="1.37", **{"gates": RESIZE_GATE} | options
    )


def evicted(*manifests, **options):
    world = new_world(*manifests, **options)
    assert world.decisions() == []  # nothing is placed, refused or nominated
    assert not world.engine.state.nominations
    return sorted(world.evicted)


FULL = low("least"), low("less", priority=1), low("little", priority=2)
GROWS = growing("p", "1", "2")
LABELLED = low("least", labels={"app": "x"})
EXEMPT = node("a", podPreemptionPolicy={"disableResizePreemption": ["autoscaler"]})

CASES = {
    "the least important goes": ([*FULL, GROWS], ["least"]),
    "as many as it takes": ([*FULL, growing("p", "1", "3")], ["least", "less"]),
    "the pod counts once": ([*FULL[:2], GROWS], []),
    "nobody goes in vain": ([low("least"), low("peer", "2", 10), growing("p", "1", "3")], []),
    "only its own node": ([low("peer", "3", 10), low("far", "4", nodeName="spare"), GROWS], []),
    "an infeasible resize": ([*FULL, growing("p", "1", "2", reason="Infeasible")], []),
    "a pod that never preempts": ([*FULL, growing("p", "1", "2", preemptionPolicy="Never")], []),
    "another scheduler's pod": ([*FULL, growing("p", "1", "2", schedulerName="other")], []),
    "another scheduler's victim": ([low("x", "3", schedulerName="other"), GROWS], []),
    "a pod that is leaving": ([*FULL, leaving(growing("p", "1", "2"))], []),
    "an exempt node": ([EXEMPT, *FULL, GROWS], []),
    "a node that is down": (
        [node("a", taints=[taint("node.kubernetes.io/unreachable")]), *FULL, GROWS],
        [],
    ),
    "only resources matter": (
        [
            node("a", unschedulable=True, taints=[taint("new")]),
            *FULL[:2],
            low("little", priority=2, labels={"app": "x"}),
            growing("p", "1", "2", affinity=apart(term(HOST, {"app": "x"}))),
        ],
        ["least"],
    ),
    "room that is about to be free": ([*FULL[:2], leaving(low("big", priority=99)), GROWS], []),
    "a budget": ([LABELLED, *FULL[1:], budget({"app": "x"}, 0), GROWS], ["less"]),
    "another's deferred growth takes no room": (
        [*FULL[:2], growing("greedy", "1", "4", priority=20, preemptionPolicy="Never"), GROWS],
        ["least"],
    ),
    "a whole gang": (
        [
            pod_group("g", 2),
            low("here", "3", labels={GROUP: "g"}),
            low("there", labels={GROUP: "g"}, nodeName="spare"),
            GROWS,
        ],
        ["here", "there"],
    ),
    "another tenant's guarantee": (
        [
            quota("default", {"cpu": "4"}),
            quota("theirs", {"cpu": "3"}),
            low("x", "3", namespace="theirs"),
            GROWS,
        ],
        [],
    ),
}


@pytest.mark.parametrize(("manifests", "victims"), CASES.values(), ids=CASES)
def test_who_goes(manifests, victims):
    assert evicted(*manifests) == victims


@pytest.mark.parametrize(
    "options",
    [
        {"gates": {}},
        {"plugins": {"DeferredPodScheduling": {"enabled": False}}},
        {"plugins": {"DefaultPreemption": {"enabled": False}}},
    ],
)
def test_it_needs_the_gate_and_both_plugins(options):
    assert evicted(*FULL, GROWS, **options) == []


def test_nobody_else_goes_while_a_victim_does_and_the_room_stays_the_pods():
    world = new_world(*FULL, GROWS)
    decision = world.engine.decide()
    assert (type(decision), decision.node) == (Evict, "a")
    world.apply(node("unrelated"))
    assert not world.decisions()
    world.engine.decision_done(decision)
    world.apply(leaving(low("least")))
    assert not world.decisions()
    world.delete("Pod", "default/least")
    assert not world.decisions()
    assert not world.evicted
    assert "a" not in world.feasible(pod("newcomer", "1", priority=99))


def test_a_change_has_it_tried_again():
    world = new_world(EXEMPT, *FULL, GROWS)
    world.decisions()
    world.apply(node("a"))
    world.decisions()
    assert world.evicted == ["least"]
    world.apply(growing("p", "1", "3"))
    world.decisions()
    assert world.evicted == ["least", "less"]


def test_a_failed_eviction_is_tried_again_after_a_backoff():
    world = new_world(*FULL, GROWS)
    first = world.engine.decide()
    world.engine.decision_done(first, first.victims)
    assert (world.engine.decide(), world.engine.next_due()) == (None, None)
    world.now = world.engine.next_alarm()
    assert world.engine.decide().victims == first.victims


def test_a_resize_that_is_over_is_forgotten():
    world = new_world(*FULL, GROWS)
    world.apply(low("p", "1", 10))
    assert (world.engine.decide(), world.engine.next_alarm()) == (None, None)


def test_a_waiting_pod_of_a_higher_priority_goes_first():
    urgent = pod("urgent", "1", priority=99, nodeSelector={HOST: "spare"})
    world = new_world(*FULL, GROWS, pod("lesser", "1"), urgent)
    first, second, third = (world.engine.decide() for _ in range(3))
    order = [parts_of(first)[0].pod, second.preemptor, parts_of(third)[0].pod]
    assert [each.pod.metadata.name for each in order] == ["urgent", "p", "lesser"]
