"""Files of kube-scheduler 1.35 to 1.37."""

import pytest

from moorage.api.versions import V1_35, V1_36, V1_37
from moorage.config.engine import build_engine
from moorage.errors import UserError
from tests.compat.kube_scheduler.inputs import (
    file_flag,
    plugin_set,
    policy,
    scheduler_file,
    with_profile,
    write_ours,
)

NEW_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")


def multi_point(document):
    entries = document["profiles"][0]["plugins"]["multiPoint"]["enabled"]
    return {entry["name"]: entry["weight"] for entry in entries}


@pytest.mark.parametrize(
    ("version", "weight", "declared"),
    [("", 0, False), ("1.34", 0, False), ("1.35", 2, False), ("1.36", 2, True), ("1.37", 2, True)],
)
def test_the_written_defaults_are_the_emulated_versions(tmp_path, version, weight, declared):
    flags = [f"--emulated-version={version}"] if version else []
    plugins = multi_point(write_ours(tmp_path / "ours.yaml", *flags))
    assert (plugins["DynamicResources"], "NodeDeclaredFeatures" in plugins) == (weight, declared)
    assert "DeferredPodScheduling" not in plugins


def test_a_fully_defaulted_file_means_the_defaults(load, tmp_path):
    gate = "--feature-gates=InPlacePodVerticalScalingSchedulerPreemption=true"
    document = write_ours(tmp_path / "ours.yaml", "--emulated-version=1.37", gate)
    assert "DeferredPodScheduling" in multi_point(document)
    [profile] = document["profiles"]
    profile["plugins"] |= {point: {} for point in NEW_POINTS}
    args = {entry["name"]: entry["args"] for entry in profile["pluginConfig"]}
    args["DynamicResources"]["bindingTimeout"] = "10m0s"
    args["VolumeBinding"]["shape"] = [
        {"utilization": 0, "score": 10},
        {"utilization": 100, "score": 0},
    ]
    result, usual = load(document), load().profile
    assert not result.warnings
    assert result.profile.stages == usual.stages
    assert {n: p.weight for n, p in result.profile.plugins.items()} == {
        n: p.weight for n, p in usual.plugins.items()
    }


def test_new_plugins_can_be_weighed_and_turned_off(load):
    off = plugin_set(off=["NodeDeclaredFeatures", "DeferredPodScheduling"])
    result = load(with_profile(multiPoint=off, score=plugin_set(DynamicResources=7)))
    assert not result.warnings
    assert result.profile.plugins["DynamicResources"].weight == 7
    assert not {"NodeDeclaredFeatures", "DeferredPodScheduling"} & result.profile.plugins.keys()


@pytest.mark.parametrize(
    "points",
    [
        {"multiPoint": plugin_set("TopologyPlacementGenerator", PodGroupPodsCount=1)},
        {"placementScore": plugin_set(NodeResourcesFit=1)},
    ],
)
def test_what_serves_the_topology_of_groups_only_warns(load, points):
    result = load(with_profile(**points))
    assert result.configuration == load(with_profile()).configuration
    assert result.warnings
    assert all("with a topology constraint wait" in each for each in result.warnings)


@pytest.mark.parametrize(
    "points",
    [
        {"multiPoint": plugin_set("GangScheduling")},
        {"preEnqueue": plugin_set("GangScheduling"), "permit": plugin_set("GangScheduling")},
        {"podGroupPostFilter": plugin_set("DefaultPreemption", off=["*"])},
    ],
)
def test_what_serves_groups_may_be_spelled_out(load, points):
    result = load(with_profile(**points))
    assert (result.configuration, result.warnings) == (load(with_profile()).configuration, [])


def test_preemption_cannot_be_turned_off_for_groups_alone(load):
    with pytest.raises(UserError, match=r"podGroupPostFilter.disabled: groups and lone pods share"):
        load(with_profile(podGroupPostFilter=plugin_set(off=["DefaultPreemption"])))


EVERY_GATE = (
    "GangScheduling WorkloadAwarePreemption DRAWorkloadResourceClaims PodGroupPreemptionPolicy"
)


@pytest.mark.parametrize(
    ("gates", "off", "version", "watched"),
    [
        ("", [], V1_37, []),
        ("GangScheduling", [], V1_36, []),
        ("GenericWorkload", [], V1_37, ["v1beta1"]),
        (f"GenericWorkload {EVERY_GATE}", [], V1_36, ["v1alpha2"]),
        ("GenericWorkload GangScheduling", [], V1_35, ["v1alpha1"]),
        ("GenericWorkload", ["GangScheduling"], V1_37, []),
    ],
)
def test_groups_are_watched_only_behind_their_gate(load, gates, off, version, watched):
    flags = [f"--feature-gates={name}=true" for name in gates.split()]
    result = load(with_profile(multiPoint=plugin_set(off=off)), *flags)
    features = result.configuration.features(version)
    kinds = build_engine(result.configuration.scheduler, clock=float, features=features).kinds
    assert [k.api_version.split("/")[1] for k in kinds if k.group == "scheduling.k8s.io"] == watched
    assert not result.warnings


def test_the_gates_of_nested_gangs_and_topology_are_known(load):
    gates = "--feature-gates=CompositePodGroup=true,TopologyAwareWorkloadScheduling=true"
    assert not load(with_profile(), gates).warnings


@pytest.mark.parametrize("is_on", [True, False])
def test_the_written_file_has_gang_scheduling_only_behind_its_gate(tmp_path, is_on):
    flags = "--emulated-version=1.37", f"--feature-gates=GenericWorkload={str(is_on).lower()}"
    document = write_ours(tmp_path / "ours.yaml", *flags)
    assert ("GangScheduling" in multi_point(document)) == is_on
    assert "GangSchedulingArgs" not in str(document)


@pytest.mark.parametrize(
    "document",
    [scheduler_file("v1beta2"), policy(["GeneralPredicates"], {"MostRequestedPriority": 2})],
)
def test_an_old_file_has_the_new_rules_and_keeps_the_filter_when_rewritten(
    load, tmp_path, document
):
    old = load(document).profile
    assert "DynamicResources" in old.stages["score"]
    write_ours(tmp_path / "ours.yaml", file_flag(document, tmp_path))
    for profile in (old, load(f"--config={tmp_path / 'ours.yaml'}").profile):
        assert "NodeDeclaredFeatures" in profile.stages["filter"]
        assert "DeferredPodScheduling" in profile.plugins
