import random
from collections import Counter

import pytest

from moorage.api.decode import convert
from moorage.api.elastic_quota import ELASTIC_QUOTA, OLD_ELASTIC_QUOTA, ElasticQuota, limits_of
from moorage.api.pod import Pod
from moorage.api.requests import pod_requests
from moorage.api.versions import NEWEST, Features
from moorage.controllers.elastic_quota.controller import status_patch
from moorage.controllers.elastic_quota.usage import Usage
from moorage.controllers.elastic_quota.warnings import problems_in
from tests.support.builders import GPU, container, pod

FEATURES = Features.of(NEWEST)


def pod_in(phase, *args, **options):
    return convert(pod("p", *args, **options) | {"status": {"phase": phase}}, Pod)


@pytest.mark.parametrize(
    ("subject", "used"),
    [
        (pod_in("Running", "500m", more={GPU: 2}), {"cpu": 500, GPU: 2}),
        (pod_in("Pending", "1", nodeName="node"), {}),
        (pod_in("Succeeded", "1"), {}),
        (pod_in("Running", "2", initContainers=[container("init", "3")]), {"cpu": 3000}),
        (
            pod_in("Running", "2", initContainers=[container("s", "1", restartPolicy="Always")]),
            {"cpu": 3000},
        ),
        (pod_in("Running", "1", overhead={"cpu": "250m"}), {"cpu": 1250}),
        (pod_in("Running", "1e1000"), {"cpu": 10**33}),
    ],
)
def test_what_a_pod_counts_for(subject, used):
    usage = Usage(FEATURES)
    assert usage.update(None, subject) == ("default" if used else None)
    assert usage.of("default") == used
    usage.update(subject, None)
    assert usage.of("default") == {}


@pytest.mark.parametrize("seed", range(5))
def test_usage_kept_through_changes_equals_a_fresh_sum(seed):
    chance, usage, pods = random.Random(seed), Usage(FEATURES), {}
    for _ in range(150):
        key = namespace, _ = chance.choice("ab"), chance.randrange(4)
        phase = chance.choice(["Pending", "Running", "Running", "Failed", None])
        sizes = chance.choice([None, "0", "100m", "2"]), chance.choice([None, "1Gi"])
        new = phase and pod_in(phase, *sizes, namespace=namespace)
        usage.update(pods.get(key), new)
        pods[key] = new
        fresh = Counter()
        for (home, _), each in pods.items():
            if home == namespace and each and each.status.phase == "Running":
                fresh += pod_requests(each, FEATURES)
        assert usage.of(namespace) == fresh


@pytest.mark.parametrize(
    ("spec", "written", "usage", "changes"),
    [
        ({"min": {"cpu": 1}, "max": {GPU: 1}}, {}, {}, {"cpu": "0", GPU: "0"}),
        ({}, {}, {"cpu": 1500, "memory": 2**30}, {"cpu": "1500m", "memory": "1Gi"}),
        ({}, {"cpu": "1.5", "memory": 1024}, {"cpu": 1500, "memory": 1024}, None),
        ({"max": {"cpu": 1}}, {"cpu": "1", GPU: "1"}, {}, {"cpu": "0", GPU: None}),
        ({}, {"cpu": "1e1.5"}, {"cpu": 1000}, {"cpu": "1"}),
        ({}, {}, {}, None),
    ],
)
def test_the_patch(spec, written, usage, changes):
    quota = convert({"spec": spec, "status": {"used": written}}, ElasticQuota)
    assert status_patch(quota, usage) == ({"used": changes} if changes else {})


@pytest.mark.parametrize(
    ("spec", "floor", "ceiling", "problem"),
    [
        ({"min": {"cpu": 1}, "max": {GPU: 2}}, {"cpu": 1000}, {GPU: 2}, None),
        ({"min": {GPU: 3}, "max": {GPU: 2}}, {GPU: 2}, {GPU: 2}, "(3) is above spec.max."),
        ({"max": {"cpu": "-1"}}, {}, {"cpu": 0}, "spec.max.cpu is negative"),
        ({"max": {"cpu": "1e1.5"}}, {}, {}, "spec.max.cpu is left out"),
        ({"max": {"requests.cpu": 1}}, {}, {}, "spec.max.requests.cpu is left out"),
    ],
)
def test_how_limits_are_read(spec, floor, ceiling, problem):
    limits = limits_of(convert({"spec": spec}, ElasticQuota))
    assert (limits.min, limits.max) == (floor, ceiling)
    assert [problem in each for each in limits.problems] == ([True] if problem else [])


def test_only_the_oldest_quota_counts_whatever_its_api_group():
    def made(name, year):
        metadata = {"name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
        return convert({"metadata": metadata, "spec": {"max": {"pods": 1}}}, ElasticQuota)

    stray, bad = problems_in(
        [(ELASTIC_QUOTA, made("a", 2025)), (OLD_ELASTIC_QUOTA, made("b", 2024))]
    )
    assert (stray.regarding.name, stray.reason) == ("a", "DuplicateQuota")
    assert "elasticquotas.scheduling.sigs.k8s.io/b came first" in stray.note
    assert (bad.regarding.name, bad.reason) == ("b", "InvalidQuota")
