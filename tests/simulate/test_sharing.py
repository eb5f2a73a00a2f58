"""PodGroups and ElasticQuotas in a simulation."""

import json

import pytest

from moorage.api.elastic_quota import ELASTIC_QUOTA, OLD_ELASTIC_QUOTA, QUOTA_KINDS
from moorage.api.pod_group import GROUP_LABELS, OLD_POD_GROUP, POD_GROUP
from tests.simulate.command import run
from tests.simulate.inputs import STORED, node, owned_by, pod

both_groups = pytest.mark.parametrize("kind", GROUP_LABELS, ids=lambda kind: kind.group)
both_quotas = pytest.mark.parametrize("kind", QUOTA_KINDS, ids=lambda kind: kind.group)
both_eras = pytest.mark.parametrize("era", ["head", "v0.22.6"])


def custom(kind, name, metadata=None, **spec):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def member(name, gang, kind=POD_GROUP, cpu="1", **metadata):
    return pod(name, {"labels": {GROUP_LABELS[kind]: gang}, **metadata}, cpu=cpu)


def placed(objects, *options):
    """The names of the placed pods, and the notes."""
    result = run(objects, "-o", "json", *map(str, options))
    assert result.exit_code == 0, result.exception
    return {key.split("/")[1] for key in json.loads(result.stdout)["placements"]}, result.stderr


@both_groups
@pytest.mark.parametrize(("cpu", "expected"), [("2", {"a", "b"}), ("3", set())])
def test_a_gang_is_placed_whole_or_not_at_all(kind, cpu, expected):
    members = [member(name, "g", kind, cpu) for name in "ab"]
    assert placed([node("n"), custom(kind, "g", minMember=2), *members]) == (expected, "")


def test_the_report_lists_a_gang_once_whatever_owns_its_members():
    members = [member(name, "g", cpu="3", **owned_by("Job", name)) for name in "ab"]
    printed = run([node("n"), custom(POD_GROUP, "g", minMember=2), *members]).stdout
    assert "PodGroup default/g: default/a, default/b\n  gang default/g needs 2" in printed


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (custom(POD_GROUP, "x", minMember="3"), "spec.minMember: expected a whole number"),
        (custom(POD_GROUP, "x", minMember=0), "spec.minMember: 0 is out of range; use 1 to"),
        (custom(OLD_POD_GROUP, "x", minMembers=3), 'did you mean "minMember"?'),
        (custom(POD_GROUP, "x") | {"minMember": 3}, "minMember: is out of place; move it"),
        (custom(POD_GROUP, "x", minResources={"memory": "2GB"}), 'memory: "2GB" is not a'),
        (custom(ELASTIC_QUOTA, "x", min={"cpu": 0.5}), 'only as text; write "0.5"'),
        (custom(ELASTIC_QUOTA, "x", cpu=1), "spec.cpu: is out of place"),
        (custom(OLD_ELASTIC_QUOTA, "x", Max={}), 'spec.Max: unknown key; did you mean "max"?'),
    ],
)
def test_what_the_api_server_would_refuse_is_an_error(bad, complaint):
    message = str(run([bad]).exception)
    assert f":1: {bad['kind']} default/x: " in message
    assert complaint in message


@pytest.mark.parametrize(
    ("bad", "note"),
    [
        ([member("m", "absent")], "that the input lacks: default/absent"),
        ([member("m", "trian"), custom(POD_GROUP, "train")], 'did you mean "default/train"?'),
        (
            [member("m", "g"), custom(OLD_POD_GROUP, "g")],
            "whose label is pod-group.scheduling.sigs.k8s.io",
        ),
        ([custom(POD_GROUP, "g")], "has the label scheduling.x-k8s.io/pod-group for: default/g"),
        ([custom(OLD_POD_GROUP, "g", minMember=-1)], "default/g: spec.minMember is negative"),
        ([custom(ELASTIC_QUOTA, "q", min={"cpu": 2}, max={"cpu": 1})], "is above spec.max.cpu"),
        ([custom(ELASTIC_QUOTA, "q", min={"cpu": 2, "pods": 0})], "spec.min.pods is left out"),
    ],
)
def test_a_bad_object_gets_a_note_and_harms_nothing_else(bad, note):
    names, notes = placed([node("n"), *bad, pod("other", cpu="1")])
    assert names == {"other"}
    assert note in notes


@both_quotas
@pytest.mark.parametrize(("second", "ignored", "count"), [({}, "a", 1), (STORED, "z", 2)])
def test_of_two_quotas_a_stored_one_counts_and_else_the_first(kind, second, ignored, count):
    quotas = [custom(ELASTIC_QUOTA, "z", min={"cpu": 1}), custom(kind, "a", second, min={"cpu": 2})]
    names, notes = placed([node("n"), *quotas, *(pod(name, cpu="1") for name in "abc")])
    assert len(names) == count
    assert f"ElasticQuota default/{ignored}: is ignored" in notes


@pytest.mark.parametrize(
    "config",
    [
        {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"},
        {"apiVersion": "v1", "kind": "Policy", "predicates": [{"name": "PodFitsResources"}]},
    ],
    ids=lambda config: config["kind"],
)
def test_kube_schedulers_files_have_no_gangs_by_default_and_a_note_says_so(config, tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    members = [member(name, "g", cpu="3") for name in "ab"]
    objects = [node("n"), custom(POD_GROUP, "g", minMember=2), *members]
    names, notes = placed(objects, "--config", path)
    assert not names
    assert "PodGroups have no effect until a profile enables Coscheduling: default/g" in notes


def sample(upstream, era, name):
    return upstream / "scheduler-plugins" / "examples" / f"{era}-{name}.yaml"


@both_eras
@pytest.mark.parametrize(("nodes", "count"), [(2, 0), (3, 3), (5, 5), (7, 6)])
def test_upstreams_gang_of_three_in_six_replicas(upstream, era, nodes, count):
    config = sample(upstream, era, "coscheduling-scheduler-config")
    files = ("-", sample(upstream, era, "podgroup-replicaset"), "--config", config)
    names, notes = placed([node(f"n{n}") for n in range(nodes)], *files)
    assert len(names) == count
    assert "note:" not in notes


@both_eras
@pytest.mark.parametrize(("lent", "count"), [(0, 2), (5, 3), (50, 4)])
def test_upstreams_quota_borrows_up_to_its_max(upstream, era, lent, count):
    config = sample(upstream, era, "capacityscheduling-scheduler-config")
    files = ("-", sample(upstream, era, "elasticquota"), "--config", config)
    pods = [pod(f"p{n}", {"namespace": "test"}, cpu="5") for n in range(6)]
    lender = custom(ELASTIC_QUOTA, "lender", min={"cpu": lent})
    names, notes = placed([node("n", "64"), lender, *pods], *files)
    assert len(names) == count
    assert "note:" not in notes
