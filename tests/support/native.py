"""Kubernetes' own gangs, as each release from 1.35 to 1.37 spells them."""

from tests.support.builders import pod

VERSIONS = {"1.35": "v1alpha1", "1.36": "v1alpha2", "1.37": "v1beta1"}


def native_group(name, min_count, *, version="1.37", namespace="default", mode=None, **spec):
    """`min_count` 0 is the policy basic. `mode` is "single" or "all"."""
    policy = {"gang": {"minCount": min_count}} if min_count else {"basic": {}}
    if version == "1.35":
        kind, spec = "Workload", {"podGroups": [{"name": "workers", "policy": policy}]}
    else:
        kind, spec = "PodGroup", {"schedulingPolicy": policy, **spec}
        if mode:
            old = {"single": "Pod", "all": "PodGroup"}[mode]
            spec["disruptionMode"] = old if version == "1.36" else {mode: {}}
    return {
        "apiVersion": f"scheduling.k8s.io/{VERSIONS[version]}",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def composite(name, min_groups, *, parent=None, mode=None, topology=None, **spec):
    """A CompositePodGroup. `min_groups` 0 is the policy basic."""
    policy = {"gang": {"minGroupCount": min_groups}} if min_groups else {"basic": {}}
    spec |= {"schedulingPolicy": policy} | nested(parent, topology)
    return {
        "apiVersion": "scheduling.k8s.io/v1alpha3",
        "kind": "CompositePodGroup",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec | ({"disruptionMode": {mode: {}}} if mode else {}),
    }


def nested(parent=None, topology=None):
    """The fields of a group's spec that give it a parent, and a node label to stay within."""
    constraints = {"schedulingConstraints": {"topology": [{"key": topology}]}} if topology else {}
    return constraints | ({"parentCompositePodGroupName": parent} if parent else {})


def native_member(group, name, cpu="1", *, version="1.37", **fields):
    """Other keywords are those of `pod`."""
    if version == "1.35":
        return pod(name, cpu, workloadRef={"name": group, "podGroup": "workers"}, **fields)
    return pod(name, cpu, schedulingGroup={"podGroupName": group}, **fields)


def native_gang(name, size, cpu="1", *, min_count=None, version="1.37", group=None, **fields):
    """A group and its pods, named `name-0` and so on. `group` holds keywords for `native_group`."""
    group = {"namespace": fields.get("namespace", "default"), "version": version} | (group or {})
    pods = [native_member(name, f"{name}-{i}", cpu, version=version, **fields) for i in range(size)]
    return [native_group(name, size if min_count is None else min_count, **group), *pods]
