"""Whether a pod is within the limits. Only lengths are read, so a refusal is quick."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from moorage.api import limits
from moorage.api.affinity import Affinity, PodAffinity
from moorage.api.pod import AVOID_TYPES, USE_TYPES, PodSpec
from moorage.api.selectors import LabelSelector

_NO_AFFINITY = Affinity()
_NODE, _NEAR = "spec.affinity.nodeAffinity", "spec.affinity.podAffinity"
_FAR, _SPREAD = "spec.affinity.podAntiAffinity", "spec.topologySpreadConstraints"
_USE_IN = "list values under one In, or select by a shared label"

# A field, its count, what is counted, the limit and the fix.
_Measure = tuple[str, int, str, int, str]


def excess(
    spec: PodSpec, labels: Mapping[str, str], marks: Mapping[str, str], resources: Collection[str]
) -> str:
    """The first limit that the pod is past, or nothing. `marks` are its annotations."""
    for measure in _measures(spec, labels, marks, resources):
        if measure[1] > measure[3]:
            return limits.over_limit(*measure)
    return ""


def without_rules(spec: PodSpec) -> PodSpec:
    """Only what says whose pod it is, and when its turn comes."""
    return PodSpec(
        scheduler_name=spec.scheduler_name,
        priority=spec.priority,
        priority_class_name=spec.priority_class_name,
        preemption_policy=spec.preemption_policy,
        scheduling_gates=spec.scheduling_gates,
    )


def term_count(affinity: PodAffinity) -> int:
    return len(affinity.required) + len(affinity.preferred)


def _measures(
    spec: PodSpec, labels: Mapping[str, str], marks: Mapping[str, str], resources: Collection[str]
) -> Iterator[_Measure]:
    count = len(spec.containers) + len(spec.init_containers)
    yield "spec", count, "containers", limits.CONTAINERS, "split the pod"
    yield "spec", len(resources), "resource names", limits.RESOURCE_NAMES, "request fewer"
    yield "metadata.labels", len(labels), "labels", limits.LABELS, "move some to annotations"
    count, fix = len(spec.tolerations), "use the operator Exists"
    yield "spec.tolerations", count, "tolerations", limits.TOLERATIONS, fix
    if count := len(spec.volumes):
        yield "spec.volumes", count, "claims and disks", limits.VOLUMES, "use fewer, larger ones"
    if count := len(spec.resource_claims):
        fix = "put several requests in one claim"
        yield "spec.resourceClaims", count, "claims", limits.RESOURCE_CLAIMS, fix
    for key in (USE_TYPES, AVOID_TYPES) if marks else ():
        count, fix = marks.get(key, "").count(",") + 1, "list a part that their names share"
        yield f"the annotation {key}", count, "models", limits.GPU_MODELS, fix
    if count := len(spec.topology_spread_constraints):
        yield _SPREAD, count, "constraints", limits.SPREAD_CONSTRAINTS, "spread by fewer keys"
        sizes = (
            _size([each.label_selector]) + len(each.match_label_keys)
            for each in spec.topology_spread_constraints
        )
        yield _requirements(_SPREAD, sum(sizes))
    if spec.node_selector:
        yield _requirements("spec.nodeSelector", len(spec.node_selector))
    if spec.affinity != _NO_AFFINITY:
        yield from _affinity_measures(spec.affinity)


def _affinity_measures(affinity: Affinity) -> Iterator[_Measure]:
    nodes = affinity.node_affinity
    required = nodes.required.node_selector_terms if nodes.required else ()
    yield _NODE, len(required) + len(nodes.preferred), "terms", limits.NODE_TERMS, _USE_IN
    terms = (*required, *(each.preference for each in nodes.preferred))
    yield _requirements(_NODE, sum(len(t.match_expressions) + len(t.match_fields) for t in terms))
    for field, part in ((_NEAR, affinity.pod_affinity), (_FAR, affinity.pod_anti_affinity)):
        if count := term_count(part):
            yield field, count, "terms", limits.AFFINITY_TERMS, _USE_IN
            every = (*part.required, *(each.pod_affinity_term for each in part.preferred))
            selectors = (
                s for term in every for s in (term.label_selector, term.namespace_selector)
            )
            yield _requirements(field, _size(selectors))


def _requirements(field: str, count: int) -> _Measure:
    return field, count, "label requirements", limits.REQUIREMENTS, _USE_IN


def _size(selectors: Iterable[LabelSelector | None]) -> int:
    return sum(len(each.match_labels) + len(each.match_expressions) for each in selectors if each)
