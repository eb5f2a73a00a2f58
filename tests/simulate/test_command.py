import json
from collections import Counter

import pytest

from moorage.files.writer import dump_yaml
from tests.simulate.command import outcome, run
from tests.simulate.inputs import manifest, node, pod, workload
from tests.simulate.samples import REQUIRED


def test_json_holds_what_the_simulation_decided():
    objects = [
        node("n"),
        pod("bound", cpu="2", nodeName="n"),
        pod("done", cpu="4", nodeName="n") | {"status": {"phase": "Succeeded"}},
        pod("early", cpu="2"),
        pod("urgent", cpu="2", priorityClassName="high", schedulerName="anything"),
        pod("gated", schedulingGates=[{"name": "wait"}]),
        manifest("PriorityClass", "high", value=5, preemptionPolicy="Never"),
    ]
    result = outcome(objects)
    unschedulable = result.pop("unschedulable")
    assert result == {"placements": {"default/urgent": "n"}, "evictions": []}
    assert unschedulable.keys() == {"default/early", "default/gated"}
    assert unschedulable["default/early"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert unschedulable["default/gated"] == "waiting for scheduling gates: [wait]"


def test_a_preemptor_takes_the_room_of_its_victims():
    running = [pod(name, cpu="2", nodeName="n", priority=rank) for rank, name in enumerate("ab")]
    objects = [node("n"), *running, pod("urgent", cpu="2", priority=9)]
    assert outcome(objects) == {
        "placements": {"default/urgent": "n"},
        "unschedulable": {},
        "evictions": [{"pod": "default/a", "node": "n", "preemptor": "default/urgent"}],
    }
    shown = " ".join(run(objects).stdout.split())
    assert "n 2/110 4/4 (100%)" in shown
    assert "EVICTED NODE FOR default/a n default/urgent" in shown


def test_a_pod_is_retried_once_the_pod_that_it_needs_is_placed():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    follower = pod("follower", affinity={"podAffinity": {REQUIRED: [term]}})
    result = outcome([node("a"), node("b"), follower, pod("leader", {"labels": {"a": "b"}})])
    assert result["placements"]["default/follower"] == result["placements"]["default/leader"]
    assert not result["unschedulable"]


def test_default_spreading_applies_to_a_deployments_pods():
    zone = "topology.kubernetes.io/zone"
    nodes = [node(f"n{number}", labels={zone: "big" if number else "small"}) for number in range(6)]
    placed = outcome([*nodes, workload("Deployment", "web", replicas=24)], "--seed=1")["placements"]
    assert Counter(placed.values())["n0"] > 24 / 6


def test_a_seed_settles_ties():
    objects = [*(node(f"n{number}") for number in range(20)), workload("Job", "j", parallelism=5)]
    assert outcome(objects, "--seed=1") == outcome(objects, "--seed=1")
    assert outcome(objects, "--seed=1") != outcome(objects, "--seed=2")


def test_the_flag_overrides_the_configurations_node_selector(tmp_path):
    config = tmp_path / "config.yaml"
    head = {"apiVersion": "moorage/v1", "kind": "Configuration"}
    config.write_text(dump_yaml(head | {"scheduler": {"nodeSelector": "pool=a"}}))
    objects = [node("a", labels={"pool": "a"}), node("b", labels={"pool": "b"}), pod("p")]
    assert outcome(objects, f"--config={config}")["placements"] == {"default/p": "a"}
    overridden = outcome(objects, f"--config={config}", "--node-selector=pool=b")
    assert overridden["placements"] == {"default/p": "b"}


@pytest.mark.parametrize(
    ("objects", "options", "status"),
    [
        ([pod("p")], [], 0),
        ([pod("p")], ["--fail-on-unschedulable"], 3),
        ([pod("p"), node("n")], ["--fail-on-unschedulable"], 0),
    ],
)
def test_exit_status(objects, options, status):
    assert run(objects, *options).exit_code == status


@pytest.mark.parametrize(
    ("objects", "options", "message"),
    [
        ([], [], "holds no Nodes, Pods or workloads"),
        ([node("n")], ["--node-selector=a b"], '--node-selector: "a b" is not a label selector'),
        ([pod("p", cpu="x")], ["-", "absent.yaml"], "the input has 2 errors"),
    ],
)
def test_bad_input_prints_no_result(objects, options, message):
    result = run(objects, *options)
    assert message in str(result.exception)
    assert not result.stdout


def test_notes_stay_out_of_the_result():
    result = run([node("n"), {"apiVersion": "v1", "kind": "Secret"}], "-o", "json")
    assert result.stderr == "moorage: note: skipped kinds that are not simulated: 1 Secret\n"
    assert json.loads(result.stdout)["placements"] == {}


def test_a_large_result_is_summed_up_unless_asked_otherwise():
    objects = [node(f"n{number}") for number in range(100)]
    objects += [workload("Job", f"j{number}", {"cpu": "1"}, parallelism=9) for number in range(50)]
    lines = run(objects).stdout.splitlines()
    assert len(lines) < 70
    assert lines[1].split()[:3] == ["Job", "default/j45", "0/9"]
    assert lines[31] == "and 20 more; -o wide lists everything"
    assert "all 100 nodes 400/11,000 400/400 (100%)" in " ".join(" ".join(lines).split())
    assert lines[-1] == "Placed 400 of 450 pods on 100 of 100 nodes; 50 unschedulable."
    wide = run(objects, "-o", "wide").stdout
    result = outcome(objects)
    assert all(key in wide for key in result["placements"] | result["unschedulable"])


def test_a_terminal_gets_styles_and_whole_lines(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "10")
    lines = run([node("n"), pod("p")]).stdout.splitlines()
    assert lines[:2] == ["\x1b[1mPOD         NODE\x1b[0m", "default/p   n"]


def test_names_are_shown_as_text():
    gated = pod("q", schedulingGates=[{"name": "\x1b[2J"}])
    shown = run([node("[red]n:smile:"), pod("p"), gated]).stdout
    assert shown.splitlines()[1].split() == ["default/p", "[red]n:smile:"]
    assert "waiting for scheduling gates: [\\x1b[2J]" in shown
