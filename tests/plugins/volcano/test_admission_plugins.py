"""sla, resourcequota and overcommit."""

import pytest

from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import ENDS, node, pod
from tests.support.volcano import JobWorld, conf, group, job, plugin, task

START = "2026-01-01T00:00:00Z"
EARLIER = "2025-12-31T23:59:00Z"


def sla(wait=None):
    return plugin("sla", {"sla-waiting-time": wait} if wait else {})


def phases(world, *names):
    world.decisions()
    return [world.job(name).phase for name in names]


@pytest.mark.parametrize(
    ("usual", "marks", "first"),
    [
        (None, {}, "old"),
        ("1h", {}, "old"),
        (None, {"volcano.sh/sla-waiting-time": "9h"}, "new"),
        ("1h", {"sla-waiting-time": "10m"}, "new"),
        ("1h", {"volcano.sh/sla-waiting-time": "2h", "sla-waiting-time": "10m"}, "old"),
        ("1h", {"sla-waiting-time": "0s"}, "old"),
    ],
)
def test_the_earlier_deadline_goes_first(usual, marks, first):
    jobs = [*job("old", 4, created=EARLIER), *job("new", 4, created=START, annotations=marks)]
    assert JobWorld(node("n"), *jobs, conf=conf([sla(usual), "gang"])).placed() == {first: 4}


def test_a_bad_waiting_time_is_reported_and_the_usual_one_counts():
    world, notices = JobWorld(node("n"), conf=conf([sla("1m")], "overcommit")), []
    cycles_of(world.engine).handle.on_notice = notices.append
    marks = {"sla-waiting-time": "1 day"}
    world.apply(group("j", created=EARLIER, annotations=marks, minResources={"cpu": "9"}))
    assert phases(world, "j") == ["Inqueue"]
    assert notices == [
        'PodGroup default/j: the annotation sla-waiting-time: "1 day" is not a duration; '
        "write it like 15s, 1m30s or 250ms; it is ignored"
    ]


def test_a_job_is_admitted_at_its_deadline_with_no_other_change():
    large = group("j", created=START, minResources={"cpu": "9"})
    world = JobWorld(node("n"), large, conf=conf([sla("90s")], "overcommit"), schedulePeriod="1h")
    assert phases(world, "j") == ["Pending"]
    assert world.engine.next_alarm() == pytest.approx(90)
    world.wait(89)
    assert phases(world, "j") == ["Pending"]
    world.wait(1)
    assert phases(world, "j") == ["Inqueue"]


def test_a_deadline_that_was_put_off_still_comes():
    def large(wait):
        marks = {"sla-waiting-time": wait}
        return group("j", created=START, annotations=marks, minResources={"cpu": "9"})

    world = JobWorld(node("n"), large("10s"), conf=conf("sla", "overcommit"))
    world.decisions()
    world.apply(large("20s"))
    world.wait(15)
    assert phases(world, "j") == ["Pending"]
    world.wait(6)
    assert phases(world, "j") == ["Inqueue"]


@pytest.mark.parametrize(
    ("tiers", "holds"), [([[sla("5s")], ["gang"]], True), ([[sla("5s"), "gang"]], False)]
)
def test_an_overdue_gang_holds_room_from_a_tier_above_gang(tiers, holds):
    busy = pod("busy", "2", nodeName="n", **ENDS)
    world = JobWorld(node("n"), busy, *job("big", 4, created=START), conf=conf(*tiers))
    world.decisions()
    assert not world.engine.state.nominations
    world.wait(6)
    world.apply(*job("small", 1))
    assert ("small" not in world.placed()) is holds


def quota(hard, used=None, namespace="default"):
    metadata = {"name": "q", "namespace": namespace}
    status = {"hard": hard, "used": used or {}}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "status": status}


def under_quota(*manifests):
    return JobWorld(node("n", "64"), *manifests, conf=conf("gang", "resourcequota"))


@pytest.mark.parametrize(
    ("limits", "wanted", "phase"),
    [
        (quota({"cpu": "4"}, {"cpu": "1500m"}), {"cpu": "2500m"}, "Inqueue"),
        (quota({"cpu": "4"}, {"cpu": "1501m"}), {"cpu": "2500m"}, "Pending"),
        (quota({"cpu": "4"}, namespace="other"), {"cpu": "5"}, "Inqueue"),
        (quota({"memory": "1Gi"}, {"memory": "2Gi"}), {"cpu": "5"}, "Inqueue"),
        (quota({"limits.memory": "1Gi"}), {"limits.memory": "1025Mi"}, "Pending"),
        (quota({"requests.a.io/gpu": "1"}), {"requests.a.io/gpu": 2}, "Pending"),
        (quota({"count/pods": "2"}, {"count/pods": "1"}), {"count/pods": "2"}, "Pending"),
        (quota({"cpu": "lots"}), {"cpu": "1"}, "Pending"),
    ],
)
def test_a_job_must_fit_the_quota(limits, wanted, phase):
    assert phases(under_quota(limits, group("j", minResources=wanted)), "j") == [phase]


def test_quota_is_kept_for_an_admitted_job_until_it_goes():
    groups = [group(name, minResources={"requests.cpu": "3"}) for name in "ab"]
    world = under_quota(quota({"requests.cpu": "4"}, {"requests.cpu": "500m"}), *groups)
    world.wait(5)
    world.apply(node("m"))
    assert phases(world, "a", "b") == ["Inqueue", "Pending"]
    assert world.job("b").refusal.reason != "Unschedulable"
    assert world.job("b").refusal.message == (
        "resource quota insufficient, requested: requests.cpu=3, used: requests.cpu=3500m, "
        "limited: requests.cpu=4 (ResourceQuota default/q)"
    )
    world.delete("PodGroup", "default/a")
    assert phases(world, "b") == ["Inqueue"]


def test_pods_that_exist_are_not_counted_twice():
    full = {"cpu": "2", "limits.cpu": "4", "count/pods": "2"}
    assert under_quota(quota(full, full), *job("j", 2, minResources=full)).placed() == {"j": 2}


def test_a_driver_keeps_quota_for_its_executors():
    spark = [group("spark", minResources={"cpu": "4"}), task("driver", "spark")]
    world = under_quota(quota({"cpu": "5"}, {"cpu": "1"}), *spark)
    assert world.placed() == {"spark": 1}
    world.apply(group("two", minResources={"cpu": "2"}), group("one", minResources={"cpu": "1"}))
    assert phases(world, "one", "two") == ["Inqueue", "Pending"]
    world.delete("ResourceQuota", "default/q")
    assert phases(world, "two") == ["Inqueue"]


@pytest.mark.parametrize(
    ("factor", "admitted", "warning"),
    [(None, 12, ""), (2, 20, ""), (1.0, 10, ""), (0.5, 12, "below 1"), ("2", 12, "no quotes")],
)
def test_the_overcommit_factor(factor, admitted, warning):
    world = JobWorld(node("n", "10"))
    warnings = world.reload(conf([plugin("overcommit", {"overcommit-factor": factor})]))
    names = [f"j{n}" for n in range(21)]
    world.apply(*(group(name, minResources={"cpu": "1"}) for name in names))
    assert phases(world, *names).count("Inqueue") == admitted
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_an_overfilled_node_takes_no_room_from_the_others():
    overfilled = node("small", "1"), pod("huge", "100", nodeName="small")
    world = JobWorld(*overfilled, node("idle", "10"), conf=conf("overcommit"))
    world.apply(group("j", minResources={"cpu": "10"}), group("k", minResources={"cpu": "3"}))
    assert phases(world, "j", "k") == ["Inqueue", "Pending"]
