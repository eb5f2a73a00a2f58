import random
import time
from unittest.mock import patch

import pytest

from moorage.api.job import JOB
from moorage.api.pod import POD
from moorage.engine.engine import Engine
from moorage.errors import UserError
from moorage.simulate import simulation
from moorage.simulate.answers import Waits
from moorage.simulate.findings import Findings
from tests.simulate.inputs import node, owned_by, pod, workload
from tests.simulate.traces.support import spy
from tests.simulate.whatif.support import ask, gang, timed
from tests.support import devices, volcano

OWNED = owned_by("ReplicaSet", "r")
HOUR = 3600
KINDS = Engine.kinds
QUEUED = {"volcano": {"conf": volcano.helm()}}


def replay(*objects, scheduler=None, **options):
    return ask([node("n"), *objects], scheduler, replay=True, **options)


def times(outcome):
    """Each pod's arrival, start and end, to the second."""
    return {
        key.partition("/")[2]: tuple(t and round(t) for t in (e.arrived, e.started, e.finished))
        for key, e in outcome.answers.replay.pods.items()
    }


def created(time_of_day):
    return {"creationTimestamp": f"2025-03-01T{time_of_day}:00Z"}


def test_pods_wait_for_those_ahead_to_finish():
    outcome = replay(timed(pod("a", cpu="4"), runs="1m"), timed(pod("b", cpu="2"), "10s", "1m"))
    assert times(outcome) == {"a": (0, 0, 60), "b": (10, 60, 120)}
    assert outcome.answers.metrics.waits == Waits(mean=25, median=0, p95=50, longest=50)
    assert outcome.answers.metrics.utilisation["cpu"] == 0.75


def test_timestamps_and_deadlines_stand_in_for_annotations():
    running = pod("running", created("08:00"), nodeName="n", activeDeadlineSeconds=3 * HOUR)
    outcome = replay(
        running | {"status": {"startTime": "2025-03-01T08:00:00Z"}},
        pod("first", created("09:00"), activeDeadlineSeconds=60),
        timed(pod("stated", created("07:00"), activeDeadlineSeconds=60), "5s", "1s"),
        workload("StatefulSet", "set", {"activeDeadlineSeconds": 5}, created("10:00")),
    )
    assert outcome.answers.replay.start == "2025-03-01T09:00:00Z"
    assert times(outcome) == {
        "running": (0, 0, 2 * HOUR),
        "first": (0, 0, 60),
        "stated": (5, 5, 6),
        "set-0": (HOUR, HOUR, HOUR + 5),
    }


def test_a_job_runs_until_it_has_its_completions_and_frees_its_devices():
    hardware = [devices.device_class(), devices.resource_slice("n", devices.gpus(2))]
    pods = {"resourceClaims": devices.using(template="t")}
    job = workload("Job", "j", pods, parallelism=3, completions=5, activeDeadlineSeconds=100)
    outcome = replay(*hardware, devices.claim_template("t", devices.request("r", 1)), job)
    assert sorted(end for _, _, end in times(outcome).values()) == [100, 100, 200, 200, 300]


def jobs_shown(*objects):
    """The outcome, and all that an engine which reads Jobs is shown."""
    seen = []
    with patch.object(Engine, "kinds", property(lambda engine: [*KINDS.fget(engine), JOB])):
        outcome = replay(*objects, prepare=spy(seen))
    return outcome, seen


def test_a_job_starts_with_its_first_pod_and_fails_at_its_deadline():
    late, quick = (
        timed(workload("Job", name, {"cpu": cpu}, activeDeadlineSeconds=100), "1m", "80s")
        for name, cpu in (("late", "4"), ("quick", None))
    )
    first = timed(pod("first", created("09:00"), cpu="4"), runs="90s")
    outcome, seen = jobs_shown(first, late, quick)
    assert [kind for kind, _ in seen if kind in (POD, JOB)][:4] == [POD, POD, JOB, POD]
    assert {each.status.start_time for kind, each in seen if kind is JOB} == {
        "2025-03-01T09:01:00Z"
    }
    assert sorted(times(outcome).values()) == [(0, 0, 90), (60, 60, 140), (60, 90, None)]
    assert {job: why.reason for job, why in outcome.answers.failed_jobs.items()} == {
        "default/late": "DeadlineExceeded"
    }
    assert outcome.answers.replay.seconds == 160


def test_a_dumped_jobs_deadline_counts_from_its_start_time():
    job = timed(workload("Job", "j", None, created("09:00"), activeDeadlineSeconds=HOUR), runs="2h")
    outcome, _ = jobs_shown(job | {"status": {"startTime": "2025-03-01T08:30:00Z"}})
    assert (outcome.answers.replay.seconds, len(outcome.answers.failed_jobs)) == (HOUR / 2, 1)


def test_a_deadline_that_stands_in_for_a_duration_is_shown_as_each_pods():
    outcome, seen = jobs_shown(workload("Job", "j", completions=2, activeDeadlineSeconds=100))
    assert [each.spec.active_deadline_seconds for kind, each in seen if kind is JOB] == [None]
    assert {each.spec.active_deadline_seconds for kind, each in seen if kind is POD} == {100}
    assert (outcome.answers.replay.seconds, outcome.answers.failed_jobs) == (200, {})


def test_an_evicted_pod_starts_over_if_it_has_a_controller():
    outcome = replay(
        timed(pod("owned", OWNED, cpu="2"), runs="100s"),
        timed(pod("bare", cpu="2"), runs="100s"),
        timed(pod("urgent", cpu="4", priority=9), "10s", "20s"),
    )
    assert times(outcome) == {"owned": (0, 30, 130), "bare": (0, 0, None), "urgent": (10, 10, 30)}
    assert round(outcome.answers.replay.pods["default/owned"].waited) == 20
    assert outcome.answers.metrics.evictions == 2


def test_a_pod_that_is_evicted_again_and_again_is_given_up(monkeypatch):
    monkeypatch.setattr(simulation, "MOST_RETURNS", 2)
    urgent = [timed(pod(f"u{n}", cpu="4", priority=9), f"{n}m", "1s") for n in range(1, 6)]
    outcome = replay(pod("low", OWNED, cpu="4"), *urgent, findings=(findings := Findings()))
    assert len(outcome.evictions) == 3
    assert findings.notes == ["pods were given up after 2 evictions: default/low"]


def test_until_cuts_a_replay_short_or_draws_it_out():
    pods = [timed(pod("a", cpu="4"), runs="1m"), pod("b", cpu="4"), timed(pod("c"), "1h")]
    short = replay(*pods, until=30)
    assert times(short) == {"a": (0, 0, None), "b": (0, None, None)}
    assert short.answers.metrics.waits.longest == 30
    assert replay(pods[0], until=240).answers.metrics.utilisation["cpu"] == 0.25


@pytest.mark.parametrize(("starvation", "start"), [(0, 2200), (300, 500)])
def test_a_starving_gang_holds_room(starvation, start):
    """Small pods overlap, so the node is never empty unless room is held."""
    small = [timed(pod(f"s{n}", cpu="2"), f"{n * 100}s", "300s") for n in range(0, 20, 2)]
    small.append(timed(pod("last", cpu="1"), "2000s", "200s"))
    group, *members = gang(4)
    members = [timed(member, "50s", "10s") for member in members]
    plugins = {"Coscheduling": {"args": {"starvationSeconds": starvation}}}
    outcome = replay(*small, group, *members, scheduler={"profiles": [{"plugins": plugins}]})
    assert times(outcome)["g0"][1] == start


def test_a_group_takes_its_queues_room_only_while_it_has_pods():
    def job(name, after):
        group, *tasks = volcano.job(name, 2, queue="q", minResources={"cpu": 2})
        return [group, *(timed(task, after, "1m") for task in tasks)]

    queue = volcano.queue("q", capability={"cpu": 2})
    outcome = replay(queue, *job("late", "1h"), *job("early", "1s"), scheduler=QUEUED)
    assert times(outcome)["early-t-0"] == (1, 1, 61)
    assert times(outcome)["late-t-1"] == (HOUR, HOUR, HOUR + 60)


def test_a_cooldown_runs_from_the_binding():
    low = volcano.task("low", "low", "4", annotations={"volcano.sh/cooldown-time": "1h"})
    high = timed(volcano.task("high", "high", "4", priority=9), "1m", "1m")
    groups = [volcano.group("low"), volcano.group("high", priorityClassName="high")]
    conf = volcano.conf("priority cdp", "predicates", actions=volcano.EVICTING)
    objects = [volcano.priority_class("high", 9), *groups, low, high]
    outcome = replay(*objects, scheduler={"volcano": {"conf": conf}})
    assert times(outcome)["high"] == (60, HOUR, HOUR + 60)


def test_a_pod_waits_for_the_hours_of_a_zone():
    hour = (time.localtime(1_740_830_400).tm_hour + 2) % 24  # two hours after it is made
    hours = {"tdm.revocable-zone.z": f"{hour}:00-{hour}:59"}
    conf = volcano.conf(["predicates", volcano.plugin("tdm", hours)])
    guest = volcano.task("guest", "g", annotations={"volcano.sh/revocable-zone": "*"})
    guest["metadata"] |= created("12:00")
    objects = [node("n", labels={"volcano.sh/revocable-zone": "z"}), volcano.group("g"), guest]
    outcome = ask(objects, {"volcano": {"conf": conf}}, replay=True)
    assert HOUR < times(outcome)["guest"][1] <= 2 * HOUR


def test_a_plugin_that_reads_the_time_is_asked_again(tmp_path):
    (tmp_path / "evening.py").write_text(
        "from moorage import policy\n"
        "@policy.filter(every='10m')\n"
        "def in_the_evening(pod, node, now):\n"
        "    return now % 86400 >= 18 * 3600\n"
    )
    scheduler = {"pluginsDir": str(tmp_path), "profiles": [{"plugins": {"evening": {}}}]}
    started = times(replay(pod("p", created("12:00")), scheduler=scheduler))["p"][1]
    assert 6 * HOUR <= started <= 6 * HOUR + 600


def test_a_pod_that_always_fails_does_not_keep_the_clock_ticking(tmp_path):
    (tmp_path / "broken.py").write_text(
        "from moorage import policy\n@policy.filter()\ndef fails(pod, node):\n    return 1 / 0\n"
    )
    scheduler = {"pluginsDir": str(tmp_path), "profiles": [{"plugins": {"broken": {}}}]}
    engines = []
    outcome = replay(pod("p"), scheduler=scheduler, until=HOUR, prepare=engines.append)
    assert "broken" in outcome.unschedulable["default/p"]
    assert engines[0].cluster.step < 100


@pytest.mark.parametrize("scheduler", [None, QUEUED], ids=["queue", "cycles"])
def test_idle_time_costs_nothing(scheduler):
    def steps(gap):
        engines, options = [], {"schedulerName": "volcano"}
        pods = [pod("stuck", cpu="9", **options), timed(pod("late", **options), gap, gap)]
        replay(*pods, scheduler=scheduler, prepare=engines.append)
        return engines[0].cluster.step

    assert steps("1h") == steps("9000h") < 100


@pytest.mark.parametrize("scheduler", [None, QUEUED], ids=["queue", "cycles"])
@pytest.mark.parametrize("seed", range(3))
def test_random_traces_finish_without_overfilling_and_add_up(seed, scheduler):
    dice, pods, work = random.Random(seed), [], 0
    for n in range(25):
        cpu, seconds = dice.randint(1, 4), dice.randint(1, 500)
        made = pod(f"p{n}", owned_by("Job", f"j{n}"), cpu=str(cpu), priority=dice.randrange(3))
        made["spec"]["schedulerName"] = "volcano"
        pods.append(timed(made, f"{dice.randrange(1000)}s", f"{seconds}s"))
        work += cpu * seconds
    outcome = replay(node("m"), *pods, scheduler=scheduler)
    ran = [stay for stay in outcome.history if stay.node]
    assert sum(stay.finished for stay in ran) == 25
    for stay in ran:
        beside = (s for s in ran if s.node == stay.node and s.started <= stay.started < s.ended)
        assert sum(each.requests["cpu"] for each in beside) <= 4000
    wasted = sum(s.requests["cpu"] / 1000 * (s.ended - s.started) for s in ran if not s.finished)
    metrics, offered = outcome.answers.metrics, 8 * outcome.answers.replay.seconds
    assert metrics.utilisation["cpu"] == pytest.approx(work / offered, abs=1e-4)
    assert metrics.lost_work["cpu"] == pytest.approx(wasted / offered, abs=1e-4)


def test_bad_times_are_all_named():
    with pytest.raises(UserError) as raised:
        replay(
            timed(workload("Deployment", "d", replicas=3), runs="2 hours"),
            pod("p", {"annotations": {"moorage.simulate/run-for": "1h"}}),
            pod("q", {"creationTimestamp": "yesterday"}),
            timed(pod("r"), after="9999999h"),
        )
    assert str(raised.value).splitlines() == [
        "the input has 4 errors:",
        "  f:2: Deployment default/d: metadata.annotations.moorage.simulate/runs-for: "
        '"2 hours" is not a duration; write it like 15s, 1m30s or 250ms',
        "  f:3: Pod default/p: metadata.annotations.moorage.simulate/run-for: "
        "is not known; write moorage.simulate/arrives-after or moorage.simulate/runs-for",
        "  f:4: Pod default/q: metadata.creationTimestamp: "
        '"yesterday" is not a time; write 2025-01-01T12:00:00Z',
        "  f:5: Pod default/r: metadata.annotations.moorage.simulate/arrives-after: "
        '"9999999h" is more than 100 years; shorten it',
    ]
