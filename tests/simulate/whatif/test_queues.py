"""What a simulation says of declared queues."""

import json

import pytest

from moorage.simulate.findings import Findings
from tests.plugins.queues.support import team
from tests.simulate.inputs import manifest
from tests.simulate.whatif.support import GPU, ask, checked, configuration, gpu_node, gpu_pod, timed

QUEUES = [
    team("lab", namespaces=["a", "shared"], weight=3),
    team("shop", namespaces=["shared"], namespaceSelector="team=shop"),
]


def pod_in(namespace, name="p", queue=None):
    made = timed(gpu_pod(name, 1), None, "1h")
    labels = {"moorage.queue/name": queue} if queue else {}
    made["metadata"] |= {"namespace": namespace, "labels": labels}
    return made


def test_every_run_of_a_comparison_reports_by_the_declared_queues(tmp_path):
    web = manifest("Namespace", "web")
    web["metadata"]["labels"] = {"team": "shop"}
    pods = [pod_in("a"), pod_in("web"), pod_in("shared", queue="shop"), pod_in("stray")]
    for name, scheduler in (("plain", {}), ("queues", {"queues": QUEUES})):
        (tmp_path / f"{name}.json").write_text(json.dumps(configuration(**scheduler)))
    configs = [f"--config={tmp_path / name}.json" for name in ("plain", "queues")]
    _, printed = checked([gpu_node("n", 8), web, *pods], "--replay", *configs)
    counts = [
        {name: each["count"] for name, each in run["metrics"]["jobs"]["byTeam"].items()}
        for run in printed["comparison"]
    ]
    assert counts == [{"lab": 1, "shop": 2, "(no queue)": 1}] * 2


def test_a_split_by_the_queues_weights_is_fair():
    queues = [team("a", weight=3), team("b")]
    pods = [pod_in(name, f"p{n}") for name in "ab" for n in range(8)]
    outcome = ask([gpu_node("n", 8, cpu="64"), *pods], {"queues": queues})
    assert sum(key.startswith("a/") for key in outcome.placements) == 6
    assert outcome.measures.metrics.fairness == pytest.approx(1)


@pytest.mark.parametrize(
    ("queues", "pool", "note"),
    [
        ([team("a", 8), team("b", {f"{GPU}@big": 8}, limit={"pods": 9})], "x", None),
        ([team("lab", 16), team("a", 16, parent="lab")], "x", None),
        ([team("a", limit={f"{GPU}s": 4})], "x", f"no node has: {GPU}s"),
        ([team("a", {f"{GPU}@big": 8})], "X", "no node is in these nodePools: big"),
        ([team("a", 12), team("b", 12)], "x", f"honoured: 24 of 16 {GPU}"),
        ([team("a", {f"{GPU}@big": 9})], "x", f"9 of 8 {GPU} in big"),
        ([team("a", {f"{GPU}@big": 1, GPU: 9})], "x", f"9 of 8 {GPU} in other nodes"),
    ],
)
def test_a_plan_that_does_not_suit_the_nodes_gets_a_note(queues, pool, note):
    findings, nodes = Findings(), [gpu_node("x", 8), gpu_node("z", 8)]
    scheduler = {"queues": queues, "nodePools": {"big": f"kubernetes.io/hostname={pool}"}}
    ask(nodes, scheduler, findings=findings)
    assert [each.endswith(note) for each in findings.notes] == [True] * bool(note)
