import pytest

from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.meta import ObjectMeta, OwnerReference
from moorage.api.node import NODE
from moorage.controllers.katalyst.lifecycle.controller import COPIED_LABELS, metadata_changes
from tests.controllers.katalyst.nodes import add_node, create, expect, read, set_metadata
from tests.support.managers import idle, total, writes
from tests.support.waiting import eventually

LABELS, OWNERS = "metadata.labels", "metadata.ownerReferences"


def owners(node):
    meta = node["metadata"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": meta["name"], "uid": meta["uid"]}
    return [owner | {"controller": True, "blockOwnerDeletion": True}]


@pytest.mark.parametrize(
    ("node", "present", "recorded", "shared", "labels"),
    [
        ({"a": "1"}, {"a": "1", "x": "1"}, "", False, {"x": None}),
        ({"a": "1"}, {"a": "1", "x": "1"}, "", True, None),
        ({"a": "1"}, {"a": "2", "b": "2", "x": "1"}, "a,b,c", True, {"a": "1", "b": None}),
        ({}, {"a": "1"}, "a", True, {"a": None}),
        ({"a": ""}, {}, "a", True, {"a": ""}),
    ],
)
def test_which_labels_change(node, present, recorded, shared, labels):
    companion = ObjectMeta(
        labels=present,
        annotations={COPIED_LABELS: recorded},
        owner_references=(OwnerReference("v1", "Node", "n", "u", True),),
    )
    changes = metadata_changes(ObjectMeta("n", uid="u", labels=node), companion, shared=shared)
    assert changes.get("labels") == labels
    assert "ownerReferences" not in changes


@pytest.mark.usefixtures("either_crds")
async def test_the_worked_example(client, katalyst):
    node = await add_node(client, "n1", labels={"a": "1", "b": "2"})
    async with katalyst("lifecycle"):
        for kind in (CNR, CNC):
            await expect(client, kind, "n1", LABELS, {"a": "1", "b": "2"})
            await expect(client, kind, "n1", OWNERS, owners(node))
            await set_metadata(client, kind, "n1", labels={"agent": "x"})
        await set_metadata(client, NODE, "n1", labels={"a": "3", "b": None})
        await expect(client, CNC, "n1", LABELS, {"a": "3"})
        await expect(client, CNR, "n1", LABELS, {"a": "3", "agent": "x"})
        await create(client, CNR, "ghost")
        await expect(client, CNR, "ghost", "metadata", None)
    async with katalyst("lifecycle") as restarted:
        await idle(restarted)
        assert total(restarted, "controller_runtime_reconcile_total") == 2
        assert writes(restarted) == 0
        await set_metadata(client, NODE, "n1", labels=None)
        await expect(client, CNC, "n1", LABELS, None)
        await expect(client, CNR, "n1", LABELS, {"agent": "x"})


@pytest.mark.usefixtures("crds")
async def test_companions_are_adopted_brought_back_and_removed(client, katalyst):
    node = await add_node(client, "n1")
    spec = {"taints": [{"key": "k", "effect": "NoScheduleForReclaimedTasks"}]}
    await create(client, CNR, "n1", spec=spec)
    await set_metadata(client, CNR, "n1", ownerReferences=[owners(node)[0] | {"uid": "former"}])
    async with katalyst("lifecycle"):
        await expect(client, CNR, "n1", OWNERS, owners(node))
        await expect(client, CNR, "n1", "spec", spec)
        await eventually(lambda: read(client, CNC, "n1"))
        await client.delete(CNC, "n1")
        await expect(client, CNC, "n1", OWNERS, owners(node))
        await client.delete(NODE, "n1")
        for kind in (CNR, CNC):
            await expect(client, kind, "n1", "metadata", None)


@pytest.mark.usefixtures("crds")
async def test_a_node_that_the_cache_lacks_keeps_its_companion(client, katalyst):
    await add_node(client, "n1")
    async with katalyst("lifecycle") as manager:
        await eventually(lambda: "n1" in manager.informers.of(CNR).store)
        await idle(manager)
        reads = total(manager, "rest_client_requests_total", method="GET")
        del manager.informers.of(NODE).store["n1"]
        await set_metadata(client, CNR, "n1", labels={"wakes": "it"})
        await eventually(lambda: total(manager, "rest_client_requests_total", method="GET") > reads)
        await idle(manager)
    await expect(client, CNR, "n1", LABELS, {"wakes": "it"})


@pytest.mark.usefixtures("crds")
async def test_only_selected_nodes_and_chosen_kinds_are_served(client, katalyst):
    await add_node(client, "ours", labels={"team": "a"})
    await add_node(client, "theirs")
    await create(client, CNR, "their-ghost")
    async with katalyst(
        lifecycle={"customNodeConfigs": False}, controllers={"labelSelector": "team=a"}
    ) as manager:
        await idle(manager)
    assert [each.key for each in await client.list(CNR)] == ["ours", "their-ghost"]
    assert await client.list(CNC) == []
