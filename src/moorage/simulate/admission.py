"""What the API server does to a new pod, from the classes and limit ranges beside it."""

from collections.abc import Iterable, Iterator, Mapping

from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.quantity import nanos, scheduling_units
from moorage.api.scheduling import ALPHA_NATIVE_GROUP
from moorage.errors import suggest
from moorage.files.strict import Fault
from moorage.simulate.defaults import container_requests, containers, default_pod_spec
from moorage.simulate.kinds import LIMIT_RANGE, RUNTIME_CLASS
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.validation.pods import PREFERRED, REQUIRED, check_resources

NODE_FAILURE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")

_SYSTEM_PRIORITY_CLASSES: dict[str, Body] = {
    "system-cluster-critical": {"value": 2_000_000_000},
    "system-node-critical": {"value": 2_000_001_000},
}
_LABEL_KEY_OPERATORS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


class Admission:
    def __init__(self, manifests: Iterable[Manifest]) -> None:
        self._priority_classes = dict(_SYSTEM_PRIORITY_CLASSES)
        self._runtime_classes: dict[str, Body] = {}
        self._container_limits: dict[str, list[Body]] = {}
        for manifest in manifests:
            if manifest.kind is PRIORITY_CLASS:
                self._priority_classes[manifest.name] = manifest.body
            elif manifest.kind is RUNTIME_CLASS:
                self._runtime_classes[manifest.name] = manifest.body
            elif manifest.kind is LIMIT_RANGE:
                self._container_limits.setdefault(manifest.namespace, []).extend(
                    item for item in manifest.spec.get("limits", ()) if item["type"] == "Container"
                )
        self._default_priority_class = min(
            (body for body in self._priority_classes.values() if body.get("globalDefault")),
            key=lambda body: body.get("value", 0),
            default={},
        )

    def add_priority_class(self, body: Body) -> None:
        self._priority_classes[body["metadata"]["name"]] = body

    def admit(self, spec: Body, namespace: str, labels: Mapping[str, str]) -> list[Fault]:
        """Complete a valid pod spec in place, and return why the API server would refuse it."""
        default_pod_spec(spec)
        _tolerate_node_failures(spec)
        _fold_label_keys(spec, labels)
        return [
            *self._apply_limit_ranges(spec, namespace),
            *self._apply_priority(spec),
            *self._apply_runtime_class(spec),
            *_check_pod_level_covers_containers(spec),
        ]

    def admit_group(self, group: Manifest) -> list[Fault]:
        """The same for a PodGroup. In 1.36 it has a priority only behind a gate of its own."""
        if group.kind is ALPHA_NATIVE_GROUP and "priorityClassName" not in group.spec:
            return []
        return list(self._apply_priority(group.spec))

    def _apply_limit_ranges(self, spec: Body, namespace: str) -> Iterator[Fault]:
        if not (items := self._container_limits.get(namespace)):
            return
        for item in items:
            limits = item.get("max", {}) | item.get("default", {})
            requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
            for container in containers(spec):
                resources = container.setdefault("resources", {})
                resources["limits"] = limits | resources.get("limits", {})
                resources["requests"] = requests | resources.get("requests", {})
        for part in ("containers", "initContainers"):
            for index, container in enumerate(spec.get(part, ())):
                for field, message in check_resources(container["resources"]):
                    yield f"{part}[{index}].resources.{field}", f"with the LimitRange, {message}"

    def _apply_priority(self, spec: Body) -> Iterator[Fault]:
        name = spec.get("priorityClassName")
        found = self._priority_classes.get(name) if name else self._default_priority_class
        if found is not None:
            if "priority" not in spec and "metadata" in found:
                spec["priorityClassName"] = found["metadata"]["name"]
            spec.setdefault("priority", found.get("value", 0))
            if "preemptionPolicy" in found:
                spec.setdefault("preemptionPolicy", found["preemptionPolicy"])
        elif "priority" not in spec:
            yield "priorityClassName", _absent("PriorityClass", str(name), self._priority_classes)

    def _apply_runtime_class(self, spec: Body) -> Iterator[Fault]:
        if not (name := spec.get("runtimeClassName")):
            return
        if name not in self._runtime_classes:
            if "overhead" not in spec:
                yield "runtimeClassName", _absent("RuntimeClass", name, self._runtime_classes)
            return
        runtime_class = self._runtime_classes[name]
        if overhead := runtime_class.get("overhead", {}).get("podFixed"):
            spec["overhead"] = overhead
        scheduling = runtime_class.get("scheduling", {})
        for key, value in scheduling.get("nodeSelector", {}).items():
            if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
                yield f"nodeSelector.{key}", f'RuntimeClass {name} needs "{value}"; remove this one'
        for toleration in scheduling.get("tolerations", ()):
            if toleration not in spec["tolerations"]:
                spec["tolerations"].append(toleration)


def folded_label_keys(spec: Body) -> list[str]:
    """The labels of a pod on which its admitted spec depends."""
    return [
        key for term in _terms(spec) for keys in _LABEL_KEY_OPERATORS for key in term.get(keys, ())
    ]


def _absent(kind: str, name: str, known: Mapping[str, Body]) -> str:
    other = f", or {suggest(name, known)}" if known else ""
    return f'the input has no {kind} "{name}"; add it{other}'


def _tolerate_node_failures(spec: Body) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in NODE_FAILURE_TAINTS:
        if not any(
            own.get("key", "") in ("", key) and own.get("effect", "") in ("", "NoExecute")
            for own in tolerations
        ):
            for_a_while = {"effect": "NoExecute", "tolerationSeconds": 300}
            tolerations.append({"key": key, "operator": "Exists", **for_a_while})


def _terms(spec: Body) -> Iterator[Body]:
    yield from spec.get("topologySpreadConstraints", ())
    for part in ("podAffinity", "podAntiAffinity"):
        affinity = spec.get("affinity", {}).get(part, {})
        yield from affinity.get(REQUIRED, ())
        yield from (weighted["podAffinityTerm"] for weighted in affinity.get(PREFERRED, ()))


def _fold_label_keys(spec: Body, labels: Mapping[str, str]) -> None:
    for term in _terms(spec):
        for keys, operator in _LABEL_KEY_OPERATORS.items():
            for key in term.get(keys, ()):
                if key in labels:
                    requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(requirement)


def _check_pod_level_covers_containers(spec: Body) -> Iterator[Fault]:
    if requests := spec.get("resources", {}).get("requests"):
        summed = container_requests(spec)
        for name, amount in requests.items():
            if scheduling_units(name, nanos(amount)) < summed.get(name, 0):
                yield (
                    f"resources.requests.{name}",
                    f"{amount} is less than the containers ask for together; raise it",
                )
