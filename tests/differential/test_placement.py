"""Feasible nodes, each plugin's scores and failure messages, against the real kube-scheduler."""

from dataclasses import replace

from moorage.api.decode import convert
from moorage.api.selectors import LabelSelector, matches
from tests.differential import placement_cases as cases
from tests.differential.edits import change, drop
from tests.differential.harness import compare
from tests.differential.placement_cluster import PODS_A_ROUND, prepare
from tests.differential.placement_rules import RULES
from tests.differential.profiles import FIT, PROFILES
from tests.differential.scenario import LEAKED_ERROR, PODS, Difference, Scenario


def _as_read_without_labels(selector):
    return {} if matches(convert(selector, LabelSelector).compile(), {}) else selector


KNOWN_FAULTS = [
    Difference(
        "the incoming pod's negative namespaceSelector also matches the namespaces it excludes",
        pod=change("spec.affinity.**.namespaceSelector", _as_read_without_labels),
        case=cases.NEGATIVE_SELECTOR,
    ),
    Difference(
        "NodeResourcesFit scores without the incoming pod's pod-level requests",
        pod=drop("spec.resources"),
        only_score_of=FIT,
        case=cases.POD_LEVEL_SCORE,
    ),
    replace(LEAKED_ERROR, case=cases.VETO),
]


async def test_placement_agrees_with_kube_scheduler(fresh_sandbox):
    rounds = PODS * 21 // 20 // PODS_A_ROUND + 1  # gated pods are not attempted
    scenario = Scenario(prepare, rounds, RULES, KNOWN_FAULTS, PROFILES, cases=cases.CASES)
    report = await compare(fresh_sandbox, scenario)
    assert report.compared["pods"] >= PODS
    assert report.compared["never attempted"]
