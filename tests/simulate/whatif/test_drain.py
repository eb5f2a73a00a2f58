"""Drained nodes take no pod back, and disruption budgets can block a drain."""

from pathlib import Path

import pytest

from moorage.errors import UserError
from tests.simulate.command import run
from tests.simulate.inputs import STORED, manifest, node, owned_by, pod, workload
from tests.simulate.whatif.support import (
    budget,
    checked,
    configuration,
    gang,
    last_resort,
    shown,
    timed,
    written,
)
from tests.support import volcano

OWNED = owned_by("ReplicaSet", "r")
WEB = {"labels": {"app": "web"}}
ANY_TAINT = {"tolerations": [{"operator": "Exists"}]}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(**scheduler):
    return f"--config={written(Path('config.json'), configuration(**scheduler))}"


@pytest.mark.parametrize(
    "scheduler", [{}, {"volcano": {"conf": volcano.conf("gang")}}], ids=["queue", "cycles"]
)
def test_pods_that_tolerate_everything_leave_or_find_no_room(scheduler):
    spec = {"cpu": "1", "nodeName": "a", "schedulerName": "volcano", **ANY_TAINT}
    objects = [node("a"), node("b"), node("c", "1"), *(pod(p, OWNED, **spec) for p in "pq")]
    status, result = checked(objects, "--drain=a,b", config(**scheduler))
    assert [move["to"] for move in result["drain"]["moved"].values()] == ["c"]
    assert (status, len(result["drain"]["noLongerFit"])) == (3, 1)


def test_a_gang_that_tolerates_everything_does_not_count_on_drained_nodes():
    group, *members = gang(3)
    for member in members:
        member["metadata"] |= OWNED
        member["spec"] |= {"nodeName": "a", **ANY_TAINT}
    _, result = checked([node("a"), node("b", "2"), group, *members], "--drain=a")
    assert (result["placements"], len(result["drain"]["noLongerFit"])) == ({}, 3)


def test_later_pods_neither_land_nor_preempt_on_a_drained_node_but_daemons_come():
    later = [
        pod("urgent", cpu="4", priority=9, **ANY_TAINT),
        pod("named", nodeName="a"),
        workload("DaemonSet", "agent"),
    ]
    objects = [node("a"), pod("daemon", owned_by("DaemonSet", "d"), cpu="1", nodeName="a")]
    probe = written(Path("probe.json"), pod("p", **ANY_TAINT))
    added = written(Path("later.json"), *later)
    _, result = checked(objects, "--drain=a", f"--add={added}", f"--how-many={probe}")
    assert result["added"]["unschedulable"] == ["default/named", "default/urgent"]
    assert (result["evictions"], result["howMany"]["copies"]) == ([], 0)
    assert [(key[:13], on) for key, on in result["placements"].items()] == [("default/agent", "a")]


@pytest.mark.parametrize("flag", ["--drain", "--remove-nodes"])
@pytest.mark.parametrize(
    "dumped", [[], [pod("web-0", owned_by("StatefulSet", "web"), nodeName="a")]]
)
def test_a_template_that_names_the_node_ties_its_pods_to_it(flag, dumped):
    objects = [node("a"), node("b"), workload("StatefulSet", "web", {"nodeName": "a"}), *dumped]
    status, result = checked(objects, flag, "a")
    assert (status, result["placements"]) == (3, {})
    assert result["unschedulable"]["default/web-0"].startswith("its nodeName is a; ")


def web(kind="Deployment", count=3):
    size = "parallelism" if kind == "Job" else "replicas"
    return workload(kind, "web", {"cpu": "1"}, **{size: count})


def fates(objects, *options, room=4):
    status, result = checked(
        [node("a"), last_resort("b", str(room)), *objects], "--drain=a", *options
    )
    drain = result["drain"]
    assert status == (3 if drain["noLongerFit"] or drain["blocked"] else 0)
    return tuple(len(drain[fate]) for fate in ("moved", "noLongerFit", "blocked"))


@pytest.mark.parametrize("options", [[], ["--replay"]], ids=["at once", "replay"])
@pytest.mark.parametrize(
    ("spec", "room", "moved_homeless_blocked"),
    [
        ({"maxUnavailable": 0}, 4, (0, 0, 3)),
        ({"maxUnavailable": "0%"}, 4, (0, 0, 3)),
        ({"minAvailable": 3}, 4, (0, 0, 3)),
        ({"minAvailable": "100%"}, 4, (0, 0, 3)),
        ({"minAvailable": "67%"}, 4, (0, 0, 3)),
        ({}, 4, (0, 0, 3)),
        ({"minAvailable": "66%"}, 4, (3, 0, 0)),
        ({"maxUnavailable": "1%"}, 4, (3, 0, 0)),
        ({"maxUnavailable": 1}, 4, (3, 0, 0)),
        ({"maxUnavailable": 1}, 2, (2, 1, 0)),
        ({"maxUnavailable": 1}, 1, (1, 1, 1)),
        ({"minAvailable": 1}, 0, (0, 2, 1)),
        ({"minAvailable": 0}, 0, (0, 3, 0)),
        ({"maxUnavailable": 0, "selector": {}}, 4, (0, 0, 3)),
        ({"maxUnavailable": 0, "selector": None}, 4, (3, 0, 0)),
        ({"maxUnavailable": 0, "app": "other"}, 4, (3, 0, 0)),
    ],
)
def test_a_budget_lets_pods_go_as_their_replacements_start(
    spec, room, moved_homeless_blocked, options
):
    assert fates([web(), budget(**spec)], *options, room=room) == moved_homeless_blocked


def test_a_budget_covers_only_its_namespace():
    elsewhere = budget(maxUnavailable=0)
    elsewhere["metadata"]["namespace"] = "other"
    assert fates([web(), elsewhere]) == (3, 0, 0)


def test_a_budget_that_selects_nothing_is_noted():
    result = run([node("a"), web(), budget("slip", app="Web"), budget()], "--drain=a")
    assert result.stderr == "moorage: note: PodDisruptionBudgets select no pod: default/slip\n"


def test_a_replica_that_already_waits_uses_up_the_budget():
    assert fates([web(count=5), budget(maxUnavailable=1)], room=0) == (0, 0, 4)


def test_a_status_in_the_file_does_not_outweigh_the_spec():
    stale = budget(maxUnavailable=1) | {"status": {"disruptionsAllowed": 0}}
    assert fates([web(), stale]) == (3, 0, 0)


@pytest.mark.parametrize(
    ("spec", "blocked"), [({"maxUnavailable": 3}, 3), ({"minAvailable": 1}, 0)]
)
def test_a_job_has_no_replicas_for_a_budget_to_count_from(spec, blocked):
    assert fates([web("Job"), budget(**spec)])[2] == blocked


def test_a_pod_under_two_budgets_cannot_be_evicted():
    objects = [node("a"), web(count=1), budget("x", minAvailable=0), budget("y", minAvailable=0)]
    [blocked] = checked(objects, "--drain=a")[1]["drain"]["blocked"].values()
    assert (blocked["node"], blocked["budgets"]) == ("a", ["default/x", "default/y"])


UNREADY = {"conditions": [{"type": "Ready", "status": "False"}]}


@pytest.mark.parametrize("options", [[], ["--replay"]], ids=["at once", "replay"])
@pytest.mark.parametrize(
    ("status", "spec", "blocked"),
    [
        ({}, {"minAvailable": 2}, 1),
        (UNREADY, {"minAvailable": 1}, 0),
        (UNREADY, {"minAvailable": 2}, 1),
        (UNREADY, {"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, 0),
        ({"phase": "Pending"}, {"minAvailable": 2}, 0),
    ],
)
def test_a_pod_that_is_not_ready_costs_a_healthy_budget_nothing(status, spec, blocked, options):
    pods = [pod("p", OWNED | WEB, nodeName="a") | {"status": status}]
    pods.append(pod("q", OWNED | WEB, nodeName="b"))
    assert fates([*pods, budget(**spec)], *options)[2] == blocked


def test_an_unready_pod_elsewhere_blocks_the_healthy():
    sick = pod("q", OWNED | WEB, nodeName="b") | {"status": UNREADY}
    assert fates([pod("p", OWNED | WEB, nodeName="a"), sick, budget(maxUnavailable=1)]) == (0, 0, 1)


@pytest.mark.parametrize(("allowed", "fate"), [(0, (0, 0, 3)), (1, (1, 1, 1))])
def test_a_snapshot_that_has_only_a_budgets_status_is_judged_by_that(allowed, fate):
    def listed(*objects):
        for each in objects:
            each["metadata"] |= {"namespace": "default", "uid": each["metadata"]["name"]}
        return {key: objects[0][key] for key in ("apiVersion", "kind")} | {"items": objects}

    pods = listed(*(pod(name, OWNED | WEB, cpu="1", nodeName="a") for name in "pqr"))
    budgets = listed(budget() | {"status": {"disruptionsAllowed": allowed}})
    snapshot = {"apiVersion": "moorage/v1", "kind": "Snapshot", "version": 1}
    snapshot |= {"takenAt": STORED["creationTimestamp"], "lists": [pods, budgets]}
    assert fates([snapshot], room=1) == fate


def test_the_text_and_the_page_say_that_it_would_block(tmp_path):
    for text in shown([node("a"), web(), budget(maxUnavailable=0)], tmp_path, "--drain=a"):
        assert "The drain of 1 node would block: 0 pods moved, 0 found no room, 3 cannot" in text
        assert "PodDisruptionBudget default/b needs 3 healthy pods and has 3" in text


@pytest.mark.parametrize(("most", "evictions"), [(0, 0), (1, 2)])
def test_preemption_sees_the_status_that_a_budget_would_have(most, evictions):
    """With room for one disruption, it has room again once the first victim is back."""
    conf = volcano.conf("priority pdb", "predicates", actions=volcano.EVICTING)
    low = workload("Deployment", "web", {"cpu": "2", "schedulerName": "volcano"}, replicas=2)
    objects = [
        node("a"),
        low,
        budget(maxUnavailable=most),
        manifest("PriorityClass", "hi", value=9),
    ]
    for name, after in (("x", "1m"), ("y", "1h")):
        objects.append(volcano.group(name, priorityClassName="hi"))
        objects.append(timed(volcano.task(name, name, "2", priority=9), after, "1m"))
    _, result = checked(objects, "--replay", config(volcano={"conf": conf}))
    assert len(result["evictions"]) == evictions


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"maxUnavailable": "1"}, "spec.maxUnavailable: expected a whole number without quotes"),
        ({"minAvailable": "150%"}, "spec.minAvailable: expected"),
        ({"minAvailable": -1}, "spec.minAvailable: -1 is out of range"),
        ({"minAvailable": 1, "maxUnavailable": 1}, "cannot be set with minAvailable"),
        ({"maxUnavaliable": 1}, 'did you mean "maxUnavailable"?'),
        ({"selector": {"app": "web"}}, "put labels under matchLabels"),
    ],
)
def test_a_bad_budget_is_named(spec, complaint):
    error = run([node("a"), budget(**spec)]).exception
    assert isinstance(error, UserError)
    assert complaint in str(error)
