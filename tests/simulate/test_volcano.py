"""Volcano's objects and confs in a simulation."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from moorage.api.volcano import QUEUE_ANNOTATION
from moorage.controllers.volcano.automatic import MIN_MEMBER
from moorage.files.writer import dump_yaml
from tests.simulate.command import outcome, run
from tests.simulate.inputs import STORED, node, owned_by, pod, workload
from tests.support.volcano import group, job, priority_class, queue, task

BUILT_IN = "Volcano's built-in conf"
VOLCANO = {"schedulerName": "volcano"}


@pytest.fixture
def conf(tmp_path):
    def write(*more, actions="enqueue, allocate"):
        names = ["priority", "gang", "predicates", "proportion"]
        plugins = [{"name": each} if isinstance(each, str) else each for each in (*names, *more)]
        path = tmp_path / "volcano.conf"
        path.write_text(dump_yaml({"actions": actions, "tiers": [{"plugins": plugins}]}))
        return f"--config={path}"

    return write


def placed(result):
    return {key.partition("/")[2] for key in result["placements"]}


def phases(result):
    return {key.partition("/")[2]: each["phase"] for key, each in result["podGroups"].items()}


def test_json_holds_queues_and_groups():
    result = outcome(
        [
            node("n"),
            queue("q", capability={"cpu": 3}),
            *job("a", 3, 2, cpu="1500m", queue="q"),
            group("b", 2, queue="q", minResources={"cpu": 4}),
        ]
    )
    assert result["queues"] == {
        "q": {
            "allocated": {"cpu": "3", "pods": "2"},
            "deserved": {"cpu": "3", "pods": "3"},
            "pending": {"cpu": "1500m", "pods": "1"},
        }
    }
    assert "would pass its capability" in result["podGroups"]["default/b"].pop("message")
    assert result["podGroups"] == {
        "default/a": {"queue": "q", "phase": "Running", "minMember": 2, "placed": 2, "message": ""},
        "default/b": {"queue": "q", "phase": "Pending", "minMember": 2, "placed": 0},
    }


@pytest.mark.parametrize(
    ("more", "is_on"),
    [
        (pod("p"), False),
        (pod("p", **VOLCANO), True),
        (workload("Deployment", "d", VOLCANO), True),
        ({"apiVersion": "v1", "kind": "List", "items": [queue("q")]}, True),
    ],
)
def test_queues_are_on_when_the_input_is_for_volcano(more, is_on):
    result = run([node("n"), more], "-o", "json")
    assert (BUILT_IN in result.stderr, "queues" in json.loads(result.stdout)) == (is_on, is_on)


def test_only_a_volcano_conf_takes_every_pod(conf):
    objects = [node("n"), queue("default", capability={"cpu": 1}), pod("a", cpu="2")]
    assert placed(outcome(objects)) == {"a"}
    assert "capability" in outcome(objects, conf())["unschedulable"]["default/a"]


def test_what_another_scheduler_has_bound_is_in_no_queue(conf):
    objects = [node("n"), pod("system", cpu="1", nodeName="n"), pod("a", cpu="2")]
    assert outcome(objects, conf())["queues"]["default"]["allocated"]["cpu"] == "2"


def native(folder, scheduler="{}"):
    path = folder / "moorage.yaml"
    path.write_text(f"{{apiVersion: moorage/v1, kind: Configuration, scheduler: {scheduler}}}")
    return f"--config={path}"


def test_without_tiers_a_group_starts_whole_and_a_capability_holds(tmp_path):
    objects = [node("n"), queue("q", capability={"cpu": 3}), *job("few", 2, 3), task("lost", "x")]
    objects += [*job("a", 2, queue="q"), *job("b", 2, queue="q")]
    result = run(objects, native(tmp_path), "-o", "json")
    told = json.loads(result.stdout)
    assert placed(told) == {"a-t-0", "a-t-1"}
    assert "has 2 of the 3 members" in told["unschedulable"]["default/few-t-0"]
    assert "Queue q is at its capability" in told["unschedulable"]["default/b-t-0"]
    assert "are held to their queue's capability, but not its share" in result.stderr
    assert "pods name PodGroups that the input lacks: default/x" in result.stderr


def test_a_profile_that_reads_no_groups_places_no_pod_of_one(tmp_path):
    config = native(tmp_path, "{profiles: [{plugins: {VolcanoJobs: {enabled: false}}}]}")
    result = run([node("n"), queue("q"), *job("a", 2)], config)
    assert "Queues have no effect until a profile enables VolcanoJobs" in result.stderr
    assert "Placed 0 of 2" in result.stdout


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
@pytest.mark.parametrize(("minimum", "count"), [("2", 2), ("3", 0)])
def test_a_workload_is_one_gang(kind, minimum, count):
    marks = {"annotations": {MIN_MEMBER: minimum}}
    result = outcome([node("n"), workload(kind, "w", {"cpu": "2", **VOLCANO}, marks, replicas=3)])
    assert (len(result["placements"]), len(result["podGroups"])) == (count, 1)


def test_owners_without_uids_get_a_group_each():
    pods = [pod(name, owned_by("Set", name[0]), **VOLCANO) for name in ("a1", "a2", "b1")]
    result = outcome([node("n"), *pods, pod("bare", **VOLCANO)])
    assert phases(result).keys() == {"podgroup-set-a", "podgroup-set-b", "podgroup-pod-bare"}


def test_a_dumps_automatic_group_takes_the_new_replicas():
    owner = workload("StatefulSet", "s", VOLCANO, STORED, replicas=2)
    result = outcome([node("n"), owner, queue("q"), group("podgroup-1", queue="q")])
    assert [(each["queue"], each["placed"]) for each in result["podGroups"].values()] == [("q", 2)]


def test_jobs_go_by_class_then_by_age_then_in_the_order_of_the_input():
    first, second = job("z", 1, cpu="4"), job("a", 1, cpu="4")
    old = job("old", 1, cpu="4", created="2031-01-01T00:00:00Z")
    high = [priority_class("high", 5), *job("high", 1, cpu="4", priorityClassName="high")]
    for more, winner in (([], "z"), (old, "old"), ([*old, *high], "high")):
        assert placed(outcome([node("n"), *first, *second, *more])) == {f"{winner}-t-0"}


@pytest.mark.parametrize(("opens_in", "evicted"), [(-1, []), (1, ["a-t-0"])])
def test_a_shuffle_evicts_by_the_time_of_the_dump(conf, opens_in, evicted):
    taken = "2025-06-01T10:20:00Z"
    opens = datetime.fromisoformat(taken).astimezone() + timedelta(minutes=opens_in)
    hours = f"{opens:%H:%M}-{opens + timedelta(minutes=3):%H:%M}"
    zoned = node("n", labels={"volcano.sh/revocable-zone": "z"})
    zoned["metadata"]["creationTimestamp"] = taken
    marks = {"volcano.sh/preemptable": "true"}
    guest = job("a", 1, pods={"nodeName": "n", "phase": "Running", "annotations": marks})
    tdm = {"name": "tdm", "arguments": {"tdm.revocable-zone.z": hours}}
    result = outcome([zoned, *guest], conf(tdm, actions="enqueue, allocate, shuffle"))
    expected = [{"pod": f"default/{name}", "node": "n", "preemptor": ""} for name in evicted]
    assert result["evictions"] == expected


def test_an_extender_is_not_waited_for(conf):
    verbs = {f"extender.{hook}Verb": hook for hook in ("predicate", "jobEnqueueable", "jobReady")}
    extender = {
        "name": "extender",
        "arguments": {"extender.urlPrefix": "http://localhost", **verbs},
    }
    result = run([node("n"), *job("a", 2, minResources={"cpu": 2})], conf(extender))
    assert "Placed 2 of 2" in result.stdout
    assert "extenders are not called" in result.stderr


@pytest.mark.parametrize(
    ("hard", "status", "phase"),
    [
        ("3", {}, "Inqueue"),
        ("2500m", {}, "Pending"),
        ("3", {"hard": {"requests.cpu": "9"}, "used": {"requests.cpu": "1m"}}, "Pending"),
    ],
)
def test_a_resource_quota_counts_the_pods_of_the_input(conf, hard, status, phase):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    quota |= {"spec": {"hard": {"requests.cpu": hard}}, "status": status}
    objects = [node("n"), quota, pod("p", cpu="1", nodeName="n")]
    result = outcome(
        [*objects, group("g", minResources={"requests.cpu": 2})], conf("resourcequota")
    )
    assert phases(result) == {"g": phase}


def test_hypernodes_keep_a_gang_together(conf):
    def rack(name):
        members = [{"type": "Node", "selector": {"regexMatch": {"pattern": f"^{name}"}}}]
        kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
        return kind | {"metadata": {"name": name}, "spec": {"tier": 1, "members": members}}

    cluster = [node("a1", "5"), node("b1", "3"), node("b2", "3"), rack("a"), rack("b")]
    gang = job("g", 2, cpu="3", networkTopology={"mode": "hard", "highestTierAllowed": 1})
    result = outcome([*cluster, *gang], conf("nodeorder", "network-topology-aware"))
    assert set(result["placements"].values()) == {"b1", "b2"}


@pytest.mark.parametrize(
    ("objects", "note"),
    [
        ([task("p", "lost")], "pods name PodGroups that the input lacks: default/lost"),
        ([queue("q"), pod("p", {"annotations": {QUEUE_ANNOTATION: "q"}})], "bypass their queue"),
        ([workload("Job", "j", VOLCANO, {"annotations": {MIN_MEMBER: "all"}})], 'it is "all"'),
        ([queue("q", guarantee={"cpu": 9}), *job("a", 1)], "so that guarantee is ignored"),
    ],
)
def test_notes(objects, note):
    result = run([node("n"), *objects])
    assert (result.exit_code, note in result.stderr) == (0, True), result.stderr


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (
            queue("q", capabilty={"cpu": 1}),
            'spec.capabilty: unknown key; did you mean "capability"',
        ),
        (queue("q", "2"), "spec.weight: expected"),
        (queue("q", deserved={"memory": "1GB"}), 'spec.deserved.memory: "1GB" is not a quantity'),
        (queue("q") | {"spec": {"guarantee": {"cpu": 1}}}, 'put the amounts under "resource"'),
        (queue("q") | {"deserved": {"cpu": 1}}, "move it into a Queue's spec"),
        (
            {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
            | {"metadata": {"name": "h"}, "spec": {"teir": 1}},
            'did you mean "tier"?',
        ),
        (group("g", -1), "spec.minMember: -1 is out of range"),
        (group("g", networkTopology={"mode": "Hard"}), 'mode: "Hard" is not allowed'),
        (
            {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
            | {"spec": {"hard": {"cpu": "many"}}},
            'spec.hard.cpu: "many" is not a quantity',
        ),
    ],
)
def test_errors_name_the_field(bad, error):
    assert error in str(run([node("n"), queue("other"), bad]).exception)


@pytest.mark.parametrize(
    "name", ["", "capacity", "helm-ci", "helm-default", "rescheduling", "head-helm-ci"]
)
def test_upstreams_examples(upstream, name):
    folder = upstream / "volcano" / "examples"
    file = "head-conf-helm-ci.conf" if name.startswith("head") else f"conf-{name}.conf"
    nodes = Path(__file__).parents[2] / "examples/queues/nodes.yaml"
    config = [f"--config={folder / file}"] if name else []
    result = run([], str(nodes), str(folder), "-o", "json", *config)
    assert "unknown fields" not in result.stderr
    decided = json.loads(result.stdout)
    assert len(decided["placements"]) == 1
    assert len(decided["queues"]) == 7
    assert decided["queues"]["test"]["allocated"]["cpu"] == "300m"
    assert phases(decided)["test-pg"] == "Inqueue"


@pytest.mark.parametrize(
    ("cpu", "memory", "shown"),
    [
        ("1m", "1Mi", "cpu=1m memory=1Mi"),
        ("500m", "100", "cpu=500m memory=100"),
        ("1500m", "1536Mi", "cpu=1.5 memory=1.5Gi"),
        ("1", "100M", "cpu=1 memory=95.37Mi"),
    ],
)
def test_the_queue_table_rounds_no_amount_to_nothing(cpu, memory, shown):
    result = run([node("n"), group("j"), task("t", "j", cpu, memory)])
    assert f"default   {shown}   " in result.stdout
