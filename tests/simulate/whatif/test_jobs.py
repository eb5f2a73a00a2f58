"""Evictions count against a Job, as they do on a cluster."""

import pytest

from moorage.errors import UserError
from tests.simulate.command import run
from tests.simulate.inputs import load, node, owned_by, pod, workload
from tests.simulate.whatif.support import (
    checked,
    configuration,
    last_resort,
    on_eviction,
    shown,
    timed,
    written,
)
from tests.support import volcano

INDEXED = {"completionMode": "Indexed"}


def job(size, cpu="1", **spec):
    spec = {"parallelism": size, "completions": size} | spec
    return timed(workload("Job", "j", {"cpu": cpu}, **spec), runs="1h")


def urgent(cpu, after="1m"):
    return timed(pod(f"urgent-{after}", cpu=str(cpu), priority=9), after, "1m")


def on_exit(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(values)}}


def rules(*entries):
    return {"podFailurePolicy": {"rules": list(entries)}}


def replayed(*objects):
    """Why the Job failed, and how many of its pods finished."""
    status, result = checked([node("n", "8"), *objects], "--replay")
    reason = result.get("failedJobs", {}).get("default/j", {}).get("reason")
    assert (status, result["unschedulable"]) == (3 if reason else 0, {})
    pods = result["replay"]["pods"]
    return reason, sum(bool(times["finished"]) for key, times in pods.items() if "/j-" in key)


@pytest.mark.parametrize(
    ("spec", "evicted", "reason", "finished"),
    [
        ({}, 8, "BackoffLimitExceeded", 0),
        ({}, 7, "BackoffLimitExceeded", 0),
        ({}, 6, None, 8),
        ({"backoffLimit": 8}, 8, None, 8),
        ({"backoffLimit": 0, "completions": 20}, 1, "BackoffLimitExceeded", 0),
        (on_eviction("Ignore"), 8, None, 8),
        (on_eviction("Count"), 8, "BackoffLimitExceeded", 0),
        (on_eviction("FailJob"), 1, "PodFailurePolicy", 0),
        (rules(on_exit("FailJob", "In", 42)), 1, None, 8),
        (rules(on_exit("Ignore", "In", 137, 143), on_exit("FailJob", "NotIn", 0)), 8, None, 8),
        (rules(on_exit("FailJob", "NotIn", 1)), 1, "PodFailurePolicy", 0),
        (INDEXED | {"backoffLimitPerIndex": 1}, 8, None, 8),
        (INDEXED | {"backoffLimitPerIndex": 1, "backoffLimit": 2}, 3, "BackoffLimitExceeded", 0),
        (INDEXED | {"backoffLimitPerIndex": 0, "completions": 12}, 2, "FailedIndexes", 10),
        (INDEXED | {"backoffLimitPerIndex": 5} | on_eviction("FailIndex"), 1, "FailedIndexes", 7),
        (INDEXED | {"backoffLimitPerIndex": 0} | on_eviction("Ignore"), 8, None, 8),
        (INDEXED | {"backoffLimitPerIndex": 0, "maxFailedIndexes": 2}, 2, "FailedIndexes", 6),
        (
            INDEXED | {"backoffLimitPerIndex": 0, "maxFailedIndexes": 2},
            3,
            "MaxFailedIndexesExceeded",
            0,
        ),
    ],
)
def test_one_eviction_of_some_of_eight_pods(spec, evicted, reason, finished):
    assert replayed(job(8, **spec), urgent(evicted)) == (reason, finished)


def test_failures_add_up_over_time_and_from_a_dumps_status():
    assert replayed(job(8), urgent(4), urgent(3, "10m"))[0] == "BackoffLimitExceeded"
    assert replayed(job(8) | {"status": {"failed": 6}}, urgent(1))[0] == "BackoffLimitExceeded"
    per_index = job(8, **INDEXED, backoffLimitPerIndex=1)
    assert replayed(per_index, urgent(8), urgent(1, "10m")) == ("FailedIndexes", 7)


def test_a_failed_job_loses_its_waiting_pods_and_frees_its_room():
    after = timed(pod("after", cpu="8"), "5m", "1m")
    _, result = checked([node("n", "8"), job(9, backoffLimit=0), urgent(1), after], "--replay")
    assert (result["unschedulable"], result["replay"]["seconds"]) == ({}, 360)
    assert result["metrics"]["lostWork"]["cpu"] == pytest.approx(1 / 6, abs=1e-3)
    assert result["metrics"]["utilisation"]["cpu"] == pytest.approx(9 / 48, abs=1e-3)


def test_a_reclaimed_gang_fails(tmp_path):
    def queued(name, size, **times):
        pods = {"cpu": "1", "schedulerName": "volcano"}
        made = workload("Job", name, pods, parallelism=size)
        marks = {"scheduling.k8s.io/group-name": name}
        made["spec"]["template"]["metadata"]["annotations"] = marks
        return [volcano.queue(name), volcano.group(name, size, queue=name), timed(made, **times)]

    queues = {"conf": volcano.conf("predicates proportion", actions=volcano.EVICTING)}
    conf = written(tmp_path / "conf.json", configuration(volcano=queues))
    objects = [node("n", "8"), *queued("j", 8, runs="1h"), *queued("k", 1, after="1m", runs="1m")]
    for text in shown(objects, tmp_path, "--replay", f"--config={conf}"):
        assert "1 of 9 pods finished" in text
        assert "1 Job failed: default/j (BackoffLimitExceeded)." in text


@pytest.mark.parametrize(("flag", "key"), [("--drain", "drain"), ("--remove-nodes", "removal")])
def test_losing_a_node_can_fail_a_job(flag, key):
    objects = [node("a", "1"), last_resort("b"), job(2, backoffLimit=0)]
    status, result = checked(objects, flag, "a")
    assert (status, result["placements"], list(result["failedJobs"])) == (3, {}, ["default/j"])
    assert sorted(result[key]["notReplaced"].values()) == ["a", "b"]


def test_added_pods_can_fail_a_job(tmp_path):
    added = written(tmp_path / "added.json", urgent(8))
    assert list(checked([node("n", "8"), job(8)], f"--add={added}")[1]["failedJobs"]) == [
        "default/j"
    ]


@pytest.mark.parametrize(("api_version", "status"), [("batch/v1", 3), ("batch.volcano.sh/v1", 0)])
def test_a_job_that_the_input_lacks_has_the_default_limit(api_version, status):
    owner = owned_by("Job", "j")
    owner["ownerReferences"][0]["apiVersion"] = api_version
    objects = [node("a"), node("b"), *(pod(f"p{n}", owner, nodeName="a") for n in range(7))]
    result = run(objects, "--drain=a", "--fail-on-unschedulable")
    assert (result.exit_code, "default backoffLimit" in result.stderr) == (status, bool(status))


def test_a_work_queue_replaces_no_pod_after_a_success():
    queue = job(2, "8", completions=None)
    assert replayed(queue, urgent(8, "90m")) == (None, 1)


def test_a_dumps_failed_indexes_are_not_run_again():
    given = job(4, **INDEXED, backoffLimitPerIndex=0)
    given["status"] = {"succeeded": 1, "completedIndexes": "2", "failedIndexes": "0"}
    assert [each.metadata.name[:3] for each in load(given).pods] == ["j-1", "j-3"]


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"backoffLimit": "3"}, "spec.backoffLimit: expected"),
        ({"backofflimit": 3}, 'did you mean "backoffLimit"?'),
        ({"backoffLimitPerIndex": 1}, "completionMode: Indexed"),
        ({"maxFailedIndexes": 1}, "spec.maxFailedIndexes: needs backoffLimitPerIndex"),
        (on_eviction("FailIndex"), "rules[0].action: needs backoffLimitPerIndex"),
        (on_eviction("ignore"), 'did you mean "Ignore"?'),
        (rules({"action": "Ignore"}), "rules[0]: needs either onExitCodes or onPodConditions"),
    ],
)
def test_a_bad_limit_or_policy_is_named(spec, complaint):
    with pytest.raises(UserError) as raised:
        load(job(1, **spec))
    assert complaint in str(raised.value)
