"""The real kube-scheduler as the judge. `--write-config-to` makes it check everything and exit."""

import re

import pytest

from moorage.api.versions import V1_34, Features
from moorage.compat.kube_scheduler.flags import FLAGS
from moorage.compat.kube_scheduler.versions import POINTS, v1_of
from moorage.errors import UserError
from moorage.files.documents import read_document
from tests.compat.kube_scheduler.inputs import (
    file_flag,
    plugin_set,
    policy,
    run_real,
    scheduler_file,
    sorted_configs,
    translated,
    with_profile,
    write_ours,
)
from tests.compat.kube_scheduler.mistakes import MISTAKES

OFFLINE = ("--master=https://127.0.0.1:1", "--secure-port=0")
RATIO = {
    "type": "RequestedToCapacityRatio",
    "resources": [{"name": "example.com/x", "weight": 3}],
    "requestedToCapacityRatio": {"shape": [{"utilization": 0, "score": 0}]},
}
ELABORATE = with_profile(
    multiPoint=plugin_set("NodeName", off=["NodeName", "VolumeZone"], NodeAffinity=9),
    score=plugin_set(off=["ImageLocality"], NodeResourcesFit=4),
    args={"NodeResourcesFit": {"scoringStrategy": RATIO}, "DefaultPreemption": {}},
) | {
    "delayCacheUntilActive": True,
    "clientConnection": {"qps": 2.5},
    "extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "f", "httpTimeout": "3s"}],
}


@pytest.fixture
def real(binaries, tmp_path):
    """Gives the configuration that it writes, or None if it refuses."""

    def run(*arguments):
        output = tmp_path / "theirs.yaml"
        done = run_real(
            binaries.kube_scheduler, *OFFLINE, f"--write-config-to={output}", *arguments
        )
        return None if done.returncode else sorted_configs(read_document(output))

    return run


def test_every_flag_and_gate_of_its_help_is_known(binaries):
    text = run_real(binaries.kube_scheduler, "--help").stdout
    flags = re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)( \S)?", text, re.MULTILINE)
    assert len(flags) > 50
    takes_value = {flag.name: flag.value.bare is None for flag in FLAGS} | {"version": True}
    assert {name: takes_value.get(name) for name, _ in flags} == {n: bool(v) for n, v in flags}
    gates = re.findall(r"(\w+)=true\|false \(\w+ - default=(\w+)\)", text)
    defaults = [f"{name}={default}" for name, default in gates if name != "AllBeta"]
    assert len(defaults) > 100
    result = translated(f"--feature-gates={','.join(defaults)}")
    assert result.configuration.features(V1_34) == Features.of(V1_34)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--kube-api-qps=9", "--profiling=false", "--leader-elect-resource-name=other"],
        [ELABORATE, "--leader-elect=false"],
    ],
    ids=["defaults", "flags", "file"],
)
def test_both_write_the_same_configuration(real, tmp_path, arguments):
    arguments = [file_flag(a, tmp_path) if isinstance(a, dict) else a for a in arguments]
    theirs = real(*arguments)
    assert write_ours(tmp_path / "ours.yaml", *arguments) == theirs
    assert real(f"--config={tmp_path / 'ours.yaml'}") is not None


@pytest.mark.parametrize(
    "document",
    [scheduler_file("v1beta2"), policy(["GeneralPredicates"], {"MostRequestedPriority": 2})],
    ids=["v1beta2", "Policy"],
)
def test_it_reads_an_old_file_that_we_rewrote(real, tmp_path, document):
    flag, path = file_flag(document, tmp_path), tmp_path / "ours.yaml"
    write_ours(path, flag)
    assert real(f"--config={path}") is not None
    old, new = translated(flag), translated(f"--config={path}")
    assert new.weights == old.weights
    assert set(new.profile.stages["filter"]) == set(old.profile.stages["filter"])


def test_what_v1_cannot_say_is_not_written(tmp_path):
    with pytest.raises(UserError, match="no way to ask for NodePreferAvoidPods"):
        write_ours(tmp_path / "ours.yaml", file_flag(policy(), tmp_path))
    assert not (tmp_path / "ours.yaml").exists()


def test_it_takes_each_plugin_at_each_point_that_we_do(real, tmp_path):
    ours = v1_of(Features.of(V1_34)).built_in
    points = {p: plugin_set(*(n for n in ours if p in ours[n][0].split())) for p in POINTS}
    assert real(file_flag(with_profile(**points), tmp_path)) is not None


def test_it_refuses_what_we_refuse(real, tmp_path):
    assert real(file_flag(scheduler_file(), tmp_path)) is not None
    assert [message for file, message in MISTAKES if real(file_flag(file, tmp_path))] == []
