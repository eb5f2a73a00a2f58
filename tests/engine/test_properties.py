"""What must hold after any sequence of changes."""

import copy
import gc
import random

import pytest

from moorage.engine.cache import pod_counts, row_caches
from moorage.engine.decisions import Placement, Rejection
from tests.support.random_cluster import random_namespace, random_node, random_pod, random_service
from tests.support.world import World

NODES = [f"n{number}" for number in range(9)]


def change_something(world, rng, serial, priorities=(0,)):
    roll = rng.random()
    pods = [key for kind, key in world.manifests if kind == "Pod"]
    if roll < 0.15:
        world.apply(random_node(rng, rng.choice(NODES)))
    elif roll < 0.22:
        world.apply(rng.choice([random_namespace, random_service])(rng))
    elif roll < 0.45 and world.manifests:
        world.delete(*rng.choice(list(world.manifests)))
    elif roll < 0.53 and pods:
        changed = copy.deepcopy(world.manifests["Pod", rng.choice(pods)])
        if rng.random() < 0.6:
            changed["metadata"]["labels"] = {"app": rng.choice(["web", "other"])}
        else:
            changed["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        world.apply(changed)
    elif roll < 0.6:
        world.apply(random_pod(rng, f"foreign{serial}", nodeName=rng.choice(NODES)))
    else:
        world.apply(random_pod(rng, f"p{serial}", priorities=priorities))


def waiting(world):
    return [world.manifests["Pod", e.pod.key] for e in world.engine.state.queue.entries.values()]


@pytest.mark.parametrize("seed", range(12))
def test_cached_results_equal_fresh_ones(seed, monkeypatch):
    if seed % 3 == 0:  # so that eviction and lost history are exercised too
        monkeypatch.setattr(row_caches, "CACHE_BYTES", 3000)
        monkeypatch.setattr(row_caches, "_LOG_LENGTH", 2)
        monkeypatch.setattr(pod_counts, "_MAX_TALLIES", 3)
    rng, world = random.Random(seed), World(seed=seed)
    probes = [random_pod(rng, f"probe{number}") for number in range(8)]
    held = [world.info(probe) for probe in probes]  # keeps their shapes, and what hangs on them
    for serial in range(120):
        change_something(world, rng, serial, priorities=(0, 1, 2))
        world.settle()
        if serial % rng.choice([2, 9]) == 0:
            fresh = World(*world.manifests.values())
            for probe in probes:
                assert world.scores(probe) == fresh.scores(probe)
                assert world.fit(probe).message() == fresh.fit(probe).message()
    assert len(held) == len(probes)


@pytest.mark.parametrize("seed", range(25))
def test_no_pod_is_left_waiting_that_a_fresh_scheduler_would_place(seed):
    rng, world = random.Random(seed), World(seed=seed)
    for serial in range(150):
        change_something(world, rng, serial, priorities=(0, 1, 2) if seed % 2 else (0,))
        world.settle()
        if waiting(world) and serial % 3 == 0:
            decisions = World(*world.manifests.values()).decisions()
            assert all(isinstance(d, Rejection) and not d.victims for d in decisions)


@pytest.mark.parametrize("seed", range(15))
def test_no_placement_overfills_a_node_while_bindings_lag_or_fail(seed):
    rng, world = random.Random(seed), World(seed=seed)
    world.apply(*(random_node(rng, name) for name in NODES))
    room = {n: int(world.manifests["Node", n]["status"]["allocatable"]["cpu"]) for n in NODES}
    in_flight, placed = [], 0
    for serial in range(150):
        world.apply(random_pod(rng, f"p{serial}", priorities=(0, 1)))
        in_flight += [d for d in world.decisions(bind=False) if isinstance(d, Placement)]
        in_flight = [placement for placement in in_flight if world.engine.is_assumed(placement)]
        taken = dict.fromkeys(NODES, 0)
        for (kind, _), manifest in world.manifests.items():
            if kind == "Pod" and "nodeName" in manifest["spec"]:
                taken[manifest["spec"]["nodeName"]] += world.info(manifest).shape.requests.get(
                    "cpu", 0
                )
        for placement in in_flight:
            taken[placement.node] += placement.pod.shape.requests.get("cpu", 0)
        assert all(taken[name] <= 1000 * room[name] for name in NODES)
        if in_flight and rng.random() < 0.7:
            placement = in_flight.pop(rng.randrange(len(in_flight)))
            if rng.random() < 0.7:
                world.bind(placement.pod.key, placement.node)
                placed += 1
            else:
                world.engine.binding_failed(placement, "refused")
                world.now += 2
    assert placed > 10


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_kept_once_everything_is_deleted(seed):
    rng, world = random.Random(seed), World(seed=seed)
    for serial in range(200):
        change_something(world, rng, serial, priorities=(0, 1, 2))
        world.settle()
    for kind, key in list(world.manifests):
        world.delete(kind, key)
    engine, cluster = world.engine, world.cluster
    assert (cluster.rows, cluster.pod_rows, cluster.priorities) == ({}, {}, {})
    assert (
        engine.state.queue.entries,
        engine.state.tracker.assumed,
        len(engine.state.nominations),
    ) == ({}, {}, 0)
    assert not cluster.evicting
    assert (cluster.labels._values, cluster.resources._columns) == ({}, {})
    assert (cluster.resources._unread, cluster.resources._offers) == ({}, {})
    world.apply(random_pod(rng, "last"))  # replaces the few shapes that are remembered lately
    world.settle()
    gc.collect()
    assert len(engine.state.tracker.shapes) == 1
