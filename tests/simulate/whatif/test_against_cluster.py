"""Drains and failed Jobs, beside a real eviction API and the real controllers."""

import msgspec
import pytest

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.job import JOB
from moorage.api.node import NAMESPACE, NODE
from moorage.api.pod import POD
from moorage.config.model import SchedulerSettings
from moorage.kube.errors import KubeError
from moorage.kube.paths import collection_path
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.kubelet import SimulatedKubelet
from moorage.simulate.load import KINDS
from moorage.snapshot.take import take_snapshot
from tests.simulate.inputs import manifest, node, pod, workload
from tests.simulate.whatif.support import budget, checked, on_eviction
from tests.support.cluster import connect
from tests.support.waiting import eventually

KIND_NAMED = {kind.name: kind for kind in KINDS}
HERE = {"nodeName": "a"}  # so that no scheduler is needed, and no replacement finds room
WEB = workload("Deployment", "web", HERE, replicas=4)
INDEXED = {"completionMode": "Indexed", "completions": 8}


@pytest.fixture(scope="module")
def cluster(binaries):
    with Sandbox(controller_manager=True) as sandbox:
        yield sandbox


class Place:
    """A namespace of the test's own."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    async def create(self, *bodies):
        for body in bodies:
            await self.client.request("POST", self.path(KIND_NAMED[body["kind"]]), body)

    async def read(self, kind):
        return (await self.client.read(self.path(kind), dict))["items"]

    async def pods(self, count):
        async def all_made():
            pods = await self.read(POD)
            return len(pods) == count and pods

        return await eventually(all_made)

    async def evicts(self, body):
        name = body["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            await self.client.request("POST", f"{self.path(POD)}/{name}/eviction", eviction)
        except KubeError as error:
            if error.code not in (404, 429, 500):
                raise
            return False
        return True

    def path(self, kind):
        return collection_path(kind, self.name if kind.namespaced else "")


@pytest.fixture
async def place(cluster):
    async with connect(cluster.kubeconfig) as client:
        place = Place(client, f"test-{len(await client.list(NAMESPACE))}")
        await place.create(manifest("Namespace", place.name))
        if not await client.list(NODE):
            body = node("a")
            body["status"]["capacity"]["pods"] = "500"
            await place.create(body)
        yield place


@pytest.mark.parametrize(
    ("objects", "unready"),
    [
        ([WEB, budget(maxUnavailable=0)], 0),
        ([WEB, budget(maxUnavailable="30%")], 0),
        ([WEB, budget(minAvailable="30%")], 0),
        ([WEB, budget()], 0),
        ([WEB, budget(minAvailable=3, selector={})], 0),
        ([WEB, budget("x", minAvailable=0), budget("y", minAvailable=0)], 0),
        ([WEB, budget(minAvailable=3)], 1),
        ([WEB, budget(minAvailable=3)], 2),
        ([WEB, budget(minAvailable=0)], 4),
        ([WEB, budget(minAvailable=3, unhealthyPodEvictionPolicy="AlwaysAllow")], 2),
        (
            [
                *(pod(p, {"labels": {"app": "web"}}, **HERE) for p in "pqrs"),
                budget(maxUnavailable=2),
            ],
            0,
        ),
    ],
)
async def test_a_drain_is_blocked_by_the_pods_that_the_eviction_api_refuses(
    place, objects, unready
):
    budgets = [each for each in objects if each["kind"] == DISRUPTION_BUDGET.name]
    await place.create(*(each for each in objects if each not in budgets))
    pods = await place.pods(4)
    for n, each in enumerate(pods):
        ready = {"type": "Ready", "status": str(n >= unready)}
        each["status"] = {"phase": "Running", "conditions": [ready]}
        del each["metadata"]["resourceVersion"]
        await place.client.request(
            "PUT", f"{place.path(POD)}/{each['metadata']['name']}/status", each
        )
    await place.create(*budgets)

    async def counted():
        statuses = (each["status"] for each in await place.read(DISRUPTION_BUDGET))
        return all(s.get("conditions") and s["currentHealthy"] == 4 - unready for s in statuses)

    await eventually(counted)
    dump = [
        node("a"),
        *[
            await place.client.read(place.path(k), dict)
            for k in KINDS
            if k.namespaced and not k.optional
        ],
    ]
    snapshot = msgspec.to_builtins(await take_snapshot(place.client, SchedulerSettings()))
    refused = [await place.evicts(each) for each in pods].count(False)
    for given in (dump, [snapshot]):
        blocked = checked(given, "--drain=a")[1]["drain"]["blocked"]
        assert sum(key.startswith(f"{place.name}/") for key in blocked) == refused
    if not unready:
        assert len(checked([node("a"), *objects], "--drain=a")[1]["drain"]["blocked"]) == refused


async def test_a_budget_that_counts_from_a_job_allows_nothing(place):
    """No eviction is tried, since the server would have the client retry it for ever."""
    job, allowing_all = workload("Job", "web", HERE), budget(maxUnavailable=1)
    await place.create(job)
    await place.pods(1)
    await place.create(allowing_all)

    async def status():
        [real] = await place.read(DISRUPTION_BUDGET)
        return real["status"].get("conditions")

    [condition] = await eventually(status)
    assert (condition["status"], condition["reason"]) == ("False", "SyncFailed")
    assert checked([node("a"), job, allowing_all], "--drain=a")[1]["drain"]["blocked"]


@pytest.mark.parametrize(
    ("size", "spec"),
    [
        (6, {}),
        (7, {}),
        (8, on_eviction("Ignore")),
        (1, on_eviction("FailJob")),
        (8, INDEXED | {"backoffLimitPerIndex": 1}),
        (8, INDEXED | {"backoffLimitPerIndex": 0}),
        (8, INDEXED | {"backoffLimitPerIndex": 0, "maxFailedIndexes": 7}),
    ],
)
async def test_a_job_fails_when_and_why_the_controller_says(place, size, spec):
    job = workload("Job", "j", HERE, parallelism=size, **spec)
    async with SimulatedKubelet(place.client, job_seconds=3600):
        await place.create(job)
        pods = await place.pods(size)
        for each in pods:
            await place.evicts(each)

        async def all_counted():  # the controller keeps a pod until it has
            left = {each["metadata"]["uid"] for each in await place.read(POD)}
            return left.isdisjoint(each["metadata"]["uid"] for each in pods)

        await eventually(all_counted)
    failures = checked([node("a"), job], "--drain=a")[1].get("failedJobs", {})

    async def agrees():
        [real] = await place.read(JOB)
        reasons = {condition["reason"] for condition in real["status"].get("conditions", ())}
        assert reasons == {each["reason"] for each in failures.values()}
        return True

    await eventually(agrees)
