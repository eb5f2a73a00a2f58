import asyncio
import json
import uuid
from contextlib import AsyncExitStack

import pytest
from structlog.testing import capture_logs

from moorage.api.meta import Kind, Model, Object
from moorage.api.node import NAMESPACE
from moorage.api.pod import POD
from moorage.kube import discovery, pages
from moorage.kube.informer import Informer, Informers, Timing
from tests.kube.support import CONFIG_MAP, CRD, client_for, config_map, running
from tests.support.waiting import eventually

MAPS = "/configmaps$"
HASTY = {"first_backoff": 0.02, "longest_backoff": 0.1, "unserved_poll": 0.05}


class Changes(list):
    """A handler that notes each change as "+name", "~name" or "-name"."""

    def __call__(self, old, new):
        sign = "+" if old is None else "-" if new is None else "~"
        self.append(sign + (new or old).metadata.name)

    async def become(self, *expected):
        await eventually(lambda: len(self) >= len(expected))
        assert self == list(expected)


class Maps:
    """The ConfigMaps of one namespace, changed directly on the API server."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    async def add(self, name, **data):
        await self.client.create(CONFIG_MAP, config_map(name, **data), self.namespace)

    async def change(self, name, **data):
        await self.client.patch(CONFIG_MAP, name, {"data": data}, self.namespace)

    async def remove(self, name):
        await self.client.delete(CONFIG_MAP, name, self.namespace)

    def key(self, name):
        return f"{self.namespace}/{name}"


@pytest.fixture
def maps(client, namespace):
    return Maps(client, namespace)


@pytest.fixture
async def start(proxy, namespace):
    """Start an informer on the namespace, through the proxy, and wait until it is watching."""
    async with AsyncExitStack() as stack:
        proxied = await stack.enter_async_context(client_for(proxy.kubeconfig))

        async def start(kind=CONFIG_MAP, timing=None, **options):
            informer = Informer(
                proxied,
                kind,
                field_selector=f"metadata.namespace={namespace}",
                timing=Timing(**HASTY | (timing or {})),
                **options,
            )
            informer.subscribe(changes := Changes())
            await stack.enter_async_context(running(informer.run()))
            await informer.wait_synced()
            await eventually(lambda: not informer.served or proxy.open_watches())
            return informer, changes

        yield start


def lists(proxy):
    return [request for request in proxy.seen("GET", MAPS) if "limit" in request.query]


async def test_it_lists_consistently_then_follows_changes(maps, start, proxy):
    await maps.add("a")
    informer, changes = await start()
    assert changes == ["+a"]
    await maps.add("b")
    await maps.change("a", k="v")
    await maps.remove("b")
    await changes.become("+a", "+b", "~a", "-b")
    assert informer.store[maps.key("a")].data == {"k": "v"}
    informer.subscribe(late := Changes())
    assert late == ["+a"]
    [listing], [watch] = lists(proxy), proxy.seen("WATCH")
    assert "resourceVersion" not in listing.query
    assert watch.query["allowWatchBookmarks"] == "true"
    assert 300 <= int(watch.query["timeoutSeconds"]) <= 600


async def test_a_first_list_is_handed_on_as_it_comes_but_counts_only_once_complete(
    maps, proxy, namespace, monkeypatch
):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)
    for name in "abc":
        await maps.add(name)
    refusal = proxy.answer("GET", MAPS, 403, times=None)
    refusal.applies = lambda request: "continue" in request.query
    async with client_for(proxy.kubeconfig) as client:
        selector = f"metadata.namespace={namespace}"
        informer = Informer(client, CONFIG_MAP, field_selector=selector, timing=Timing(**HASTY))
        informer.subscribe(changes := Changes())
        async with running(informer.run()):
            await eventually(lambda: refusal.hits >= 2)
            assert (changes, informer.synced, informer.whole) == (["+a", "+b"], False, False)
            await maps.remove("a")
            refusal.remove()
            await informer.wait_synced()
            await changes.become("+a", "+b", "+c", "-a")
            assert informer.whole


async def test_leaving_the_selector_deletes_the_cached_object(maps, start):
    await maps.add("a")
    informer, changes = await start(label_selector="hidden notin (yes)")
    cached, deleted = informer.store[maps.key("a")], []
    informer.subscribe(lambda old, _: deleted.append(old))
    hide = {"metadata": {"labels": {"hidden": "yes"}}}
    await maps.client.patch(CONFIG_MAP, "a", hide, maps.namespace)
    await changes.become("+a", "-a")
    assert deleted[-1] is cached


@pytest.mark.parametrize("as_event", [False, True])
async def test_a_410_relists_and_reports_exactly_what_was_missed(maps, start, proxy, as_event):
    for name in ("changed", "deleted", "recreated", "same"):
        await maps.add(name)
    informer, changes = await start(keep_raw=lambda _: True)
    changes.clear()
    proxy.silence_watches()
    await maps.change("changed", k="v")
    await maps.remove("deleted")
    await maps.remove("recreated")
    await maps.add("recreated")
    await maps.add("new")
    proxy.expire_watch(as_event=as_event)
    proxy.cut_watches()
    await changes.become("-deleted", "~changed", "+new", "-recreated", "+recreated")
    assert len(lists(proxy)) == 2
    assert all(informer.raw(key) for key in informer.store)
    assert informer.raw(maps.key("deleted")) is None


@pytest.mark.parametrize("fault", ["cut", "silent", "429", "503"])
async def test_a_broken_watch_resumes_without_a_relist(maps, start, proxy, fault):
    _, changes = await start(timing={"silence": 0.5 if fault == "silent" else 75})
    await maps.add("before")
    await changes.become("+before")
    await eventually(proxy.silence_watches)
    await maps.add("during")
    if fault.isdigit():
        proxy.answer("WATCH", MAPS, int(fault), times=3)
    if fault != "silent":
        proxy.cut_watches()
    await changes.become("+before", "+during")
    assert len(lists(proxy)) == 1


async def test_a_huge_object_arrives_by_watch_and_by_list(maps, start):
    escaped_sixfold = "<" * 500_000
    watching, changes = await start()
    await maps.add("huge", k=escaped_sixfold)
    await changes.become("+huge")
    listing, _ = await start()
    for informer in (watching, listing):
        assert informer.store[maps.key("huge")].data["k"] == escaped_sixfold
    await maps.remove("huge")


class Unreadable(Model, frozen=True):
    poison: int = 0


class Picky(Object, frozen=True):
    data: Unreadable = Unreadable()


async def test_an_undecodable_object_is_skipped_and_its_delete_still_seen(maps, start):
    picky = Kind("v1", "ConfigMap", "configmaps", Picky)
    await maps.add("bad", poison="x")
    await maps.add("good")
    with capture_logs() as logs:
        _, changes = await start(picky)
        await maps.change("good", poison="x")
        await maps.add("later")
        await maps.remove("good")
        await changes.become("+good", "+later", "-good")
    assert [entry["key"] for entry in logs] == [maps.key("bad"), maps.key("good")]
    assert len(await maps.client.list(picky, maps.namespace)) == 1


async def test_raw_json_is_kept_only_while_wanted(maps, start):
    await maps.add("a", keep="yes")
    informer, changes = await start(keep_raw=lambda each: each.data.get("keep") == "yes")
    assert "managedFields" in json.loads(informer.raw(maps.key("a")))["metadata"]
    await maps.add("b", keep="yes")
    await maps.change("a", keep="no")
    await changes.become("+a", "+b", "~a")
    assert informer.raw(maps.key("a")) is None
    assert json.loads(informer.raw(maps.key("b")))["data"] == {"keep": "yes"}


async def test_a_403_is_logged_by_verb_and_resource_and_retried(start, proxy):
    proxy.answer("GET", MAPS, 403, times=2)
    with capture_logs() as logs:
        informer, _ = await start()
    assert [entry["error"].split(":")[0] for entry in logs] == [
        "not allowed to list configmaps"
    ] * 2
    await eventually(lambda: not informer.last_error)


async def test_a_handler_that_raises_ends_the_informer(client):
    informer = Informer(client, NAMESPACE)
    informer.subscribe(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await informer.run()


@pytest.mark.parametrize("ending", ["with its own kind", "with another kind", "with a 410"])
async def test_catching_up_sees_what_a_silent_watch_withheld(maps, start, proxy, ending):
    await maps.add("a")
    # Long enough that a starved test machine is not mistaken for an idle cluster.
    informer, changes = await start(timing={"settle": 1.0})
    proxy.silence_watches()
    await maps.change("a", k="v")
    await maps.add("b")
    if ending == "with another kind":
        await maps.client.create(NAMESPACE, {"metadata": {"generateName": "other-"}})
    if ending == "with a 410":
        proxy.expire_watch()
    await informer.catch_up()
    assert changes == ["+a", "~a", "+b"]
    assert len(lists(proxy)) == (2 if ending == "with a 410" else 1)


async def test_catching_up_waits_for_a_watch_that_is_slow_to_open(maps, start, proxy):
    informer, changes = await start()
    proxy.silence_watches()
    await maps.add("a")
    proxy.answer("GET", MAPS, 503)
    proxy.answer("WATCH", MAPS, 503)
    proxy.delay("WATCH", MAPS, 3 * Timing().settle)
    await informer.catch_up()
    assert changes == ["+a"]


async def test_catching_up_cuts_a_long_backoff_short(maps, start, proxy):
    informer, changes = await start(timing={"first_backoff": 3600, "longest_backoff": 3600})
    proxy.cut_watches()
    await eventually(lambda: informer.last_error)
    await maps.add("a")
    await informer.catch_up()
    assert changes == ["+a"]


def new_kind():
    group = f"g{uuid.uuid4().hex[:8]}.moorage.test"
    return Kind(f"{group}/v1", "Widget", "widgets", Object, optional=True)


async def install(client, kind):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind.name, "plural": kind.plural}
    spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
    await client.create(CRD, {"metadata": {"name": repr(kind)}, "spec": spec})
    await eventually(lambda: discovery.is_served(client, kind))


def widget(kind, name, spec=b"{}"):
    head = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
    return json.dumps(head).encode()[:-1] + b', "spec": ' + spec + b"}"


async def test_an_optional_kind_comes_and_goes(client, namespace, start):
    kind = new_kind()
    informer, changes = await start(kind)
    await informer.catch_up()
    assert (informer.served, dict(informer.store)) == (False, {})
    await install(client, kind)
    await client.create(kind, widget(kind, "a"), namespace)
    await changes.become("+a")
    assert informer.served

    deeper_than_python = b'{"a": ' + b"[" * 3000 + b"]" * 3000 + b"}"
    await client.create(kind, widget(kind, "deep", deeper_than_python), namespace)
    await changes.become("+a", "+deep")
    assert len(await client.list(kind)) == 2

    await client.delete(CRD, repr(kind))
    await eventually(lambda: not informer.store)
    await eventually(lambda: _is_gone(client, kind))
    await informer.catch_up()
    assert not informer.served


async def _is_gone(client, kind):
    return repr(kind) not in [each.key for each in await client.list(CRD)] and not (
        await discovery.is_served(client, kind)
    )


async def test_a_403_means_absent_only_if_the_kind_is_not_served(sandbox):
    served = Kind("v1", "ConfigMap", "configmaps", Object, optional=True)
    async with client_for(sandbox.kubeconfig_for("nobody")) as nobody:
        informers = Informers(nobody)
        absent, forbidden = informers.of(new_kind()), informers.of(served)
        async with running(informers.run()):
            await absent.catch_up()
            await eventually(lambda: "not allowed to list configmaps" in forbidden.last_error)
    assert (absent.synced, absent.served) == (True, False)
    assert (forbidden.synced, forbidden.served) == (False, True)


async def test_informers_share_one_a_kind_and_widen_to_suit_everyone(proxy):
    async with client_for(proxy.kubeconfig) as client:
        informers = Informers(client)
        assert informers.of(POD, "spec.nodeName=") is informers.of(POD, "status.phase=Running")
        for _ in range(2):
            namespaces = informers.of(NAMESPACE, "metadata.name=default")
        async with running(informers.run()):
            await asyncio.gather(informers.wait_synced(), informers.catch_up())
            assert informers.synced
            assert list(namespaces.store) == ["default"]
            assert "fieldSelector" not in proxy.seen("GET", "^/api/v1/pods")[0].query
            assert informers.of(POD, "spec.nodeName=").synced
            with pytest.raises(RuntimeError, match="cannot widen"):
                informers.of(NAMESPACE)
            with pytest.raises(RuntimeError, match="before the informers start"):
                informers.of(CONFIG_MAP)
