"""Adding nodes, draining them, adding workloads, and counting what else fits."""

import pytest

from moorage.simulate.answers import Added, Drain, Move
from moorage.simulate.whatif import how_many
from moorage.simulate.whatif.questions import parse_questions
from tests.simulate.inputs import STORED, manifest, node, owned_by, pod, workload
from tests.simulate.whatif.support import ask, gang, written
from tests.support import devices, storage, volcano
from tests.support.builders import HOST, apart, term
from tests.support.topology import aligned, topology

OWNED = owned_by("ReplicaSet", "r")
STATIC = {"annotations": {"kubernetes.io/config.mirror": "x"}}
QUEUED = {"volcano": {"conf": volcano.helm()}}


def asking(objects, *, add_nodes=(), drain=(), **others):
    parsed = parse_questions(add_nodes=add_nodes, drain=drain)
    return ask(objects, more_nodes=parsed.more_nodes, drains=parsed.drains, **others)


def test_a_new_node_is_like_its_model_but_fresh():
    taints = [
        {"key": key, "effect": "NoSchedule"} for key in ("own", "node.kubernetes.io/not-ready")
    ]
    model = node("n", "2", {HOST: "other", "pool": "p"}, taints=taints, unschedulable=True)
    outcome = asking([model, node("n-new-2")], add_nodes=["n=2"])
    assert outcome.answers.added_nodes == {"n-new-1": 0, "n-new-3": 0}
    new = outcome.nodes[-1]
    assert new.metadata.labels.items() >= {HOST: "n-new-3", "pool": "p"}.items()
    assert ([taint.key for taint in new.spec.taints], new.spec.unschedulable) == (["own"], False)
    assert new.status.allocatable["cpu"] == "2"


def test_a_new_node_has_its_models_numa_zones_with_nothing_taken():
    pods = [aligned(name, 3, memory="1Mi") for name in "abc"]
    objects = [node("n", "9"), topology("n", {"cpu": (1, 5)}, {"cpu": (1, 4)}), *pods]
    scheduler = {"profiles": [{"plugins": {"NodeResourceTopologyMatch": {}}}]}
    outcome = asking(objects, add_nodes=["n=1"], scheduler=scheduler)
    assert outcome.answers.added_nodes == {"n-new-1": 2}
    assert len(outcome.unschedulable) == 1


def test_new_nodes_come_from_a_file(tmp_path):
    file = written(tmp_path / "big.json", node("big", "8"))
    objects = [node("n"), workload("Deployment", "d", {"cpu": "8"}, replicas=3)]
    outcome = asking(objects, add_nodes=[f"{file}=2"])
    assert outcome.answers.added_nodes == {"big-new-1": 1, "big-new-2": 1}
    assert len(outcome.unschedulable) == 1


def test_a_new_node_carries_each_daemon_once():
    objects = [
        node("n"),
        workload("DaemonSet", "given", {"cpu": "1"}),
        pod("given-x", owned_by("DaemonSet", "given"), cpu="1", nodeName="n"),
        pod("dumped", owned_by("DaemonSet", "absent") | STORED, cpu="1", nodeName="n"),
        pod("static", STATIC, cpu="1", nodeName="n"),
        pod("plain", OWNED, cpu="1", nodeName="n"),
    ]
    outcome = asking(objects, add_nodes=["n=1"], how_many=[pod("p", cpu="500m")])
    assert outcome.answers.how_many.nodes == {"n-new-1": 2}


def test_a_new_node_has_devices_of_its_own():
    objects = [devices.device_class(), node("n"), devices.resource_slice("n", devices.gpus(2))]
    probe = [
        devices.claim_template("t", devices.request("r", 1)),
        pod("p", resourceClaims=devices.using(template="t")),
    ]
    outcome = asking(objects, add_nodes=["n=1"], how_many=probe)
    assert outcome.answers.how_many.nodes == {"n": 2, "n-new-1": 2}


@pytest.mark.parametrize("choice", ["old", "pool=old", "pool in (old)"])
def test_a_drain_says_what_became_of_each_pod(choice):
    objects = [
        node("old", "9", {"pool": "old"}),
        node("other"),
        pod("fits", OWNED, cpu="3", nodeName="old"),
        pod("big", OWNED, cpu="5", nodeName="old"),
        pod("bare", nodeName="old"),
        pod("leaving", OWNED | {"deletionTimestamp": "2025-01-01T00:00:00Z"}, nodeName="old"),
        pod("daemon", owned_by("DaemonSet", "d"), nodeName="old"),
        pod("static", STATIC, nodeName="old"),
    ]
    outcome = asking(objects, drain=[choice])
    assert outcome.answers.drain == Drain(
        nodes=["old"],
        moved={"default/fits": Move("old", "other")},
        no_longer_fit={"default/big": "old"},
        lost={"default/bare": "old"},
        staying={"default/daemon": "old", "default/static": "old"},
    )
    assert list(outcome.unschedulable) == ["default/big"]
    assert outcome.answers.metrics.utilisation["cpu"] == 3 / 4
    assert not outcome.evictions


def test_a_drain_lists_those_that_its_pods_push_out():
    objects = [
        node("a"),
        node("b"),
        pod("high", OWNED, cpu="4", nodeName="a", priority=9),
        pod("low", OWNED, cpu="4", nodeName="b"),
    ]
    drain = asking(objects, drain=["a"]).answers.drain
    assert drain.moved == {"default/high": Move("a", "b")}
    assert drain.no_longer_fit == {"default/low": "b"}


def test_a_pool_can_be_replaced_by_nodes_like_its_own():
    objects = [node("n", labels={"pool": "p"}), pod("p", OWNED, nodeName="n")]
    drain = asking(objects, add_nodes=["n=1"], drain=["pool=p"]).answers.drain
    assert drain.moved == {"default/p": Move("n", "n-new-1")}


def test_a_drained_pod_is_tied_by_its_claim_but_not_by_an_ephemeral_one():
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    spec["resources"] = {"requests": {"storage": "1Gi"}}
    scratch = {"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
    kept = {"metadata": {"name": "v"}, "spec": spec}
    objects = [
        storage.storage_class("local"),
        node("a"),
        node("b", taints=[{"key": "k", "effect": "PreferNoSchedule"}]),
        workload("StatefulSet", "kept", volumeClaimTemplates=[kept]),
        workload("StatefulSet", "scratch", {"volumes": [scratch]}),
    ]
    drain = asking(objects, drain=["a"]).answers.drain
    assert drain.moved == {"default/scratch-0": Move("a", "b")}
    assert drain.no_longer_fit == {"default/kept-0": "a"}


def test_added_pods_come_last_and_their_victims_come_back():
    objects = [node("a"), node("b", "2", taints=[{"key": "k", "effect": "PreferNoSchedule"}])]
    added = [pod("urgent", cpu="4", priority=9), pod("huge", cpu="9")]
    outcome = ask([*objects, pod("old", OWNED, cpu="2")], added=added)
    assert outcome.answers.added == Added(["default/urgent"], ["default/huge"], ["default/old"])
    assert outcome.placements == {"default/urgent": "a", "default/old": "b"}


def test_an_added_queue_reclaims_its_share():
    queues = [volcano.queue("a"), volcano.queue("b")]
    first, second = (volcano.job(name, 4, 1, queue=name) for name in "ab")
    added = ask([node("n"), *queues, *first], QUEUED, added=second).answers.added
    assert [len(added.placed), len(added.unschedulable), len(added.evicted)] == [2, 2, 2]


@pytest.mark.parametrize("scheduler", [None, QUEUED], ids=["coscheduling", "volcano"])
def test_a_drained_gang_moves_whole_or_not_at_all(scheduler):
    group, *members = volcano.job("g", 3) if scheduler else gang(3)
    for member in members:
        member["metadata"] |= OWNED
        member["spec"]["nodeName"] = "a"
    outcome = asking([node("a"), node("b", "2"), group, *members], drain=["a"], scheduler=scheduler)
    assert len(outcome.unschedulable) == 3
    assert outcome.answers.drain.no_longer_fit == dict.fromkeys(outcome.unschedulable, "a")


WEB = workload("Deployment", "web", {"cpu": "1"}, replicas=3)
LONER = workload("Deployment", "web", {"affinity": apart(term(HOST, {"app": "web"}))})
HIGH = manifest("PriorityClass", "high", value=9)


@pytest.mark.parametrize(
    ("others", "probe", "scheduler", "copies", "obstacle"),
    [
        ([], [pod("p", cpu="1500m")], None, 4, "2 Insufficient cpu"),
        ([], [pod("p", STORED, cpu="3", nodeName="a")], None, 2, "2 Insufficient cpu"),
        ([WEB], [WEB], None, 1, "only 2 of its 3 pods fit"),
        ([LONER], [LONER], None, 1, "anti-affinity"),
        ([], gang(3), None, 2, "there is room for 2"),
        ([], [pod("p", schedulingGates=[{"name": "g"}])], None, 0, "scheduling gates"),
        (
            [HIGH, pod("low", cpu="4")],
            [pod("p", cpu="4", priorityClassName="high")],
            None,
            1,
            "it would have to evict default/low",
        ),
        (
            [volcano.queue("q", capability={"cpu": 5})],
            volcano.job("j", 2, queue="q"),
            QUEUED,
            2,
            "queue q",
        ),
    ],
)
def test_how_many_more_fit(others, probe, scheduler, copies, obstacle):
    objects = [node("a"), node("b"), *others]
    outcome = ask(objects, scheduler, how_many=probe)
    answer = outcome.answers.how_many
    assert (answer.copies, sum(answer.nodes.values())) == (copies, copies * answer.pods_per_copy)
    assert obstacle.lower() in answer.stopped_by.lower()
    alone = ask(objects, scheduler).to_builtins()
    assert outcome.to_builtins().items() >= alone.items()


def test_each_copy_needs_a_volume_of_its_own():
    spec = {"storageClassName": "", "accessModes": ["ReadWriteOnce"]}
    volumes = [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        | {"spec": spec | {"capacity": {"storage": "1Gi"}}}
        for name in "xyz"
    ]
    claim = {"metadata": {"name": "v"}, "spec": spec | {"resources": {"requests": {"storage": 1}}}}
    probe = [workload("StatefulSet", "db", volumeClaimTemplates=[claim])]
    assert ask([node("n"), *volumes], how_many=probe).answers.how_many.copies == 3


def test_the_search_has_a_limit(monkeypatch):
    monkeypatch.setattr(how_many, "MOST_PODS", 5)
    answer = ask([node("n")], how_many=[pod("p")]).answers.how_many
    assert (answer.copies, answer.stopped_by) == (5, "")
