"""The large cluster's inputs and verdicts."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from bench.checker import violations
from bench.contenders import CONTENDERS
from bench.scenario import Options
from bench.scenarios.large_cluster import pods
from bench.scenarios.large_cluster.building import copy_pods
from bench.scenarios.large_cluster.etcd import connect_to_etcd
from bench.scenarios.large_cluster.layout import PODS_PER_NODE, Layout
from bench.scenarios.large_cluster.measure import Run
from bench.scenarios.large_cluster.nodes import nodes
from bench.scenarios.large_cluster.report import report
from bench.workload import SIZES
from moorage.api.meta import format_time
from moorage.api.node import NAMESPACE
from moorage.api.pod import POD

FULL = Options(SIZES["full"], [], CONTENDERS, 1, Path())
THEIRS = Run("kube-scheduler", 5000, 10, 1, 1, [0.01] * 90 + [0.1] * 10, 1, 1000, [])
OURS = replace(THEIRS, contender="moorage", first_binding_seconds=20, peak_bytes=500)


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({}, None),
        ({"peak_bytes": 501}, "peak memory"),
        ({"first_binding_seconds": 20.1}, "the first binding"),
        ({"waits": [0.011] * 100}, "the p50"),
        ({"waits": [0.001] * 98 + [0.2] * 2}, "the p99"),
        ({"violations": ["overfilled"]}, "moorage: overfilled"),
    ],
)
def test_verdicts(change, missed):
    failures = report(FULL, [THEIRS, replace(OURS, **change)], []).failures
    assert [missed in failure for failure in failures] == ([True] if missed else [])


def test_the_residents_have_their_own_names_and_fit_on_their_nodes():
    layout = Layout(40)
    homes = {replica.name: replica.node for replica in layout.residents}
    assert Counter(homes.values()) == dict.fromkeys(layout.nodes, PODS_PER_NODE)
    assert violations(nodes(layout), [pods.pod(each) for each in layout.residents], homes) == []


def covers(whole, part):
    if isinstance(part, dict):
        return all(key in whole and covers(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(any(covers(a, b) for a in whole) for b in part)
    return whole == part


async def test_a_copied_pod_reads_as_if_it_had_been_created(clean_cluster, client):
    layout = Layout(2)
    await client.create(NAMESPACE, {"metadata": {"name": layout.namespaces[0]}})
    async with connect_to_etcd(clean_cluster) as etcd:
        await etcd.put_all(await copy_pods(clean_cluster, etcd, layout.residents))
    for replica in layout.residents:
        read = json.loads(await client.get_raw(POD, replica.name, replica.app.namespace))
        assert covers(read, pods.pod(replica) | pods.running(replica))
        meta = read["metadata"]
        assert (meta["uid"], meta["creationTimestamp"]) == (
            replica.uid,
            format_time(replica.created),
        )
        managers = [entry["manager"] for entry in meta["managedFields"]]
        assert managers == ["kube-controller-manager", "kubelet"]
