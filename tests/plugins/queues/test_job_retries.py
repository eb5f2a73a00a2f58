"""An eviction counts against a Job's backoffLimit, so victims that survive it go first."""

import pytest

from tests.engine.reservations.support import HOUR
from tests.plugins.queues.moving import BIG, BORROWING, pair
from tests.plugins.queues.support import QueueWorld, batch_job, gpu_nodes, gpu_pods, placed, team
from tests.simulate.inputs import workload
from tests.simulate.whatif.support import ask, gpu_node, gpu_pod, on_eviction, timed
from tests.support.builders import GPU, gang, member, pod_group
from tests.support.moves import SAFE

SECOND_TRY = {"annotations": {"batch.kubernetes.io/job-index-failure-count": "1"}}
JOBS = pytest.mark.parametrize(
    ("job", "fields", "survives"),
    [
        ({}, {}, True),
        ({"failed": 5}, {}, True),
        ({"failed": 6}, {}, False),
        ({"backoffLimit": 0}, {}, False),
        ({"backoffLimit": 0} | on_eviction("Ignore"), {}, True),
        (on_eviction("FailJob"), {}, False),
        ({"backoffLimitPerIndex": 1, "failed": 50}, {}, True),
        ({"backoffLimitPerIndex": 1}, SECOND_TRY, False),
        ({"backoffLimitPerIndex": 1} | on_eviction("FailIndex"), {}, False),
    ],
)


def old(on="n1", gpus=8, **fields):
    return placed("old", "a", on, gpus, kind=None, since=-HOUR, **fields)


def evicted(*manifests, waiting=(BIG,), **scheduler):
    world = QueueWorld(*gpu_nodes(2), *manifests, **({"queues": BORROWING} | scheduler))
    world.submit(*waiting)
    return sorted(world.evicted)


@JOBS
def test_the_youngest_is_reclaimed_unless_its_job_would_fail(job, fields, survives):
    young = placed("young", "a", "n0", 8, kind="Job", **fields)
    assert evicted(young, batch_job("young", "a", **job), old()) == ["young" if survives else "old"]


@JOBS
def test_a_quota_covers_a_job_that_would_fail_before_an_older_one(job, fields, survives):
    own = placed("young", "a", "n0", 8, kind="Job", **fields), batch_job("young", "a", **job)
    waiting, queues = gpu_pods("b", 1, 8), [team("a", 8), team("b", 8)]
    assert evicted(*own, old(), waiting=waiting, queues=queues) == ["young" if survives else "old"]


@pytest.mark.parametrize("is_gang", [True, False])
@pytest.mark.parametrize(("limit", "survives"), [(7, False), (8, True)])
def test_a_quota_covers_a_job_with_more_pods_than_retries(limit, survives, is_gang):
    marks = member("m", "j")["metadata"]["labels"] if is_gang else {}
    own = [placed(f"j{n}", "a", "n0", kind="Job", of="j", labels=marks) for n in range(8)]
    others = batch_job("j", "a", backoffLimit=limit), pod_group("j", 8, namespace="a"), old()
    waiting, queues = gpu_pods("b", 1, 8), [team("a", 8), team("b", 8)]
    assert len(evicted(*own, *others, waiting=waiting, queues=queues)) == (8 if survives else 1)


@JOBS
def test_a_pod_whose_job_would_fail_is_never_moved(job, fields, survives):
    x = placed("x", "a", "n0", kind="Job", annotations=SAFE | fields.get("annotations", {}))
    assert pair(x, batch_job("x", "a", **job), BIG).outcome() == (["x"] * survives, [])


def test_nor_are_more_pods_than_a_job_has_retries_or_those_of_an_unknown_job():
    own = [placed(name, "a", "n0", kind="Job", of="j", annotations=SAFE) for name in "xy"]
    assert pair(*own, BIG).outcome() == ([], [])
    assert pair(*own, batch_job("j", "a", backoffLimit=1), BIG).outcome() == ([], [])
    assert pair(*own, batch_job("j", "a", backoffLimit=2), BIG).outcome() == (["x", "y"], [])


@pytest.mark.parametrize(
    "waiting",
    [
        gpu_pods("a", 1, 4, priority=1),
        gang("g", 2, namespace="a", more={GPU: "2"}, priority=1),
    ],
    ids=["pod", "gang"],
)
def test_preemption_chooses_among_the_pods_of_one_node_in_the_same_way(waiting):
    own = placed("young", "a", "n0", 4, kind="Job"), batch_job("young", "a", backoffLimit=0)
    rock = placed("rock", "nobody", "n1", 8, kind=None)
    assert evicted(*own, old("n0", 4), rock, waiting=waiting) == ["old"]


@pytest.mark.parametrize("is_gang", [False, True])
@pytest.mark.parametrize(("limit", "survives"), [(7, False), (8, True)])
def test_all_the_pods_that_a_job_would_lose_count(limit, survives, is_gang):
    marks = {"labels": member("m", "j")["metadata"]["labels"]} if is_gang else {}
    own = [placed(f"j{n}", "a", "n0", kind="Job", of="j", **marks) for n in range(8)]
    others = batch_job("j", "a", backoffLimit=limit), pod_group("j", 8, namespace="a"), old()
    assert len(evicted(*own, *others)) == (8 if survives else 1)


def test_the_victims_of_an_earlier_decision_count_before_the_jobs_status_shows_them():
    own = [placed(f"j{n}", "a", "n0", 4, kind="Job", of="j") for n in range(2)]
    manifests = *gpu_nodes(2), *own, batch_job("j", "a", backoffLimit=1), old()
    world = QueueWorld(*manifests, *gpu_pods("b", 2, 4), queues=BORROWING)
    victims = [pod.key for each in world.decisions(evict=False) for pod in each.victims]
    assert sorted(key[:3] for key in victims) == ["a/j", "a/o"]


def test_priority_comes_first():
    own = placed("young", "a", "n0", 8, kind="Job"), batch_job("young", "a", backoffLimit=0)
    assert evicted(*own, old(priority=1)) == ["young"]


def test_without_queues_the_choice_is_as_it_was():
    own = placed("young", "a", "n0", 8, kind="Job"), batch_job("young", "a", backoffLimit=0)
    waiting = gang("g", 1, namespace="a", more={GPU: "8"}, priority=1)
    assert evicted(*own, old(), waiting=waiting, queues=[]) == ["young"]


@pytest.mark.parametrize(
    "limit",
    [{"backoffLimit": 1}, {"backoffLimitPerIndex": 1, "completionMode": "Indexed"}],
    ids=["of the Job", "of an index"],
)
def test_a_replay_spares_a_job_once_it_has_used_up_its_retries(limit):
    job = workload("Job", "young", completions=1, **limit)
    job["spec"]["template"]["spec"]["containers"] = gpu_pod("any", 8)["spec"]["containers"]
    urgent = [timed(gpu_pod(f"urgent-{n}", 8, priority=1), f"{n}h", "1m") for n in (2, 3)]
    running = timed(gpu_pod("old", 8), None, "9h"), timed(job, "1h", "9h")
    objects = [gpu_node("n0", 8), gpu_node("n1", 8), *running, *urgent]
    outcome = ask(objects, {"queues": [team("default")]}, replay=True)
    assert [each.pod[:11] for each in outcome.evictions] == ["default/you", "default/old"]
    assert not outcome.answers.failed_jobs
