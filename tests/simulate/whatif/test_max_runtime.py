"""A replay under a queue's maxRuntime."""

import pytest

from tests.simulate.command import run
from tests.simulate.inputs import node, owned_by, pod, workload
from tests.simulate.traces.support import gpu_nodes, replay, times
from tests.simulate.whatif.support import ask, configuration, on_eviction, timed, written

QUEUES = {"queues": [{"name": "team", "namespaces": ["default"], "maxRuntime": "48h"}]}
RULE = "queue team lets a job run for 48h (maxRuntime)"
LIMIT = 48 * 3600
FAIL = {"action": "FailJob", "onPodConditions": [{"type": "MaxRuntimeExceeded"}]}


def test_a_historys_job_is_cut_short_once():
    history = "name,submitted,duration,gpus\nlong,0,100h,16\nexact,60,48h,16\n"
    outcome = replay(history, gpu_nodes(2), QUEUES)
    assert outcome.answers.cut_short == {"default/long": RULE}
    assert times(outcome) == {"long": (0, 0, None), "exact": (60, LIMIT, 2 * LIMIT)}
    assert not outcome.evictions


@pytest.mark.parametrize(
    ("spec", "runs", "reason"),
    [
        ({"backoffLimit": 2}, 3, "BackoffLimitExceeded"),
        (on_eviction("Ignore"), 7, "BackoffLimitExceeded"),
        ({"podFailurePolicy": {"rules": [FAIL]}}, 1, "PodFailurePolicy"),
    ],
)
def test_a_job_counts_it_as_a_failure(spec, runs, reason):
    job = timed(workload("Job", "j", {"cpu": "1"}, **spec), runs="100h")
    answers = ask([node("n"), job], QUEUES, replay=True).answers
    assert answers.cut_short == {"Job default/j": RULE}
    assert (answers.failed_jobs["default/j"].reason, answers.replay.seconds) == (
        reason,
        runs * LIMIT,
    )


def test_another_controllers_endless_pod_makes_way_and_is_reported(tmp_path):
    endless = pod("endless", owned_by("TrainingJob", "t"), cpu="4")
    objects = [node("n"), endless, timed(pod("next", cpu="4"), "1m", "1h")]
    config = written(tmp_path / "queues.json", configuration(**QUEUES))
    result = run(objects, "--replay", "--config", config, "--fail-on-unschedulable")
    assert result.exit_code == 3
    assert "Replayed 2d1h: 1 of 2 pods finished." in result.stdout
    assert "maxRuntime cut 1 job short: Pod default/endless." in result.stdout
    assert RULE in result.stdout
