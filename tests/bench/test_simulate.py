"""The inputs, check and verdicts of the simulate scenario."""

from dataclasses import replace

import pytest

from bench.scenarios.simulate.inputs import Case, cases_for, deployments
from bench.scenarios.simulate.measure import Run, Trial, misplaced
from bench.scenarios.simulate.report import report
from bench.workload import name_of, standard_nodes
from tests.bench.test_scenarios import FULL

CASES = cases_for(FULL.size)
JUST_MET = {
    "empty": Run(CASES.empty, 1, 1, 50, []),
    "light": Run(CASES.light, 2, 2, 100, []),
    "busy": Run(CASES.busy, 24, 24, 1200, []),
    "large": Run(CASES.large, 2399, 2399, 3 * 2**30 - 1, []),
}


def test_the_full_size_is_a_million_pods_on_50_000_nodes():
    assert CASES.large == Case(50_000, 1_000_000)


def test_a_third_of_the_deployments_have_rules_and_their_requests_vary():
    specs = [each["spec"]["template"]["spec"] for each in deployments(6000)]
    assert sum("affinity" in spec for spec in specs) == 10
    assert sum("topologySpreadConstraints" in spec for spec in specs) == 10
    assert len({str(spec["containers"]) for spec in specs}) > 40


def test_a_trial_runs_and_judges_the_real_command(tmp_path):
    # The fourth Deployment wants each of its 100 pods on a node of its own.
    run = Trial(Case(nodes=90, pods=400), tmp_path / "trial").run()
    assert run.violations == ["default/app-3 has 90 of its 100 pods placed"]
    assert min(run.seconds, run.cpu_seconds) > 0
    assert run.peak_bytes > 2**24


def test_the_check_holds_pods_to_their_templates():
    nodes, apart = standard_nodes(Case(100, 0)), deployments(400)[3:]
    placements = {f"default/app-3-hash-{n}": name_of(node) for n, node in enumerate(nodes)}
    assert misplaced(nodes, apart, placements) == []
    crowded = misplaced(nodes, apart, placements | {"default/app-3-hash-1": name_of(nodes[0])})
    assert [" shares " in line for line in crowded] == [True, True]
    stray = misplaced(nodes, apart, placements | {"default/web-hash-0": name_of(nodes[0])})
    assert stray == ["default/web-hash-0 belongs to no Deployment"]


@pytest.mark.parametrize(
    ("case", "change", "failure"),
    [
        ("light", {"seconds": 1.9}, "12x the time: missed, at 12.6x; 25.6x net of the nodes"),
        ("busy", {"peak_bytes": 1210}, "12x the memory: missed, at 12.1x"),
        ("large", {"peak_bytes": 3 * 2**30}, "under 3 GiB: missed, at 3.00 GiB"),
        ("large", {"seconds": 2424}, "one on 5,000 nodes: missed, at 10.1x"),
        ("empty", {"violations": ["it failed"]}, "0 pods on 5,000 nodes: it failed"),
    ],
)
def test_each_target_can_be_missed_alone(case, change, failure):
    runs = JUST_MET | {case: replace(JUST_MET[case], **change)}
    [found] = report(FULL, CASES, list(runs.values())).failures
    assert failure in found
