"""The objects that operators make, in their order, through `moorage run` with its queues."""

import pytest

from moorage.api.pod import POD
from moorage.api.pod_group import GROUP_ANNOTATION, VOLCANO_GROUP
from moorage.api.volcano import QUEUE, QUEUE_ANNOTATION
from tests.controllers.volcano.support import owned
from tests.support.builders import GPU, node, pod
from tests.support.controllers import configuration, running
from tests.support.live import Live
from tests.support.volcano import group, queue, task


@pytest.fixture
def moorage(sandbox, site):
    def start(**volcano):
        settings = configuration(
            client={"kubeconfig": str(sandbox.kubeconfig)},
            scheduler={"volcano": volcano, "initialBackoff": "10ms", "maxBackoff": "50ms"},
            controllers={"run": ["*", "volcano-podgroup", "volcano-queue"]},
        )
        return running(settings)

    return start


@pytest.fixture
def pods(site):
    return Live(site.client, site.namespace)


def resource(api_version, kind, name):
    """A custom resource, which the scheduler only ever sees as an owner."""
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": name}}


async def bound(site):
    listed = await site.client.list(POD, site.namespace)
    return {each.metadata.name for each in listed if each.spec.node_name}


def ray_cluster(name, workers):
    """The group comes with the phase Pending, and the pods follow without waiting."""
    owner = resource("ray.io/v1", "RayCluster", name)
    key, size = f"ray-{name}-pg", 1 + workers
    gang = group(key, size, queue="ray", minResources={"cpu": str(size)})
    labels = {"volcano.sh/queue-name": "ray", "ray.io/cluster": name}
    members = [task(f"{name}-head", key, role="headgroup", labels=labels)]
    members += [task(f"{name}-w{n}", key, role="small", labels=labels) for n in range(workers)]
    return [owned(each, owner) for each in (gang | {"status": {"phase": "Pending"}}, *members)]


async def test_kuberay(site, pods, moorage):
    await site.create(node("n", "16"), queue("ray", capability={"cpu": "4"}))
    async with moorage():
        await site.create(*ray_cluster("a", 2))
        await site.expect(VOLCANO_GROUP, "ray-a-pg", phase="Running")
        await site.create(*ray_cluster("b", 2))
        assert (await pods.refusal("b-w1", "capability")).reason == "WaitingForQueue"
        await site.expect(QUEUE, "ray", state="Open", running=1, pending=1)

        # Scaling up, the operator raises the minimum before it adds the worker.
        grown = {"spec": {"minMember": 4, "minResources": {"cpu": "4"}}}
        await site.patch(VOLCANO_GROUP, "ray-a-pg", grown)
        await site.create(ray_cluster("a", 3)[-1])
        await pods.node_of("a-w2")
        first = await bound(site)
        assert first == {"a-head", "a-w0", "a-w1", "a-w2"}
        await site.set_phase("Running", *first)
        await site.expect(QUEUE, "ray", allocated={"cpu": "4", "memory": "0", "pods": "4"})

        await site.delete(VOLCANO_GROUP, "ray-a-pg")
        await site.remove(*first)
        for name in ("b-head", "b-w0", "b-w1"):
            await pods.node_of(name)


def pytorch_job(name, size):
    """Its group has no status. The operator makes the pods once the phase is past Pending."""
    owner = resource("kubeflow.org/v1", "PyTorchJob", name)
    roles = [("master", 0), *(("worker", n) for n in range(size - 1))]
    members = [task(f"{name}-{role}-{n}", name, role=role, more={GPU: "1"}) for role, n in roles]
    gang = group(name, size, minResources={"cpu": str(size), GPU: str(size)})
    return [owned(each, owner) for each in (gang, *members)]


async def test_kubeflow(site, moorage):
    first, second = pytorch_job("first", 3), pytorch_job("second", 2)
    await site.create(node("n", "16", more={GPU: "4"}))
    async with moorage():
        await site.create(first[0])
        await site.expect(VOLCANO_GROUP, "first", phase="Inqueue")
        await site.create(second[0])
        await site.expect(VOLCANO_GROUP, "second", phase="Pending")
        await site.create(*first[1:])
        await site.expect(VOLCANO_GROUP, "first", phase="Running")
        names = [each["metadata"]["name"] for each in first[1:]]
        await site.set_phase("Running", *names)
        await site.expect(VOLCANO_GROUP, "first", running=3)
        assert (await site.status(VOLCANO_GROUP, "second"))["phase"] == "Pending"

        await site.set_phase("Succeeded", *names)
        await site.expect(VOLCANO_GROUP, "first", phase="Completed", succeeded=3)
        await site.expect(VOLCANO_GROUP, "second", phase="Inqueue")


async def test_a_gang_larger_than_the_cluster_scales_it_up(site, pods, moorage):
    gang, *members = pytorch_job("big", 2)
    await site.create(node("small"), gang)
    async with moorage():
        await site.expect(VOLCANO_GROUP, "big", phase="Pending")
        await site.create(group("later"))
        await site.expect(VOLCANO_GROUP, "later", phase="Inqueue")
        assert (await site.status(VOLCANO_GROUP, "big"))["phase"] == "Pending"
    async with moorage(admitForScaleUp=True):
        await site.expect(VOLCANO_GROUP, "big", phase="Inqueue")
        await site.create(*members)
        names = [each["metadata"]["name"] for each in members]
        for number in range(2):
            for name in names:
                condition = await pods.refusal(name, f"there is room for {number}:")
                assert condition.reason == "Unschedulable"
            assert not await bound(site)
            await site.create(node(f"gpu-{number}", more={GPU: "1"}))
        assert {await pods.node_of(name) for name in names} == {"gpu-0", "gpu-1"}


async def test_spark(site, pods, moorage):
    async def submit(app):
        """The group comes first, and is given to the driver once that exists."""
        name = f"{app}-podgroup"
        await site.create(group(name, 1, minResources={"cpu": "3"}))
        driver = await site.create(task(f"{app}-driver", name, labels={"spark-role": "driver"}))
        await site.patch(VOLCANO_GROUP, name, owned({"metadata": {}}, driver))
        return driver

    await site.create(node("n", "4"))
    async with moorage():
        driver = await submit("one")
        await pods.node_of("one-driver")
        await site.set_phase("Running", "one-driver")
        await site.expect(VOLCANO_GROUP, "one-podgroup", phase="Running", running=1)

        # It would fit, but then neither driver could have both of its executors.
        await submit("two")
        await pods.refusal("two-driver", "is not admitted")
        executors = ["one-exec-1", "one-exec-2"]
        await site.create(*(owned(task(name, "one-podgroup"), driver) for name in executors))
        for name in executors:
            await pods.node_of(name)
        assert "two-driver" not in await bound(site)

        await site.remove(*executors)
        await site.set_phase("Succeeded", "one-driver")
        await pods.node_of("two-driver")


async def test_kueue(site, pods, moorage):
    def plain(name, cpu, **spec):
        manifest = pod(name, cpu, schedulerName="volcano", **spec)
        manifest["metadata"]["annotations"] = {QUEUE_ANNOTATION: "team"}
        return manifest

    gates = [{"name": "kueue.x-k8s.io/admission"}]
    await site.create(node("on-demand"), node("spot", "2", labels={"flavor": "spot"}))
    await site.create(queue("team", capability={"cpu": "2"}))
    async with moorage():
        gated = await site.create(plain("gated", "2", schedulingGates=gates))
        name = f"podgroup-{gated['metadata']['uid']}"
        await site.expect(VOLCANO_GROUP, name, phase="Inqueue")
        await site.create(plain("free", "2"))
        await pods.node_of("free")
        assert (await pods.refusal("gated")).reason == "SchedulingGated"

        # On admission Kueue adds its flavor's labels and lifts the gate, in one write.
        admitted = {"spec": {"schedulingGates": None, "nodeSelector": {"flavor": "spot"}}}
        await site.patch(POD, "gated", admitted)
        assert (await pods.refusal("gated", "capability")).reason == "WaitingForQueue"
        await site.remove("free")
        assert await pods.node_of("gated") == "spot"
        assert (await pods.pod("gated")).metadata.annotations[GROUP_ANNOTATION] == name
