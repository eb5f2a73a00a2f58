import json

import msgspec
import pytest
from typer.testing import CliRunner

from moorage.cli import app
from moorage.explain.model import Explanation
from moorage.explain.text import as_text
from tests.engine.reservations.support import HOUR, WAIT, TimedWorld, at, limit, made, running
from tests.explain.support import fixes, why
from tests.support.builders import gang, node, pod, pod_group, quota
from tests.support.volcano import JobWorld, group, job, queue

GRACE = {"terminationGracePeriodSeconds": 30}


def reserving(*more):
    """`big` is due in an hour and half a minute."""
    world = TimedWorld(node("n"), running("x", "2", "n", **limit(HOUR), **GRACE), *more)
    world.submit(*made(-WAIT, pod("big", "4", **limit(HOUR))))
    return world


def test_a_job_is_shown_its_place_its_reservation_and_its_start():
    found = why(reserving(), "big")
    assert as_text(found).split("\n\n")[1].splitlines() == [
        "Place in line: 1 of 1 job, with a reservation that is due in 1h (2026-01-01T01:00:30Z)",
        "Expected start: in 1h (2026-01-01T01:00:30Z), and likely between 6m3s and 1h from now",
    ]
    printed, due = msgspec.to_builtins(found), {"time": at(3630), "inSeconds": 3630}
    assert printed["line"] == {"place": 1, "jobs": 1, "reservation": due}
    assert printed["start"]["latest"] == printed["holds"][0]["reservedUntil"] == due
    assert not any("activeDeadlineSeconds" in fix for fix in fixes(found))


@pytest.mark.parametrize(
    ("small", "where"),
    [
        (lambda **spec: [pod("small", "1", **spec)], "on n with activeDeadlineSeconds: 3540"),
        (
            lambda **spec: gang("small", 2, "1", **spec),
            "with activeDeadlineSeconds: 3540 in each of its pods",
        ),
    ],
)
@pytest.mark.parametrize("quotas", [[], [quota("default", {"cpu": "4"}, {"cpu": "4"})]])
def test_a_job_that_is_kept_out_is_told_the_limit_that_lets_it_in(small, where, quotas):
    world = reserving(*quotas)
    told = world.submit(*small(**GRACE))
    found = why(world, "small")
    assert ("is reserved for" in found.message) == ("is reserved for" in told.popitem()[1])
    assert (
        fixes(found)[0] == f"fits {where}; the room is reserved for default/big, which is due in 1h"
    )
    assert not any("is free there" in fix for fix in fixes(found))  # `big` would get that
    assert found.line.place == 2
    world.now += 59
    world.submit(*small(activeDeadlineSeconds=int(found.fixes[0].changes[0].value), **GRACE))
    assert why(world, "small").outcome == "bound"


def test_no_limit_is_offered_to_a_pod_that_would_still_lack_room():
    world = reserving()
    world.submit(pod("wide", "3"))
    assert not any("activeDeadlineSeconds" in fix for fix in fixes(why(world, "wide")))


@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        ([pod("g", "1", schedulingGates=[{"name": "wait"}])], "Gated"),
        ([pod_group("g", 2)], "LacksMembers"),
        ([pod("g", "9")], "NeverFits"),
        (
            [
                queue("q", capability={"cpu": "2"}),
                group("g", 2, queue="q", minResources={"cpu": "3"}),
            ],
            "NotAdmitted",
        ),
        (
            [
                queue("q", capability={"cpu": "2"}),
                *job("g", 2, queue="q", minResources={"cpu": "3"}),
            ],
            "NotAdmitted",
        ),
    ],
)
def test_an_unknown_start_has_its_reason(manifests, reason):
    world = JobWorld(node("n"), *manifests)
    world.settle()
    found = why(world, "g")
    assert (found.start.unknown, found.start.expected) == (reason, None)
    assert f"Expected start: unknown, as {found.start.message}" in as_text(found)


def test_a_pod_that_need_not_wait_has_no_start():
    world = TimedWorld(node("n"), pod("p", "1"))
    assert (why(world, "p").line, why(world, "p").start) == (None, None)


def test_a_limit_past_any_date_is_shown():
    world = TimedWorld(node("n"), running("x", "4", "n", **limit(2**63 - 1)))
    world.submit(*made(-WAIT, pod("p", "4")))
    assert why(world, "p").start.latest.time.startswith("2125-")


def test_an_answer_of_a_leader_that_has_no_estimates_still_opens():
    held = {"node": "n", "pod": "a/g-0", "gang": "a/g", "nominated": False, "own": False}
    old = {"kind": "Pod", "name": "a/p", "outcome": "waits", "message": "waits", "holds": [held]}
    assert "n  for a/g-0" in as_text(msgspec.convert(old, Explanation))


def explained(tmp_path, *options):
    pods = [running("x", "4", "n", since=-600, **limit(HOUR), **GRACE), pod("p", "4")]
    lists = [
        {"apiVersion": "v1", "kind": "Node", "items": [node("n")]},
        {"apiVersion": "v1", "kind": "Pod", "items": pods},
    ]
    snapshot = {"apiVersion": "moorage/v1", "kind": "Snapshot", "version": 1, "takenAt": at(0)}
    (file := tmp_path / "snapshot.json").write_text(json.dumps(snapshot | {"lists": lists}))
    arguments = ["explain", "p", str(file), "-o", "json", *options]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def test_a_snapshot_has_limits_and_ages(tmp_path):
    assert explained(tmp_path)["start"]["latest"]["time"] == at(3030)


def test_kube_schedulers_profile_keeps_no_line(tmp_path):
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (config := tmp_path / "config.json").write_text(json.dumps(kind))
    found = explained(tmp_path, "--config", str(config))
    assert (found["line"], found["start"]["unknown"]) == (None, "NoLine")
