"""Manifests for tests. They are plain dicts, valid both for an API server and for the engine."""

from moorage.testing.builders import container, gang, member, node, pod, pod_group

__all__ = ["container", "gang", "member", "node", "pod", "pod_group"]

GROUP = "scheduling.x-k8s.io/pod-group"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"
ENDS = {"restartPolicy": "Never"}  # room is reserved only behind such pods
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def owned(manifest, kind="Job", name="owner"):
    reference = {"apiVersion": "batch/v1", "kind": kind, "name": name, "uid": f"uid-{name}"}
    manifest["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return manifest


def budget(labels, allowed, *, name="budget", namespace="default"):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def term(key, labels, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}


def spread(key, labels, max_skew=1, *, hard=True, **fields):
    action = "DoNotSchedule" if hard else "ScheduleAnyway"
    return term(key, labels, maxSkew=max_skew, whenUnsatisfiable=action, **fields)


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def weighted(weight, affinity_term):
    return {"weight": weight, "podAffinityTerm": affinity_term}


def quota(namespace, min=None, max=None, *, name="quota"):
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"min": min or {}, "max": max or {}},
    }


def controlled(manifest):
    """The pod, as one that a controller would make again."""
    owner = {"apiVersion": "v1", "kind": "Owner", "name": "o", "uid": "o", "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def native_group(name, min_count, *, namespace="default", **spec):
    """Kubernetes' own PodGroup. With a `min_count` of 0, its policy is `basic`."""
    policy = {"gang": {"minCount": min_count}} if min_count else {"basic": {}}
    return {
        "apiVersion": "scheduling.k8s.io/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"schedulingPolicy": policy, **spec},
    }
