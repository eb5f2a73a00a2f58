"""On random clusters: explanations are true, fixes work, and asking leaves no trace."""

import copy
import itertools
import random
from collections import Counter

import pytest

from moorage.engine.decisions import Bind
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.explain.support import why
from tests.support.builders import gang, node, pod, quota
from tests.support.random_cluster import random_node, random_pod
from tests.support.volcano import JobWorld, helm, job, priority_class, queue
from tests.support.world import World


def arrivals(rng, step):
    size, cpu, priority = rng.randint(1, 4), rng.choice(["1", "2", "3"]), rng.choice([0, 5, 9])
    if (choice := rng.random()) < 0.4:
        return [random_pod(rng, f"p{step}", priorities=(0, 5, 9))]
    if choice < 0.7:
        return gang(f"g{step}", size, cpu, priority=priority, namespace=rng.choice(["a", "b"]))
    spec = {"queue": rng.choice("qr"), "priorityClassName": rng.choice(["", "high"])}
    return job(f"j{step}", size, rng.randint(1, size), cpu=cpu, **spec)


def mixed_world(rng):
    quotas = [quota(name, {"cpu": "4"}, {"cpu": "8"}) for name in "ab"]
    queues = [queue("q"), queue("r", capability={"cpu": "4"}), priority_class("high", 9)]
    nodes = [random_node(rng, f"n{n}") for n in range(4)]
    nodes += [pod(f"x{n}", "1", nodeName=f"n{n % 4}") for n in range(8)]
    return JobWorld(*nodes, *quotas, *queues, conf=helm())


def state(engine):
    """All that a later decision or a metric could depend on."""
    cluster, queue, handle = engine.cluster, engine.state.queue, cycles_of(engine).handle
    gangs = filter(None, (engine._gangs.queued(e.pod.shape.gang) for e in queue.entries.values()))
    return {
        "nodes": list(cluster.nodes),
        "usable": cluster.usable.tolist(),
        "pods": [list(pods.values()) for pods in cluster.pods],
        "free": [cluster.resources[name].free.tolist() for name in ("cpu", "memory", "pods")],
        "leaving": (set(cluster.evicting), set(cluster.lifted)),
        "nominations": {uid: engine.state.nominations.of(uid) for uid in queue.entries},
        "queue": [
            (repr(entry.pod), queue.state_of(entry), entry.attempts, entry.retry_at)
            for entry in queue.entries.values()
        ],
        "changes": (bool(queue.events), set(queue.events.kinds), Counter(queue.incoming)),
        "assumed": dict(engine.state.tracker.assumed),
        "gangs": [(g.rules, set(g.victims), g.is_unschedulable, g.gang.size) for g in gangs],
        "jobs": [
            (j.phase, j.denied, j.size, dict(j.allocated))
            for j in cycles_of(engine).jobs.jobs.values()
        ],
        "counters": (engine.state.post_filters, handle.preemption_attempts, dict(handle.spent)),
        "dice": engine.state.random.getstate(),
    }


def test_asking_changes_nothing_even_when_time_runs_out_half_way():
    seen = Counter()
    for seed in range(4):
        rng = random.Random(seed)
        world = mixed_world(rng)
        for step in range(10):
            world.apply(*arrivals(rng, step))
            if rng.random() < 0.5:
                world.decisions(evict=rng.random() < 0.7)
            before = state(world.engine)
            names = [key for kind, key in world.manifests if kind in ("Pod", "PodGroup")]
            for name in dict.fromkeys([names[-1], *rng.sample(names, min(len(names), 2))]):
                ticks = itertools.count(step=1 / rng.randint(1, 12))
                for clock in (lambda: 0, ticks.__next__):
                    found = why(world, name, clock=clock)
                    seen[found.outcome, found.complete] += 1
                    assert state(world.engine) == before, (seed, step, name)
    assert {("bound", True), ("fits", True), ("evicts", True), ("waits", True)} <= seen.keys()
    assert seen["waits", False]
    assert seen["unknown", False]


def test_no_work_is_started_once_time_is_up():
    world = World(*(node(f"n{n}") for n in range(50)), *gang("g", 200, "1"))
    calls, filters = itertools.count(), world.profile.filters
    counted = copy.copy(filters[0])
    counted.filter = lambda *_: (next(calls), ())[1]
    world.profile.filters = [counted, *filters]
    found = why(world, "g", clock=itertools.count(step=0.1).__next__)
    assert (found.outcome, found.complete) == ("unknown", False)
    assert 0 < next(calls) <= 10


def with_fix(manifests, fix):
    """Carry a fix out on manifests, of which the pod is the last. None if it has no such form."""
    manifests = copy.deepcopy(manifests)
    target = next(each for each in manifests if each["metadata"]["name"] == fix.node)
    spec = manifests[-1]["spec"]
    for change in fix.changes:
        match change.type:
            case "request":
                spec["containers"][0]["resources"]["requests"][change.key] = change.value
            case "toleration":
                spec.setdefault("tolerations", []).append({"key": change.key})
            case "uncordon":
                target["spec"]["unschedulable"] = False
            case "label":
                target["metadata"]["labels"][change.key] = change.value
            case "nodeSelector":
                del spec["nodeSelector"][change.key]
            case "nodeAffinity" | "podAffinity" | "podAntiAffinity":
                del spec["affinity"][change.type]
            case _:
                return None
    return manifests


@pytest.mark.parametrize("first_seed", [0, 100])
def test_the_engine_does_what_was_explained_and_fixes_work_when_carried_out(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 25):
        rng = random.Random(seed)
        manifests = [random_node(rng, f"n{n}") for n in range(3)]
        manifests += [pod(f"x{n}", "1", nodeName=f"n{n % 3}", priority=5) for n in range(6)]
        manifests += [random_pod(rng, "p", priorities=(0, 9))]
        manifests[-1]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = str(
            rng.randint(1, 6)
        )
        world = World(*manifests)
        found = why(world, f"{manifests[-1]['metadata']['namespace']}/p")
        decision = world.engine.decide()
        seen[found.outcome] += 1
        if isinstance(decision, Bind):
            assert (found.outcome, found.node) == ("fits", decision.placements[0].node), seed
        else:
            assert found.node == decision.rejections[0].nominated, seed
            assert [v.pod for v in found.victims] == [v.key for v in decision.victims], seed
        for fix in found.fixes:
            if fixed := with_fix(manifests, fix):
                seen["fixed"] += 1
                assert fix.node in World(*fixed).feasible(fixed[-1]), (seed, fix)
    assert seen.keys() == {"fits", "evicts", "waits", "fixed"}
