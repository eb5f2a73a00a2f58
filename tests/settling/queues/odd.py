"""Pods that an API server accepts and nobody should write. Each function edits one's manifest."""

from tests.settling.queues.quotas import QUEUE_LABEL
from tests.support.builders import GPU, REQUIRED, requirement

_INT64_MAX = 2**63 - 1


def _asking(requests):
    def edit(pod, index):
        pod["spec"]["containers"][0]["resources"] = {"requests": requests, "limits": requests}

    return edit


def _with(**spec):
    return lambda pod, index: pod["spec"].update(spec)


def _naming(*queues):
    def edit(pod, index):
        pod["metadata"]["labels"][QUEUE_LABEL] = queues[index % len(queues)]

    return edit


def _affinity(*expression):
    terms = [{"matchExpressions": [requirement(*expression)]}]
    return _with(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})


ODDITIES = {
    "nothing": _asking({}),
    "zero": _asking({"cpu": "0", GPU: "0"}),
    "vast": _asking({"cpu": str(_INT64_MAX), GPU: str(_INT64_MAX)}),
    "unknown": _asking({"example.com/gpu": "1", GPU: "1"}),
    "empty-label": _naming(""),
    "two-queues": _naming("odd", "a"),
    "not-a-number": _affinity("model", "Gt", "many"),
    "no-terms": _with(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}]}}}),
    "endless": _with(activeDeadlineSeconds=2**31 - 1, terminationGracePeriodSeconds=_INT64_MAX),
    "no-claim": _with(resourceClaims=[{"name": "gpu", "resourceClaimName": "absent"}]),
    "no-volume": _with(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}]),
    "gated": _with(schedulingGates=[{"name": "example.com/never"}]),
}
