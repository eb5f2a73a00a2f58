"""What is kept across all quotas equals what is counted afresh, and no search visits them all."""

import copy
import random
import sys

import numpy as np
import pytest

from moorage.api.amounts import beyond
from moorage.engine.cache.nominations import Nomination, Nominations, Precedence
from moorage.engine.placement.planner import planner
from moorage.plugins.capacity_scheduling.ledger import Ledger
from moorage.plugins.capacity_scheduling.reclaim import OutsideQuotas, Reclaim, WithinQuota
from moorage.plugins.preemption.victim_index import VictimsByNamespace
from tests.support.builders import gang, node, pod, quota
from tests.support.world import World


def decide_with_slow_victims(world):
    """Victims start to terminate, and stay."""
    while decision := world.engine.decide():
        world.act(decision, evict=False)
        if victims := getattr(decision, "victims", ()):
            for victim in victims:
                manifest = copy.deepcopy(world.manifests["Pod", victim.key])
                manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:30Z"
                world.apply(manifest)
            world.engine.decision_done(decision)


def change(world, dice, step):
    namespace, draw = dice.choice("abcde"), dice.random()
    removable = [key for key in world.manifests if key[0] != "Node" and "kept" not in key[1]]
    if draw < 0.2 and removable:
        world.delete(*dice.choice(removable))
    elif draw < 0.4:
        world.apply(quota(namespace, {"cpu": dice.randint(0, 6)}))
    else:
        spec = {"namespace": namespace, "priority": dice.choice([0, 1, 2_000_000_000])}
        if draw < 0.7:
            spec["nodeName"] = f"n{dice.randrange(4)}"
            spec["schedulerName"] = dice.choice(["moorage", "other"])
        world.apply(pod(f"p{step}", str(dice.randint(1, 3)), **spec))
    if dice.random() < 0.6:
        world.now += 1
        decide_with_slow_victims(world)
    nominations = world.cluster.index(Nominations)
    waiting = [e.pod for uid, e in world.cluster.waiting.items() if not nominations.of(uid)]
    if waiting and dice.random() < 0.2:  # as for a starving gang
        nominations.add(Nomination(dice.choice(waiting), "n0", Precedence(1)))


def check_ledger(cluster, ledger):
    quotas = ledger.quotas.items()
    over = {name for name, each in quotas if "cpu" in beyond(each.allocated, each.guaranteed)}
    assert ledger.borrowers(["cpu"]) == over
    listed = {uid for uids in ledger.maybe_entitled(but="") for uid in uids}
    assert listed <= cluster.waiting.keys()
    for uid, entry in cluster.waiting.items():
        usage = ledger.usage([entry.pod], without_terminating=True)
        assert uid in listed or not (usage and usage.entitled)
        kept, ledger._sums = ledger._sums, {}
        assert ledger.usage([entry.pod], without_terminating=True) == usage
        ledger._sums = kept


def check_victims(cluster, policy):
    evictable = cluster.index(VictimsByNamespace).covered_by(policy.covers, policy.tenants)
    covered = [
        [p.shape for p in pods.values() if policy.covers(policy.class_of(p.shape))]
        for pods in cluster.pods
    ]
    expected = [sum(shape.requests["cpu"] for shape in shapes) for shapes in covered]
    assert evictable.freeable("cpu").tolist() == expected


def check_kept_room(cluster, nominations, subject):
    expected, found = np.zeros((2, cluster.size), np.int64)
    for each in nominations:
        if nominations.binds(each.precedence, subject):
            expected[cluster.rows[each.node]] -= each.owner.shape.requests["cpu"]
    for resource, rows, amounts in nominations.shifts(
        subject.shape.requests, nominations.binding(subject), ()
    ):
        found[rows] += amounts * (resource == "cpu")
    assert found.tolist() == expected.tolist()


def test_kept_state_equals_fresh_state():
    most_nominations = 0
    for seed in range(8):
        dice = random.Random(seed)
        world = World(*(node(f"n{i}") for i in range(4)), quota("kept", {"cpu": 4}))
        world.apply(*(quota(name, {"cpu": 4}) for name in "abcd"))
        world.apply(*(pod(f"b{i}", "2", namespace="a", nodeName=f"n{i % 4}") for i in range(8)))
        cluster, nominations = world.cluster, world.engine.state.nominations
        for step in range(40):
            change(world, dice, step)
            ledger = cluster.index(Ledger)
            check_ledger(cluster, ledger)
            spec = {"namespace": dice.choice("abcde"), "priority": dice.randrange(3)}
            subject = world.info(pod("subject", "1", **spec))
            check_victims(cluster, Reclaim(subject, ledger))
            check_victims(cluster, OutsideQuotas(subject, ledger))
            check_victims(cluster, WithinQuota(subject))
            check_kept_room(cluster, nominations, subject)
            most_nominations = max(most_nominations, len(nominations))
    assert most_nominations > 2


def reclaiming(name, node_name):
    yield from (quota(name, {"cpu": 2}), quota(f"{name}-borrower", {"cpu": 2}))
    yield from (pod(each, "2", namespace=f"{name}-borrower", nodeName=node_name) for each in "ab")
    yield pod("foreign", None, "1Mi", namespace=name, nodeName=node_name, schedulerName="other")
    yield pod("p", "2", namespace=name)


def reclaiming_for_a_gang(name, node_name):
    yield from list(reclaiming(name, node_name))[:-1]
    yield from gang("g", 2, "1", namespace=name)


def preempting_to_borrow(name, node_name):
    yield from (quota(name, {"cpu": 3}), quota(f"{name}-lender", {"cpu": 1}))
    yield pod("low", "3", namespace=name, nodeName=node_name)
    yield pod("p", "4", namespace=name, priority=1)


@pytest.mark.parametrize("tenant", [reclaiming, reclaiming_for_a_gang, preempting_to_borrow])
def test_calls_grow_only_as_the_quotas_do(tenant, monkeypatch):
    monkeypatch.setattr(planner, "_FEW_VICTIMS", 0)  # it searches small clusters harder

    def calls_for(tenants):
        nodes = [node(f"n{i}") for i in range(tenants)]
        # A search compares up to 100 equal nodes, which at these sizes would look like growth.
        few = {"DefaultPreemption": {"args": {"minCandidateNodesAbsolute": 1}}}
        objects = (each for i in range(tenants) for each in tenant(f"t{i}", f"n{i}"))
        world, calls = World(*nodes, *objects, plugins=few), []
        sys.setprofile(lambda _frame, event, _arg: event == "call" and calls.append(1))
        try:
            decide_with_slow_victims(world)
        finally:
            sys.setprofile(None)
        assert len(world.engine.state.nominations) >= tenants
        return len(calls)

    assert calls_for(40) <= 4.3 * calls_for(10)
