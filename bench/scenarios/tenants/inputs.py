"""Clusters of many tenants, each with a node's worth of pods, and the right outcome for each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from bench.workload import REQUIRED, Manifest, named_pod
from moorage.sandbox.nodes import node_manifests

_PODS_A_NODE = 4
_PARENTS = 4
_VOLCANO = "scheduling.volcano.sh/v1beta1"
_CAPACITY = {
    "actions": ["enqueue", "allocate", "backfill", "reclaim"],
    "tiers": [
        {"plugins": [{"name": "priority"}, {"name": "gang"}, {"name": "conformance"}]},
        {
            "plugins": [
                {"name": "predicates"},
                {"name": "capacity", "switches": {"enableHierarchy": True}},
                {"name": "nodeorder"},
            ]
        },
    ],
}


@dataclass(frozen=True)
class Case:
    name: str
    tenants: int  # at the full size
    objects: Callable[[int], Iterator[Manifest]]  # besides the nodes, for so many tenants
    placed: int  # pods of each tenant
    evicted: int = 0  # for each tenant
    shares_nodes: bool = True
    scheduler: Manifest = field(default_factory=dict)

    def manifests(self, tenants: int) -> list[Manifest]:
        return [*_nodes(tenants), *self.objects(tenants)]

    def violations(self, tenants: int, placements: Mapping[str, str], evicted: int) -> list[str]:
        """`placements` has the node of each pod that was placed, by `namespace/name`."""
        pairs = [(key.partition("/")[0], node) for key, node in placements.items()]
        placed = Counter(tenant for tenant, _ in pairs)
        found = [
            f"{tenant} has {placed[tenant]} pods placed, not {self.placed}"
            for tenant in _names(tenants)
            if placed[tenant] != self.placed
        ]
        if evicted != self.evicted * tenants:
            found.append(f"{evicted} pods were evicted, not {self.evicted * tenants}")
        overfilled = Counter(placements.values()).items()
        found += [f"{node} is overfilled" for node, pods in overfilled if pods > _PODS_A_NODE]
        if not self.shares_nodes:
            users = Counter(node for _, node in set(pairs))
            found += [f"{count} tenants share {node}" for node, count in users.items() if count > 1]
        return found


def _queues(tenants: int) -> Iterator[Manifest]:
    """Each deserves a node, and asks for half as much again."""
    for parent in range(_PARENTS):
        children = len(range(parent, tenants, _PARENTS))
        deserved = {"cpu": str(children * _PODS_A_NODE)}
        yield _object(_VOLCANO, "Queue", {"name": f"parent-{parent}"}, deserved=deserved)
    for number, tenant in enumerate(_names(tenants)):
        spec = {"parent": f"parent-{number % _PARENTS}", "deserved": {"cpu": str(_PODS_A_NODE)}}
        yield _object(_VOLCANO, "Queue", {"name": tenant}, **spec)
        metadata = {"name": "job", "namespace": tenant}
        yield _object(_VOLCANO, "PodGroup", metadata, queue=tenant, minMember=1)
        for pod in _pods(tenant, _PODS_A_NODE * 3 // 2, schedulerName="volcano"):
            pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "job"}
            yield pod


def _quotas(tenants: int) -> Iterator[Manifest]:
    """Each is guaranteed half a node, which a borrower with the same guarantee has taken."""
    half = _PODS_A_NODE // 2
    for tenant, node in zip(_names(tenants), _nodes(tenants), strict=True):
        borrower = f"{tenant}-borrower"
        for namespace in (tenant, borrower):
            metadata = {"name": "quota", "namespace": namespace}
            kind = ("scheduling.x-k8s.io/v1alpha1", "ElasticQuota")
            yield _object(*kind, metadata, min={"cpu": str(half)})
        yield from _pods(borrower, _PODS_A_NODE, nodeName=node["metadata"]["name"])
        yield from _pods(tenant, half)


def _apart(tenants: int) -> Iterator[Manifest]:
    """Each keeps away from all others. Packing leaves a node for the last one too."""
    for tenant in _names(tenants):
        others = {"key": "tenant", "operator": "NotIn", "values": [tenant]}
        term = {
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchExpressions": [others]},
            "namespaceSelector": {},
        }
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": tenant}}
        yield from _pods(tenant, _PODS_A_NODE, affinity={"podAntiAffinity": {REQUIRED: [term]}})


def _names(tenants: int) -> list[str]:
    return [f"tenant-{number}" for number in range(tenants)]


def _nodes(tenants: int) -> list[Manifest]:
    return node_manifests(tenants, cpu=str(_PODS_A_NODE))


def _pods(tenant: str, count: int, **spec: object) -> Iterator[Manifest]:
    for number in range(count):
        pod = named_pod(f"pod-{number}", {"tenant": tenant}, {"cpu": "1"}, **spec)
        pod["metadata"]["namespace"] = tenant
        yield pod


def _object(api_version: str, kind: str, metadata: Manifest, **spec: object) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


_PACKING = {
    "NodeResourcesFit": {"args": {"scoringStrategy": {"type": "MostAllocated"}}, "weight": 10}
}
CASES = (
    Case(
        "Queues under four parents",
        125,
        _queues,
        _PODS_A_NODE,
        scheduler={"volcano": {"conf": _CAPACITY}},
    ),
    Case("Quotas that reclaim at once", 125, _quotas, _PODS_A_NODE // 2, _PODS_A_NODE // 2),
    Case(
        "Anti-affinity to all others",
        250,
        _apart,
        _PODS_A_NODE,
        shares_nodes=False,
        scheduler={"profiles": [{"plugins": _PACKING}]},
    ),
)
