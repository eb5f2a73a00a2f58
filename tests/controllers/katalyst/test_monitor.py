import pytest

from moorage.api.decode import convert
from moorage.api.katalyst.nodes import CNR, CustomNodeResource
from moorage.api.katalyst.qos import QOS_LEVEL, QosSettings
from moorage.api.node import NODE, Node
from moorage.api.pod import POD, Pod
from moorage.controllers.katalyst.monitor import latency
from moorage.controllers.katalyst.monitor.anomalies import (
    MEMORY_ENHANCEMENT,
    anomalies,
    numa_zones,
)
from moorage.files.documents import read_document
from tests.controllers.katalyst.nodes import add_node, add_pod, create, prefixed, set_status
from tests.support.managers import idle, samples, total, writes
from tests.support.waiting import eventually

SIZE = {"allocatable": {"cpu": "8"}, "capacity": {"memory": "16Gi"}}
BOUND = {MEMORY_ENHANCEMENT: '{"numa_binding": "true"}'}
WANTS_ALL = {MEMORY_ENHANCEMENT: '{"numa_binding": "true", "numa_exclusive": "true"}'}
ANNOTATIONS = {
    "bound": BOUND,
    "bound-too": BOUND,
    "exclusive": WANTS_ALL | {QOS_LEVEL: "dedicated_cores"},
    "not-dedicated": WANTS_ALL,
    "plain": {},
    "garbled": {MEMORY_ENHANCEMENT: "[true"},
}


def zone(cpu="4", memory="8Gi", name="0", **pods):
    """Keywords give the CPUs that each pod has there, by UID."""
    allocations = [
        {"consumer": f"ns/name/{uid.replace('_', '-')}", "requests": {"cpu": cpus}}
        for uid, cpus in pods.items()
    ]
    resources = {"allocatable": {"cpu": cpu, "memory": memory}}
    return {"type": "Numa", "name": name, "resources": resources, "allocations": allocations}


def topology(*zones):
    children = [each | {"name": str(number)} for number, each in enumerate(zones)]
    return [{"type": "Socket", "name": "0", "children": children}]


def found(zones, node=None, annotations=ANNOTATIONS):
    cnr = convert({"status": {"topologyZone": topology(*zones)}}, CustomNodeResource)
    pods = {uid: convert({"metadata": {"annotations": a}}, Pod) for uid, a in annotations.items()}
    node = convert(node or {"status": SIZE}, Node)
    return " ".join(sorted(anomalies(numa_zones(cnr), node, pods.get, QosSettings())))


@pytest.mark.parametrize(
    ("zones", "wanted"),
    [
        ([], ""),
        ([zone(), zone(), {"type": "NIC"}], ""),
        ([zone("4900m"), zone(memory="1Gi")], ""),
        ([zone(), zone("5")], "AllocatableSumAnomaly"),
        ([zone(), zone(memory="9Gi")], "AllocatableSumAnomaly"),
        ([zone(), {"type": "Numa"}], "AllocatableSumAnomaly"),
        ([zone(), zone("four")], "AllocatableSumAnomaly"),
        ([zone(), zone(bound="2", bound_too="2")], ""),
        ([zone(), zone(bound="2", bound_too="3")], "PodAllocationSumAnomaly"),
        ([zone(), zone(bound="2", plain="9", garbled="9", gone="9")], ""),
        ([zone(bound="1"), zone(exclusive="1", plain="1")], ""),
        ([zone(), zone(not_dedicated="1", bound="1")], ""),
        ([zone(), zone(exclusive="1", bound="1")], "NumaExclusiveAnomaly"),
    ],
)
def test_anomalies(zones, wanted):
    assert found(zones) == wanted


def test_an_overcommitted_node_is_judged_by_its_real_size():
    annotations = prefixed(original_allocatable_cpu="8", original_capacity_memory="16Gi")
    status = {"allocatable": {"cpu": "16"}, "capacity": {"memory": "32Gi"}}
    node = {"metadata": {"annotations": annotations}, "status": status}
    assert found([zone(), zone()], node) == ""
    assert found([zone(), zone(memory="9Gi")], node) == "AllocatableSumAnomaly"


def test_upstreams_sample_pod_is_exclusive(upstream):
    sample = read_document(upstream / "katalyst" / "examples" / "dedicated-normal-pod.yaml")
    pods = {"sample": sample["metadata"]["annotations"], "bound": BOUND}
    assert found([zone(), zone(sample="1", bound="1")], None, pods) == "NumaExclusiveAnomaly"


def test_each_pod_is_observed_once_unless_it_leaves():
    seen = []
    unreported = latency.Unreported(lambda *observation: seen.append(observation))
    for now, uid in enumerate(("quick", "late", "leaves")):
        unreported.expect("n", uid, now)
    unreported.forget("n", "leaves")
    assert [unreported.settle("n", {"quick"}, now) for now in (5, 6, 400)] == [296, 295, None]
    assert seen == [(5, False), (300, True)]


async def expect_anomalies(manager, *reasons):
    def reached():
        shown = [(each.labels, each.value) for each in samples(manager, "cnr_report_anomaly")]
        labels = {"node_name": "n1", "emmit_unit": "cnr-monitor"}
        assert shown == [(labels | {"reason": reason}, 1) for reason in reasons]
        return True

    await eventually(reached)


@pytest.mark.usefixtures("either_crds")
async def test_the_worked_example(client, katalyst):
    for name in ("n1", "agentless"):
        await add_node(client, name, status=SIZE)
        await create(client, CNR, name)
    await set_status(client, "n1", topologyZone=topology(zone(), zone("3")))
    async with katalyst("monitor") as manager:
        await expect_anomalies(manager, "AllocatableSumAnomaly")
        await set_status(client, "n1", topologyZone=topology(zone(), zone()))
        await expect_anomalies(manager)
        await set_status(client, "n1", NODE, allocatable={"cpu": "7"})
        await expect_anomalies(manager, "AllocatableSumAnomaly")
        await client.delete(CNR, "n1")
        await expect_anomalies(manager)
        assert writes(manager) == 0


@pytest.mark.usefixtures("crds")
async def test_new_pods_are_timed_and_followed(client, namespace, katalyst, monkeypatch):
    for name in ("n1", "agentless"):
        await add_node(client, name, status=SIZE)
        await create(client, CNR, name)
    old = await add_pod(client, namespace, "old", "n1", annotations=ANNOTATIONS["exclusive"])
    await set_status(client, "n1", topologyZone=topology(zone(), zone(**{old: "1"})))
    async with katalyst("monitor") as manager:

        def counts():
            name = "cnr_report_latency_count"
            return [total(manager, name, time_out=each) for each in ("false", "true")]

        await add_pod(client, namespace, "unwatched", "agentless")
        new = await add_pod(client, namespace, "new", "n1", annotations=BOUND)
        await set_status(client, "n1", topologyZone=topology(zone(), zone(**{old: "1", new: "1"})))
        await expect_anomalies(manager, "NumaExclusiveAnomaly")
        assert counts() == [1, 0]
        await client.delete(POD, "old", namespace, grace_seconds=0)
        await expect_anomalies(manager)
        monkeypatch.setattr(latency, "TIMEOUT_SECONDS", 0.05)
        await add_pod(client, namespace, "never-reported", "n1")
        await eventually(lambda: counts() == [1, 1])
        await idle(manager)
        assert total(manager, "cnr_report_latency_sum", time_out="true") == 50
