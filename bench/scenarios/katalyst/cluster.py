"""A cluster that gives each of the eight controllers work, in proportion to its size."""

from dataclasses import dataclass
from typing import Any

from bench.workload import Manifest, name_of, named_pod
from moorage.api.katalyst import tide
from moorage.api.katalyst.autoscalers import KVPA
from moorage.api.katalyst.configs import KCC, Target
from moorage.api.katalyst.nodes import CNR
from moorage.api.katalyst.overcommit import NODE_OVERCOMMIT_CONFIG, POOL_LABEL, original_key
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND
from moorage.api.meta import Kind
from moorage.api.node import NAMESPACE, NODE
from moorage.api.pod import POD
from moorage.api.workloads import DEPLOYMENT
from moorage.crds import crd_manifests, install_crds
from moorage.kube.client import Client
from moorage.sandbox.clients import create_all, for_each
from moorage.sandbox.nodes import node_manifests
from tests.support.prometheus_history import container_usage

QOS = Kind(KCC.api_version, "AdminQoSConfiguration", "adminqosconfigurations", Target)
REPLICAS = 20
POOLS = 10
NAMESPACES = 10

_PODS_WITH_HISTORY = 3
_SIZE = {"cpu": "32", "memory": "128Gi"}


def custom(kind: Kind[Any], name: str, namespace: str = "", /, **spec: Any) -> Manifest:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def workload(number: int) -> tuple[str, str]:
    """Its name and namespace. Each name is used in every namespace."""
    return f"app-{number // NAMESPACES}", f"team-{number % NAMESPACES}"


def pod_name(number: int, replica: int) -> str:
    return f"{workload(number)[0]}-5d8f7c9b6d-{replica:05}"


@dataclass(frozen=True)
class Cluster:
    nodes: int

    @property
    def pods(self) -> int:
        return self.nodes * 10

    @property
    def workloads(self) -> range:
        return range(self.pods // REPLICAS)

    @property
    def for_extenders(self) -> range:
        """The workloads that have an autoscaler and a request for advice."""
        return self.workloads[::10]

    @property
    def tide_nodes(self) -> int:
        """How many nodes are in the pool. They are the last ones."""
        return self.nodes // 10

    def node_name(self, number: int) -> str:
        return f"node-{number % self.nodes:0{len(str(self.nodes - 1))}}"

    def pod(self, number: int, replica: int) -> Manifest:
        """Pods tolerate both of tide's taints, since nothing here would evict them."""
        name, namespace = workload(number)
        keys = (f"{tide.GROUP}/{side}-not-used" for side in ("online", "offline"))
        manifest = named_pod(
            pod_name(number, replica),
            {"app": name, "pod-template-hash": "5d8f7c9b6d"},
            nodeName=self.node_name(number * REPLICAS + replica),
            tolerations=[{"key": key, "operator": "Exists"} for key in keys],
        )
        manifest["metadata"]["namespace"] = namespace
        return manifest

    def usage(self) -> list[Any]:
        """Advice needs over a day of it, and a profile only some."""
        histories = []
        for number in self.workloads:
            pods, hours = (_PODS_WITH_HISTORY, 26) if number in self.for_extenders else (1, 1)
            for replica in range(pods):
                where = workload(number)[1], pod_name(number, replica), "main"
                histories += container_usage(*where, cpu=1, memory=2**30, hours=hours, every=60)
        return histories

    async def create(self, client: Client) -> None:
        await install_crds(client, crd_manifests(["katalyst"]))
        namespaces = ({"metadata": {"name": workload(n)[1]}} for n in range(NAMESPACES))
        await create_all(client, NAMESPACE, namespaces)
        nodes = self._nodes()
        await create_all(client, NODE, nodes)
        await create_all(client, DEPLOYMENT, map(self._deployment, self.workloads))
        pods = (self.pod(n, replica) for n in self.workloads for replica in range(REPLICAS))
        await create_all(client, POD, pods)
        for kind, manifests in self._settings().items():
            await create_all(client, kind, manifests)

        async def report_topology(name: str) -> None:
            """Only the first node's does not add up."""
            size = {"cpu": "15" if name == self.node_name(0) else "16", "memory": "64Gi"}
            zones = [{"type": "Numa", "name": n, "resources": {"allocatable": size}} for n in "01"]
            status = {"topologyZone": [{"type": "Socket", "name": "0", "children": zones}]}
            await client.create(CNR, custom(CNR, name))
            await client.patch(CNR, name, {"status": status}, subresource="status")

        await for_each(map(name_of, nodes), report_topology)

    def _nodes(self) -> list[Manifest]:
        nodes = node_manifests(self.nodes, cpu=_SIZE["cpu"], memory=_SIZE["memory"], zones=10)
        for number, node in enumerate(nodes):
            labels = node["metadata"]["labels"]
            labels[POOL_LABEL] = f"pool-{number % POOLS}"
            labels["tidal"] = "yes" if number >= self.nodes - self.tide_nodes else "no"
            node["metadata"]["annotations"] = {
                original_key(field, resource): amount
                for field in ("allocatable", "capacity")
                for resource, amount in _SIZE.items()
            }
        return nodes

    def _deployment(self, number: int) -> Manifest:
        name, namespace = workload(number)
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": named_pod(name, labels)["spec"]}
        spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
        manifest = custom(DEPLOYMENT, name, namespace, **spec)
        manifest["metadata"]["annotations"] = {"spd.katalyst.kubewharf.io/enable": "true"}
        return manifest

    def _settings(self) -> dict[Kind[Any], list[Manifest]]:
        pools = [f"pool-{number}" for number in range(POOLS)]
        target_type = {"group": QOS.group, "version": "v1alpha1", "resource": QOS.plural}
        keys = [{"priority": 0, "keyList": [POOL_LABEL]}]
        shared = {"nodeSelector": {"tidal": "yes"}, "reserve": {"online": "10%", "offline": "20%"}}
        ratio = {"resourceOvercommitRatio": {"cpu": "2"}}
        return {
            NODE_OVERCOMMIT_CONFIG: [
                custom(NODE_OVERCOMMIT_CONFIG, pool, nodeOvercommitSelectorVal=pool, **ratio)
                for pool in pools
            ],
            KCC: [custom(KCC, "qos", targetType=target_type, nodeLabelSelectorAllowedKeyList=keys)],
            QOS: [
                custom(QOS, pool, nodeLabelSelector=f"{POOL_LABEL}={pool}", config={"pool": pool})
                for pool in pools
            ],
            tide.TIDE_NODE_POOL: [custom(tide.TIDE_NODE_POOL, "shared", nodeConfigs=shared)],
            KVPA: [_autoscaler(*workload(number)) for number in self.for_extenders],
            RESOURCE_RECOMMEND: [
                _advice_request(*workload(number)) for number in self.for_extenders
            ],
        }


def _autoscaler(name: str, namespace: str) -> Manifest:
    policy = {"algorithmPolicy": {"recommender": "AvgLoadToCpuRequest"}}
    spec = {"resourcePolicy": policy, "updatePolicy": {"podUpdatingStrategy": "Inplace"}}
    return custom(KVPA, name, namespace, targetRef=_reference(name), **spec)


def _advice_request(name: str, namespace: str) -> Manifest:
    resources = [{"resourceName": resource} for resource in _SIZE]
    policy = {
        "containerPolicies": [{"containerName": "*", "controlledResourcesPolicies": resources}]
    }
    return custom(
        RESOURCE_RECOMMEND, name, namespace, targetRef=_reference(name), resourcePolicy=policy
    )


def _reference(name: str) -> Manifest:
    return {"apiVersion": DEPLOYMENT.api_version, "kind": DEPLOYMENT.name, "name": name}
