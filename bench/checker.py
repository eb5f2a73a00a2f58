"""Checks a finished placement against the pods' hard constraints.

It reads plain manifests and imports nothing of moorage, so that the two cannot share a mistake.
It refuses a constraint that it does not know rather than pass it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

Manifest = Mapping[str, Any]
Placed = list[tuple[Manifest, Manifest]]  # pod, node
Selector = tuple[tuple[str, str], ...]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_GANG_LABEL = "scheduling.x-k8s.io/pod-group"
_JOB_ANNOTATION = "scheduling.k8s.io/group-name"
_HARMLESS = (
    *("nodeName", "priorityClassName", "terminationGracePeriodSeconds"),
    *("securityContext", "serviceAccountName"),
    *("hostname", "priority", "restartPolicy", "schedulerName"),
)
_HARMLESS_IN_CONTAINERS = ("args", "env", "livenessProbe", "readinessProbe", "volumeMounts")
_THOUSANDTHS: dict[str, int] = {
    "m": 1,
    "": 1000,
    **{unit: 1000 * 1000 ** (power + 1) for power, unit in enumerate("kMGT")},
    **{f"{unit}i": 1000 * 1024 ** (power + 1) for power, unit in enumerate("KMGT")},
}


class UnknownConstraint(Exception):
    """A workload uses something that the checker must first be taught."""


def violations(
    nodes: Sequence[Manifest], pods: Sequence[Manifest], placements: Mapping[str, str]
) -> list[str]:
    """Describe everything wrong with `placements`, which maps pod names to node names.

    All pods are taken to be in one namespace, and none to have been removed.
    """
    by_name = {_name(node): node for node in nodes}
    for node in nodes:
        _only(node.get("spec", {}), "providerID")
    found: list[str] = []
    placed: Placed = []
    for pod in pods:
        _refuse_unknown(pod["spec"])
        node_name = placements.get(_name(pod))
        if not node_name:
            found.append(f"{_name(pod)} is not bound")
        elif node_name not in by_name:
            found.append(f"{_name(pod)} is bound to {node_name}, which does not exist")
        else:
            placed.append((pod, by_name[node_name]))
    found += [*_overfilled(placed), *_unselected(placed), *_port_clashes(placed)]
    census = _Census(placed)
    return [
        *found,
        *_skewed(nodes, placed, census),
        *_too_close(placed, census),
        *_too_far(placed, census),
    ]


def overfilled_on_the_way(
    nodes: Sequence[Manifest], pods: Sequence[Manifest], moves: Iterable[tuple[str, str]]
) -> list[str]:
    """Replay `moves`: in order, a pod's name and its node's, which is empty when it leaves."""
    node_named = {_name(node): node for node in nodes}
    pod_named = {_name(pod): pod for pod in pods}
    homes: dict[str, str] = {}
    tenants: defaultdict[str, set[str]] = defaultdict(set)
    found: list[str] = []
    for pod, node in moves:
        tenants[homes.pop(pod, "")].discard(pod)
        if node in node_named:
            homes[pod] = node
            tenants[node].add(pod)
            placed = [(pod_named[tenant], node_named[node]) for tenant in tenants[node]]
            found += [f"when {pod} was bound, {wrong}" for wrong in _overfilled(placed)]
    return found


def partial_gangs(
    groups: Sequence[Manifest], pods: Sequence[Manifest], placements: Mapping[str, str]
) -> list[str]:
    """Describe each PodGroup that has some members bound, but fewer than it needs."""
    bound = Counter(gang_of(pod) for pod in pods if placements.get(_name(pod)))
    return [
        f"gang {_name(group)} has {count} of its {group['spec']['minMember']} members bound"
        for group in groups
        if 0 < (count := bound[_name(group)]) < group["spec"]["minMember"]
    ]


def scattered_gangs(
    nodes: Sequence[Manifest], pods: Sequence[Manifest], placements: Mapping[str, str], key: str
) -> list[str]:
    """Describe each gang whose members are on nodes that differ in the label `key`."""
    domain_of = {_name(node): _labels(node)[key] for node in nodes}
    domains: defaultdict[str, set[str]] = defaultdict(set)
    for pod in pods:
        if (gang := gang_of(pod)) and (node := placements.get(_name(pod))):
            domains[gang].add(domain_of[node])
    return [f"gang {g} spans {len(used)} of {key}" for g, used in domains.items() if len(used) > 1]


def gang_of(pod: Manifest) -> str | None:
    job: str | None = pod["metadata"].get("annotations", {}).get(_JOB_ANNOTATION)
    return job or _labels(pod).get(_GANG_LABEL)


def fits(node: Manifest, pods: Iterable[Manifest]) -> bool:
    """By resources alone."""
    return not any(_overfilled([(pod, node) for pod in pods]))


def _overfilled(placed: Placed) -> Iterator[str]:
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod, node in placed:
        used[_name(node)]["pods"] += _thousandths("1")
        for container in pod["spec"]["containers"]:
            for resource, quantity in container.get("resources", {}).get("requests", {}).items():
                used[_name(node)][resource] += _thousandths(quantity)
    for name, node in {_name(node): node for _, node in placed}.items():
        for resource, amount in used[name].items():
            if amount > _thousandths(node["status"]["allocatable"].get(resource, "0")):
                yield f"{name} has too little {resource} for its pods"


def _unselected(placed: Placed) -> Iterator[str]:
    for pod, node in placed:
        if not _selects(list(pod["spec"].get("nodeSelector", {}).items()), node):
            yield f"{_name(pod)} is on {_name(node)}, which its nodeSelector rules out"


def _port_clashes(placed: Placed) -> Iterator[str]:
    users = Counter(
        (_name(node), port["hostPort"])
        for pod, node in placed
        for container in pod["spec"]["containers"]
        for port in container.get("ports", ())
        if "hostPort" in port
    )
    for (name, port), count in users.items():
        if count > 1:
            yield f"{count} pods on {name} use the host port {port}"


class _Census:
    """Counts the pods that a selector picks, looking only at those with its rarest label."""

    def __init__(self, placed: Placed) -> None:
        self._placed = placed
        self.by_domain = cache(self._by_domain)
        self._with_label: defaultdict[tuple[str, str], Placed] = defaultdict(list)
        for pair in placed:
            for label in _labels(pair[0]).items():
                self._with_label[label].append(pair)

    def _by_domain(self, key: str, selector: Selector) -> Counter[str | None]:
        some = min((self._with_label[label] for label in selector), key=len, default=self._placed)
        return Counter(_labels(node).get(key) for pod, node in some if _selects(selector, pod))


def _skewed(nodes: Sequence[Manifest], placed: Placed, census: _Census) -> Iterator[str]:
    """Final skew is within the limit if every selected pod had the constraint, as in an app."""
    rules = {
        (rule["topologyKey"], _selector(rule), rule["maxSkew"])
        for pod, _ in placed
        for rule in pod["spec"].get("topologySpreadConstraints", ())
        if rule["whenUnsatisfiable"] == "DoNotSchedule"
    }
    domains = {
        key: {_labels(node)[key] for node in nodes if key in _labels(node)}
        for key in {key for key, _, _ in rules}
    }
    for key, selector, limit in sorted(rules):
        counts = census.by_domain(key, selector)
        if None in counts:
            yield f"a pod of {dict(selector)} is on a node without {key}"
        sizes = [counts[domain] for domain in domains[key]] or [0]
        if (skew := max(sizes) - min(sizes)) > limit:
            yield f"pods of {dict(selector)} have skew {skew} by {key}, above {limit}"


def _too_close(placed: Placed, census: _Census) -> Iterator[str]:
    for pod, node in placed:
        for key, selector in _required_terms(pod["spec"], "podAntiAffinity"):
            domain, counts = _labels(node).get(key), census.by_domain(key, selector)
            if domain is not None and counts[domain] > _selects(selector, pod):
                yield f"{_name(pod)} shares {key}={domain} with a pod of {dict(selector)}"


def _too_far(placed: Placed, census: _Census) -> Iterator[str]:
    """A pod that selects itself needs no other, as long as there is none anywhere."""
    for pod, node in placed:
        for key, selector in _required_terms(pod["spec"], "podAffinity"):
            domain, counts = _labels(node).get(key), census.by_domain(key, selector)
            itself = _selects(selector, pod)
            is_only = itself and counts.total() == 1
            if domain is None or not (counts[domain] > itself or is_only):
                yield f"{_name(pod)} shares no {key} with a pod of {dict(selector)}"


def _required_terms(spec: Manifest, kind: str) -> Iterator[tuple[str, Selector]]:
    for term in spec.get("affinity", {}).get(kind, {}).get(_REQUIRED, ()):
        _only(term, "topologyKey", "labelSelector")
        yield term["topologyKey"], _selector(term)


def _refuse_unknown(spec: Manifest) -> None:
    rules = ("nodeSelector", "topologySpreadConstraints", "affinity")
    _only(spec, "containers", "volumes", *rules, *_HARMLESS)
    for volume in spec.get("volumes", ()):
        _only(volume, "name", "configMap", "secret", "projected")
    for container in spec["containers"]:
        _only(container, "name", "image", "resources", "ports", *_HARMLESS_IN_CONTAINERS)
        for port in container.get("ports", ()):
            _only(port, "name", "containerPort", "hostPort")
        resources = container.get("resources", {})
        _only(resources, "requests", "limits")
        # A limit without a request would become one.
        if unasked := resources.get("limits", {}).keys() - resources.get("requests", {}).keys():
            raise UnknownConstraint(f"the checker cannot judge limits alone: {sorted(unasked)}")
    for rule in spec.get("topologySpreadConstraints", ()):
        _only(rule, "maxSkew", "topologyKey", "whenUnsatisfiable", "labelSelector")
    _only(spec.get("affinity", {}), "podAffinity", "podAntiAffinity")


def _only(fields: Iterable[str], *known: str) -> None:
    if unknown := set(fields).difference(known):
        raise UnknownConstraint(f"the checker cannot judge {', '.join(sorted(unknown))}")


def _selector(rule: Manifest) -> Selector:
    _only(rule["labelSelector"], "matchLabels")
    return tuple(sorted(rule["labelSelector"]["matchLabels"].items()))


def _selects(selector: Sequence[tuple[str, str]], manifest: Manifest) -> bool:
    labels = _labels(manifest)
    return all(labels.get(key) == value for key, value in selector)


@cache
def _thousandths(quantity: str) -> int:
    parts = re.fullmatch(r"([0-9]+)([A-Za-z]*)", quantity)
    if parts is None or parts[2] not in _THOUSANDTHS:
        raise UnknownConstraint(f"the checker cannot read the quantity {quantity}")
    return int(parts[1]) * _THOUSANDTHS[parts[2]]


def _name(manifest: Manifest) -> str:
    name: str = manifest["metadata"]["name"]
    return name


def _labels(manifest: Manifest) -> Mapping[str, str]:
    labels: Mapping[str, str] = manifest["metadata"].get("labels", {})
    return labels
