import json

import pytest

from moorage.files.documents import read_document
from tests.controllers.shoot.objects import conditions, profile, region_config, seed, shoot
from tests.simulate.command import outcome, run
from tests.simulate.inputs import node, pod

SHOOTS = [shoot("one", seedName="a"), shoot("two", seedName="b"), shoot("new"), shoot("newer")]


def test_waiting_shoots_are_placed_beside_pods():
    objects = [
        node("n"),
        pod("p"),
        profile(),
        seed("a", capacity=1),
        seed("b", capacity=2),
        *SHOOTS,
    ]
    result = outcome(objects)
    assert result["placements"] == {"default/p": "n"}
    assert result["shoots"] == {
        "placements": {"garden-dev/new": "b"},
        "unschedulable": {
            "garden-dev/newer": "0/2 seeds can take it: "
            "{a => it is at its capacity of 1, b => it is at its capacity of 2}"
        },
        "displaced": {},
        "loads": {"a": 1, "b": 2},
    }
    shown = run(objects, "--fail-on-unschedulable")
    assert shown.exit_code == 3
    for words in ("Placed 1 of 1 pod", "b aws/eu-west-1 2/2 1 yes", "Shoots placed: 1 of 2."):
        assert words in " ".join(shown.stdout.split())


def test_the_shoots_of_a_seed_that_is_left_out_are_placed_again():
    result = outcome([profile(), seed("b"), *SHOOTS[:2]])["shoots"]
    assert result["displaced"] == {"garden-dev/one": "a"}
    assert (result["placements"], result["loads"]) == ({"garden-dev/one": "b"}, {"b": 2})


def test_a_new_seed_is_ready_unless_it_says_otherwise():
    stored = {"uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
    seeds = [
        seed("a", status=conditions(GardenletReady="False")),
        seed("b", meta=stored) | {"status": {}},
        seed("c", backup={}) | {"status": {"capacity": {"shoots": 1}}},
        seed("d") | {"status": None},
    ]
    loads = outcome([profile(), *seeds, *SHOOTS[2:]])["shoots"]["loads"]
    assert loads == {"a": 0, "b": 0, "c": 1, "d": 1}


def test_a_scheduler_configuration_gives_the_strategy(tmp_path):
    config = tmp_path / "config.json"
    document = {
        "apiVersion": "scheduler.config.gardener.cloud/v1alpha1",
        "kind": "SchedulerConfiguration",
        "schedulers": {"shoot": {"candidateDeterminationStrategy": "MinimalDistance"}},
    }
    config.write_text(json.dumps(document))
    objects = [profile(), seed("a", "eu-west-2"), seed("b", "asia"), shoot()]
    objects.append(region_config({"eu-west-1": "eu-west-2: 1"}, "a", namespace="elsewhere"))
    objects.append(region_config({"eu-west-1": "asia: 1"}))
    assert outcome(objects)["shoots"]["placements"] == {}
    assert outcome(objects, "--config", str(config))["shoots"]["loads"] == {"a": 0, "b": 1}


def test_shoots_outside_the_label_selector_are_counted_but_not_placed(tmp_path):
    config = tmp_path / "config.json"
    document = {"apiVersion": "moorage/v1", "kind": "Configuration"}
    config.write_text(json.dumps(document | {"controllers": {"labelSelector": "!skip"}}))
    skip = {"labels": {"skip": "yes"}}
    shoots = [shoot(), shoot("skipped", skip), shoot("there", skip, seedName="a")]
    result = outcome([profile(), seed("a"), *shoots], "--config", str(config))["shoots"]
    assert (result["placements"], result["loads"]) == ({"garden-dev/s": "a"}, {"a": 2})


def test_bad_objects_get_notes_and_stop_no_other():
    shoots = [shoot(), shoot("bad", seedName=5), shoot("slip", seedselector={})]
    shoots.append(shoot("theirs", schedulerName="other"))
    result = run([profile(), seed("a", taints="k"), seed("b"), *shoots], "-o", "json")
    found = json.loads(result.stdout)["shoots"]
    assert found["placements"] == {"garden-dev/s": "b", "garden-dev/slip": "b"}
    assert "spec.seedName: expected text" in found["unschedulable"]["garden-dev/bad"]
    assert "Seed a: is malformed: spec.taints: expected a list" in result.stderr
    assert 'spec.seedselector: is not read; did you mean "seedSelector"?' in result.stderr


@pytest.mark.parametrize(("era", "waiting"), [("v1.24.0", 1), ("head", 3)])
def test_upstreams_examples_load_and_once_filled_in_are_placed(upstream, era, waiting):
    folder = upstream / "gardener" / "examples"
    config = folder / f"{era}-scheduler-config.yaml"
    objects = [read_document(path) for path in sorted(folder.glob(f"{era}-*")) if path != config]
    result = run(objects, "-o", "json", "--config", str(config))
    assert len(json.loads(result.stdout)["shoots"]["unschedulable"]) == waiting
    assert "malformed" not in result.output
    assert "did you mean" not in result.stderr
    [host] = [each for each in objects if each["kind"] == "Seed"]
    host["spec"]["provider"] |= {"type": "<some-provider-name>", "region": "europe-central-1"}
    placements = outcome(objects, "--config", str(config))["shoots"]["placements"]
    assert placements == {"garden-dev/crazy-botany": "my-seed"}
