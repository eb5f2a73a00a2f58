"""GPU cards and Numatopologies on a real API server, with our CRDs and Volcano's stock role."""

import time
from pathlib import Path

import pytest

from moorage import crds
from moorage.api.gpu_cards import GPU_INDEX, GPU_LOCK, HANDSHAKE, VGPU_IDS, VGPU_LOCK
from moorage.api.meta import format_time, parse_time
from moorage.api.node import NODE
from moorage.api.numatopology import NUMATOPOLOGY
from moorage.api.pod import POD
from moorage.api.versions import V1_34, Features
from moorage.engine.cache.shape import PodInfo, Shapes
from moorage.engine.framework.status import PodError
from moorage.files.documents import read_document
from moorage.plugins.volcano.devices.deviceshare.ledger import AssignCards
from moorage.scheduler.volcano.cards import assign_cards
from moorage.scheduler.volcano.node_lock import NodeLock, is_held
from moorage.scheduler.volcano.vgpu import next_handshake
from tests.support.builders import node
from tests.support.hardware import (
    SHARING,
    VGPU,
    annotated,
    cards_conf,
    gpu_node,
    guaranteed,
    limits,
    numatopology,
    vgpu_node,
)
from tests.support.live import running
from tests.support.volcano import group, job, plugin, queue, task
from tests.support.volcano_live import live_jobs
from tests.support.waiting import eventually

OUR_CRDS = Path(crds.__file__).parent / "volcano"
NOON = parse_time("2026-01-01T12:00:00Z")


@pytest.fixture
async def live(sandbox):
    async with live_jobs(sandbox) as started:
        await started.create(queue("default"))
        yield started


def scheduling(live, conf):
    return running(live.kubeconfig, profiles=[], volcano={"conf": conf})


async def mark_of(live, name, key):
    return (await live.client.get(NODE, name)).metadata.annotations.get(key)


async def set_mark(live, name, key, text):
    await live.client.patch(NODE, name, {"metadata": {"annotations": {key: text}}})


async def marked(live, name, key, start):
    """Wait for a node's annotation to begin so, or with None, to go."""

    async def reached():
        found = await mark_of(live, name, key)
        return found is None if start is None else (found or "").startswith(start)

    await eventually(reached, message=f"the annotation {key} of {name}")


async def cards_of(live, name, key):
    await live.node_of(name)
    return (await live.pod(name)).metadata.annotations[key]


async def test_virtual_cards_and_numa_nodes(live):
    conf = cards_conf(VGPU, NodeLockEnable=True)
    conf["tiers"][1]["plugins"].append(plugin("numa-aware"))
    silent = annotated(vgpu_node("silent"), {HANDSHAKE: "Requesting_2020.01.01 00:00:00"})
    await live.create(silent, node("aligned"))
    for name in ("aligned", "not-yet-a-node"):
        await live.client.create(NUMATOPOLOGY, numatopology(name))
    async with scheduling(live, conf) as scheduler:
        await marked(live, "silent", HANDSHAKE, "Deleted_")
        await live.create(vgpu_node("n"), *job("g", 2, pods={"more": limits(vgpu_memory=600)}))
        await marked(live, "n", HANDSHAKE, "Requesting_")
        given = {await cards_of(live, f"g-t-{n}", VGPU_IDS) for n in range(2)}
        assert given == {"n-0,NVIDIA,600,0:", "n-1,NVIDIA,600,0:"}
        assert is_held(await mark_of(live, "n", VGPU_LOCK), time.time())
        figures = [
            scheduler.manager.registry.get_sample_value(
                f"volcano_vgpu_device_{name}", {"devID": "n-0", "NodeName": "n"}
            )
            for name in ("shared_number", "allocated_memory", "allocated_cores", "memory_limit")
        ]
        assert figures == [1, 600, 0, 1000]
        card = (await cards_of(live, "g-t-0", VGPU_IDS)).partition(",")[0]
        labels = {"devID": card, "NodeName": "n", "podName": "g-t-0"}
        name = "volcano_vgpu_device_memory_allocation_for_a_certain_pod"
        assert scheduler.manager.registry.get_sample_value(name, labels) == 600

        await live.create(group("j"), guaranteed("p", "j", 2, policy="single-numa-node"))
        assert await live.node_of("p") == "aligned"
        await live.client.delete(NODE, "aligned")

        async def swept():
            return [each.key for each in await live.client.list(NUMATOPOLOGY)] == ["not-yet-a-node"]

        await eventually(swept)


async def test_a_gang_that_meets_a_lock_gives_its_own_back_and_tries_again(live, monkeypatch):
    monkeypatch.setattr(NodeLock, "wait_seconds", 0.3)
    theirs = format_time(time.time())
    stale = annotated(gpu_node("a", 1), {GPU_LOCK: "2020-01-01T00:00:00Z"})
    await live.create(stale, annotated(gpu_node("b", 1), {GPU_LOCK: theirs}))
    await live.create(*job("g", 2, pods={"more": limits(gpu_memory=9)}))
    async with scheduling(live, cards_conf(SHARING, NodeLockEnable=True)):
        await live.refusal("g-t-0", 'node b is locked by its annotation "gpu"')
        await marked(live, "a", GPU_LOCK, None)
        assert await mark_of(live, "b", GPU_LOCK) == theirs
        await set_mark(live, "b", GPU_LOCK, None)
        assert [await cards_of(live, f"g-t-{n}", GPU_INDEX) for n in range(2)] == ["0", "0"]


async def test_a_late_write_never_moves_a_bound_pods_cards(live):
    await live.create(task("p", "j", annotations={GPU_INDEX: "0"}))
    unbound = await live.pod("p")
    binding = {"metadata": {"name": "p"}, "target": {"name": "n"}}
    await live.client.create(POD, binding, live.namespace, name="p", subresource="binding")
    work = AssignCards("n", lambda now: {GPU_INDEX: "1"}, "", [])
    with pytest.raises(PodError, match="bound already"):
        await assign_cards(
            work, live.client, None, PodInfo(unbound, Shapes(Features.of(V1_34)).of(unbound)), {}
        )
    assert await cards_of(live, "p", GPU_INDEX) == "0"


@pytest.mark.parametrize(
    ("handshake", "step"),
    [
        ("Reported 2026-01-01 11:59:59", "Requesting_2026.01.01 12:00:00"),
        ("Requesting_2026.01.01 11:59:15", 15),
        ("Requesting_2026.01.01 11:59:00", "Deleted_2026.01.01 12:00:00"),
        ("Requesting_2026.01.01 20:00:00", "Requesting_2026.01.01 12:00:00"),
        ("Requesting", "Requesting_2026.01.01 12:00:00"),
    ],
)
def test_the_handshake(handshake, step):
    assert next_handshake(handshake, NOON) == step


@pytest.mark.parametrize(
    ("stamp", "held"),
    [
        ("2026-01-01T19:56:00+08:00", True),
        ("2026-01-01T11:54:59Z", False),
        ("2027-01-01T00:00:00Z", False),
        ("yesterday", False),
        (None, False),
    ],
)
def test_when_a_lock_counts(stamp, held):
    assert is_held(stamp, NOON) == held


def test_our_numatopology_has_upstreams_names_and_fields(upstream):
    def outline(schema):
        inner = schema.get("properties") or {"*": schema.get("additionalProperties")}
        return schema["type"], {name: outline(each) for name, each in inner.items() if each}

    ours = read_document(OUR_CRDS / "numatopologies.nodeinfo.volcano.sh.yaml")["spec"]
    theirs = read_document(upstream / "volcano/crds/nodeinfo.volcano.sh_numatopologies.yaml")[
        "spec"
    ]
    assert ours["names"].items() <= theirs["names"].items()
    schemas = (each["versions"][0]["schema"]["openAPIV3Schema"] for each in (ours, theirs))
    mine, original = (outline(schema["properties"]["spec"]) for schema in schemas)
    assert mine == original
