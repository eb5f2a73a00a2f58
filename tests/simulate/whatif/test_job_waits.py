"""What a replay says of jobs, teams and GPU-hours."""

import pytest

from moorage.simulate.answers import Hours, SomeJobs, Waits
from tests.simulate.command import run
from tests.simulate.inputs import node, pod, workload
from tests.simulate.traces.support import gpu_nodes, replay
from tests.simulate.whatif.support import ask, configuration, gang, timed, written
from tests.support import volcano

COLUMNS = "name,team,submitted,duration,gpus"
HISTORY = f"{COLUMNS}\na,x,0,3600,12\nb,y,0,4,1\nc,y,1800,1800,16"


@pytest.mark.parametrize("scheduler", [None, {"volcano": {"conf": volcano.helm()}}])
def test_a_job_is_a_gang_or_a_job_or_a_pod(scheduler):
    group, *members = gang(2)
    spec = {"cpu": "1", "schedulerName": "volcano"}
    objects = [
        node("n"),
        timed(pod("full", cpu="4", nodeName="n"), runs="100s"),
        group,
        *(timed(member, "10s", "50s") for member in members),
        timed(workload("Job", "j", spec, parallelism=2, completions=4), "200s", "20s"),
        timed(workload("StatefulSet", "s", spec, replicas=2), "300s"),
    ]
    jobs = ask(objects, scheduler, replay=True).answers.replay.jobs
    assert {key: (job.cpus, round(job.waited), round(job.ran)) for key, job in jobs.items()} == {
        "PodGroup default/g": (2, 90, 50),
        "Job default/j": (2, 0, 40),
        "Pod default/s-0": (1, 0, 0),
        "Pod default/s-1": (1, 0, 0),
    }


def test_waits_by_team_and_by_size():
    jobs = replay(HISTORY, gpu_nodes(2)).answers.metrics.jobs
    assert jobs.all == SomeJobs(3, 0, Waits(600, 0, 1800, 1800), round((1 + 1 + 2) / 3, 3))
    assert {team: own.waits.mean for team, own in jobs.by_team.items()} == {"x": 0, "y": 900}
    assert [(size, own.count) for size, own in jobs.by_size.items()] == [
        ("1 GPU", 1),
        ("9-16 GPUs", 2),
    ]


def test_a_job_that_still_waits_counts_until_the_end():
    jobs = replay(HISTORY, gpu_nodes(2), until=2000).answers.metrics.jobs
    assert jobs.by_size["9-16 GPUs"] == SomeJobs(2, 1, Waits(100, 0, 200, 200), None)


def test_hours_are_useful_idle_or_lost_and_the_timeline_follows_them():
    text = f"{COLUMNS},priority\nlow,t,0,7200,16,0\nhigh,t,3600,3600,4,1"
    metrics = replay(text, gpu_nodes(2)).answers.metrics
    assert metrics.hours == Hours("GPU", useful=36, idle=12, lost=16)
    line = metrics.timeline
    assert line.step_seconds == pytest.approx(120, abs=0.01)
    steps = [(line.running[step], line.waiting[step], line.idle[step]) for step in (10, 40, 119)]
    assert steps == [(16, 0, 0), (4, 16, 12), (16, 0, 0)]


def test_the_text_stays_short_however_many_teams_there_are(tmp_path):
    rows = (f"j{n},team-{n},{n},60,{1 + n % 16}" for n in range(40))
    (jobs := tmp_path / "jobs.csv").write_text("\n".join([COLUMNS, *rows]))
    arguments = [written(tmp_path / "nodes.json", *gpu_nodes(20)), str(jobs), "--replay"]
    text = run([], *arguments).stdout
    assert (text.count("team-"), len(text.splitlines()) < 50) == (10, True)
    assert "and 30 more; -o wide lists everything" in text
    assert "team-39 " in run([], *arguments, "-o", "wide").stdout


def test_configurations_are_compared_by_team(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(f"{COLUMNS}\na,x,0,60,8\nb,y,10,60,1")
    written(tmp_path / "all.json", configuration())
    written(tmp_path / "one.json", configuration(nodeSelector="kubernetes.io/hostname=n8-0"))
    text = run(
        gpu_nodes(2), "-", "jobs.csv", "--replay", "--config=all.json", "--config=one.json"
    ).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    first = lines.index("MEAN WAIT BY TEAM all.json one.json")
    assert lines[first + 1 : first + 3] == ["y 0s * 50s", "x 0s 0s"]
    assert "Mean wait of jobs 0s * 25s" in lines
