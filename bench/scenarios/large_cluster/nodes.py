"""Nodes as a cloud's kubelets register them."""

import hashlib
from collections.abc import Sequence

from bench.scenarios.large_cluster.layout import EPOCH, Layout, Replica, by_node, digest
from bench.scenarios.large_cluster.pods import images
from bench.workload import Manifest
from moorage.api.meta import format_time
from moorage.api.node import HOSTNAME_LABEL, ZONE_LABEL

_ZONES = 10
_SYSTEM_IMAGES = [
    f"registry.example/system/{name}:v1.34.3"
    for name in ("kube-proxy", "network-agent", "csi-node", "log-shipper", "exporter", "pause")
]
_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "enough memory is free"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "enough of the disk is free"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "enough process IDs are free"),
    ("Ready", "True", "KubeletReady", "the kubelet can run pods"),
)


def nodes(layout: Layout) -> list[Manifest]:
    tenants = by_node(layout.residents)
    return [
        _node(name, f"zone-{number % _ZONES}", layout.host_ips[name], tenants[name])
        for number, name in enumerate(layout.nodes)
    ]


def heartbeat(time: float) -> Manifest:
    """A strategic patch to the status."""
    beats = [{"type": name, "lastHeartbeatTime": format_time(time)} for name, *_ in _CONDITIONS]
    return {"status": {"conditions": beats}}


def _node(name: str, zone: str, address: str, tenants: Sequence[Replica]) -> Manifest:
    machine = hashlib.sha256(name.encode()).hexdigest()[:32]
    labels = {
        HOSTNAME_LABEL: name,
        ZONE_LABEL: zone,
        "topology.kubernetes.io/region": "region-0",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "standard-32",
        "cloud.example/node-pool": f"general-{zone}",
    }
    annotations = {
        "node.alpha.kubernetes.io/ttl": "300",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        "csi.volume.kubernetes.io/nodeid": f'{{"disk.cloud.example":"{machine}"}}',
    }
    capacity = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "500Gi", "pods": "110"}
    capacity |= {"hugepages-1Gi": "0", "hugepages-2Mi": "0"}
    held = dict.fromkeys([*_SYSTEM_IMAGES, *(i for each in tenants for i in images(each.app))])
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), format_time(EPOCH))
    status = {
        "capacity": capacity,
        "allocatable": capacity | {"cpu": "31850m", "memory": "120Gi"},
        "conditions": [
            dict(zip(("type", "status", "reason", "message"), each, strict=True)) | times
            for each in _CONDITIONS
        ],
        "addresses": [
            {"type": "InternalIP", "address": address},
            {"type": "Hostname", "address": name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {
            **dict.fromkeys(("machineID", "systemUUID", "bootID"), machine),
            "kernelVersion": "6.8.0-1021",
            "osImage": "Linux for containers 24.04",
            "containerRuntimeVersion": "containerd://2.0.5",
            "kubeletVersion": "v1.34.3",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
        "images": [_image(image) for image in held],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": f"cloud://{zone}/{machine}"},
        "status": status,
    }


def _image(name: str) -> Manifest:
    by_content = digest(name)
    return {"names": [by_content, name], "sizeBytes": (20 << 20) + int(by_content[-7:], 16)}
