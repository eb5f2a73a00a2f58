"""Every placement rule, with a way to tell that it decided something."""

from moorage.api.quantity import value
from tests.differential.edits import change, drop, drop_key, find, having
from tests.differential.profiles import BALANCE, DEFAULT, FIT
from tests.differential.random_nodes import HUGE_PAGES, LICENCE, STORAGE
from tests.differential.scenario import others_matter, pod_matters, reported
from tests.support.builders import GPU, HOST, PREFERRED, REQUIRED, ZONE

_NODE_AFFINITY = "spec.affinity.nodeAffinity"
_NEAR, _FAR = "spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"
_SPREAD = "spec.topologySpreadConstraints"


def _own(path, *where):
    return pod_matters(drop(path, *where))


def _of_others(kind, path, *where):
    return others_matter(kind, drop(path, *where))


def _under(profile, rule):
    return lambda case: case.pod["spec"]["schedulerName"] == profile and rule(case)


def _scores_otherwise(profile, plugin):
    """The profile scores the same feasible nodes differently from the default one."""

    def decided(case):
        plain = case.mirror.judge(
            case.pod | {"spec": case.pod["spec"] | {"schedulerName": DEFAULT}}
        )
        shared = sorted(plain.feasible & case.outcome.feasible)
        ours, usual = (each.scores.get(plugin, {}) for each in (case.outcome, plain))
        scored = plain.scores and case.outcome.scores
        return scored and [ours.get(n, 0) for n in shared] != [usual.get(n, 0) for n in shared]

    return _under(profile, decided)


def _idle_under(profile, path, edit):
    """Something matters to the default profile, but not to this one."""

    def decided(case):
        plain = case.pod | {"spec": case.pod["spec"] | {"schedulerName": DEFAULT}}
        feasible = case.feasible_for
        return (
            find(case.pod, path)
            and feasible(case.pod, edit) == feasible(case.pod)
            and feasible(plain, edit) != feasible(plain)
        )

    return _under(profile, decided)


def _sidecars_first(containers):
    return sorted(containers, key=lambda container: "restartPolicy" not in container)


def _latest(image):
    return image if ":" in image.rpartition("/")[2] else "unknown:1"


def _small(quantity):
    return "1" if value(quantity) > 2**52 else quantity


def _whole(quantity):
    return str(value(quantity))


def _label_is_empty(labels):
    return {key: text for key, text in labels.items() if text}


_RESOURCES = {
    "init containers": _own("spec.initContainers.*.resources"),
    "sidecars": _own("spec.initContainers.*.restartPolicy"),
    "the order of sidecars": pod_matters(change("spec.initContainers", _sidecars_first)),
    "overhead": _own("spec.overhead"),
    "overhead of placed pods": _of_others("Pod", "spec.overhead"),
    "pod-level requests": _own("spec.resources"),
    "pod-level requests of placed pods": _of_others("Pod", "spec.resources"),
    "resized containers": _of_others("Pod", "status.containerStatuses"),
    "resized sidecars": _of_others("Pod", "status.initContainerStatuses"),
    "allocated resources": _of_others("Pod", "status.*.*.allocatedResources"),
    "infeasible resizes": _of_others("Pod", "status.conditions"),
    "an explicit zero": _own("spec.containers.*.resources.requests.*", lambda size: size == "0"),
    "huge requests": pod_matters(change("spec.**.requests.*", _small)),
    "huge nodes": others_matter("Node", change("status.allocatable.memory", _small)),
    "rounding after the sum": pod_matters(change(f"spec.**.requests.{STORAGE}", _whole)),
    **{
        r: pod_matters(drop_key("spec.**.requests", r)) for r in (STORAGE, GPU, LICENCE, HUGE_PAGES)
    },
}

_NODES = {
    "cordons": _of_others("Node", "spec.unschedulable"),
    "tolerating a cordon": _own(
        "spec.tolerations.*", having(key="node.kubernetes.io/unschedulable")
    ),
    **{
        f"{effect} taints": _of_others("Node", "spec.taints.*", having(effect=effect))
        for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")
    },
    "tolerating by value": _own("spec.tolerations.*", lambda found: "value" in found),
    "tolerating every key": _own("spec.tolerations.*", having(key=None)),
    "tolerating every effect": _own("spec.tolerations.*", having(effect=None)),
    "nodeSelector": _own("spec.nodeSelector"),
    "required node affinity": _own(f"{_NODE_AFFINITY}.{REQUIRED}"),
    "preferred node affinity": _own(f"{_NODE_AFFINITY}.{PREFERRED}"),
    **{
        f"{field} {operator}": _own(f"{_NODE_AFFINITY}.**.{field}.*", having(operator=operator))
        for field, operators in {
            "matchExpressions": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
            "matchFields": ("In", "NotIn"),
        }.items()
        for operator in operators
    },
    "an unparsable preference": lambda case: case.outcome.error,
    "host ports": _own("spec.containers.*.ports"),
    "host ports of placed sidecars": _of_others("Pod", "spec.initContainers.*.ports"),
    "port protocols": _own("spec.**.ports.*.protocol"),
    "port addresses": _own("spec.**.ports.*.hostIP"),
    "images": _of_others("Node", "status.images"),
    "images of init containers": _own("spec.initContainers.*.image"),
    "images without a tag": pod_matters(change("spec.containers.*.image", _latest)),
}

_NEIGHBOURS = {
    "hard spread": _own(f"{_SPREAD}.*", having(whenUnsatisfiable="DoNotSchedule")),
    "soft spread": _own(f"{_SPREAD}.*", having(whenUnsatisfiable="ScheduleAnyway")),
    "maxSkew": pod_matters(change(f"{_SPREAD}.*.maxSkew", lambda _: 1)),
    **{
        option: _own(f"{_SPREAD}.*.{option}")
        for option in ("minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy")
    },
    # The API server has also merged these keys into the selector.
    "matchLabelKeys": pod_matters(
        change(f"{_SPREAD}.*", lambda c: _without_label_keys(c) if "matchLabelKeys" in c else c)
    ),
    **{
        f"default spread by {kind}": _under(DEFAULT, _of_others(kind, "spec.selector"))
        for kind in ("Service", "ReplicaSet", "StatefulSet", "ReplicationController")
    },
    "terminating pods": _of_others("Pod", "metadata.deletionTimestamp"),
    "empty topology labels": others_matter("Node", change("metadata.labels", _label_is_empty)),
    **{
        f"nodes without {key}": others_matter(
            "Node", change("metadata.labels", lambda labels, key=key: {key: "new", **labels})
        )
        for key in (HOST, ZONE)
    },
    **{
        f"{name} {when.partition('During')[0]}{whose}": rule(f"{path}.{when}")
        for name, path in {"affinity": _NEAR, "anti-affinity": _FAR}.items()
        for when in (REQUIRED, PREFERRED)
        for whose, rule in {"": _own, " by placed pods": lambda p: _of_others("Pod", p)}.items()
    },
    "the first pod of its kind": _own("metadata.labels.group"),
    "listed namespaces": _own("spec.affinity.**.namespaces"),
    "namespace selectors": _own("spec.affinity.**.namespaceSelector"),
    "namespace selectors of placed pods": _of_others("Pod", "spec.affinity.**.namespaceSelector"),
    "namespace labels": _of_others("Namespace", "metadata.labels"),
}

_PROFILES = {
    "LeastAllocated with weights": _scores_otherwise("fenced", FIT),
    "MostAllocated": _scores_otherwise("packing", FIT),
    "RequestedToCapacityRatio": _scores_otherwise("curved", FIT),
    "balance over more resources": _scores_otherwise("packing", BALANCE),
    "a weight under score": _scores_otherwise("packing", "ImageLocality"),
    "an absent weight": _scores_otherwise("packing", "TaintToleration"),
    "a disabled score": _scores_otherwise("packing", "NodeAffinity"),
    "all scores disabled": _scores_otherwise("fenced", "ImageLocality"),
    "addedAffinity": _scores_otherwise("fenced", "NodeAffinity"),
    "hardPodAffinityWeight": _under("packing", _of_others("Pod", f"{_NEAR}.{REQUIRED}")),
    "ignorePreferredTermsOfExistingPods": _scores_otherwise("curved", "InterPodAffinity"),
    "listed default constraints": _under("curved", _own("metadata.ownerReferences")),
    "a disabled filter": _idle_under("curved", "spec.**.ports", drop("spec.**.ports")),
    "ignoredResources": _idle_under("curved", "spec.**.limits", drop_key("spec.**.requests", GPU)),
    "ignoredResourceGroups": _idle_under(
        "packing", "spec.**.limits", drop_key("spec.**.requests", LICENCE)
    ),
}

_MESSAGES = [
    "were unschedulable",
    "had untolerated taint(s)",
    "scheduler-enforced node affinity",
    "Pod's node affinity/selector",
    "didn't satisfy plugin(s) [NodeAffinity]",
    "didn't have free ports",
    "Too many pods",
    *(f"Insufficient {resource}" for resource in ("cpu", "memory", STORAGE, GPU, HUGE_PAGES)),
    "(missing required label)",
    "spread constraints,",
    "didn't match pod affinity rules",
    "didn't match pod anti-affinity rules",
    "existing pods anti-affinity rules",
    "Preemption is not helpful",
    "No preemption victims",
]

RULES = _RESOURCES | _NODES | _NEIGHBOURS | _PROFILES | {m: reported(m) for m in _MESSAGES}


def _without_label_keys(constraint):
    drop("matchLabelKeys")(constraint)
    drop("labelSelector.matchExpressions.*", having(key="version"))(constraint)
    return constraint
