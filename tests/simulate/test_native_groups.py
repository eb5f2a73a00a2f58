"""Kubernetes' own PodGroups and Workloads in a simulation, and the groups that Jobs get."""

import json

import pytest

from tests.simulate.command import outcome, run
from tests.simulate.inputs import STORED, manifest, node, owned_by, pod, workload
from tests.simulate.whatif.support import ask, configuration, timed
from tests.support import devices, volcano
from tests.support.native import (
    VERSIONS,
    composite,
    native_gang,
    native_group,
    native_member,
    nested,
)

NODES = [node("a", "2"), node("b", "2")]
GANG = {"schedulingPolicy": {"gang": {}}}
INDEXED = {"completionMode": "Indexed", "completions": 3}
TWO_GPUS = [devices.device_class(), devices.resource_slice("a", devices.gpus(2))]
FROM_TEMPLATE = {"resourceClaims": devices.using(template="t")}


def job(name="j", size=3, pods=None, **spec):
    return workload("Job", name, {"cpu": "2"} | (pods or {}), parallelism=size, **spec)


def second_version(group):
    return group | {"apiVersion": "scheduling.k8s.io/v1alpha3"}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("size", "placed"), [(2, 2), (3, 0)])
def test_the_api_version_picks_the_release(version, size, placed):
    found = outcome([*NODES, *native_gang("g", size, "2", version=version)])
    assert len(found["placements"]) == placed


def test_both_of_1_37s_versions_are_the_same_objects():
    group, *pods = native_gang("g", 2)
    template = group | {"kind": "Workload", "spec": {"podGroupTemplates": []}}
    assert len(outcome([*NODES, template, second_version(group), *pods])["placements"]) == 2
    assert "is also defined at" in str(run([group, second_version(group)]).exception)


@pytest.mark.parametrize(("version", "heading"), [("1.35", "Workload"), ("1.37", "PodGroup")])
def test_the_report_lists_waiting_pods_by_group(version, heading):
    shown = run([*NODES, *native_gang("g", 3, "2", version=version)]).stdout
    assert f"{heading} default/g: default/g-0, default/g-1 and 1 more" in shown


def test_a_misspelt_group_gets_a_note():
    result = run([*NODES, native_group("train", 1), native_member("trian", "p")])
    assert 'default/trian (did you mean "default/train"?)' in result.stderr


@pytest.mark.parametrize("version", ["1.36", "1.37"])
@pytest.mark.parametrize(("of_pods", "evicted"), [({"priorityClassName": "high"}, 2), ({}, 0)])
def test_a_groups_priority_comes_from_its_class(version, of_pods, evicted):
    running = [pod(name, cpu="2", nodeName=name) for name in "ab"]
    gang = native_gang("g", 2, "2", version=version, group={"priorityClassName": "high"}, **of_pods)
    found = outcome([*NODES, manifest("PriorityClass", "high", value=9), *running, *gang])
    assert len(found["evictions"]) == evicted
    assert (
        evicted or "default/g has 9 and default/g-0 has 0" in found["unschedulable"]["default/g-0"]
    )


@pytest.mark.parametrize(
    ("objects", "fault"),
    [
        ([native_group("g", -1)], "schedulingPolicy.gang.minCount: -1 is out of range"),
        ([native_group("g", "2")], "spec.schedulingPolicy.gang.minCount: expected"),
        ([native_group("g", 2, schedulingPolicy={})], "needs exactly one of: basic, gang"),
        (
            [native_group("g", 2, schedulingPolicy=GANG["schedulingPolicy"])],
            "minCount: is required",
        ),
        ([native_group("g", 2, minCount=2)], "move it into schedulingPolicy.gang"),
        ([native_group("g", 2, minMember=2)], "spec.minMember: "),
        ([native_group("g", 2, disruptionMode="PodGroup")], "spec.disruptionMode: expected"),
        ([native_group("g", 2, disruptionmode={"all": {}})], 'did you mean "disruptionMode"'),
        ([native_group("g", 2, version="1.36", disruptionMode="All")], '"All" is not allowed'),
        ([native_group("g", 2, priorityClassName="x")], 'the input has no PriorityClass "x"'),
        ([native_group("g", 2, resourceClaims=devices.using(*"abcde"))], "at most 4"),
        ([native_group("g", 2, version="1.35") | {"spec": {}}], "spec.podGroups: is required"),
        ([native_group("g", 2) | {"apiVersion": "scheduling.k8s.io/v1"}], "k8s.io/v1beta1"),
        ([native_group("g", 2), native_group("h", 2, version="1.36")], "1.37 does not serve"),
        ([pod("p", schedulingGroup={})], "spec.schedulingGroup.podGroupName: is required"),
        ([pod("p", workloadRef={"name": "a/b", "podGroup": "c"})], "holds a slash"),
        ([job(scheduling={"schedulingPolicy": {"gang": {"minCount": 0}}})], "0 is out of range"),
        ([job(**GANG)], "or a Job's spec.scheduling"),
        ([job(scheduling=GANG), native_group("g", 2, version="1.36")], "needs Kubernetes 1.37"),
    ],
)
def test_bad_input_names_the_field(objects, fault):
    assert fault in str(run([*NODES, *objects]).exception)


@pytest.mark.parametrize(
    ("scheduling", "placed"),
    [
        (None, 2),
        ({}, 2),
        ({"schedulingPolicy": {"basic": {}}}, 2),
        (GANG, 0),
        ({"schedulingPolicy": {"gang": {"minCount": 2}}}, 2),
        ({"schedulingConstraints": {"topology": [{"key": "rack"}]}}, 0),
    ],
)
def test_a_job_gets_the_group_that_it_asks_for(scheduling, placed):
    assert len(outcome([*NODES, job(scheduling=scheduling)])["placements"]) == placed


def test_a_jobs_group_has_its_pods_priority():
    high = manifest("PriorityClass", "high", value=9)
    asking = job(size=2, pods={"priorityClassName": "high"}, scheduling=GANG)
    assert len(outcome([*NODES, high, asking])["placements"]) == 2


def test_a_dumped_job_keeps_its_own_group():
    group = native_group("made", 3)
    group["metadata"] |= owned_by("Job", "j") | STORED
    found = outcome([*NODES, group, job(scheduling=GANG)])
    assert [told.split()[1] for told in found["unschedulable"].values()] == ["default/made"] * 3


@pytest.mark.parametrize(
    ("version", "gate", "spec", "placed"),
    [
        ("1.36", True, INDEXED, 0),
        ("1.36", False, INDEXED, 2),
        ("1.36", True, INDEXED | {"completions": 6}, 2),
        ("1.36", True, {"completions": 3}, 2),
        ("1.37", True, INDEXED, 2),
    ],
)
def test_1_36_infers_a_gang_behind_a_gate(tmp_path, version, gate, spec, placed):
    file = tmp_path / "moorage.yaml"
    file.write_text(json.dumps(configuration() | {"featureGates": {"WorkloadWithJob": gate}}))
    found = outcome([*NODES, job(**spec)], f"--config={file}", f"--kubernetes-version={version}")
    assert len(found["placements"]) == placed


@pytest.mark.parametrize(("of_group", "placed"), [(FROM_TEMPLATE, 3), ({}, 0)])
def test_a_groups_template_makes_one_claim(of_group, placed):
    gang = native_gang("g", 3, "0", group=of_group, **FROM_TEMPLATE)
    found = outcome([*NODES, *TWO_GPUS, devices.claim_template("t"), *gang])
    assert list(found["placements"].values()) == ["a"] * placed


@pytest.mark.parametrize("scheduler", [None, {"volcano": {"schedulerNames": ["moorage"]}}])
@pytest.mark.parametrize("version", VERSIONS)
def test_how_many_counts_whole_gangs(version, scheduler):
    gang = native_gang("g", 3, "500m", version=version)
    answer = ask(NODES, scheduler, how_many=gang).answers.how_many
    assert (answer.copies, "needs 3 pod(s) placed together" in answer.stopped_by) == (2, True)


@pytest.mark.parametrize(
    ("source", "claims"),
    [
        (devices.claim_template("t"), FROM_TEMPLATE),
        (devices.claim("c"), {"resourceClaims": devices.using("c")}),
    ],
)
def test_each_copy_of_a_gang_gets_its_own_claim(source, claims):
    gang = native_gang("g", 3, "0", group=claims, **claims)
    assert ask([*NODES, *TWO_GPUS], how_many=[source, *gang]).answers.how_many.copies == 2


def starts(outcome):
    pods = outcome.answers.replay.pods
    return sorted((key.split("/")[1].split("-")[0], round(e.started)) for key, e in pods.items())


@pytest.mark.parametrize("queued", [False, True])
def test_a_replay_runs_gangs_in_turn(queued):
    pods = {"schedulerName": "volcano"} if queued else {}
    first, second = (job(name, 2, pods, completions=2, scheduling=GANG) for name in "xy")
    jobs = [timed(first, runs="1m"), timed(second, "10s", "1m")]
    found = ask([*NODES, node("c", "2"), *jobs], {"volcano": {"conf": volcano.helm()}}, replay=True)
    assert starts(found) == [("x", 0), ("x", 0), ("y", 60), ("y", 60)]


def test_a_groups_claim_serves_later_pods_and_is_freed_with_the_group():
    template = devices.claim_template("t", devices.request("gpu", 2))
    pods, scheduling = {"cpu": "0"} | FROM_TEMPLATE, GANG | FROM_TEMPLATE
    first, second = (job(name, 2, pods, completions=4, scheduling=scheduling) for name in "xy")
    jobs = [timed(first, runs="1m"), timed(second, "10s", "1m")]
    found = ask([*NODES, *TWO_GPUS, template, *jobs], replay=True)
    assert starts(found)[::2] == [("x", 0), ("x", 60), ("y", 120), ("y", 180)]


def tree(size):
    children = (native_gang(name, size, "500m", group=nested("root")) for name in "xy")
    return [composite("root", 2), *(each for child in children for each in child)]


@pytest.mark.parametrize(("size", "placed"), [(4, 8), (5, 0)])
def test_a_composite_group_starts_whole(size, placed):
    assert len(outcome([*NODES, *tree(size)])["placements"]) == placed


def test_a_composite_group_is_checked():
    wrong = composite("root", 1) | {"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}}
    assert "minGroupCount" in str(run([*NODES, wrong]).exception)


def test_how_many_counts_whole_composite_groups():
    answer = ask([*NODES, node("c", "1500m")], how_many=tree(3)).answers.how_many
    assert (answer.copies, "needs 6 pod(s) placed together" in answer.stopped_by) == (1, True)
