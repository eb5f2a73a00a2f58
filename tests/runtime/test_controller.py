import asyncio
from collections import Counter

import pytest

from moorage.api.meta import Kind, Object
from moorage.kube.errors import Conflict
from moorage.runtime.controller import Controller, Requeue, TerminalError, own_key
from tests.runtime.support import CONFIG_MAP
from tests.support.waiting import eventually


@pytest.fixture
def make(client, namespace):
    async def make(name, **labels):
        metadata = {"name": name, "labels": {"test": namespace, **labels}}
        await client.create(CONFIG_MAP, {"metadata": metadata}, namespace)

    return make


def by_name(obj):
    if obj.metadata.name == "unmappable":
        raise ValueError("a bad object")
    return [obj.metadata.name]


async def test_each_outcome_is_followed_up(new_manager, namespace, make, background):
    scripts = {
        "fine": [None],
        "buggy": [KeyError("bug"), Conflict(409), None],
        "hopeless": [TerminalError("never")],
        "soon": [Requeue(), None],
        "later": [Requeue(after=0.05), Requeue(after=3600)],
    }
    for name in ("unmappable", *scripts):
        await make(name)

    async def reconcile(name):
        if isinstance(outcome := scripts[name].pop(0), Exception):
            raise outcome
        return outcome

    manager = new_manager()
    controller = Controller(manager, "demo", reconcile, workers=2)
    controller.watch(CONFIG_MAP, by_name, label_selector=f"test={namespace}")
    background(manager.run())
    await eventually(lambda: not any(scripts.values()))

    def metric(name, **labels):
        labels["controller"] = "demo"
        return manager.registry.get_sample_value(f"controller_runtime_{name}", labels)

    results = {"success": 3, "error": 3, "requeue": 1, "requeue_after": 2}
    assert {result: metric("reconcile_total", result=result) for result in results} == results
    assert metric("terminal_reconcile_errors_total") == 1
    assert [controller.queue.backoff.failures(name) for name in scripts] == [0] * 5


async def test_changes_reach_only_the_keys_that_they_concern(
    new_manager, client, namespace, make, background
):
    manager, seen = new_manager(), Counter()

    async def reconcile(team):
        seen[team] += 1

    manager.informers.of(CONFIG_MAP)  # another user, who needs every ConfigMap
    Controller(manager, "demo", reconcile).watch(
        CONFIG_MAP,
        lambda obj: [obj.metadata.labels["team"]],
        label_selector=f"test={namespace}",
        changed=lambda old, new: old.metadata.labels != new.metadata.labels,
    )
    background(manager.run())
    await eventually(manager.leading.is_set)
    await make("a", team="red")
    await eventually(lambda: seen == {"red": 1})
    await make("outside", team="grey", test="elsewhere")
    await client.patch(CONFIG_MAP, "a", {"data": {"not": "a label"}}, namespace)
    await make("b", team="green")
    await eventually(lambda: seen == {"red": 1, "green": 1})
    await client.patch(CONFIG_MAP, "a", {"metadata": {"labels": {"team": "blue"}}}, namespace)
    await eventually(lambda: seen == {"red": 2, "green": 1, "blue": 1})
    await client.delete(CONFIG_MAP, "a", namespace)
    await eventually(lambda: seen == {"red": 2, "green": 1, "blue": 2})


async def test_a_stop_finishes_what_the_workers_have_begun(
    new_manager, namespace, make, background
):
    for name in "abcde":
        await make(name)
    manager, begun, finished, release = new_manager(), [], [], asyncio.Event()

    async def reconcile(key):
        begun.append(key)
        await release.wait()
        finished.append(key)

    controller = Controller(manager, "demo", reconcile, workers=3)
    controller.watch(CONFIG_MAP, own_key, label_selector=f"test={namespace}")
    running = background(manager.run())
    await eventually(lambda: len(begun) == 3)
    manager.stop()
    asyncio.get_running_loop().call_later(0.05, release.set)
    await running
    assert finished == begun
    assert len(begun) == 3


async def test_a_kind_can_be_watched_once_its_crd_arrives(
    new_manager, client, namespace, background
):
    manager, seen = new_manager(), []

    async def reconcile(key):
        seen.append(key)

    controller = Controller(manager, "demo", reconcile)
    background(manager.run())
    group = f"{namespace}.example.com"

    def watch():
        return controller.watch_discovered(f"{group}/v1", "Buoy", Object, own_key)

    assert await watch() is None
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"kind": "Buoy", "plural": "buoys"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    crds = Kind("apiextensions.k8s.io/v1", "", "customresourcedefinitions", Object, False)
    await client.create(crds, {"metadata": {"name": f"buoys.{group}"}, "spec": spec})
    informer = await eventually(watch)
    assert await watch() is informer
    buoy = {"apiVersion": f"{group}/v1", "kind": "Buoy", "metadata": {"name": "red"}}
    await client.create(informer.kind, buoy)
    await eventually(lambda: seen == ["red"])
    await client.delete(crds, f"buoys.{group}")
