"""Users' plugins and controllers on a real API server."""

import asyncio
import sys

import pytest

from moorage.api.meta import Kind, Object
from moorage.controllers.custom.controller import CustomController
from moorage.crds import CRD, install_crds
from moorage.custom.catalogue import Catalogue
from moorage.custom.objects import Objects
from moorage.kube.errors import ApiError
from moorage.runtime.election import LEASE
from tests.custom.support import EXAMPLES, PRICE
from tests.support import controllers
from tests.support.builders import node, pod
from tests.support.live import Live, running
from tests.support.waiting import eventually

MINE = [{"plugins": {"mine": {}}}]


@pytest.fixture
def live(clean_cluster, client, namespace):
    return Live(client, namespace)


@pytest.fixture
def objects(client):
    return Objects(client)


def module_in(home):
    hook = next(iter(Catalogue(home).in_folder["mine"].hooks.values()))
    return sys.modules[hook.function.__module__]


async def test_a_fault_and_a_stall_are_named_and_the_lease_is_kept(folder, live, sandbox):
    text = """
        @policy.filter()
        def allow(pod, node):
            while pod.name == "stalls":
                pass
            return {"good": True, "waits": True}[pod.name]
    """
    election = {"enabled": True, "leaseNamespace": live.namespace, "retryPeriod": "200ms"}
    profiles = [*MINE, {"schedulerName": "plain"}]
    async with running(
        sandbox.kubeconfig,
        top={"leaderElection": election},
        profiles=profiles,
        pluginsDir=folder(mine=text),
    ) as scheduler:
        sample = scheduler.manager.registry.get_sample_value
        await live.create(node("n"), pod("bad"), pod("good"))
        await live.node_of("good")
        await live.refusal("bad", 'plugin "mine": its filter hook failed on the node n: line 6')
        assert 'plugin "mine"' in (await live.event("bad", "FailedScheduling"))["note"]
        assert sample("moorage_plugin_set_aside", {"plugin": "mine"}) == 0

        await live.create(pod("stalls"))
        await live.refusal("stalls", "overran the deadline of 1s")
        before = await live.client.get(LEASE, "moorage", live.namespace)
        await live.create(pod("waits"), pod("other", schedulerName="plain"))
        await live.refusal("waits", 'plugin "mine": its filter hook overran')
        await live.node_of("other")
        assert sample("moorage_plugin_set_aside", {"plugin": "mine"}) == 1
        failed = {"plugin": "mine", "extension_point": "filter", "status": "Error"}
        assert sample("scheduler_plugin_execution_duration_seconds_sum", failed) >= 0.99

        async def renewed():
            lease = await live.client.get(LEASE, "moorage", live.namespace)
            return lease != before and lease.holder == before.holder

        await eventually(renewed)


WITH_IO = """
import asyncio, threading
may_fetch, heard, tries = threading.Event(), [], []
@policy.fetch()
def load():
    may_fetch.wait()
    return {"b"}
@policy.filter(reads=[])
def allow(pod, node, data):
    return node.name in data
@policy.before_bind()
async def reserve(pod, name):
    await asyncio.sleep(0)
    tries.append(name)
    if len(tries) == 1:
        raise OSError("the licence server is down")
@policy.after_bind()
def tell(pod, name):
    heard.append((pod.name, name, len(tries)))
"""


async def test_hooks_that_do_io_hold_up_only_their_own_pods(folder, live, sandbox):
    home, profiles = folder(mine=WITH_IO), [*MINE, {"schedulerName": "plain"}]
    await live.create(node("a"), node("b", "1"), pod("p"), pod("other", schedulerName="plain"))
    settings = {"profiles": profiles, "pluginsDir": home, "initialBackoff": "100ms"}
    async with running(sandbox.kubeconfig, **settings):
        plugin = module_in(home)
        await live.node_of("other")
        assert not (await live.pod("p")).spec.node_name
        plugin.may_fetch.set()
        assert await live.node_of("p") == "b"
        note = (await live.event("p", "FailedScheduling"))["note"]
        assert 'plugin "mine": its before_bind hook failed: line 16: OSError' in note
        assert await eventually(lambda: plugin.heard) == [("p", "b", 2)]


async def test_a_dry_run_calls_no_bind_hook(folder, live, sandbox):
    home = folder(mine=WITH_IO)
    plugin = module_in(home)
    plugin.may_fetch.set()
    await live.create(node("b"), pod("p"))
    top = {"dryRun": True}
    async with running(sandbox.kubeconfig, top=top, profiles=MINE, pluginsDir=home) as scheduler:
        sample = scheduler.manager.registry.get_sample_value
        placed = {"result": "scheduled", "profile": "moorage"}
        await eventually(lambda: sample("scheduler_schedule_attempts_total", placed))
    assert (plugin.tries, plugin.heard) == ([], [])


def controller(sandbox, home, name="mine", *, dry_run=False, **settings):
    return controllers.running(
        controllers.configuration(
            client={"kubeconfig": str(sandbox.kubeconfig)},
            dryRun=dry_run,
            scheduler={"enabled": False, "pluginsDir": str(home)},
            controllers={"run": [name], "settings": {name: settings}},
        )
    )


def reconciles(manager, result, name="mine"):
    labels = {"controller": name, "result": result}
    return manager.registry.get_sample_value("controller_runtime_reconcile_total", labels) or 0


def config_map(name, namespace, data=None, labels=None):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {}}


async def test_the_example_prices_nodes_except_in_a_dry_run(live, sandbox, objects):
    async def price(name):
        return (await objects.get("v1", "Node", name, ""))["metadata"]["labels"].get(PRICE)

    await objects.create(config_map("prices", live.namespace, {"big": "0.8", "odd": "dear"}))
    kinds = {f"{live.namespace}-{kind}": kind for kind in ("big", "odd")}
    big, odd = kinds
    for name, kind in kinds.items():
        await live.create(node(name, labels={"node.kubernetes.io/instance-type": kind}))
    args = {"namespace": live.namespace}
    async with controller(sandbox, EXAMPLES, "pricing", dry_run=True, args=args) as manager:
        await eventually(lambda: reconciles(manager, "success", "pricing"))
    assert await price(big) is None
    async with controller(sandbox, EXAMPLES, "pricing", args=args) as manager:
        assert await eventually(lambda: price(big)) == "0.8"
        await eventually(lambda: reconciles(manager, "error", "pricing") > 1)
        event = await Live(live.client, "default").event(big, "Priced")
    assert (event["note"], event["reportingController"]) == ("It costs 0.8 an hour", "pricing")
    assert await price(odd) is None


COUNTING = """
@policy.controller("{group}/v1", "Tally")
def count(obj, client):
    namespace = obj["metadata"]["namespace"]
    found = client.list("v1", "ConfigMap", namespace, labels="counted")
    client.status(obj, {{"names": [each["kind"] + each["metadata"]["name"] for each in found]}})
    return 0.05
"""


@pytest.mark.parametrize("subresources", [{}, {"status": {}}])
async def test_a_controller_waits_for_its_kind_and_keeps_a_status(
    folder, sandbox, client, namespace, objects, monkeypatch, subresources
):
    monkeypatch.setattr(CustomController, "discovery_seconds", 0.05)
    group = f"{namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Tally", "plural": "tallies"},
        "versions": [version | {"subresources": subresources}],
    }
    kind = Kind(f"{group}/v1", "Tally", "tallies", Object)

    async def status(name):
        return (await objects.get(kind.api_version, "Tally", name, namespace)).get("status")

    home = folder(mine=COUNTING.format(group=group))
    async with controller(sandbox, home, labelSelector="!idle"):
        await install_crds(client, [{"metadata": {"name": f"tallies.{group}"}, "spec": spec}])
        for name, labels in {"idle": {"idle": ""}, "t": {}}.items():
            body = {"apiVersion": kind.api_version, "kind": "Tally"}
            await client.create(
                kind, body | {"metadata": {"name": name, "labels": labels}}, namespace
            )
        assert await eventually(lambda: status("t")) == {"names": []}
        await objects.create(config_map("1", namespace))
        await objects.create(config_map("2", namespace, labels={"counted": ""}))

        async def counted():
            return await status("t") == {"names": ["ConfigMap2"]}

        await eventually(counted)
        assert await status("idle") is None
    await client.delete(CRD, f"tallies.{group}")


BLOCKING = """
import threading
blocked, go_on = [], threading.Event()
@policy.controller("v1", "ConfigMap")
def mark(obj, client):
    if obj["metadata"]["name"] == "blocks":
        blocked.append((obj, client))
        go_on.wait()
    client.patch(obj, {"data": {"seen": "yes"}})
"""


async def test_a_blocked_controller_holds_up_neither_others_nor_the_stop(
    folder, sandbox, namespace, objects, monkeypatch
):
    async def data(name):
        return (await objects.get("v1", "ConfigMap", name, namespace)).get("data")

    monkeypatch.setattr(CustomController, "grace_seconds", 0.05)
    home, labels = folder(mine=BLOCKING), {"of": namespace}
    plugin = module_in(home)
    async with controller(sandbox, home, labelSelector=f"of={namespace}") as manager:
        monkeypatch.setattr(CustomController, "call_seconds", 0.2)
        await objects.create(config_map("blocks", namespace, labels=labels))
        await eventually(lambda: len(plugin.blocked) > 1)
        assert reconciles(manager, "error")
        obj, late = plugin.blocked[0]
        with pytest.raises(RuntimeError, match="is over"):
            await asyncio.to_thread(late.patch, obj, {"data": {"seen": "late"}})
        monkeypatch.setattr(CustomController, "call_seconds", 600)
        tries = len(plugin.blocked)
        await eventually(lambda: len(plugin.blocked) > tries)
        await objects.create(config_map("fine", namespace, labels=labels))
        assert await eventually(lambda: data("fine")) == {"seen": "yes"}
    plugin.go_on.set()
    assert await data("blocks") is None


async def test_a_patch_spares_a_successor_of_the_same_name(client, namespace, objects):
    await objects.create(config_map("c", namespace))
    old = await objects.get("v1", "ConfigMap", "c", namespace)
    await client.delete(await objects.kind("v1", "ConfigMap"), "c", namespace)
    assert await objects.get("v1", "ConfigMap", "c", namespace) is None
    await objects.create(config_map("c", namespace))
    with pytest.raises(ApiError, match=r"(?i)uid"):
        await objects.patch(old, {"data": {"a": "b"}})
