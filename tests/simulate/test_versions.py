import json

import pytest

from moorage.errors import UserError
from tests.simulate.command import outcome, run
from tests.support import storage
from tests.support.builders import container, node, pod, taint
from tests.support.resizes import RESIZE_GATE, growing

# From 1.36 the pod goes where it evens out the load.
UNEVEN = [
    node("even", "10", "10Gi"),
    node("skewed", "10", "10Gi"),
    pod("e", "2", "2Gi", nodeName="even"),
    pod("s", "100m", "4Gi", nodeName="skewed"),
    pod("p", "1", "100Mi"),
]


def snapshot(**fields):
    head = {"apiVersion": "moorage/v1", "kind": "Snapshot", "version": 1}
    return head | {"takenAt": "2026-01-01T00:00:00Z", "lists": [], **fields}


def config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps({"apiVersion": "moorage/v1", "kind": "Configuration", **fields}))
    return f"--config={path}"


@pytest.mark.parametrize(
    ("saved", "configured", "flag", "chosen"),
    [
        (None, "", "", "skewed"),
        (None, "", "1.35", "even"),
        (None, "1.35", "", "even"),
        (None, "1.35", "v1.36.2", "skewed"),
        ({}, "", "", "skewed"),
        ({"kubernetes": "v1.31.2-eks-1"}, "", "", "even"),
        ({"kubernetes": "v1.34.3"}, "1.36", "", "skewed"),
        ({"kubernetes": "v1.34.3"}, "", "1.37", "skewed"),
        ({"kubernetes": "v1.37.0", "emulatedVersion": "1.35"}, "", "", "even"),
    ],
)
def test_whose_rules_apply(tmp_path, saved, configured, flag, chosen):
    objects = UNEVEN if saved is None else [snapshot(**saved), *UNEVEN]
    options = [config(tmp_path, emulatedVersion=configured)]
    options += [f"--kubernetes-version={flag}"] if flag else []
    assert outcome(objects, *options)["placements"] == {"default/p": chosen}


def test_a_snapshot_of_a_newer_cluster_gets_a_note():
    result = run([snapshot(kubernetes="v1.39.0"), *UNEVEN])
    assert "the rules of 1.37 are used for a newer Kubernetes: 1.39" in result.stderr


def refusal(objects, *options):
    error = run(objects, *options).exception
    assert isinstance(error, UserError)
    return str(error)


@pytest.mark.parametrize("text", ["1.33", "1.38", "latest", ""])
def test_an_unsupported_version_is_refused(text):
    message = refusal(UNEVEN, f"--kubernetes-version={text}")
    assert (
        message
        == f"--kubernetes-version: '{text}' is not supported; give a version from 1.34 to 1.37"
    )


def with_status(manifest, **status):
    return manifest | {"status": manifest.get("status", {}) | status}


def test_the_new_fields_are_known():
    policy = {"disableResizePreemption": ["me"]}
    one = node("a", taints=[taint("sla", value="950")], podPreemptionPolicy=policy)
    features = ["RestartAllContainersOnContainerExits", "VolumeBindMountOptions"]
    main = container(
        restartPolicyRules=[{"action": "RestartAllContainers", "exitCodes": {}}],
        volumeMounts=[{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}],
    )
    waiting = pod(
        "p",
        containers=[main],
        hostUsers=False,
        tolerations=[{"key": "sla", "operator": "Gt", "value": "900"}],
        volumes=[{"name": "v", "image": {"reference": "model", "pullPolicy": "Always"}}],
    )
    driver = storage.csi_driver() | {"spec": {"preventPodSchedulingIfMissing": True}}
    objects = [with_status(one, declaredFeatures=features), node("b", "64"), driver, waiting]
    result = run(objects, "-o", "json")
    assert (json.loads(result.stdout)["placements"], result.stderr) == ({"default/p": "a"}, "")


@pytest.mark.parametrize(
    ("manifest", "fault"),
    [
        (
            pod("p", tolerations=[{"key": "k", "operator": "Lt", "value": "1.5"}]),
            "tolerations[0].value: must be a whole",
        ),
        (
            pod("p", tolerations=[{"key": "k", "operator": "Gt"}]),
            "tolerations[0].value: must be a whole",
        ),
        (
            pod("p", containers=[container(restartPolicyRules=[{"action": "RestartAll"}])]),
            "restartPolicyRules[0].action",
        ),
        (
            pod("p", containers=[container(volumeMounts=[{"bindMountOptions": "ro"}])]),
            "bindMountOptions",
        ),
        (pod("p", hostUsers="no"), "spec.hostUsers"),
        (pod("p", volumes=[{"name": "v", "image": "model"}]), "volumes[0].image"),
        (
            with_status(pod("p"), allocatedResources={"cpu": "lots"}),
            "status.allocatedResources.cpu",
        ),
        (
            with_status(pod("p"), resources={"requests": {"cpu": "lots"}}),
            "status.resources.requests.cpu",
        ),
        (with_status(node("b"), declaredFeatures="All"), "status.declaredFeatures"),
        (with_status(node("b"), declaredFeature=[]), 'did you mean "declaredFeatures"'),
        (
            node("b", podPreemptionPolicy={"disableResizePreemption": True}),
            "disableResizePreemption",
        ),
        (storage.csi_driver() | {"spec": {"preventPodSchedulingIfMissing": "yes"}}, "IfMissing"),
        (
            snapshot(
                lists=[
                    {
                        "apiVersion": "v1",
                        "kind": "Pod",
                        "items": [with_status(pod("p"), resources={"requests": {"cpu": "lots"}})],
                    }
                ]
            ),
            "Pod default/p: resources",
        ),
    ],
)
def test_a_bad_new_field_is_named(manifest, fault):
    assert fault in refusal([node("a"), manifest])


def test_a_resize_that_preempts_is_reported(tmp_path):
    objects = [node("a"), pod("low", "3", nodeName="a"), growing("p", "1", "2")]
    assert outcome(objects)["evictions"] == []
    found = outcome(objects, config(tmp_path, featureGates=RESIZE_GATE))
    assert found["evictions"] == [{"pod": "default/low", "node": "a", "preemptor": "default/p"}]
