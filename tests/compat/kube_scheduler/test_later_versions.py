"""Files of kube-scheduler 1.35 to 1.37."""

import pytest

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
        {"multiPoint": plugin_set("GangScheduling")},
        {"permit": plugin_set("GangScheduling")},
        {"multiPoint": plugin_set("TopologyPlacementGenerator", PodGroupPodsCount=1)},
        {"placementScore": plugin_set(NodeResourcesFit=1)},
        {"podGroupPostFilter": plugin_set("DefaultPreemption")},
    ],
)
def test_what_serves_native_groups_only_warns(load, points):
    result = load(with_profile(**points))
    assert result.configuration == load(with_profile()).configuration
    assert result.warnings
    assert all("native PodGroups are not scheduled" in each for each in result.warnings)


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
