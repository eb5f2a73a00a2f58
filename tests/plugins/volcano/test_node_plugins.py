"""binpack, nodegroup, predicates and nodeorder."""

import pytest

from tests.support.builders import (
    GPU,
    HOST,
    PREFERRED,
    REQUIRED,
    ZONE,
    apart,
    container,
    node,
    pod,
    requirement,
    spread,
    taint,
    term,
    weighted,
)
from tests.support.volcano import JobWorld, conf, group, job, plugin, queue, task

APP = {"app": "a"}


def with_plugin(name, arguments, *manifests):
    return JobWorld(group("j"), *manifests, conf=conf([plugin(name, arguments)]))


@pytest.mark.parametrize(
    ("arguments", "scores"),
    [
        ({}, {"busy": 50, "idle": 25}),
        ({"binpack.weight": 10}, {"busy": 500, "idle": 250}),
        ({"binpack.cpu": 3}, {"busy": 62, "idle": 25}),
        ({"binpack.cpu": -3}, {"busy": 50, "idle": 25}),
        ({"binpack.memory": 0}, {"busy": 75, "idle": 25}),
        ({"binpack.resources": f"a.io/b, {GPU}"}, {"busy": 66, "idle": 33}),
        ({"binpack.resources": GPU, f"binpack.resources.{GPU}": 2}, {"busy": 75, "idle": 37}),
        ({"binpack.weight": 0}, None),
        ({"binpack.cpu": 0, "binpack.memory": 0}, None),
    ],
)
def test_binpack_scores_how_full_the_pod_leaves_a_node(arguments, scores):
    nodes = [node(name, more={GPU: "2"}) for name in ("busy", "idle")]
    world = with_plugin("binpack", arguments, *nodes, pod("p", "2", more={GPU: 1}, nodeName="busy"))
    assert world.scores(task("t", "j", "1", "2Gi", more={GPU: 1})).get("binpack") == scores


def test_binpack_fills_one_node_before_the_next():
    world = JobWorld(*map(node, "abc"), *job("j", 5), conf=conf("gang binpack"))
    world.decisions()
    homes = list(world.bound().values())
    assert sorted(map(homes.count, set(homes))) == [1, 4]


def affinity(required="", preferred="", banned="", last=""):
    return {
        "nodeGroupAffinity": {REQUIRED: list(required), PREFERRED: list(preferred)},
        "nodeGroupAntiAffinity": {REQUIRED: list(banned), PREFERRED: list(last)},
    }


def grouped(*manifests, arguments=None, **switches):
    nodes = [node(name, labels={"volcano.sh/nodegroup-name": name}) for name in "abc"]
    tier = ["gang", plugin("nodegroup", arguments, **switches)]
    return JobWorld(*nodes, node("x"), *manifests, conf=conf(tier))


@pytest.mark.parametrize(
    ("wanted", "scores"),
    [
        (affinity("ab", "b"), {"a": 100, "b": 150}),
        (affinity(preferred="a"), {"a": 50}),
        (affinity("ab", banned="b"), {"a": 100}),
        (affinity("a", banned="bc", last="c"), {"a": 100, "c": -1}),
        (affinity(banned="a", last="b"), {"b": -1, "c": 0}),
    ],
)
def test_nodegroup_follows_the_queue_of_the_job(wanted, scores):
    world = grouped(queue("q", affinity=wanted), group("j", queue="q"))
    assert world.scores(task("t", "j")) == {"nodegroup": scores}


def test_a_pod_cannot_name_its_way_into_another_queues_group():
    queues = [queue(name, affinity=affinity(name)) for name in "ab"]
    marks = dict.fromkeys(["volcano.sh/queue-name", "scheduling.volcano.sh/queue-name"], "b")
    named = task("t", "j", labels=marks, annotations=marks)
    assert grouped(*queues, group("j", queue="a")).feasible(named) == {"a"}


@pytest.mark.parametrize("min_member", [0, 1])
@pytest.mark.parametrize("cure", ["queue", "node", "group"])
def test_a_pod_outside_its_groups_is_retried_after_any_cure(cure, min_member):
    queues = [queue("q", affinity=affinity("z")), queue("r", affinity=affinity("a"))]
    world = grouped(*queues, *job("j", 1, min_member, queue="q"))
    assert "4 node(s) were not in a node group" in world.settle()["j-t-0"]
    cures = {
        "queue": queue("q", affinity=affinity("a")),
        "node": node("a", labels={"volcano.sh/nodegroup-name": "z"}),
        "group": group("j", min_member, queue="r"),
    }
    world.apply(cures[cure])
    assert world.settle() == {"j-t-0": "a"}


@pytest.mark.parametrize(
    ("wanted", "strict", "nodes"),
    [
        (None, None, ""),
        (affinity(), True, ""),
        (None, False, "x"),
        (affinity(), "false", "x"),
        (affinity("a"), False, "a"),
        (affinity(banned="a"), False, "bcx"),
    ],
)
def test_only_a_lenient_nodegroup_lets_pods_onto_nodes_without_a_group(wanted, strict, nodes):
    manifests = [queue("q", affinity=wanted), group("j", queue="q")]
    assert grouped(*manifests, arguments={"strict": strict}).feasible(task("t", "j")) == set(nodes)


def test_a_queue_that_names_no_group_is_told_both_cures():
    told = grouped(*job("j", 1)).settle()["j-t-0"]
    assert "give it a spec.affinity, or give nodegroup the argument strict: false" in told


def test_preferred_groups_can_count_by_their_order():
    manifests = [queue("q", affinity=affinity("c", "bzac")), group("j", queue="q")]
    world = grouped(*manifests, arguments={"enablePreferredOrder": True})
    assert world.scores(task("t", "j")) == {"nodegroup": {"b": 50, "a": 25, "c": 112}}


@pytest.mark.parametrize(
    ("leaf", "team", "inherits", "nodes"),
    [
        ({}, {"affinity": affinity("b")}, True, "b"),
        ({}, {}, True, "a"),
        ({}, {"parent": "root"}, True, "a"),
        ({"affinity": affinity("c")}, {"affinity": affinity("b")}, True, "c"),
        ({"affinity": {}}, {"affinity": affinity("b")}, True, ""),
        ({}, {"affinity": affinity("b")}, False, ""),
        ({}, {"parent": "leaf"}, True, ""),
        ({}, {"parent": "gone"}, True, ""),
    ],
)
def test_a_queue_inherits_the_nearest_affinity_above_it(leaf, team, inherits, nodes):
    queues = [queue("root", affinity=affinity("a")), queue("team", **team)]
    manifests = [*queues, queue("leaf", parent="team", **leaf), group("j", queue="leaf")]
    assert grouped(*manifests, enableHierarchy=inherits).feasible(task("t", "j")) == set(nodes)


def test_a_pod_is_retried_when_an_ancestor_gains_an_affinity():
    queues = [queue("team"), queue("leaf", parent="team")]
    world = grouped(*queues, *job("j", 1, queue="leaf"), enableHierarchy=True)
    assert world.placed() == {}
    world.apply(queue("team", affinity=affinity("b")))
    assert world.settle() == {"j-t-0": "b"}


PORT = {"containers": [container(ports=[{"hostPort": 80}])]}
CLAIM = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}


def storage(limit=None, zone=None):
    claim = {
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": "c",
            "namespace": "default",
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        },
        "spec": {"volumeName": "v"},
        "status": {"phase": "Bound"},
    }
    volume = {
        "kind": "PersistentVolume",
        "metadata": {"name": "v", "labels": {ZONE: zone} if zone else {}},
        "spec": {"csi": {"driver": "d", "volumeHandle": "v"}},
    }
    driver = {"name": "d", "allocatable": {"count": limit}}
    limits = {"kind": "CSINode", "metadata": {"name": "n"}, "spec": {"drivers": [driver]}}
    return [claim, volume, *([] if limit is None else [limits])]


@pytest.mark.parametrize(
    ("name", "manifests", "spec"),
    [
        ("NodeAffinity", [], {"nodeSelector": {"disk": "ssd"}}),
        ("TaintToleration", [node("n", taints=[taint("t")])], {}),
        ("NodePorts", [pod("p", nodeName="n", **PORT)], PORT),
        ("PodAffinity", [pod("p", nodeName="n", labels=APP)], {"affinity": apart(term(HOST, APP))}),
        ("PodTopologySpread", [], {"topologySpreadConstraints": [spread("rack", APP)]}),
        ("VolumeZone", storage(zone="far"), CLAIM),
        ("NodeVolumeLimits", storage(limit=0), CLAIM),
    ],
)
def test_each_predicate_can_be_turned_off(name, manifests, spec):
    world = with_plugin("predicates", {}, node("n", zone="near"), *manifests)
    assert not world.feasible(task("t", "j", **spec))
    assert world.reload(conf([plugin("predicates", {f"predicate.{name}Enable": False})])) == []
    assert world.feasible(task("t", "j", **spec)) == {"n"}


@pytest.mark.parametrize(
    ("more", "request_", "fits"),
    [
        ({}, {"cpu": "6"}, True),
        ({}, {"cpu": "6001m"}, False),
        ({f"predicate.resources.{GPU}.cpu": 3.5}, {"cpu": "2"}, False),
        ({f"predicate.resources.{GPU}.memory": 4}, {"memory": "2G"}, True),
        ({f"predicate.resources.{GPU}.memory": 4}, {"memory": "2001M"}, False),
        ({}, {"cpu": "8", "more": {GPU: 1}}, True),
        ({"predicate.ProportionalEnable": False}, {"cpu": "8"}, True),
    ],
)
def test_idle_cards_keep_cpu_and_memory(more, request_, fits):
    arguments = {"predicate.ProportionalEnable": True, "predicate.resources": GPU} | more
    world = with_plugin("predicates", arguments, node("n", "8", "10G", more={GPU: "2"}))
    assert bool(world.feasible(task("t", "j", **request_))) is fits


WEIGHTS = {
    "leastrequested": 1,
    "mostrequested": 0,
    "balancedresource": 1,
    "nodeaffinity": 2,
    "podaffinity": 2,
    "tainttoleration": 3,
    "imagelocality": 1,
    "podtopologyspread": 2,
}


def node_scores(arguments):
    """For a pod on which every score has an opinion."""
    first = node("a", labels={"disk": "ssd"})
    first["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 2**30}]
    second = node("b", taints=[taint("t", "PreferNoSchedule")])
    world = with_plugin("nodeorder", arguments, first, second, pod("p", labels=APP, nodeName="a"))
    ssd = {"weight": 7, "preference": {"matchExpressions": [requirement("disk", "Exists")]}}
    near = weighted(1, term(HOST, APP))
    wishes = {
        "affinity": {"nodeAffinity": {PREFERRED: [ssd]}, "podAffinity": {PREFERRED: [near]}},
        "topologySpreadConstraints": [spread(HOST, APP, hard=False)],
    }
    scores = world.scores(task("t", "j", "1", "1Gi", **wishes))
    return {name: max(by_node.values()) for name, by_node in scores.items()}


def test_nodeorder_weighs_each_score():
    units = node_scores({f"{name}.weight": 1 for name in WEIGHTS})
    assert units.keys() == WEIGHTS.keys()
    assert min(units.values()) > 0
    assert units["nodeaffinity"] == 100
    assert node_scores({}) == {name: units[name] * n for name, n in WEIGHTS.items() if n}
    odd = {name: n for n, name in enumerate(WEIGHTS)}
    given = node_scores({f"{name}.weight": n for name, n in odd.items()})
    assert given == {name: units[name] * n for name, n in odd.items() if n}


@pytest.mark.parametrize(
    ("name", "arguments", "warning"),
    [
        ("nodeorder", {"leastrequested.weight": "2"}, "write it as a whole number"),
        ("nodeorder", {"leastrequested.weight": 1.5}, "write it as a whole number"),
        ("nodeorder", {"leastrequest.weight": 2}, 'did you mean "leastrequested.weight"?'),
        ("predicates", {"predicate.NodePortsEnable": "no"}, "write it as true or false"),
        ("predicates", {"predicate.GPUSharingEnable": True}, "it is deviceshare.GPUSharingEnable"),
        ("binpack", {"binpack.cpu": -1}, "is negative, so 1 is used"),
        ("sla", {"sla-waiting-time": "soon"}, "is not a duration"),
    ],
)
def test_a_wrong_argument_is_named(name, arguments, warning):
    [given] = JobWorld().reload(conf([plugin(name, arguments)]))
    assert warning in given
    assert next(iter(arguments)) in given
