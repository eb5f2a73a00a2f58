"""A small cluster with one waiting gang, read from manifests. It shares no code with the product.

It reads only what `generator.py` writes: whole CPUs and GPUs, and selectors of `matchLabels`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.support.builders import GPU, GROUP, HOST, REQUIRED

RESOURCES = ("cpu", GPU)
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
ROLE = "volcano.sh/task-spec"
REQUIRED_TOPOLOGY = "moorage.gang/required-topology"
UNLIMITED = 10**9


class Node(NamedTuple):
    name: str
    labels: dict  # with a `tier/N` for each HyperNode that it is in
    taints: set
    allocatable: tuple


class Term(NamedTuple):
    key: str
    namespace: str
    labels: dict
    max_skew: int = 0

    def selects(self, pod):
        return pod.namespace == self.namespace and self.labels.items() <= pod.labels.items()


@dataclass(eq=False)
class Group:
    name: str
    minimum: int
    goes_whole: bool = False
    queue: str | None = None
    priority_class: str | None = None
    roles: dict = field(default_factory=dict)
    topology: str | None = None  # the node label that all members must share
    subgroup_keys: tuple = ()
    subgroup_size: int = 0
    min_subgroups: int = 0
    subgroup_topology: str | None = None
    subgroup_selector: Term | None = None
    pods: list = field(default_factory=list)  # but those that are terminating


@dataclass(eq=False, repr=False)
class Pod:
    name: str
    namespace: str
    labels: dict
    requests: tuple
    priority: int
    node: Node | None
    started: float | None
    terminating: bool
    group: Group | None
    role: str | None
    subgroup: tuple | None
    node_selector: dict
    tolerated: set
    ports: set
    affinity: list
    anti_affinity: list
    spread: list

    def __repr__(self):
        return self.name


class Cluster:
    def __init__(self, manifests):
        def of(kind):
            return {m["metadata"]["name"]: m for m in manifests if m["kind"] == kind}

        self.nodes = {name: _node(m) for name, m in sorted(of("Node").items())}
        for hypernode in sorted(of("HyperNode").values(), key=lambda m: m["spec"]["tier"]):
            self._label_members(hypernode)
        self._groups = {name: _group(m) for name, m in of("PodGroup").items()}
        self._classes = {name: m["value"] for name, m in of("PriorityClass").items()}
        # Volcano's tiers rank a pod by its job, and `preempt` stays within a queue.
        self.has_tiers = any(m["spec"]["schedulerName"] == "volcano" for m in of("Pod").values())
        self.pods = {name: self._pod(m) for name, m in sorted(of("Pod").items())}
        self.running = [pod for pod in self.pods.values() if pod.node]
        self.terminating = frozenset(pod for pod in self.running if pod.terminating)
        self.members = [pod for pod in self.pods.values() if not pod.node]
        self.gang, self.priority = self.members[0].group, self.members[0].priority
        self.budgets = [
            (_term(m["spec"], m["metadata"]["namespace"]), m["status"]["disruptionsAllowed"])
            for m in of("PodDisruptionBudget").values()
        ]
        self.total = sum_of(node.allocatable for node in self.nodes.values())
        self._read_limit(of("ElasticQuota").values(), of("Queue").get(self.gang.queue))

    def _read_limit(self, quotas, queue):
        """The gang's ceiling, and the running pods that count towards it."""
        namespace = self.members[0].namespace
        quota = next((m for m in quotas if m["metadata"]["namespace"] == namespace), None)
        self.has_quota = quota is not None
        if quota:
            limit = quota["spec"]["max"]
            self.sharing = {pod for pod in self.running if pod.namespace == namespace}
        else:
            limit = queue["spec"].get("capability", {}) if queue else {}
            self.sharing = {p for p in self.running if p.group and p.group.queue == self.gang.queue}
        self.limit = _amounts(limit, UNLIMITED)

    def _label_members(self, hypernode):
        tier = hypernode["spec"]["tier"]
        names = {each["selector"]["exactMatch"]["name"] for each in hypernode["spec"]["members"]}
        for node in self.nodes.values():
            if node.labels.get(f"tier/{tier - 1}" if tier > 1 else HOST) in names:
                node.labels[f"tier/{tier}"] = hypernode["metadata"]["name"]

    def _pod(self, manifest):
        meta, spec = manifest["metadata"], manifest["spec"]
        labels, annotations = meta["labels"], meta.get("annotations", {})
        native = spec.get("schedulingGroup", {}).get("podGroupName")
        group = self._groups.get(labels.get(GROUP) or annotations.get(VOLCANO_GROUP) or native)
        (container,) = spec["containers"]
        started = manifest.get("status", {}).get("startTime")

        def terms(kind):
            found = spec.get("affinity", {}).get(kind, {}).get(REQUIRED, ())
            return [_term(each, meta["namespace"]) for each in found]

        pod = Pod(
            name=meta["name"],
            namespace=meta["namespace"],
            labels=labels,
            requests=_amounts(container["resources"]["requests"]),
            priority=self._classes[group.priority_class] if self.has_tiers else spec["priority"],
            node=self.nodes.get(spec.get("nodeName")),
            started=datetime.fromisoformat(started).timestamp() if started else None,
            terminating="deletionTimestamp" in meta,
            group=group,
            role=annotations.get(ROLE),
            subgroup=None,
            node_selector=spec.get("nodeSelector", {}),
            tolerated={each["key"] for each in spec.get("tolerations", ())},
            ports={each["hostPort"] for each in container.get("ports", ())},
            affinity=terms("podAffinity"),
            anti_affinity=terms("podAntiAffinity"),
            spread=[_term(t, meta["namespace"]) for t in spec.get("topologySpreadConstraints", ())],
        )
        if group and not pod.terminating:
            group.pods.append(pod)
            covered = group.subgroup_selector and group.subgroup_selector.selects(pod)
            if covered and all(key in labels for key in group.subgroup_keys):
                pod.subgroup = tuple(labels[key] for key in group.subgroup_keys)
        return pod


def sum_of(amounts):
    cpu = gpu = 0
    for each in amounts:
        cpu, gpu = cpu + each[0], gpu + each[1]
    return cpu, gpu


def _amounts(resources, default=0):
    return tuple(int(resources.get(name, default)) for name in RESOURCES)


def _node(manifest):
    meta, taints = manifest["metadata"], manifest["spec"].get("taints", ())
    allocatable = _amounts(manifest["status"]["allocatable"])
    return Node(meta["name"], dict(meta["labels"]), {each["key"] for each in taints}, allocatable)


def _term(fields, namespace):
    labels = (fields.get("labelSelector") or fields["selector"])["matchLabels"]
    return Term(fields.get("topologyKey"), namespace, labels, fields.get("maxSkew", 0))


def _tier_label(fields):
    if topology := fields.get("networkTopology"):
        return topology.get("highestTierName") or f"tier/{topology['highestTierAllowed']}"
    return None


def _group(manifest):
    meta, spec = manifest["metadata"], manifest["spec"]
    constraints = spec.get("schedulingConstraints", {}).get("topology")
    annotated = meta.get("annotations", {}).get(REQUIRED_TOPOLOGY)
    group = Group(
        name=meta["name"],
        minimum=spec.get("minMember") or spec["schedulingPolicy"]["gang"]["minCount"],
        goes_whole="all" in spec.get("disruptionMode", ()),
        queue=spec.get("queue"),
        priority_class=spec.get("priorityClassName"),
        roles=spec.get("minTaskMember", {}),
        topology=constraints[0]["key"] if constraints else annotated or _tier_label(spec),
    )
    for policy in spec.get("subGroupPolicy", ()):
        group.subgroup_selector = _term(policy, meta["namespace"])
        group.subgroup_keys = tuple(policy["matchLabelKeys"])
        group.subgroup_size, group.min_subgroups = policy["subGroupSize"], policy["minSubGroups"]
        group.subgroup_topology = _tier_label(policy)
    return group
