"""What `--write-config-to` and `config convert` write must mean what was read."""

import pytest

from moorage.compat.kube_scheduler.command import configure
from moorage.compat.kube_scheduler.export import write_config
from moorage.compat.kube_scheduler.flags import FLAGS
from moorage.compat.minimal import without_defaults
from moorage.config.load import parse_configuration
from tests.compat.kube_scheduler.inputs import file_flag, plugin_set, translated, with_profile


def exported(document, folder):
    configuration, file = configure(FLAGS.parse([file_flag(document, folder)]), pytest.fail)
    path = folder / "written.yaml"
    write_config(path, configuration, file, from_policy=False)
    assert path.stat().st_mode & 0o077 == 0
    return configuration, path


@pytest.mark.parametrize("version", ["v1", "v1beta3", "v1beta2"])
@pytest.mark.parametrize("preempts", [True, False])
@pytest.mark.parametrize(
    "added",
    [(), ("Coscheduling",), ("CapacityScheduling",), ("Coscheduling", "CapacityScheduling")],
)
def test_gangs_and_quotas_stay_on_or_off(tmp_path, version, preempts, added):
    post_filter = plugin_set(off=[] if preempts else ["DefaultPreemption"])
    document = with_profile(version, reserve=plugin_set(*added), postFilter=post_filter)
    configuration, path = exported(document, tmp_path)
    again = translated(f"--config={path}")
    assert {"Coscheduling", "CapacityScheduling"} & again.profile.plugins.keys() == set(added)
    assert ("DefaultPreemption" in again.profile.stages["postFilter"]) == preempts
    assert again.configuration.controllers == configuration.controllers
    converted = parse_configuration(without_defaults(configuration), "converted")
    assert converted == configuration
    assert converted.scheduler.evict_foreign_pods


def test_arguments_that_upstream_lacks_are_written_only_if_changed(tmp_path):
    args = {"Coscheduling": {"starvationSeconds": 7}}
    document = with_profile(reserve=plugin_set("Coscheduling"), args=args)
    configuration, path = exported(document, tmp_path)
    assert "permitWaitingTimeSeconds: 60" in path.read_text()
    assert "maxHoldSeconds" not in path.read_text()
    assert "bindingTimeout" not in path.read_text()
    [again], [first] = (
        each.scheduler.profiles
        for each in (translated(f"--config={path}").configuration, configuration)
    )
    assert again.plugins["Coscheduling"] == first.plugins["Coscheduling"]
