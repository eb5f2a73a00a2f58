"""A directed case for each of `placement_rules`, and for each known fault."""

from tests.differential.directed import CASE, WEB, A, B, C, D, E, namespace, placed, subject
from tests.differential.random_nodes import HUGE_PAGES, LICENCE, RACK, STORAGE
from tests.support.builders import (
    GPU,
    HOST,
    PREFERRED,
    REQUIRED,
    ZONE,
    apart,
    container,
    near,
    node,
    requirement,
    spread,
    taint,
    term,
    weighted,
)

_EXTRAS = {STORAGE: "1Gi", GPU: "1", LICENCE: "1", HUGE_PAGES: "2Mi"}
_OTHER = f"{CASE}-other"  # a second namespace
_FIVE = {"number": "5"}
_IMAGES = [{"names": [name], "sizeBytes": 40 << 30} for name in ("base:latest", "init:1", "app:1")]


def _small(**fields):
    return node(A, zone=A, **fields)


def _large(**fields):
    return node(B, "8", "16Gi", zone=B, **fields)


_PAIR = [_small(), _large()]
_NUMBERED = [_small(labels=_FIVE), _large()]
_WEB_ON_A = placed(A, labels=WEB)


def _with_images(manifest):
    return manifest | {"status": manifest["status"] | {"images": _IMAGES}}


def _status(name, **fields):
    return {"name": name, "image": "a", "imageID": "", "ready": True, "restartCount": 0, **fields}


def _sidecar(cpu="1", **fields):
    return container("sidecar", cpu, restartPolicy="Always", **fields)


def _using(cpu):
    return {"requests": {"cpu": cpu}}


def _port(**fields):
    return [{"containerPort": 80, "hostPort": 80, **fields}]


def _serving(**fields):
    return {"containers": [container(cpu="1", ports=_port(**fields))]}


def _required(field, *requirements):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{field: list(requirements)}]}}}


def _preferring(*expression):
    preference = {"matchExpressions": [requirement(*expression)]}
    return {"nodeAffinity": {PREFERRED: [{"weight": 10, "preference": preference}]}}


def _named(*names, operator="In"):
    return _required("matchFields", *(requirement("metadata.name", operator, n) for n in names))


def _spreading(key=ZONE, labels=WEB, selector=None, **options):
    constraints = [spread(key, WEB, **options)]
    return subject(
        labels=labels, topologySpreadConstraints=constraints, nodeSelector=selector or {}
    )


def _lacking(resource):
    return {name: amount for name, amount in _EXTRAS.items() if name != resource}


_RESOURCES = {
    ("init containers", "sidecars", "the order of sidecars"): [
        *_PAIR,
        subject("1500m", initContainers=[container("init", "2"), _sidecar()]),
    ],
    "overhead": [*_PAIR, subject(overhead={"cpu": "1"})],
    "overhead of placed pods": [*_PAIR, placed(A, overhead={"cpu": "1"}), subject()],
    "pod-level requests": [*_PAIR, subject(resources=_using("6"))],
    "pod-level requests of placed pods": [*_PAIR, placed(A, resources=_using("4")), subject()],
    ("resized containers", "resized sidecars", "allocated resources"): [
        *_PAIR,
        placed(
            B,
            initContainers=[_sidecar()],
            status={
                "containerStatuses": [
                    _status("main", resources=_using("2"), allocatedResources={"memory": "8Gi"})
                ],
                "initContainerStatuses": [_status("sidecar", resources=_using("3"))],
            },
        ),
        subject(),
    ],
    "infeasible resizes": [
        *_PAIR,
        placed(
            A,
            cpu="9",
            status={
                "containerStatuses": [_status("main", resources=_using("1"))],
                "conditions": [
                    {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
                ],
            },
        ),
        subject(),
    ],
    "an explicit zero": [node(A, "1", "1Gi"), _large(), subject("0", "0")],
    ("huge requests", "huge nodes"): [node(A, "4", "80Pi"), _large(), subject("1", "5Pi")],
    "rounding after the sum": [
        _small(more={STORAGE: "1k"}),
        subject(containers=[container(f"c{n}", more={STORAGE: f"{n}m"}) for n in (499500, 500500)]),
    ],
    tuple(_EXTRAS): [
        *(node(n, more=_lacking(r)) for n, r in zip((A, B, C, D, E), [*_EXTRAS, ""], strict=True)),
        subject(more=_EXTRAS),
    ],
    (
        "Too many pods",
        *(f"Insufficient {r}" for r in ("cpu", "memory", STORAGE, GPU, HUGE_PAGES)),
    ): [
        _small(pods=1),
        placed(A),
        subject("9", "9Gi", more=_EXTRAS),
    ],
}

_TAINTED = _small(taints=[taint("key", value="value")])
_NODES = {
    "cordons": [_small(unschedulable=True), _large(), subject()],
    "tolerating a cordon": [
        _small(unschedulable=True),
        subject(tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]),
    ],
    **{
        f"{effect} taints": [_small(taints=[taint("key", effect)]), _large(), subject()]
        for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")
    },
    ("were unschedulable", "had untolerated taint(s)", "Preemption is not helpful"): [
        _TAINTED,
        _large(unschedulable=True),
        subject(),
    ],
    "tolerating by value": [_TAINTED, subject(tolerations=[taint("key", value="value")])],
    ("tolerating every key", "tolerating every effect"): [
        _TAINTED,
        subject(tolerations=[{"operator": "Exists"}]),
    ],
    "nodeSelector": [*_NUMBERED, subject(nodeSelector=_FIVE)],
    "Pod's node affinity/selector": [_small(), subject(nodeSelector=_FIVE)],
    **{
        f"matchExpressions {operator}": [
            *_NUMBERED,
            subject(affinity=_required("matchExpressions", requirement("number", operator, *of))),
        ]
        for operator, *of in map(
            str.split, ["In 5", "NotIn 5", "Exists", "DoesNotExist", "Gt 4", "Lt 6"]
        )
    },
    ("required node affinity", "matchFields In"): [*_PAIR, subject(affinity=_named(A))],
    "matchFields NotIn": [*_PAIR, subject(affinity=_named(A, operator="NotIn"))],
    "didn't satisfy plugin(s) [NodeAffinity]": [*_PAIR, subject("5", affinity=_named(A))],
    "preferred node affinity": [*_NUMBERED, subject(affinity=_preferring("number", "Exists"))],
    "an unparsable preference": [*_PAIR, subject(affinity=_preferring("number", "Gt", "old"))],
    ("host ports", "host ports of placed sidecars"): [
        *_PAIR,
        placed(A, initContainers=[_sidecar(ports=_port())]),
        subject(**_serving()),
    ],
    ("didn't have free ports", "No preemption victims"): [
        _small(),
        placed(A, **_serving()),
        subject(**_serving()),
    ],
    "port protocols": [_small(), placed(A, **_serving()), subject(**_serving(protocol="UDP"))],
    "port addresses": [
        _small(),
        placed(A, **_serving(hostIP="192.0.2.1")),
        subject(**_serving(hostIP="192.0.2.2")),
    ],
    ("images", "images of init containers", "images without a tag"): [
        _with_images(_small()),
        _large(),
        subject(
            containers=[container(image="base")], initContainers=[container("i", image="init:1")]
        ),
    ],
}


def _owner(kind):
    """With a pod of its own, and another that is placed."""
    version = "v1" if kind in ("Service", "ReplicationController") else "apps/v1"
    template = {"metadata": {"labels": WEB}, "spec": {"containers": [container()]}}
    spec = {"selector": WEB if version == "v1" else {"matchLabels": WEB}}
    spec |= {"clusterIP": "None"} if kind == "Service" else {"template": template}
    own, head = subject(labels=WEB), {"apiVersion": version, "kind": kind}
    own["metadata"]["ownerReferences"] = [head | {"name": "web", "uid": "1", "controller": True}]
    return [head | {"metadata": {"name": "web", "namespace": CASE}, "spec": spec}, _WEB_ON_A, own]


def _under(profile, manifests):
    *others, own = manifests
    return [*others, own | {"spec": own["spec"] | {"schedulerName": profile}}]


def _without(key, manifest):
    labels = {name: text for name, text in manifest["metadata"]["labels"].items() if name != key}
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}


_TO_WEB = term(HOST, WEB)
_AFFINITIES = {
    "affinity required": near(_TO_WEB),
    "affinity preferred": {"podAffinity": {PREFERRED: [weighted(10, _TO_WEB)]}},
    "anti-affinity required": apart(_TO_WEB),
    "anti-affinity preferred": {"podAntiAffinity": {PREFERRED: [weighted(10, _TO_WEB)]}},
}
_ELSEWHERE = [*_PAIR, namespace(_OTHER, team=CASE), placed(A, labels=WEB, namespace=_OTHER)]
_NEIGHBOURS = {
    "hard spread": [*_PAIR, _WEB_ON_A, _spreading()],
    "soft spread": [*_PAIR, _WEB_ON_A, _spreading(hard=False)],
    "maxSkew": [*_PAIR, _WEB_ON_A, _spreading(max_skew=2)],
    ("minDomains", "spread constraints,"): [_small(), _WEB_ON_A, _spreading(minDomains=2)],
    "nodeAffinityPolicy": [
        *_NUMBERED,
        _WEB_ON_A,
        _spreading(selector=_FIVE, nodeAffinityPolicy="Ignore"),
    ],
    "nodeTaintsPolicy": [
        _small(),
        _large(taints=[taint("key")]),
        _WEB_ON_A,
        _spreading(nodeTaintsPolicy="Honor"),
    ],
    "matchLabelKeys": [
        *_PAIR,
        _WEB_ON_A,
        _spreading(labels=WEB | {"version": "2"}, matchLabelKeys=["version"]),
    ],
    **{
        f"default spread by {kind}": [*_PAIR, *_owner(kind)]
        for kind in ("Service", "ReplicaSet", "StatefulSet", "ReplicationController")
    },
    "terminating pods": [*_PAIR, placed(A, labels=WEB, leaving=True), _spreading()],
    "empty topology labels": [node(A, labels={ZONE: ""}), _spreading()],
    f"nodes without {HOST}": [_without(HOST, _small()), _large(), _spreading(HOST)],
    (f"nodes without {ZONE}", "(missing required label)"): [node(A), _spreading()],
    **{name: [*_PAIR, _WEB_ON_A, subject(affinity=each)] for name, each in _AFFINITIES.items()},
    **{
        f"{name} by placed pods": [*_PAIR, placed(A, affinity=each), subject(labels=WEB)]
        for name, each in _AFFINITIES.items()
    },
    "didn't match pod affinity rules": [_small(), subject(affinity=near(_TO_WEB))],
    "didn't match pod anti-affinity rules": [_small(), _WEB_ON_A, subject(affinity=apart(_TO_WEB))],
    "existing pods anti-affinity rules": [
        _small(),
        placed(A, affinity=apart(_TO_WEB)),
        subject(labels=WEB),
    ],
    "the first pod of its kind": [
        _small(),
        subject(labels={"group": "new"}, affinity=near(term(ZONE, {"group": "new"}))),
    ],
    "listed namespaces": [*_ELSEWHERE, subject(affinity=apart(_TO_WEB | {"namespaces": [_OTHER]}))],
    ("namespace selectors", "namespace labels"): [
        *_ELSEWHERE,
        subject(affinity=apart(_TO_WEB | {"namespaceSelector": {"matchLabels": {"team": CASE}}})),
    ],
    "namespace selectors of placed pods": [
        *_PAIR,
        namespace(_OTHER),
        placed(A, namespace=_OTHER, affinity=apart(_TO_WEB | {"namespaceSelector": {}})),
        subject(labels=WEB),
    ],
}

# Every plugin gives these nodes a score.
_SCORED = [
    _with_images(_small(more={STORAGE: "2Gi"}, taints=[taint("key", "PreferNoSchedule")])),
    _large(more={STORAGE: "9Gi"}, labels={"disk": "ssd"}),
    placed(A, affinity=_AFFINITIES["affinity preferred"]),
    subject(labels=WEB, more={STORAGE: "1Gi"}, affinity=_preferring("disk", "Exists")),
]
_PROFILES = {
    ("LeastAllocated with weights", "all scores disabled", "addedAffinity"): _under(
        "fenced", _SCORED
    ),
    (
        "MostAllocated",
        "balance over more resources",
        "a weight under score",
        "an absent weight",
        "a disabled score",
    ): _under("packing", _SCORED),
    ("RequestedToCapacityRatio", "ignorePreferredTermsOfExistingPods"): _under("curved", _SCORED),
    "hardPodAffinityWeight": _under("packing", _NEIGHBOURS["affinity required by placed pods"]),
    "listed default constraints": _under(
        "curved", [_small(labels={RACK: A}), _large(labels={RACK: B}), *_owner("ReplicaSet")]
    ),
    "a disabled filter": _under(
        "curved", [_small(), placed(A, **_serving()), subject(**_serving())]
    ),
    "ignoredResources": _under("curved", [_small(), subject(more={GPU: "1"})]),
    "ignoredResourceGroups": _under("packing", [_small(), subject(more={LICENCE: "1"})]),
    "scheduler-enforced node affinity": _under("fenced", [_small(labels={RACK: "r1"}), subject()]),
}

CASES = _RESOURCES | _NODES | _NEIGHBOURS | _PROFILES

_NOT_ITS_TEAM = {"namespaceSelector": {"matchExpressions": [requirement("team", "NotIn", CASE)]}}
NEGATIVE_SELECTOR = [*_ELSEWHERE, subject(affinity=apart(_TO_WEB | _NOT_ITS_TEAM))]
POD_LEVEL_SCORE = [*_PAIR, subject(resources=_using("3"))]
VETO = [*_PAIR, subject(affinity=_named(A, B))]
