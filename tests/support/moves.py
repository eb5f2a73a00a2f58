"""Pods that can move, and clusters whose free room is scattered."""

import copy

from tests.support.builders import node, owned, pod

SAFE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


def replica(name, cpu, on=None, *, of=None, kind="ReplicaSet", **fields):
    """By default each has a controller of its own."""
    fields |= {"nodeName": on} if on else {}
    return owned(pod(name, str(cpu), **fields), kind, of or name)


def fixed(name, cpu, on, **fields):
    return pod(name, str(cpu), nodeName=on, **fields)


def scattered(*others):
    """A pod of 8 CPUs fits on `a` once it is empty, and `b` has room for 7."""
    return [node("a", "8"), node("b", "8"), fixed("fixed", 1, "b"), *others]


def replacement(manifest, name):
    new = copy.deepcopy(manifest)
    new["metadata"]["name"] = name
    new["spec"].pop("nodeName")
    new.pop("status", None)
    return new


def moves_in(proposal):
    return {move.pod.pod.metadata.name: move.target for move in proposal.moves}
