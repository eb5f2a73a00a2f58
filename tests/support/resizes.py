"""Pods whose kubelet has put off a resize."""

from tests.support.builders import pod

RESIZE_GATE = {"InPlacePodVerticalScalingSchedulerPreemption": True}


def resize_status(held, reason="Deferred"):
    amounts = {"cpu": held}
    own = {"name": "main", "resources": {"requests": amounts}, "allocatedResources": amounts}
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {"phase": "Running", "containerStatuses": [own], "conditions": [pending]}


def growing(name, held, wanted, *, reason="Deferred", **spec):
    """On the node `a`, with the priority 10."""
    manifest = pod(name, wanted, **({"nodeName": "a", "priority": 10} | spec))
    return manifest | {"status": resize_status(held, reason)}
