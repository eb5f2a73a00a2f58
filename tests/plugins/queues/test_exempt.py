"""Declaring queues strands nothing that a cluster needs, and opens no way around them."""

import pytest

from tests.plugins.queues.support import QueueWorld, gpu_nodes, gpu_pods, team
from tests.support.builders import GPU, node, owned, pod

CRITICAL = {"priority": 2_000_001_000}
ONE_GPU = {"more": {GPU: "1"}}
DEFAULT = {"schedulerName": "default-scheduler"}
PROFILES = [{"schedulerName": "moorage"}, DEFAULT]


def asking(namespace="add-on", owner="ReplicaSet", **fields):
    return owned(pod("p", "1", namespace=namespace, **{"schedulerName": "moorage"} | fields), owner)


@pytest.mark.parametrize(
    ("waiting", "quota", "runs"),
    [
        (asking(), GPU, False),
        (asking("kube-system", **ONE_GPU), GPU, True),
        (asking(owner="DaemonSet"), "cpu", True),
        (asking(owner="DaemonSet", **ONE_GPU), GPU, False),
        (asking(**CRITICAL), "cpu", True),
        (asking(**CRITICAL, **ONE_GPU), GPU, False),
        (asking(**DEFAULT), GPU, True),
        (asking(**DEFAULT), "cpu", False),
        (asking(**DEFAULT, **ONE_GPU), "memory", False),
        (asking(**DEFAULT, labels={"moorage.queue/name": "a"}), GPU, False),
    ],
)
def test_who_needs_no_queue(waiting, quota, runs):
    world = QueueWorld(*gpu_nodes(1), queues=[team("a", {quota: 8})], profiles=PROFILES)
    assert ("n0" if runs else "has no queue") in world.submit(waiting)["p"]


def test_a_selector_of_every_namespace_leaves_kube_system_out():
    queues = [{"name": "all", "namespaceSelector": {}, "limit": {"cpu": 0}}]
    system = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system"}}
    world = QueueWorld(*gpu_nodes(1), system, queues=queues)
    assert world.submit(asking("kube-system"))["p"] == "n0"


@pytest.mark.parametrize(("fields", "left"), [(CRITICAL, 1), (DEFAULT | {"priority": 9}, 2)])
def test_with_no_queue_only_a_critical_pod_preempts(fields, left):
    full = node("n0", more={GPU: "8", "pods": "2"})
    world = QueueWorld(full, *gpu_pods("a", 2), queues=[team("a", 8)], profiles=PROFILES)
    world.settle()
    world.submit(asking(**fields))
    assert world.gpus() == {"a": left}


@pytest.mark.parametrize(("fields", "stays"), [({}, True), (ONE_GPU, False)])
def test_a_critical_pod_is_not_reclaimed_unless_it_holds_a_device(fields, stays):
    queues = [team("a", {"cpu": 1}), team("add-on")]
    world = QueueWorld(node("n0", "1", more={GPU: "8"}), queues=queues)
    assert world.submit(asking(**CRITICAL, **fields))["p"] == "n0"
    world.submit(pod("owner", "1", namespace="a"))
    assert list(world.bound()) == ["p" if stays else "owner"]
