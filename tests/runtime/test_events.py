import time
import uuid

import pytest
from prometheus_client import CollectorRegistry

from moorage.api.config_map import CONFIG_MAP
from moorage.kube.errors import Forbidden
from moorage.runtime.event_api import CORE, MODERN, truncate
from moorage.runtime.events import EventLimits, EventRecorder, Reference
from tests.runtime.support import grant, read_all
from tests.support.cluster import connect
from tests.support.permissions import record_requests
from tests.support.waiting import eventually

BOTH_APIS = pytest.mark.parametrize("kind", [MODERN, CORE], ids=repr)


class Recorder(EventRecorder):
    def __init__(self, client, namespace, kind=MODERN, **limits):
        self.namespace, self.registry = namespace, CollectorRegistry()
        limits = EventLimits(**limits)
        super().__init__(client, "tester", self.registry, api=kind.api_version, limits=limits)

    def say(self, pod="web", note="full", **options):
        regarding = Reference("v1", "Pod", self.namespace, pod, "uid")
        self.record(regarding, "Warning", "FailedScheduling", "Scheduling", note, **options)

    def dropped(self, cause):
        return self.registry.get_sample_value("moorage_events_dropped_total", {"cause": cause})

    async def settled(self):
        await eventually(lambda: self.pending == 0)


@pytest.fixture
def start(client, namespace, background):
    def start(client=client, **options):
        recorder = Recorder(client, namespace, **options)
        background(recorder.run())
        return recorder

    return start


def count(event):
    return event.get("count") or event.get("series", {}).get("count", 1)


@pytest.mark.parametrize(
    ("text", "cut"),
    [("12345678", "12345678"), ("123456789", "1234 ..."), ("1ééééé", "1é ..."), ("\udc80", "?")],
)
def test_text_is_cut_by_bytes(text, cut):
    assert truncate(text, 8) == cut


@BOTH_APIS
async def test_an_event_carries_every_field(client, namespace, start, kind):
    recorder = start(kind=kind)
    other = Reference("v1", "Pod", namespace, "other", "other-uid")
    recorder.say("p" * 253, "é" * 600, related=other, controller="second-profile")
    await recorder.settled()
    [event] = await read_all(client, MODERN, namespace)
    assert event["note"] == "é" * 510 + " ..."
    assert (event["regarding"]["name"], event["related"]["uid"]) == ("p" * 253, "other-uid")
    said = [event[key] for key in ("type", "reason", "action", "reportingController")]
    assert said == ["Warning", "FailedScheduling", "Scheduling", "second-profile"]
    assert event["reportingInstance"].startswith("second-profile-")


@BOTH_APIS
async def test_an_event_about_a_node_goes_to_the_default_namespace(client, start, kind):
    recorder, node = start(kind=kind), f"node-{uuid.uuid4()}"
    recorder.record(Reference("v1", "Node", name=node), "Normal", "Seen", "Looking", "hello")
    await recorder.settled()
    names = [event["metadata"]["name"] for event in await read_all(client, CORE, "default")]
    assert sum(name.startswith(f"{node}.") for name in names) == 1


@pytest.mark.parametrize(("kind", "written"), [(MODERN, [1, 2, 2, 2]), (CORE, [1, 2, 3, 4])])
async def test_repeats_count_on_one_event(client, namespace, start, kind, written):
    recorder = start(kind=kind)
    for expected in written:
        recorder.say()
        await recorder.settled()
        assert list(map(count, await read_all(client, CORE, namespace))) == [expected]
    await recorder.flush(20)
    assert list(map(count, await read_all(client, CORE, namespace))) == [4]


@BOTH_APIS
async def test_an_expired_event_is_made_again(client, namespace, start, kind):
    recorder = start(kind=kind)
    recorder.say()
    await recorder.settled()
    [event] = await read_all(client, CORE, namespace)
    await client.delete(CORE, event["metadata"]["name"], namespace)
    recorder.say()
    await recorder.settled()
    assert list(map(count, await read_all(client, CORE, namespace))) == [2]


@pytest.mark.parametrize(("preferred", "allowed"), [(MODERN, CORE), (CORE, MODERN)])
async def test_the_api_that_the_role_allows_is_used(
    sandbox, client, namespace, start, preferred, allowed
):
    rule = {"apiGroups": [allowed.group], "resources": ["events"], "verbs": ["create", "list"]}
    await grant(client, namespace, namespace, rule)
    async with connect(sandbox.kubeconfig_for(namespace)) as limited:

        async def granted():
            try:
                return await limited.list(allowed, namespace) == []
            except Forbidden:
                return False

        await eventually(granted)
        recorder = start(limited, kind=preferred)
        recorder.say()
        await recorder.settled()
    assert len(await read_all(client, CORE, namespace)) == 1


@pytest.mark.parametrize("code", [500, 503])
async def test_faults_neither_lose_nor_double_an_event(proxy, client, namespace, start, code):
    rules = [proxy.answer("POST", "/events", code), proxy.drop_reply("POST", "/events")]
    async with connect(proxy.kubeconfig) as proxied:
        recorder = start(proxied, retry_pause=0.01)
        recorder.say()
        await recorder.settled()
    assert [rule.hits for rule in rules] == [1, 1]
    assert len(await read_all(client, CORE, namespace)) == 1
    assert recorder.dropped("unreachable") == recorder.dropped("rejected") == 0


async def test_an_event_that_the_server_fails_on_holds_up_no_other(proxy, client, namespace, start):
    proxy.answer("POST", "/events", 500)
    async with connect(proxy.kubeconfig) as proxied:
        recorder = start(proxied, concurrency=1, retry_pause=1000)
        recorder.say("unlucky")
        recorder.say("good")
        await eventually(lambda: recorder.pending == 1)
    assert [e["regarding"]["name"] for e in await read_all(client, MODERN, namespace)] == ["good"]


async def test_drops_are_counted_and_stop_no_other_event(proxy, client, namespace, start):
    proxy.drop_request("POST", "/events", times=2)
    async with connect(proxy.kubeconfig) as proxied:
        recorder = start(proxied, capacity=3, concurrency=1, tries=2, retry_pause=0.01)
        recorder.say("unlucky")
        recorder.say("invalid", controller="not a valid name!")
        recorder.say("good")
        recorder.say("one-too-many")
        await recorder.settled()
    assert [recorder.dropped(cause) for cause in ("unreachable", "rejected", "full")] == [1, 1, 1]
    assert [e["regarding"]["name"] for e in await read_all(client, MODERN, namespace)] == ["good"]


@pytest.mark.parametrize("kind", [MODERN, CORE])
async def test_events_in_a_namespace_that_is_deleted_end_in_silence(client, namespace, start, kind):
    await client.request("DELETE", f"/api/v1/namespaces/{namespace}")

    async def is_refused():
        try:
            await client.create(CONFIG_MAP, {"metadata": {"generateName": "probe-"}}, namespace)
        except Forbidden:
            return True

    await eventually(is_refused)
    recorder, requests = start(kind=kind), record_requests(client)
    for recorder.namespace in (namespace, "never-was"):
        recorder.say()
    await recorder.settled()
    assert recorder.dropped("rejected") == 0
    assert {request.split()[1] for request in requests} == {f"events.{kind.group}".rstrip(".")}


@pytest.mark.parametrize("relief", ["idle", "old", "nearly full", "flush"])
async def test_events_trickle_while_urgent_writes_are_in_flight(
    client, namespace, start, monkeypatch, relief
):
    monkeypatch.setattr("moorage.runtime.events._TICK_SECONDS", 0.01)
    monkeypatch.setattr("moorage.runtime.events._TRICKLE_SECONDS", 0.01)
    recorder, busy = start(capacity=40, patience=1000), True
    recorder.give_way(lambda: busy)
    in_flight = most = 0
    create = client.create

    async def counting_create(*args):
        nonlocal in_flight, most
        in_flight += 1
        most = max(most, in_flight)
        try:
            return await create(*args)
        finally:
            in_flight -= 1

    monkeypatch.setattr(client, "create", counting_create)
    for number in range(3):
        recorder.say(f"early-{number}")
    await recorder.settled()
    assert most == 1

    with monkeypatch.context() as past:
        if relief == "old":
            past.setattr(time, "monotonic", lambda now=time.monotonic: now() - 1000)
        total = 40 if relief == "nearly full" else 10
        for number in range(total):
            recorder.say(f"late-{number}")
    busy = relief != "idle"
    await (recorder.flush(20) if relief == "flush" else recorder.settled())
    assert most > 1
    assert len(await read_all(client, CORE, namespace)) == 3 + total
