"""The inputs, checks and verdicts of the planner's scenario."""

import pstats
from dataclasses import replace

import pytest

from bench.scenarios.planner.measure import Run, budgets_broken, check, measure
from bench.scenarios.planner.report import report
from bench.scenarios.planner.workloads import COMPARED, GROWING, WORKLOADS
from moorage.errors import UserError
from tests.bench.test_scenarios import FULL
from tests.support.world import World


@pytest.mark.parametrize("name", [*COMPARED, *GROWING])
def test_a_small_cluster_has_the_right_outcome(name):
    workload = WORKLOADS[name]
    case = workload.case(0.01)
    world = World(*case.cluster, *case.arrivals, **case.scheduler)
    world.decisions()
    assert check(workload, case, world.bound(), world.evicted) == []
    assert bool(world.evicted) == workload.evicts


def test_a_run_counts_and_profiles_the_engine_alone(tmp_path):
    run = measure("preempt", 0.005, profile=tmp_path / "profile")
    assert (run.pods, run.placed, run.victims, run.violations) == (2, 2, 8, [])
    assert 0 < run.deciding < run.seconds
    called = pstats.Stats(str(tmp_path / "profile")).get_stats_profile().func_profiles
    assert "decide" in called
    assert "_convert" not in called


def test_the_engine_is_that_of_the_checkout_named(tmp_path, capfd):
    with pytest.raises(UserError, match="has no src/moorage"):
        measure("jobs", 0.001, tmp_path)
    (tmp_path / "src/moorage").mkdir(parents=True)
    (tmp_path / "src/moorage/__init__.py").write_text("raise SystemExit('the other one')")
    (tmp_path / "tests/support").mkdir(parents=True)
    (tmp_path / "tests/__init__.py").write_text("import moorage")
    with pytest.raises(UserError, match="failed on jobs"):
        measure("jobs", 0.001, tmp_path)
    assert "the other one" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("nodes", "evicted", "complaints"),
    [
        ([0] * 8 + [127] * 2, [], []),
        ([0] * 9 + [127], [], ["node-0000 has too little nvidia.com/gpu for its pods"]),
        ([0] * 8 + [128] * 2, [], ["gang job-0 spans 2 of example.com/rack"]),
        ([0] * 8 + [1], [], ["job-0-9 is not bound", "gang job-0 has 9 of its 10 members bound"]),
        ([0] * 8 + [1] * 2, ["web"], ["web was evicted"]),
        ([], [], ["nothing was placed"]),
    ],
)
def test_the_check_of_an_outcome(nodes, evicted, complaints):
    workload = WORKLOADS["grow-racks-nodes"]
    placements = {f"job-0-{n}": f"node-{node:04}" for n, node in enumerate(nodes)}
    assert check(workload, workload.case(0.1), placements, evicted) == complaints


@pytest.mark.parametrize(("numbers", "broken"), [([0, 1, 2], 0), ([0, 3, 6], 2), ([0, 1, 3, 4], 2)])
def test_each_victim_after_a_budgets_first_counts(numbers, broken):
    three_services = WORKLOADS["preempt"].case(0.01)
    assert budgets_broken(three_services, [f"web-{n}" for n in numbers]) == broken


@pytest.mark.parametrize(
    ("name", "change", "missed"),
    [
        ("jobs", {"seconds": 16}, None),
        ("jobs", {"seconds": 17}, "jobs: 3x as fast"),
        ("racks", {"seconds": 1.1}, "racks: 50x as fast"),
        ("racks", {"placed": 9}, "racks: no fewer pods"),
        ("reclaim", {"violations": ["wrong"]}, "reclaim: wrong"),
        ("grow-place-nodes", {"seconds": 12}, None),
        ("grow-place-nodes", {"seconds": 12.1}, "grow-place-nodes: 10x as many"),
    ],
)
def test_verdicts(name, change, missed):
    runs = {each: Run(each, 0.5, 1, 10, 10, 0, 0, []) for each in WORKLOADS}
    others = [replace(runs[each], seconds=50) for each in COMPARED]
    runs[name] = replace(runs[name], **change)
    failures = report(FULL, list(runs.values()), others).failures
    assert [missed in failure for failure in failures] == ([True] if missed else [])
