import pytest

from moorage.api.katalyst.nodes import CNR
from moorage.api.katalyst.overcommit import NODE_OVERCOMMIT_CONFIG as CONFIG
from moorage.api.katalyst.overcommit import POOL_LABEL
from moorage.api.node import NODE
from moorage.controllers.katalyst.overcommit.annotations import annotation_changes
from moorage.controllers.katalyst.overcommit.controller import Overcommit
from moorage.files.documents import read_document
from tests.controllers.katalyst.nodes import (
    PREFIX,
    add_node,
    create,
    expect,
    prefixed,
    set_metadata,
    set_status,
)
from tests.controllers.outages import as_if_lists_were_long, vanish_and_return
from tests.support.controllers import Place, through
from tests.support.managers import idle, total, writes
from tests.support.waiting import eventually

ANNOTATIONS = "metadata.annotations"
ORIGINALS = prefixed(
    original_allocatable_cpu="15600m",
    original_capacity_cpu="16",
    original_allocatable_memory="30Gi",
    original_capacity_memory="32Gi",
)
STATIC = prefixed(overcommit_cpu_manager="static")


@pytest.fixture(autouse=True)
def _short_delay(monkeypatch):
    monkeypatch.setattr(Overcommit, "delay", 0.01)


def ratios(cpu="1", memory="1"):
    return prefixed(cpu_overcommit_ratio=cpu, memory_overcommit_ratio=memory)


def results(allocatable_cpu, capacity_cpu, allocatable_memory, capacity_memory):
    return prefixed(
        overcommit_allocatable_cpu=allocatable_cpu,
        overcommit_capacity_cpu=capacity_cpu,
        overcommit_allocatable_memory=allocatable_memory,
        overcommit_capacity_memory=capacity_memory,
    )


def spec(pool, **factors):
    return {"nodeOvercommitSelectorVal": pool, "resourceOvercommitRatio": factors}


@pytest.mark.parametrize(
    ("configured", "cnr", "wanted"),
    [
        ("2", {}, "31200m"),
        ("1.15", {}, "17940m"),  # binary floating point would give 17939m
        ("1.00001", {}, "15600m"),
        ("2e0", {}, "31200m"),
        ("0.5", {}, "15600m"),
        *((bad, {}, "15600m") for bad in ("", "two", "1,5", "NaN", "inf", "3/2", "-2", "2\n")),
        ("1e99", {}, f"{2**63 - 1}m"),
        ("2", prefixed(cpu_overcommit_ratio="3"), "31200m"),
        ("2", prefixed(cpu_overcommit_ratio="1.5"), "23400m"),
        ("2", prefixed(cpu_overcommit_ratio="?"), "15600m"),
        ("2", prefixed(guaranteed_cpus="4"), "31200m"),
        ("2", STATIC, "31200m"),
        ("2", STATIC | prefixed(guaranteed_cpus="4"), "27200m"),
        ("2", STATIC | prefixed(guaranteed_cpus="16"), "15200m"),
        ("2", STATIC | prefixed(guaranteed_cpus="99"), "0"),
        *(
            ("2", STATIC | prefixed(guaranteed_cpus=bad), "31200m")
            for bad in ("-1", "2.5", "x", "")
        ),
    ],
)
def test_the_formula(configured, cnr, wanted):
    changes = annotation_changes(ORIGINALS, {"cpu": configured}, cnr)
    assert changes[f"{PREFIX}overcommit_allocatable_cpu"] == wanted
    assert changes[f"{PREFIX}overcommit_allocatable_memory"] == "30Gi"
    assert annotation_changes(ORIGINALS | changes, {"cpu": configured}, cnr) == {}


def test_one_unreadable_original_removes_both_results_of_its_resource():
    settled = ORIGINALS | ratios() | results("15600m", "16", "30Gi", "32Gi")
    assert annotation_changes(settled | prefixed(original_capacity_cpu="many"), {}, {}) == prefixed(
        overcommit_allocatable_cpu=None, overcommit_capacity_cpu=None
    )


def test_the_agents_ratio_is_removed_only_by_a_cnr_that_lacks_it():
    present = ratios() | prefixed(realtime_cpu_overcommit_ratio="1.2")
    assert annotation_changes(present, {}, None) == {}
    assert annotation_changes(present, {}, {}) == prefixed(realtime_cpu_overcommit_ratio=None)


@pytest.mark.usefixtures("either_crds")
async def test_the_worked_example(client, katalyst):
    await add_node(client, "n1", labels={POOL_LABEL: "p"}, annotations=ORIGINALS)
    await create(client, CONFIG, "c", spec=spec("p", cpu="2", memory="1.5"))
    advice = STATIC | prefixed(cpu_overcommit_ratio="1.5", guaranteed_cpus="4")
    await create(client, CNR, "n1", annotations=advice)
    lasting = ORIGINALS | prefixed(realtime_cpu_overcommit_ratio="1.5")
    async with katalyst("overcommit"):
        wanted = lasting | ratios("2", "1.5") | results("21400m", "22", "45Gi", "48Gi")
        await expect(client, NODE, "n1", ANNOTATIONS, wanted)
        await expect(client, CONFIG, "c", "status.matchedNodeList", ["n1"])
    async with katalyst("overcommit") as restarted:
        await idle(restarted)
        assert total(restarted, "controller_runtime_reconcile_total") == 2
        assert writes(restarted) == 0
        await client.delete(CONFIG, "c")
        wanted = lasting | ratios() | results("15600m", "16", "30Gi", "32Gi")
        await expect(client, NODE, "n1", ANNOTATIONS, wanted)


@pytest.mark.usefixtures("crds")
async def test_every_input_is_followed_and_wakes_only_its_own_node(client, katalyst):
    for name in ("n1", "n2"):
        await add_node(client, name, labels={POOL_LABEL: "p"})
    await create(client, CONFIG, "first", spec=spec("p", cpu="2"))
    await create(client, CONFIG, "poolless", spec=spec("", cpu="9"))
    async with katalyst("overcommit") as manager:
        await expect(client, CONFIG, "first", "status.matchedNodeList", ["n1", "n2"])
        await create(client, CONFIG, "second", spec=spec("p", cpu="3"))
        await expect(client, NODE, "n1", ANNOTATIONS, ratios("3"))
        await set_metadata(client, NODE, "n2", labels={POOL_LABEL: None})
        await expect(client, NODE, "n2", ANNOTATIONS, ratios())
        for name in ("first", "second"):
            await expect(client, CONFIG, name, "status.matchedNodeList", ["n1"])
        await expect(client, CONFIG, "poolless", "status", None)
        await client.patch(CONFIG, "second", {"spec": spec("p", cpu="4")})
        await expect(client, NODE, "n1", ANNOTATIONS, ratios("4"))
        await set_metadata(client, NODE, "n1", annotations=ORIGINALS)
        wanted = ORIGINALS | ratios("4") | results("62400m", "64", "30Gi", "32Gi")
        await expect(client, NODE, "n1", ANNOTATIONS, wanted)
        await manager.informers.catch_up()  # or a write on the node's old version is sent again
        await idle(manager)
        before = writes(manager)
        await set_status(client, "n2", NODE, allocatable={"cpu": "1"})
        await create(client, CNR, "n1", annotations=prefixed(cpu_overcommit_ratio="2"))
        wanted |= prefixed(realtime_cpu_overcommit_ratio="2")
        await expect(
            client, NODE, "n1", ANNOTATIONS, wanted | results("31200m", "32", "30Gi", "32Gi")
        )
        await idle(manager)
        assert writes(manager) == before + 1


@pytest.mark.usefixtures("crds")
async def test_a_bad_ratio_is_an_event_and_the_selector_limits_what_is_served(client, katalyst):
    ours = {"team": "a"}
    await add_node(client, "ours", labels=ours | {POOL_LABEL: "p"})
    await add_node(client, "theirs", labels={POOL_LABEL: "p"})
    await create(client, CONFIG, "bad", labels=ours, spec=spec("p", cpu="1,5", memory="2"))
    await create(client, CONFIG, "theirs", spec=spec("p", cpu="9"))
    async with katalyst("overcommit", controllers={"labelSelector": "team=a"}) as manager:
        await expect(client, NODE, "ours", ANNOTATIONS, ratios("1,5", "2"))
        await expect(client, CONFIG, "bad", "status.matchedNodeList", ["ours"])

        async def notes():
            events = await Place(client, "default").events()
            return [each["message"] for each in events if each["involvedObject"]["name"] == "bad"]

        assert await eventually(notes) == [
            "spec.resourceOvercommitRatio.cpu counts as 1; "
            'write a number of at least 1, such as "1.5"'
        ]
        await idle(manager)
    await expect(client, NODE, "theirs", ANNOTATIONS, None)
    await expect(client, CONFIG, "theirs", "status", None)


@pytest.mark.usefixtures("crds")
async def test_no_ratio_comes_from_half_a_cache(client, katalyst, proxy, monkeypatch):
    as_if_lists_were_long(monkeypatch)
    await add_node(client, "n1", labels={POOL_LABEL: "p"}, annotations=ratios("3"))
    await create(client, CONFIG, "first", spec=spec("p", cpu="2"))
    await create(client, CONFIG, "second", spec=spec("p", cpu="3"))
    async with katalyst("overcommit", top=through(proxy)) as manager:
        await vanish_and_return(proxy, manager.informers.of(CONFIG))
        await idle(manager)
    assert proxy.seen("PATCH", "/nodes/") == []


@pytest.mark.usefixtures("crds")
async def test_upstreams_sample(client, katalyst, upstream):
    sample = read_document(upstream / "katalyst" / "examples" / "node-overcommit-config.yaml")
    await client.create(CONFIG, sample)
    await add_node(client, "n1", labels={POOL_LABEL: sample["spec"]["nodeOvercommitSelectorVal"]})
    async with katalyst("overcommit"):
        wanted = ratios(**sample["spec"]["resourceOvercommitRatio"])
        assert wanted != ratios()
        await expect(client, NODE, "n1", ANNOTATIONS, wanted)
