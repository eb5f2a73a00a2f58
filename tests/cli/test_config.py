import json

import pytest
from typer.testing import CliRunner

from moorage.cli.config import config
from moorage.compat.any_config import load_any_config
from moorage.errors import UserError
from tests.compat.kube_scheduler.inputs import custom, plugin_set, policy, saved, with_profile

NATIVE = {
    "apiVersion": "moorage/v1",
    "kind": "Configuration",
    "dryRun": False,
    "scheduler": {"nodeSelector": "pool=y", "profiles": [{"schedulerName": "1e3"}]},
}
FILES = [
    (NATIVE, "Configuration, for the pods of 1e3"),
    (
        with_profile("v1beta1", score=plugin_set("NodeResourcesMostAllocated")),
        "KubeSchedulerConfiguration, for the pods of default-scheduler",
    ),
    (
        {"predicates": [custom("labelsPresence", labels=["on"])]},
        "Policy, for the pods of default-scheduler",
    ),
]


def run(*arguments):
    return CliRunner().invoke(config, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("document", "description"), FILES)
def test_check_and_convert(tmp_path, document, description):
    path, converted = saved(document, tmp_path), tmp_path / "native.yaml"
    assert run("check", path).stdout == f"{path}: a valid {description}\n"
    converted.write_text(run("convert", path).stdout)
    assert load_any_config(converted) == load_any_config(path)
    assert run("convert", converted).stdout == converted.read_text()
    assert "dryRun" not in converted.read_text()


def test_warnings_stay_out_of_the_converted_file(tmp_path):
    result = run("convert", saved(policy(alwaysCheckAllPredicates=True), tmp_path))
    assert "alwaysCheckAllPredicates is ignored" in result.stderr
    assert result.stdout.startswith("apiVersion: moorage/v1\n")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "not a configuration; it needs a kind"),
        ({"kind": ["Policy"]}, "not a configuration; it needs a kind"),
        ({"kind": "KubeSchedulerConfig"}, 'did you mean "KubeSchedulerConfiguration"'),
        ({"kind": "ConfigMap"}, "extract the file that it holds"),
        ({"kind": "KubeSchedulerConfiguration"}, "apiVersion: is required"),
    ],
)
def test_other_files_are_refused(tmp_path, document, message):
    with pytest.raises(UserError, match=message):
        run("check", saved(document, tmp_path))


def test_schema_prints_json():
    assert "Configuration" in json.loads(run("schema").stdout)["$defs"]
