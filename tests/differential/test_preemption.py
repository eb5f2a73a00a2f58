"""The victims on every node, the chosen node and the messages, against the real kube-scheduler."""

from moorage.plugins.affinity_terms import PlacedTerms
from tests.differential import preemption_cases as cases
from tests.differential.case import CRITERIA, criteria
from tests.differential.edits import change, drop, find
from tests.differential.harness import compare
from tests.differential.preemption_cluster import prepare
from tests.differential.scenario import (
    Difference,
    Scenario,
    others_matter,
    pod_matters,
    reported,
    scaled,
)
from tests.support.builders import GPU, HOST, REQUIRED, requirement

_BUDGET = "PodDisruptionBudget"


def _needs_a_label(budget):
    """Every labelled pod here has an `app`."""
    if selector := budget["spec"].get("selector"):
        selector.setdefault("matchExpressions", []).append(requirement("app", "Exists"))


def _sees_a_nominee_beyond_its_node(case):
    """Ports and terms by hostname reach no further than the nominated node, so must agree.

    But a pod with affinity to its own kind may go anywhere only while there is none on any node.
    """
    pod, profile = case.mirror.subject(case.pod)
    own_keys = set(find(case.pod, "spec.affinity.**.topologyKey"))
    with case.mirror.engine.state.nominated_pods.in_force(pod, profile) as holds:
        nominees = [hold.owner.shape.spec.affinity.pod_anti_affinity for hold in holds]
    keys = own_keys | {term.topology_key for terms in nominees for term in terms.required}
    follows = find(case.pod, f"spec.affinity.podAffinity.{REQUIRED}")
    return bool(nominees) and bool(
        keys - {HOST} or follows or find(case.pod, "spec.topologySpreadConstraints")
    )


def _only_nominees_bring_affinity(case):
    """kube-scheduler then skips its affinity filter, before it has looked at nominations."""
    pod, _ = case.mirror.subject(case.pod)
    forbidden = case.mirror.cluster.index(PlacedTerms).forbidding(pod.shape)
    return not forbidden and not find(case.pod, f"spec.affinity.*.{REQUIRED}")


DIFFERENCES = [
    Difference(
        "known fault: a budget with an empty selector is overlooked",
        objects={_BUDGET: drop("spec.selector", lambda selector: not selector)},
        case=cases.EMPTY_SELECTOR,
    ),
    Difference(
        "known fault: budgets are overlooked for unlabelled pods",
        objects={_BUDGET: _needs_a_label},
        case=cases.UNLABELLED,
    ),
    Difference(
        "deliberate: terminating pods are the first victims, and spend no budget",
        objects={"Pod": drop("metadata.deletionTimestamp")},
        case=cases.TERMINATING,
    ),
    Difference(
        "deliberate: a nominated pod's anti-affinity always counts",
        nominees=drop("spec.affinity.podAntiAffinity"),
        applies=_only_nominees_bring_affinity,
        case=cases.NOMINEES_AFFINITY,
    ),
    Difference(
        "deliberate: pods nominated to other nodes count too",
        waives=_sees_a_nominee_beyond_its_node,
        case=cases.NOMINEE_NEXT_DOOR,
    ),
]


def _evicting(rule):
    return lambda case: bool(case.outcome.victims) and rule(case)


def _node_chosen_by(criterion):
    """The two best nodes tie on every earlier criterion, but not on this one."""

    def decided(case):
        best = [
            criteria(c) for c in case.mirror.post_filter(case.pod, every_candidate=True).candidates
        ]
        firsts = (next((k for k in other if other[k] != best[0][k]), None) for other in best[1:])
        return criterion in firsts

    return _evicting(decided)


def _nominations_matter(case):
    with case.mirror.supposing_nominees(drop("status.nominatedNodeName")):
        return case.mirror.judge(case.pod) != case.outcome


def _evictions_fall_short(text):
    return lambda case: text in case.outcome.message.partition("preemption: ")[2]


RULES = {
    "priorities": _evicting(others_matter("Pod", change("spec.priority", lambda _: -1))),
    "start times": _evicting(others_matter("Pod", drop("status.startTime"))),
    "budgets": _evicting(others_matter(_BUDGET, drop("spec.selector"))),
    "disruptionsAllowed": _evicting(others_matter(_BUDGET, drop("status.disruptionsAllowed"))),
    "disruptedPods": _evicting(others_matter(_BUDGET, drop("status.disruptedPods"))),
    "ports": _evicting(pod_matters(drop("spec.containers.*.ports"))),
    "extended resources": _evicting(
        pod_matters(change("spec.**.requests", lambda sizes: sizes | {GPU: "0"}))
    ),
    "anti-affinity": _evicting(pod_matters(drop("spec.affinity.podAntiAffinity"))),
    "anti-affinity of victims": _evicting(others_matter("Pod", drop("spec.affinity"))),
    "affinity": pod_matters(drop("spec.affinity.podAffinity")),
    "spread": _evicting(pod_matters(drop("spec.topologySpreadConstraints"))),
    "nominations hold room": _evicting(_nominations_matter),
    "the nominated node comes first": lambda c: c.outcome.feasible and _nominations_matter(c),
    **{f"node chosen by {criterion}": _node_chosen_by(criterion) for criterion in CRITERIA},
    "Never": reported("not eligible due to preemptionPolicy=Never."),
    "waiting for a victim": reported("not eligible due to a terminating pod"),
    **{
        text: _evictions_fall_short(text)
        for text in (
            "not helpful",
            "No preemption victims",
            "Insufficient cpu",
            "anti-affinity rules",
        )
    },
}


async def test_preemption_agrees_with_kube_scheduler(fresh_sandbox):
    profiles = [{"schedulerName": "moorage"}]
    scenario = Scenario(prepare, scaled(3), RULES, DIFFERENCES, profiles, cases=cases.CASES)
    report = await compare(fresh_sandbox, scenario)
    # This one difference checks nothing in its place, so it must stay rare.
    assert report.excused[DIFFERENCES[-1].name] <= report.compared["pods"] // 20
    assert report.compared["preemptions"] >= report.compared["pods"] // 4
