from collections import Counter
from unittest.mock import Mock

import pytest

from moorage.api.pod_group import VOLCANO_GROUP, PodGroup, PodGroupSpec
from moorage.engine.decisions import Rejection
from moorage.engine.framework.status import AWAITING_ANSWER, Status
from moorage.plugins.volcano.framework.job import Job, State
from moorage.scheduler.deferred import Deferred
from moorage.scheduler.reporter import Reporter
from moorage.scheduler.volcano.conditions import next_status, verdict_on, was_reset
from tests.support.builders import node
from tests.support.volcano import JobWorld, job
from tests.support.waiting import eventually

FULL = "0/5 nodes are available: 5 Insufficient cpu."


def a_job(minimum=2, pods="", **fields):
    counts = Counter(map(State, pods.split()))
    group = PodGroup(spec=PodGroupSpec(min_member=minimum))
    placed = counts[State.BOUND] + counts[State.RUNNING]
    waiting = dict.fromkeys(range(counts[State.WAITING]))
    key = (VOLCANO_GROUP, "default/a")
    fields["succeeded"] = counts[State.SUCCEEDED]
    return Job(
        key=key, gang=key, group=group, counts=counts, size=placed, waiting=waiting, **fields
    )


def after(stored, job, now=0):
    return next_status(stored, job, verdict_on(job), now)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (a_job(2, "Running Succeeded"), "tasks in gang are ready to be scheduled"),
        (a_job(2, "Pending Pending"), None),
        (a_job(2, "Pending Pending", obstacle=FULL), "NotEnoughResources"),
        (a_job(2, "Pending Gated Failed", obstacle="waiting"), "NotEnoughTasks"),
        (a_job(2, refusal=Status("WaitingForQueue", "at its capability")), "NotEnoughResources"),
        (a_job(2, refusal=Status("WaitingForQueue", "closed", True)), "WaitingForQueue"),
        (a_job(2, "Running Releasing", phase="Running"), None),
        (a_job(2, phase="Completed"), None),
        (a_job(0), None),
    ],
)
def test_verdicts(job, reason):
    verdict = verdict_on(job)
    assert (verdict and verdict.reason) == reason


def test_the_message():
    assert verdict_on(a_job(3, "Running Pending Pending Failed", obstacle=FULL)).message == (
        "2/4 tasks in gang unschedulable: pod group is not ready, "
        f"1 Failed, 1 Running, 2 Pending, 3 minAvailable; {FULL}"
    )


def test_only_news_changes_a_status():
    stored = after({}, a_job(2, "Pending Pending", obstacle=FULL))
    assert after(stored, a_job(2, "Pending Pending", obstacle=FULL.replace("5", "6")), 60) == stored
    [old], [new] = (
        status["conditions"]
        for status in (stored, after(stored, a_job(2, "Pending " * 3, obstacle=FULL), 60))
    )
    assert [field for field in new if new[field] != old[field]] == ["message"]


def test_one_condition_is_true_at_a_time_and_what_others_wrote_is_kept():
    theirs = {"type": "Other", "status": "True"}
    status = {"conditions": [theirs], "later": 1}
    for pods, true in [("Bound Bound", "Scheduled"), ("Failed", "Unschedulable")] * 2:
        status = after(status, a_job(2, pods))
        holding = [each["type"] for each in status["conditions"] if each["status"] == "True"]
        assert holding == ["Other", true]
    assert (status["conditions"][0], status["later"], status["failed"]) == (theirs, 1, 1)


def test_a_scheduled_job_keeps_no_unschedulable_condition_not_even_a_false_one():
    stored = {"conditions": [{"type": "Unschedulable", "status": "False"}]}
    [condition] = after(stored, a_job(1, "Bound"))["conditions"]
    assert condition["type"] == "Scheduled"


def test_nobody_is_told_that_an_answer_is_awaited():
    outlets = Mock()
    Reporter(outlets.events, outlets.status, outlets.metrics).rejected(
        [Rejection(Mock(), Mock(), AWAITING_ANSWER, "asking")], 0
    )
    assert outlets.mock_calls == []


async def test_changes_are_gathered_and_give_way_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(Deferred, "pause", 0.001)
    released, busy = [], Mock(return_value=True)
    deferred = Deferred(released.append, busy)
    for key in "aba":
        deferred.add(key)
    await eventually(lambda: busy.call_count > 3)
    assert released == []
    busy.return_value = False
    await eventually(lambda: released == ["a", "b"])
    busy.return_value, deferred.longest_delay = True, 0.01
    deferred.add("a")
    await eventually(lambda: released == ["a", "b", "a"])


def test_a_job_that_another_scheduler_completed_is_not_admitted_again():
    manifest, theirs = job("done", 1, minResources={"cpu": "1"}, pods={"schedulerName": "other"})
    world = JobWorld(node("a"), manifest, theirs)
    world.decisions()
    world.apply(manifest | {"status": {"phase": "Completed"}})
    world.delete("Pod", "default/done-t-0")
    world.wait(5)
    assert (world.job("done").phase, world.jobs.promised) == ("Completed", {})


@pytest.mark.parametrize(
    ("stored", "reset"),
    [
        ({}, True),
        ({"phase": "Pending", "conditions": [{}]}, True),
        ({"phase": "Running"}, True),
        ({"phase": "Inqueue", "conditions": [{}]}, False),
    ],
)
def test_a_status_that_was_reset_is_told_from_one_that_another_scheduler_wrote(stored, reset):
    running = a_job(1, "Running", phase="Running")
    assert was_reset(stored, running, verdict_on(running)) == reset
