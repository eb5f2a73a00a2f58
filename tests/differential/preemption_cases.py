"""A directed case for each rule of preemption, and for each difference. A node has four cores."""

from moorage.api.disruption import DISRUPTION_TARGET, PREEMPTION_BY_SCHEDULER
from moorage.api.meta import format_time
from tests.differential.directed import WEB, A, B, placed, subject
from tests.support.builders import (
    GPU,
    HOST,
    ZONE,
    apart,
    budget,
    container,
    near,
    node,
    pod,
    requirement,
    spread,
    term,
)

_DB = {"app": "db"}
_EPOCH = 1_700_000_000
_ONE, _TWO = [node(A)], [node(A, zone=A), node(B, zone=A)]
_TO_WEB = term(HOST, WEB)
_SERVING = {"containers": [container(cpu="1", ports=[{"containerPort": 80, "hostPort": 80}])]}


def _running(on, started, cpu="2", priority=0, labels=_DB, conditions=(), **fields):
    """Of equals, the one that has `started` later is the victim."""
    status = {"startTime": format_time(_EPOCH + started), "conditions": list(conditions)}
    name = f"{on}-{started}"
    return placed(on, name, cpu, priority=priority, labels=labels, status=status, **fields)


def _urgent(cpu="2", nominated="", **fields):
    return subject(cpu, priority=100, **fields) | {"status": {"nominatedNodeName": nominated}}


def _budget(allowed, selector=None, **status):
    manifest = budget(WEB, allowed)
    manifest["status"] |= status
    return manifest if selector is None else manifest | {"spec": {"selector": selector}}


def _nominee(**fields):
    """It fits nowhere and may not preempt, so it keeps its nomination for A."""
    stuck = {"nodeSelector": {"never": "true"}, "preemptionPolicy": "Never", "priority": 500}
    return pod("nominee", "2", **stuck, **fields) | {"status": {"nominatedNodeName": A}}


_FULL = [*_ONE, _running(A, 1), _running(A, 2, labels=WEB)]
_MARK = {"type": DISRUPTION_TARGET, "status": "True", "reason": PREEMPTION_BY_SCHEDULER}
_ON_EACH = {
    "budget violations": [_running(A, 1, "4"), _running(B, 2, "4", labels=WEB), _budget(0)],
    "highest priority": [_running(A, 1, "4"), _running(B, 2, "4", 10)],
    "sum of priorities": [
        *(_running(A, 1, priority=10), _running(A, 2)),
        *(_running(B, 3, priority=10), _running(B, 4, priority=5)),
    ],
    "victims": [_running(A, 1, "4"), _running(B, 2), _running(B, 3, priority=-(2**31))],
    "start time": [_running(A, 1, "4"), _running(B, 2, "4")],
}

CASES = {
    "priorities": [*_ONE, _running(A, 1), _running(A, 2, priority=10), _urgent()],
    "start times": [
        *_TWO,
        *(_running(A, 1), _running(A, 2)),
        *(_running(B, 9), _running(B, 10)),  # whose names are in the other order
        _urgent(),
    ],
    "budgets": [*_FULL, _budget(0), _urgent()],
    "disruptionsAllowed": [*_FULL, _budget(1), _urgent()],
    "disruptedPods": [*_FULL, _budget(0, disruptedPods={f"{A}-2": format_time(_EPOCH)}), _urgent()],
    "ports": [*_ONE, _running(A, 1, **_SERVING), _urgent(**_SERVING)],
    "extended resources": [
        node(A, more={GPU: "1"}),
        _running(A, 1, more={GPU: "1"}),
        _urgent(more={GPU: "1"}),
    ],
    "anti-affinity": [*_ONE, _running(A, 1, labels=WEB), _urgent(affinity=apart(_TO_WEB))],
    "anti-affinity of victims": [
        *_ONE,
        _running(A, 1, affinity=apart(_TO_WEB)),
        _urgent(labels=WEB),
    ],
    "affinity": [*_TWO, _running(A, 1, labels=WEB), _urgent(affinity=near(_TO_WEB))],
    "spread": [
        *_TWO,
        _running(A, 1, labels=WEB),
        _running(B, 2, "4", 1000),
        _urgent(labels=WEB, topologySpreadConstraints=[spread(HOST, WEB)]),
    ],
    "nominations hold room": [*_ONE, _running(A, 1), _nominee(), _urgent()],
    "the nominated node comes first": [*_TWO, _running(A, 1), _urgent(nominated=A)],
    **{f"node chosen by {name}": [*_TWO, *each, _urgent("4")] for name, each in _ON_EACH.items()},
    "Never": [*_FULL, _urgent(preemptionPolicy="Never")],
    "waiting for a victim": [
        *_ONE,
        _running(A, 1, "4", conditions=[_MARK], leaving=True),
        _urgent(nominated=A),
    ],
    ("not helpful", "No preemption victims"): [*_ONE, _running(A, 1, "4", 1000), _urgent()],
    "Insufficient cpu": [*_ONE, _running(A, 1, "3", 1000), _running(A, 2, "1"), _urgent()],
    "anti-affinity rules": [
        *_ONE,
        _running(A, 1, "1", 1000, WEB),
        _running(A, 2, "1"),
        _urgent(affinity=apart(_TO_WEB)),
    ],
}

EMPTY_SELECTOR = [*_FULL, _budget(1, {}), _urgent()]
UNLABELLED = [
    *_ONE,
    _running(A, 1),
    _running(A, 2, labels={}),
    _budget(0, {"matchExpressions": [requirement("app", "NotIn", "db")]}),
    _urgent(),
]
TERMINATING = [*_ONE, _running(A, 1, leaving=True), _running(A, 2), _urgent()]
NOMINEES_AFFINITY = [*_TWO, _nominee(affinity=apart(_TO_WEB)), _urgent(labels=WEB)]
NOMINEE_NEXT_DOOR = [*_TWO, _nominee(labels=WEB), _urgent(affinity=apart(term(ZONE, WEB)))]
