"""Objects that make pods, of kinds that the simulator does not expand."""

import json

import pytest

from moorage.errors import UserError
from tests.simulate.command import run
from tests.simulate.inputs import STORED, node, owned_by, pod, pod_spec, workload
from tests.simulate.whatif.support import written

TEMPLATE = {"template": {"spec": pod_spec()}}
JOB = {"spec": TEMPLATE}


def custom(type_, spec, metadata=None, **parts):
    api_version, kind = type_.split()
    metadata = {"name": "x", **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, **parts}


def novel(metadata=None, spec=None, **parts):
    spec = {"roles": {"worker": TEMPLATE}, **(spec or {})}
    return custom("example.com/v1 Novel", spec, metadata, **parts)


SERIES = custom("example.com/v1 Series", {"jobs": [{"template": JOB}]})
ROLLOUT = custom("argoproj.io/v1alpha1 Rollout", TEMPLATE, STORED)


def verdict(*objects, options=()):
    result = run([node("n"), *objects], "-o", "json", "--fail-on-unschedulable", *options)
    return result.exit_code, json.loads(result.stdout).get("notSimulated")


@pytest.mark.parametrize(
    "maker",
    [
        novel(),
        SERIES,
        ROLLOUT,
        custom("batch.volcano.sh/v1alpha1 CronJob", {"jobTemplate": JOB}),
        custom("kubeflow.org/v1 MXJob", {"mxReplicaSpecs": {"Worker": TEMPLATE}}),
        custom("serving.knative.dev/v1 Service", TEMPLATE),
        custom("example.com/v1 Novel", {"parts": [{"podSpec": pod_spec()}]}),
        custom("argoproj.io/v1alpha1 Rollout", {"workloadRef": {"name": "d"}}),
        custom("sparkoperator.k8s.io/v1beta2 ScheduledSparkApplication", {"schedule": "@daily"}),
        novel(status={"conditions": [{"type": "Failed", "status": "False"}]}),
        novel({"ownerReferences": 3, "labels": []}, {"runPolicy": "odd"}, status=[1]),
    ],
    ids=lambda maker: maker["kind"],
)
def test_a_kind_whose_pods_are_missing_fails_the_check(maker):
    named = {"apiVersion": maker["apiVersion"], "kind": maker["kind"], "name": "default/x"}
    assert verdict(maker) == (3, [named])


@pytest.mark.parametrize(
    "others",
    [
        [pod("p", owned_by("Novel", "y"))],
        [pod("p", owned_by("TFJob", "x"))],
        [pod("p", owned_by("Novel", "x") | {"namespace": "other"})],
        [pod("p", owned_by("ReplicaSet", "x-api-5d8f"))],
    ],
)
def test_the_pods_of_another_do_not_stand_in(others):
    assert verdict(novel(), *others)[0] == 3


@pytest.mark.parametrize(
    "objects",
    [
        [custom("v1 PodTemplate", {}, **TEMPLATE)],
        [custom("apps/v1 ControllerRevision", {}, data=JOB)],
        [custom("serving.kserve.io/v1alpha1 ServingRuntime", TEMPLATE)],
        [custom("kyverno.io/v1 ClusterPolicy", {"rules": [{"pattern": {"spec": pod_spec()}}]})],
        [custom("kueue.x-k8s.io/v1beta1 Workload", {"podSets": [TEMPLATE]})],
        [custom("metrics.k8s.io/v1beta1 PodMetrics", {}, containers=[{"name": "main"}])],
        [custom("apiextensions.k8s.io/v1 CustomResourceDefinition", {"containers": {"a": 1}})],
        [custom("example.com/v1 Bucket", {"containers": [{"name": "logs"}]})],
        [custom("autoscaling/v2 HorizontalPodAutoscaler", {"minReplicas": 2})],
        [novel(spec={"runPolicy": {"suspend": True}})],
        [novel(spec={"suspend": True})],
        [custom("argoproj.io/v1alpha1 Rollout", TEMPLATE | {"replicas": 0})],
        [novel(status={"conditions": [{"type": "Succeeded", "status": "True"}]})],
        [novel() | {"status": {"state": {"phase": "Completed"}}}],
        [novel(), pod("p", owned_by("Novel", "x"))],
        [novel(), pod("p", owned_by("Novel", "x")) | {"status": {"phase": "Succeeded"}}],
        [SERIES, workload("Job", "j", metadata=owned_by("Series", "x"))],
        [ROLLOUT, pod("p", owned_by("ReplicaSet", "x-5d8f"))],
        [SERIES, pod("p", owned_by("Job", "x-workers-0") | {"labels": {"series-name": "x"}})],
        [SERIES, novel(owned_by("Series", "x")), pod("p", owned_by("Novel", "x"))],
    ],
    ids=lambda objects: objects[0]["kind"],
)
def test_nothing_is_missing(objects):
    assert verdict(*objects) == (0, None)


def test_a_snapshot_may_hold_the_pods():
    pods = {"apiVersion": "v1", "kind": "Pod"}
    pods["items"] = [pod("p", owned_by("Novel", "x") | {"namespace": "default", "uid": "1"})]
    snapshot = {"apiVersion": "moorage/v1", "kind": "Snapshot", "version": 1, "lists": [pods]}
    assert verdict(novel(), snapshot | {"takenAt": "2025-01-01T00:00:00Z"}) == (0, None)


def test_the_text_and_the_page_name_each_kind(tmp_path):
    result = run([node("n"), novel(), SERIES], f"--report={tmp_path}/page.html")
    assert result.exit_code == 0
    for shown in (result.stdout, (tmp_path / "page.html").read_text()):
        assert "Not simulated: the pods of Novel (example.com/v1) default/x." in shown
        assert "Series (example.com/v1) default/x" in shown


@pytest.mark.parametrize("flag", ["--add", "--how-many"])
def test_the_files_of_questions_are_checked_too(flag, tmp_path):
    mixed = written(tmp_path / "mixed.json", novel(), pod("p", cpu="1"))
    status, [named] = verdict(options=[flag, mixed])
    assert (status, named["kind"]) == (3, "Novel")
    error = run([node("n")], flag, written(tmp_path / "alone.json", novel())).exception
    assert isinstance(error, UserError)
    assert "Novel is not simulated" in str(error)
