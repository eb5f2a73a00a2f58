"""Moves in random clusters, held to rules that share no code with the product."""

import random
from collections import Counter
from itertools import combinations, product

from moorage.explain.subject import Subject
from tests.planner import rules
from tests.planner.cluster import Cluster, sum_of
from tests.planner.generator import scenario
from tests.planner.solver import Solver
from tests.support.builders import GPU, budget, node, owned, pod
from tests.support.moves import fixed, moves_in, replica
from tests.support.world import World

VALID_SEEDS, CHEAPEST_SEEDS = 150, 200


def with_controllers(manifests, rng):
    """Most running pods can move, to small nodes that few members would fit."""
    running = [m for m in manifests if m["kind"] == "Pod" and "nodeName" in m["spec"]]
    movable = {m["metadata"]["name"] for m in running if rng.random() < 0.9}
    for manifest in running:
        if (name := manifest["metadata"]["name"]) in movable:
            owned(manifest, "ReplicaSet", name)
            manifest["spec"]["tolerations"] = [{"key": "spare", "operator": "Exists"}]
    for group in (m for m in manifests if m["kind"] == "PodGroup"):
        if group["metadata"]["name"] == "g":
            group["status"] = {"phase": "Inqueue"}
        elif "minMember" in group["spec"] and rng.random() < 0.7:
            group["spec"]["minMember"] = sum(group["spec"].get("minTaskMember", {}).values()) or 1
    spare = {"more": {GPU: "6"}, "taints": [{"key": "spare", "effect": "NoSchedule"}]}
    return [*manifests, *(node(f"spare{n}", "8", **spare) for n in range(3))], movable


def check(cluster, movable, proposal):
    def named(info):
        return cluster.pods[info.pod.metadata.name]

    moved = {named(move.pod): cluster.nodes[move.target] for move in proposal.moves}
    gone = frozenset(map(named, proposal.victims))
    assert gone - cluster.terminating == moved.keys()
    assert {each.name for each in moved} <= movable
    assert not rules.cost_of(cluster, moved, 0).budgets_broken
    assert rules.with_dependants(moved.keys()) == moved.keys()
    for group in {each.group for each in moved if each.group and len(each.group.pods) > 1}:
        assert rules.is_whole(group, [each for each in group.pods if each not in moved])
    room, names = rules.Room(cluster, gone), proposal.seats[0].entry.profile.cluster.names
    seats = {named(seat.entry.pod): cluster.nodes[names[seat.row]] for seat in proposal.seats}
    assert rules.is_whole(cluster.gang, seats)
    assert Solver(cluster).holds(room, seats)
    final = {each: each.node for each in room.staying} | seats | moved
    for each, target in moved.items():
        assert target is not each.node
        assert target.taints <= each.tolerated
        here = [other.requests for other, home in final.items() if home is target]
        assert min(rules.less(target.allocatable, sum_of(here))) >= 0
        for other, home in final.items():
            keys = rules.keys_apart(each, other) if other is not each else ()
            assert not any(rules.share(key, target, home) for key in keys)


def test_every_offered_set_of_moves_is_valid():
    seen = Counter()
    for seed in range(VALID_SEEDS):
        manifests, settings, _ = scenario(seed)
        manifests, movable = with_controllers(manifests, random.Random(seed))
        world = World(**settings)
        watched = {kind.name for kind in world.engine.kinds}
        world.apply(*(manifest for manifest in manifests if manifest["kind"] in watched))
        world.engine.look_on()
        key = Subject("default/g", True).find(world.engine)
        proposal = world.engine.propose(key, evicting=False, moving=True)
        if proposal.moves:
            cluster = Cluster(manifests)
            check(cluster, movable, proposal)
            seen.update(offered=1, under_budgets=bool(cluster.budgets), tiers=cluster.has_tiers)
    assert min(seen[key] for key in ("offered", "under_budgets", "tiers")) >= 3, seen


def cheapest(pods, free, request, allowed):
    """By trying everything. Each pod is a node, a size, a priority, and whether a budget has it."""
    costs = []
    for home in free:
        here, others = [p for p in pods if p[0] == home], [name for name in free if name != home]
        for chosen in (c for size in range(1, len(here) + 1) for c in combinations(here, size)):
            if (
                free[home] + sum(p[1] for p in chosen) < request
                or sum(p[3] for p in chosen) > allowed
            ):
                continue
            for targets in product(others, repeat=len(chosen)):
                taken = Counter()
                for each, target in zip(chosen, targets, strict=True):
                    taken[target] += each[1]
                if all(taken[name] <= free[name] for name in taken):
                    costs.append((max(p[2] for p in chosen), len(chosen)))
                    break
    return min(costs, default=None)


def test_a_single_pod_gets_the_cheapest_moves_that_there_are():
    seen = Counter()
    for seed in range(CHEAPEST_SEEDS):
        rng, pods, manifests = random.Random(seed), {}, []
        free, allowed = {f"n{n}": 10 for n in range(4)}, rng.randint(0, 2)
        for home, number in product(free, range(3)):
            name, size, is_covered = f"{home}-{number}", rng.randint(1, 3), rng.random() < 0.4
            free[home] -= size
            if rng.random() < 0.15:
                manifests.append(fixed(name, size, home))
                continue
            pods[name] = home, size, rng.randrange(3), is_covered
            labels = {"pdb": str(is_covered)}
            manifests.append(replica(name, size, home, priority=pods[name][2], labels=labels))
        request = max(free.values()) + rng.randint(1, 4)
        manifests += [*(node(name, "10") for name in free), budget({"pdb": "True"}, allowed)]
        world = World(*manifests, pod("big", str(request)))
        big = next(world.engine.view.pending_pods())
        moved = moves_in(world.engine.propose(big, evicting=False, moving=True))
        cost = (max(pods[name][2] for name in moved), len(moved)) if moved else None
        assert cost == cheapest(pods.values(), free, request, allowed), seed
        assert sum(pods[name][3] for name in moved) <= allowed, seed
        seen[bool(moved)] += 1
    assert min(seen[True], seen[False]) >= 20
