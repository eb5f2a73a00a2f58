"""No configuration wins by doing less, or by doing the same work twice."""

import re

import pytest

from tests.simulate.command import run
from tests.simulate.inputs import node, owned_by, pod, workload
from tests.simulate.whatif.support import checked, configuration, gpu_node, gpu_pod, timed, written

USUAL = {}
NO_NODES = {"nodeSelector": "pool=none"}
NO_PREEMPTION = {"profiles": [{"plugins": {"DefaultPreemption": {"enabled": False}}}]}
OWNED = owned_by("ReplicaSet", "r")
WAITS = ("Mean wait", "Median wait", "95th percentile wait", "Longest wait")


@pytest.fixture
def compare(tmp_path):
    def table_and_metrics(objects, schedulers, *options):
        for n, scheduler in enumerate(schedulers):
            options += (f"--config={written(tmp_path / f'{n}.json', configuration(**scheduler))}",)
        table = run(objects, "--seed=0", *options).stdout.partition("\n\n")[0]
        rows = (re.split(r" {3,}", line) for line in table.splitlines()[1:])
        metrics = [each["metrics"] for each in checked(objects, *options)[1]["comparison"]]
        return {label: cells for label, *cells in rows}, metrics

    return table_and_metrics


def test_a_configuration_that_starts_nothing_wins_nothing(compare):
    objects = [gpu_node("n", 3), *(timed(gpu_pod(name, 2), runs="1h") for name in "pq")]
    rows, (idle, busy) = compare(objects, [NO_NODES, USUAL], "--replay")
    assert [label for label, cells in rows.items() if "*" in cells[0]] == []
    assert [rows[label] for label in WAITS] == [
        [">2h", f"{wait} *"] for wait in ("30m", "0s", "1h", "1h")
    ]
    assert (idle["waits"]["mean"], idle["neverStarted"], busy["neverStarted"]) == (7200, 2, 0)


def test_a_pod_that_never_starts_counts_even_if_no_time_passes(compare):
    rows, _ = compare([node("n"), pod("p")], [NO_NODES, USUAL], "--replay")
    assert rows["Longest wait"] == [">0s", "0s *"]


def test_a_short_busy_run_that_leaves_the_long_pod_does_not_win_on_utilisation(compare):
    objects = [node("a", labels={"pool": "a"}), node("b")]
    objects.append(timed(pod("short", cpu="4", nodeSelector={"pool": "a"}), runs="1m"))
    objects.append(
        timed(pod("long", cpu="4", nodeSelector={"kubernetes.io/hostname": "b"}), runs="100m")
    )
    rows, _ = compare(objects, [{"nodeSelector": "pool=a"}, USUAL], "--replay")
    assert rows["Utilisation of cpu"] == ["1.0%", "50.5% *"]
    assert rows["Length of the replay"] == ["1m", "1h40m"]


def test_a_pod_that_no_run_can_start_does_not_cost_the_faster_its_lead(compare):
    objects = [node("a", labels={"pool": "a"}), node("b"), pod("huge", cpu="9")]
    objects += (timed(pod(name, cpu="4"), runs="1h") for name in "pq")
    _, metrics = compare(objects, [USUAL, {"nodeSelector": "pool=a"}], "--replay")
    assert [(m["seconds"], m["utilisation"]["cpu"]) for m in metrics] == [(3600, 1), (7200, 1)]


def test_work_that_is_done_twice_is_lost(compare):
    urgent = [timed(pod(f"u{n}", cpu="1", priority=9), f"{n * 50}m", "1s") for n in (1, 2, 3)]
    objects = [node("n"), timed(pod("low", OWNED, cpu="4"), runs="1h"), *urgent]
    rows, (evicting, patient) = compare(objects, [USUAL, NO_PREEMPTION], "--replay")
    assert rows["Evictions"] == ["3", "0 *"]
    assert rows["Utilisation of cpu"] == ["28.6%", "40.0% *"]
    assert rows["Lost work in cpu"] == ["71.4%", "0.0% *"]
    assert evicting["utilisation"]["cpu"] < patient["utilisation"]["cpu"]


def test_a_service_loses_no_work_by_an_eviction(compare):
    objects = [
        node("n"),
        pod("web", OWNED, cpu="4"),
        timed(pod("u", cpu="4", priority=9), "1m", "1m"),
    ]
    _, [metrics, _] = compare(objects, [USUAL, USUAL], "--replay")
    assert (metrics["utilisation"]["cpu"], metrics["lostWork"]["cpu"]) == (1, 0)


def test_failing_a_job_is_no_way_to_end_sooner(compare):
    job = timed(workload("Job", "j", {"cpu": "4"}, backoffLimit=0), runs="1h")
    objects = [node("n"), job, timed(pod("u", cpu="4", priority=9), "1m", "1m")]
    rows, _ = compare(objects, [USUAL, NO_PREEMPTION], "--replay")
    assert rows["Failed Jobs"] == ["1", "0 *"]
    assert [label for label, cells in rows.items() if "*" in cells[0]] == []


def test_placing_less_wins_no_room_and_no_whole_gpus(compare, tmp_path):
    objects = [gpu_node("n", 4), gpu_pod("p", 3, nodeSelector={"pool": "absent"})]
    careless = {"profiles": [{"plugins": {"NodeAffinity": {"enabled": False}}}]}
    probe = written(tmp_path / "probe.json", gpu_pod("more", 1))
    rows, _ = compare(objects, [USUAL, careless], f"--how-many={probe}")
    assert (rows["Stranded GPUs"], rows["More that fit"]) == (["0.0", "1.0"], ["4", "1"])


def test_placing_a_victim_again_is_no_gain(compare, tmp_path):
    objects = [node("a"), node("b", "2"), pod("old", OWNED, cpu="2", nodeName="a")]
    added = written(tmp_path / "added.json", pod("new", cpu="4", priority=9))
    rows, _ = compare(objects, [USUAL, NO_PREEMPTION], f"--add={added}")
    assert rows["Pods placed"] == ["1 *", "0"]
