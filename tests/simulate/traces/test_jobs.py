import json
import random

import msgspec
import pytest

from moorage.api.pod import POD
from moorage.api.pod_group import POD_GROUP, VOLCANO_GROUP
from moorage.errors import UserError
from moorage.simulate.findings import Findings
from moorage.simulate.run import replay_jobs
from tests.simulate.command import run
from tests.simulate.inputs import node, pod, workload
from tests.simulate.traces.support import gpu_nodes, replay, spy, times
from tests.simulate.traces.test_reading import HEADER, swf_row
from tests.simulate.whatif.support import GPU, ask, timed, written
from tests.support import volcano

COLUMNS = "name,submitted,duration,gpus"
QUEUED = {"volcano": {"conf": volcano.helm()}}
EVICTING = {
    "volcano": {"conf": volcano.conf("priority", "gang predicates", actions=volcano.EVICTING)}
}
NATIVE = {"profiles": [{"plugins": {"Coscheduling": {"enabled": False}}}]}


def sizes(outcome, *resources):
    return [tuple(stay.requests.get(name, 0) for name in resources) for stay in outcome.history]


@pytest.mark.parametrize(
    ("gpus_cpus_nodes", "pods"),
    [
        ("3,,", [(3, 0)]),
        ("8,,", [(8, 0)]),
        ("20,40,", [(8, 16_000), (8, 16_000), (4, 8000)]),
        ("8,128,", [(4, 64_000), (4, 64_000)]),
        (",100,", [(0, 64_000), (0, 36_000)]),
        ("7,,2", [(4, 0), (3, 0)]),
        (",0.5,", [(0, 500)]),
    ],
)
def test_a_job_becomes_pods_of_a_whole_node_and_one_for_the_rest(gpus_cpus_nodes, pods):
    outcome = replay(f"{COLUMNS},cpus,nodes\na,0,60,{gpus_cpus_nodes}", gpu_nodes(3))
    assert sizes(outcome, GPU, "cpu") == pods
    assert times(outcome) == {"a": (0, 0, 60)}


def test_a_whole_node_is_the_commonest_less_what_its_daemons_take():
    daemons = workload("DaemonSet", "d", {"cpu": "100m"})
    nodes = [node("a", "8"), node("b", "8"), node("c", "32"), daemons]
    outcome = replay("submitted,duration,cpus\n0,60,16", nodes)
    assert sizes(outcome, "cpu")[3:] == [(7000,), (7000,), (2000,)]


def test_nodes_that_differ_a_little_in_memory_are_of_one_size():
    large = gpu_nodes(3)
    for number, each in enumerate(large):
        each["status"]["capacity"]["memory"] = f"{1000 + number}Gi"
    outcome = replay(f"{COLUMNS}\na,0,9,16\nb,0,9,32\nc,0,9,33", [*large, *gpu_nodes(2, 4)])
    assert sizes(outcome, GPU) == [(8,)] * 2 + [(4,)] * 8
    assert list(outcome.answers.replay.too_large) == ["default/c"]


@pytest.mark.parametrize(
    ("scheduler", "group"),
    [(None, POD_GROUP.group), (QUEUED, VOLCANO_GROUP.group), (NATIVE, "scheduling.k8s.io")],
)
def test_a_job_starts_whole_in_a_group_that_the_configuration_reads(scheduler, group):
    seen = []
    text = f"{COLUMNS}\nfirst,100,60,1\nwide,110,30,16"
    outcome = replay(text, gpu_nodes(2), scheduler, prepare=spy(seen))
    assert times(outcome) == {"first": (0, 0, 60), "wide": (10, 60, 90)}
    assert {round(stay.started) for stay in outcome.history[1:]} == {60}
    assert {kind.group for kind, _ in seen if kind.name == "PodGroup"} == {group}


def test_the_scheduler_sees_a_jobs_limit_and_never_its_duration():
    seen = []
    text = f"{COLUMNS},limit,user\na,0,7919,16,9000,Ann Lee\nb,0,7919,1,50,Ann Lee"
    outcome = replay(text, gpu_nodes(3), prepare=spy(seen))
    assert times(outcome) == {"a": (0, 0, 7919), "b": (0, 0, 50)}
    pods = [each for kind, each in seen if kind is POD]
    assert {(p.key, p.spec.active_deadline_seconds, p.spec.restart_policy) for p in pods} == {
        ("ann-lee/a-0", 9000, "Never"),
        ("ann-lee/a-1", 9000, "Never"),
        ("ann-lee/b-0", 50, "Never"),
    }
    assert b"7919" not in msgspec.json.encode([each for _, each in seen])
    assert outcome.answers.replay.jobs["ann-lee/a"].team == "Ann Lee"


def test_the_scheduler_never_sees_the_annotations_of_a_replay():
    seen, applied = [], {"kubectl.kubernetes.io/last-applied-configuration": ""}
    lone = timed(pod("p", {"annotations": applied | {"kept": "yes"}}), "1s", "7919s")
    lone["metadata"]["annotations"] |= dict.fromkeys(applied, json.dumps(lone))
    sets = [timed(workload(kind, kind.lower()), runs="7919s") for kind in ("ReplicaSet", "Job")]
    timed(sets[1]["spec"]["template"], runs="7919s")
    outcome = ask([node("n"), lone, *sets], replay=True, prepare=spy(seen))
    assert outcome.answers.replay.seconds == 7920
    shown = msgspec.json.encode([each for _, each in seen])
    assert b'"kept"' in shown
    assert b"7919" not in shown
    assert b"moorage.simulate" not in shown


def test_a_pod_is_ended_at_its_deadline():
    outcome = ask([node("n"), timed(pod("p", activeDeadlineSeconds=60), runs="1h")], replay=True)
    assert times(outcome) == {"p": (0, 0, 60)}


@pytest.mark.parametrize("scheduler", [None, EVICTING])
def test_an_evicted_job_comes_back_whole(scheduler):
    text = f"{COLUMNS},priority\nlow,0,100,16,0\nhigh,10,20,1,9"
    outcome = replay(text, gpu_nodes(2), scheduler)
    assert times(outcome) == {"low": (0, 30, 130), "high": (10, 10, 30)}
    low = outcome.answers.replay.jobs["default/low"]
    assert (low.gpus, round(low.waited), low.ran) == (16, 20, 100)
    assert sum(stay.is_lost for stay in outcome.history) == 2


def test_queues_limit_their_jobs():
    queue = volcano.queue("q", capability={GPU: 1})
    text, findings = f"{COLUMNS},queue\na,0,9,1,q\nb,0,9,1,q\nc,0,9,1,other", Findings()
    outcome = replay(text, [*gpu_nodes(1), queue], QUEUED, findings)
    assert times(outcome) == {"a": (0, 0, 9), "b": (0, 9, 18), "c": (0, 0, 9)}
    assert findings.notes == ["queues that the input lacks are given a weight of 1: other"]


def test_a_jobs_queue_is_one_of_the_configurations():
    queues = [{"name": n, "namespaces": ["t"], "limit": {"nvidia.com/gpu": 1}} for n in "qr"]
    text = f"{COLUMNS},team,queue\na,0,9,1,t,q\nb,0,9,1,t,q\nc,0,9,1,t,r"
    outcome = replay(text, gpu_nodes(1), {"queues": queues})
    assert times(outcome) == {"a": (0, 0, 9), "b": (0, 9, 18), "c": (0, 0, 9)}


def test_jobs_and_teams_with_like_names_stay_apart():
    rows = ["x,0,1,1,A", "x,0,1,1,A", "x,0,1,1,a", "研究,0,1,1,视觉", "研究,0,1,1,语音"]
    outcome = replay("\n".join([f"{COLUMNS},team", *rows]), gpu_nodes(1))
    assert {key: job.team for key, job in outcome.answers.replay.jobs.items()} == {
        "a/x": "A",
        "a/x-2": "A",
        "a-2/x": "a",
        "team/job": "视觉",
        "team-2/job": "语音",
    }


def test_an_unknown_priority_class_is_named_with_its_line():
    with pytest.raises(UserError, match=r'f.csv:2: priorityClassName: .* no PriorityClass "gold"'):
        replay(f"{COLUMNS},priority\na,0,1,1,gold", gpu_nodes(1))


def test_a_job_that_no_empty_cluster_could_hold_is_reported(tmp_path):
    (jobs := tmp_path / "jobs.csv").write_text(f"{COLUMNS}\nvast,0,9,{10**15}\nok,0,9,16\nb,0,9,17")
    result = run(gpu_nodes(2), "-", str(jobs), "--replay", "--fail-on-unschedulable")
    assert result.exit_code == 3
    assert "2 of 2 pods finished" in result.stdout
    assert (
        f"Left out 2 jobs that no empty cluster could hold: default/vast ({GPU}=" in result.stdout
    )


def test_a_history_needs_nodes_and_a_replay(tmp_path):
    (jobs := tmp_path / "jobs.csv").write_text(f"{COLUMNS}\na,0,9,1")
    assert "is a history of jobs; add --replay" in str(run([], str(jobs)).exception)
    assert "also name a file of Nodes" in str(run([], str(jobs), "--replay").exception)


def test_a_header_gives_the_nodes_unless_the_input_has_some(tmp_path):
    (log := tmp_path / "log.swf").write_text(HEADER + swf_row(1, asked=6) + swf_row(2, asked=4))
    assert [round(job.waited) for job in replay_jobs([log]).values()] in ([0, 60], [60, 0])
    nodes = tmp_path / "nodes.json"
    written(nodes, node("n", "10"))
    assert [job.waited for job in replay_jobs([log, nodes]).values()] == [0, 0]


@pytest.mark.parametrize("scheduler", [None, EVICTING], ids=["queue", "cycles"])
@pytest.mark.parametrize("seed", range(3))
def test_random_histories_finish_and_add_up(seed, scheduler):
    dice = random.Random(seed)
    rows = [
        (f"j{n}", dice.randrange(900), dice.randint(0, 300), dice.randint(1, 24), dice.randrange(3))
        for n in range(20)
    ]
    text = "\n".join([f"{COLUMNS},priority", *(",".join(map(str, row)) for row in rows)])
    jobs = replay(text, gpu_nodes(3), scheduler).answers.replay.jobs
    for name, _, duration, gpus, _ in rows:
        job = jobs[f"default/{name}"]
        assert (job.gpus, job.ran) == (gpus, pytest.approx(duration, abs=0.01))
        assert job.finished - job.started == pytest.approx(duration, abs=0.01)
        assert job.waited <= job.started - job.arrived + 0.01
