"""The pure halves of the two controllers."""

from collections import Counter

import msgspec
import pytest

from moorage.api.network_topology import MODE_ANNOTATION, TIER_ANNOTATION, closeness_of
from moorage.api.pod import Pod
from moorage.api.pod_group import PodGroup
from moorage.api.volcano import QUEUE_ANNOTATION, QueueStatus
from moorage.controllers.volcano.automatic import MIN_MEMBER, automatic_group
from moorage.controllers.volcano.owners import Owner
from moorage.controllers.volcano.queue_status import status_changes
from tests.support.builders import GPU, container, pod


def made(metadata=None, owner=None, **spec):
    manifest = pod("p", "1", **spec)
    manifest["metadata"] |= {"uid": "1", **(metadata or {})}
    return automatic_group(msgspec.convert(manifest, Pod), "g", owner or {})


def test_min_resources_are_the_quota_usage_of_the_whole_minimum():
    main = container(cpu="500m", memory="1Gi", more={GPU: "1"})
    main["resources"]["limits"] |= {"cpu": "1"}
    setup = {"name": "setup", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "3"}}}
    group, problems = made(
        {"annotations": {QUEUE_ANNOTATION: "q"}},
        {MIN_MEMBER: "2"},
        containers=[main],
        initContainers=[setup],
        overhead={"cpu": "250m", "memory": "1Gi"},
        priorityClassName="high",
    )
    requests = {"cpu": "4500m", "memory": "4Gi", GPU: "2"}
    needs = requests | {f"requests.{name}": amount for name, amount in requests.items()}
    needs |= {"limits.cpu": "6500m", "pods": "2", "count/pods": "2"}
    spec = {"minMember": 2, "minResources": needs, "queue": "q", "priorityClassName": "high"}
    assert (group["spec"], group["status"], problems) == (spec, {"phase": "Pending"}, [])


@pytest.mark.parametrize(
    ("text", "size", "is_problem"),
    [("3", 3, False), ("0", 0, False), *((bad, 1, True) for bad in ("-1", "", "2.5", "9" * 12))],
)
def test_the_owners_minimum(text, size, is_problem):
    group, problems = made(owner={MIN_MEMBER: text})
    assert group["spec"]["minMember"] == size
    assert [MIN_MEMBER in problem for problem in problems] == [True] * is_problem


def test_the_group_keeps_its_pods_network_topology():
    group = made({"annotations": {MODE_ANNOTATION: "hard", TIER_ANNOTATION: "2"}}).manifest
    assert closeness_of(msgspec.convert(group, PodGroup)).limit == 2


def test_the_pods_marks_win_over_its_owners_and_nothing_else_is_copied():
    kept = {"volcano.sh/preemptable": "true", "volcano.sh/jdb-min-available": "1"}
    own = kept | {"volcano.sh/jdb-max-unavailable": "2", "volcano.sh/task-spec": "worker"}
    labels = {"volcano.sh/cooldown-time": "1m"}
    owners = {"volcano.sh/preemptable": "false", "volcano.sh/sla-waiting-time": "1h", "a": "b"}
    meta = made({"annotations": own, "labels": labels | {"app": "x"}}, owners).manifest["metadata"]
    assert meta["annotations"] == kept | {"volcano.sh/sla-waiting-time": "1h"}
    assert meta["labels"] == labels


@pytest.mark.parametrize(("controller", "expected"), [(True, "Set"), (False, "Pod")])
def test_a_pod_with_no_controller_owns_its_group(controller, expected):
    references = [{"kind": "Set", "name": "s", "uid": "2", "controller": controller}]
    [owner] = made({"ownerReferences": references}).manifest["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["controller"]) == (expected, True)


@pytest.mark.parametrize(
    ("owner", "expected"),
    [
        ({}, False),
        ({"spec": {"replicas": 1}}, False),
        ({"spec": {"replicas": 0}}, True),
        ({"spec": {"suspend": True}}, True),
        ({"status": {"phase": "Failed"}}, True),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, True),
        ({"status": {"conditions": [{"type": "Failed", "status": "False"}]}}, False),
    ],
)
def test_which_owners_want_no_pods(owner, expected):
    assert msgspec.convert(owner, Owner).wants_no_pods == expected


@pytest.mark.parametrize(
    ("state", "groups", "actions", "expected"),
    [
        ("", 0, "", "Open"),
        ("Open", 1, "", None),
        ("Open", 1, "CloseQueue", "Closing"),
        ("Open", 0, "CloseQueue", "Closed"),
        ("Open", 1, "CloseQueue OpenQueue", None),
        ("Open", 1, "AbortJob", None),
        ("Closing", 1, "", None),
        ("Closing", 0, "", "Closed"),
        ("Closed", 1, "CloseQueue", None),
        ("Closed", 1, "OpenQueue", "Open"),
        ("Unknown", 0, "", None),
    ],
)
def test_a_queues_state(state, groups, actions, expected):
    status = QueueStatus(state, allocated={})
    changes = status_changes(status, Counter(Completed=groups), actions.split())
    assert changes == ({"state": expected} if expected else {})


def test_only_the_counts_that_differ_are_written():
    status = QueueStatus("Open", pending=1, running=2, allocated={"cpu": "1"})
    assert status_changes(status, Counter(Running=2, Inqueue=1)) == {"pending": 0, "inqueue": 1}
