"""What must be the same in a real controller's pods and in a simulation's."""

import re
from collections import Counter

import msgspec

from moorage.api.requests import spec_requests

_GENERATED = re.compile(r"-[bcdfghjklmnpqrstvwxz0-9]{5}\b")
_DIFFERENT_EACH_TIME = ("uid", "hash", "replica-name")
_NOT_SIMULATED = ("jobset.sigs.k8s.io/coordinator", "ray.io/serve")


def essentials(pods, followed=""):
    """A pod that follows a leader to a `followed` domain has a selector, or else an affinity."""
    return Counter(_GENERATED.sub("", _essence(pod, followed)) for pod in pods)


def _essence(pod, followed):
    meta, spec = pod.metadata, pod.spec
    labels = {
        key: "" if key.endswith(_DIFFERENT_EACH_TIME) else value
        for key, value in meta.labels.items()
        if key not in _NOT_SIMULATED
    }
    affinity, selector = spec.affinity, dict(spec.node_selector)
    only_near = affinity.pod_affinity.required and not affinity.pod_anti_affinity.required
    if selector.pop(followed, None) or (followed and only_near):
        affinity = "follows"
    claims = (volume.persistent_volume_claim for volume in spec.volumes)
    essence = {
        "name": meta.name,
        "controller": (meta.controller.kind, meta.controller.name),
        "labels": labels,
        "requests": spec_requests(spec),
        "nodeSelector": selector,
        "affinity": affinity,
        "tolerations": spec.tolerations,
        "hostPorts": sorted(p.host_port for c in spec.containers for p in c.ports if p.host_port),
        "claims": sorted(each.claim_name for each in claims if each),
        "rest": (spec.scheduler_name, spec.restart_policy, spec.priority),
    }
    return msgspec.json.encode(essence, order="sorted").decode()
