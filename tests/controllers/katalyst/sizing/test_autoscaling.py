"""vpa, without a cluster."""

import json

import pytest
from msgspec import to_builtins

from moorage.api.decode import convert
from moorage.api.katalyst.autoscalers import RecommendationSpec, ResourcePolicy
from moorage.api.katalyst.profiles import CPU_LOAD, SPD
from moorage.api.meta import format_time
from moorage.controllers.katalyst.vpa import guaranteed, recommenders, replacing, resizing, targets
from moorage.controllers.katalyst.vpa.resizing import State
from tests.controllers.katalyst.nodes import manifest
from tests.controllers.katalyst.sizing.support import GI, kvpa, parsed, replica, sizes

BOTH = {"cpu": "3", "memory": "1Gi"}
GPU = "example.com/gpu"


def spec(*containers, **by_pod):
    pods = [{"podName": name, "containerRecommendations": [each]} for name, each in by_pod.items()]
    document = {"containerRecommendations": containers, "podRecommendations": pods}
    return convert(document, RecommendationSpec)


def policy(name="app", **fields):
    return convert({"containerPolicies": [{"containerName": name, **fields}]}, ResourcePolicy)


def pod(name="web-0", *, born=0, status=None, **fields):
    return parsed(replica(name, creationTimestamp=format_time(born), **fields) | {"status": status})


def cpu(size):
    return {"requests": {"cpu": size}}


@pytest.mark.parametrize(
    ("rules", "requests", "limits"),
    [
        (policy("other"), BOTH, BOTH),
        (policy(), {"cpu": "3"}, {"cpu": "3"}),
        (policy("*", maxAllowed={"cpu": 2}), {"cpu": 2}, {"cpu": 2}),
        (
            policy(minAllowed={"cpu": "3001m"}, controlledValues="RequestsOnly"),
            {"cpu": "3001m"},
            None,
        ),
        (
            policy(controlledResources=["memory"], controlledValues="LimitsOnly"),
            None,
            {"memory": "1Gi"},
        ),
        (policy(controlledResources=[]), {}, {}),
    ],
)
def test_a_policy_bounds_a_recommendation(rules, requests, limits):
    [app] = targets.bounded(spec(sizes(requests=BOTH, limits=BOTH)), rules).container_resources
    assert [side and side.target for side in (app.requests, app.limits)] == [requests, limits]
    assert all(side.uncapped_target == BOTH for side in (app.requests, app.limits) if side)


def test_only_controlled_resources_are_wanted_and_only_those_that_pods_have_are_current():
    recommended = spec(sizes(requests=BOTH, limits={"cpu": "4"}))
    status = targets.bounded(recommended, policy(controlledResources=["memory"]))
    wanted = {"app": {"requests": {"memory": "1Gi"}}}
    assert targets.wanted_sizes(status, [pod()], group=True) == [wanted]
    [app] = targets.with_current(status, [pod()], group=True).container_resources
    assert (app.requests.current, app.limits.current) == ({}, {})


@pytest.mark.parametrize(
    ("size", "rules", "complaint"),
    [
        ("1", policy(minAllowed={"cpu": 2}, maxAllowed={"cpu": 1}), r"Policies\[0\]: cpu: minAll"),
        ("-1", policy(), "negative"),
        ("1e1.5", policy("other"), "not a quantity"),
    ],
)
def test_unusable_figures_are_refused(size, rules, complaint):
    with pytest.raises(ValueError, match=complaint):
        targets.bounded(spec(sizes(**cpu(size))), rules)


def test_a_pods_own_entry_beats_the_groups():
    status = targets.bounded(spec(sizes(**cpu("2")), a=sizes(**cpu("3"))), policy())
    now = {"a": "100m", "b": "2000m", "c": "4", "d": "3"}
    pods = [pod(name, requests={"cpu": size}) for name, size in now.items()]
    assert targets.wanted_sizes(status, pods[:2], group=True) == [
        {"app": cpu("3")},
        {"app": cpu("2")},
    ]
    assert targets.wanted_sizes(status, pods[:2], group=False) == [{"app": cpu("3")}, {}]

    def current(pods, group=True):
        shown = targets.with_current(status, pods, group=group)
        own = shown.pod_resources[0].container_recommendations[0]
        return [each.requests.current.get("cpu") for each in (shown.container_resources[0], own)]

    assert current(pods) == ["3", "100m"]
    assert current(pods[1:2]) == ["2", None]
    assert current(pods, group=False) == [None, "100m"]


@pytest.mark.parametrize("prefix", ["", "PodMatchingStrategy"])
def test_pods_are_matched_by_age_under_either_spelling(prefix):
    def matched(strategy):
        made = kvpa(podMatchingStrategy=strategy)
        made["metadata"]["creationTimestamp"] = format_time(5)
        return [born for born in (4, 5, 6) if targets.is_matched(pod(born=born), parsed(made))]

    assert matched("All") == [4, 5, 6]
    assert (matched(f"{prefix}ForFreshPod"), matched(f"{prefix}ForHistoricalPod")) == ([5, 6], [4])


def pending(reason, **fields):
    return {"conditions": [{"type": "PodResizePending", "reason": reason, **fields}]}


def running_at(size):
    return {"containerStatuses": [{"name": "app", "resources": cpu(size)}]}


@pytest.mark.parametrize(
    ("subject", "wanted", "state", "why"),
    [
        (pod(), cpu("0.5"), State.APPLIED, ""),
        (pod(status=running_at("500m")), cpu("500m"), State.APPLIED, ""),
        (pod(status=pending("Deferred")), {}, State.APPLIED, ""),
        (pod(status=running_at("1")), cpu("500m"), State.IN_PROGRESS, ""),
        (
            pod(status={"conditions": [{"type": "PodResizeInProgress"}]}),
            cpu("500m"),
            State.IN_PROGRESS,
            "",
        ),
        (pod(status=pending("Deferred")), cpu("500m"), State.DEFERRED, ""),
        (pod(status=pending("Infeasible")), cpu("500m"), State.INFEASIBLE, ""),
        (
            pod(status=pending("Infeasible", observedGeneration=2), generation=3),
            cpu("500m"),
            State.IN_PROGRESS,
            "",
        ),
        (pod(), cpu("1"), State.DIFFERS, ""),
        (pod(), {"limits": {GPU: 1}}, State.UNRESIZABLE, ""),
        (pod(limits={"cpu": "1"}), cpu("2"), State.REFUSED, "above its limit"),
        (pod(), {"limits": {"cpu": "100m"}}, State.REFUSED, "above its limit"),
        (pod(requests={}), cpu("1"), State.REFUSED, "from BestEffort to Burstable"),
        (pod(requests=BOTH, limits=BOTH), cpu("1"), State.REFUSED, "from Guaranteed to Burstable"),
        (pod(), {"limits": {"cpu": "500m", "memory": "1Gi"}}, State.REFUSED, "to Guaranteed"),
        (pod(requests=BOTH, limits=BOTH), cpu("4") | {"limits": {"cpu": 4}}, State.DIFFERS, ""),
    ],
)
def test_where_a_pod_stands(subject, wanted, state, why):
    found = resizing.standing(subject, {"app": wanted, "absent": cpu("1")})
    assert found.state is state
    assert why in found.why_refused


FLOOR = {"minAllowed": {"cpu": "100m"}}


@pytest.mark.parametrize(
    ("made", "size", "why"),
    [
        (kvpa(recommender="Percentile"), "4", ""),
        (kvpa(recommender="AvgLoadToCpuRequest", policy=FLOOR), "1", ""),
        (kvpa(recommender="AvgLoadToCpuRequest"), "1", "cpu limit of app would fall too; set minA"),
        (kvpa(recommender="Percentile", policy={"minAllowed": {"memory": 1}}), "1", "minAllowed"),
        (kvpa(recommender="Percentile", policy={"controlledValues": "RequestsOnly"}), "1", "QoS"),
        (kvpa(recommender="Percentile", strategy="Recreate", policy=FLOOR), "1", "QoS"),
        (kvpa(policy=FLOOR), "1", "QoS"),
    ],
)
def test_a_guaranteed_pods_limits_follow_a_built_in_recommender(made, size, why):
    rules, wanted = parsed(made).spec, {"app": cpu(size)}
    found = guaranteed.standing_under(rules, pod(requests=BOTH, limits=BOTH), wanted)
    assert found.state is (State.REFUSED if why else State.DIFFERS)
    assert why in found.why_refused
    assert why or found.changes == {"app": cpu(size) | {"limits": {"cpu": size}}}
    assert guaranteed.standing_under(rules, pod(limits={"cpu": "9"}), wanted).changes == wanted


@pytest.mark.parametrize(
    ("old", "kept"),
    [
        ('{"app":{"requests":{"cpu":"9","memory":"9Gi"},"limits":{"cpu":"9"}}}', {}),
        ('{"proxy":{"limits":{"cpu":"9"}}}', {"proxy": {"limits": {"cpu": "9"}}}),
        *((bad, {}) for bad in ("", "[]", '{"app":1}', '{"app":{"requests":1}}')),
    ],
)
def test_the_annotation_keeps_only_the_entries_of_other_containers(old, kept):
    wanted = {"requests": {"cpu": 2, GPU: 1}}
    found = resizing.standing(pod(annotations={resizing.RESIZE_RESOURCES: old}), {"app": wanted})
    text = resizing.annotations(found, policy())[resizing.RESIZE_RESOURCES]
    assert json.loads(text) == {"app": {"requests": {"cpu": "2", GPU: "1"}}} | kept
    patch = resizing.resize_patch(found)
    assert patch["spec"]["containers"] == [{"name": "app", "resources": cpu(2)}]


def test_best_effort_waits_five_minutes_for_room():
    deferred = pod(status=pending("Deferred", lastTransitionTime=format_time(100)))
    found = resizing.standing(deferred, {"app": cpu("500m")})
    assert [replacing.patience_left(found, now) for now in (110, 400, 900)] == [290, 0, 0]


READY = {"conditions": [{"type": "Ready", "status": "True"}]}
A, B, UNREADY = pod("a", born=2, status=READY), pod("b", born=1, status=READY), pod("c", born=3)


@pytest.mark.parametrize(
    ("candidates", "others", "replicas", "victim"),
    [
        ([A, B], [], 2, B),
        ([A, B], [], 3, None),
        ([A, B], [UNREADY], 2, None),
        ([A, UNREADY], [], 2, UNREADY),
        ([A, UNREADY], [pod("d", status=READY, deletionTimestamp=format_time(9))], 2, None),
        ([pod(status=READY, owned=False)], [], 1, None),
    ],
)
def test_which_pod_is_evicted_next(candidates, others, replicas, victim):
    verdict = replacing.next_eviction(candidates, candidates + others, replicas, spec(), {})
    assert (verdict.victim, bool(verdict.why_not)) == (victim, victim is None)


def test_a_useless_eviction_is_not_repeated_until_the_targets_change():
    recorded = {replacing.ROUND: replacing.next_eviction([A, B], [A, B], 2, spec(), {}).round}
    pods = [A, pod("new", born=3, status=READY)]
    assert replacing.next_eviction(pods, pods, 2, spec(), recorded).victim is None
    assert replacing.next_eviction(pods, pods, 2, spec(sizes(**cpu("1"))), recorded).victim == A


def test_each_containers_load_is_averaged_by_window():
    def item(window, **loads):
        containers = [{"name": name, "usage": {CPU_LOAD: loads[name]}} for name in loads]
        return {"window": window, "containers": [*containers, {"name": "mute", "usage": {}}]}

    items = [item("1h0m0s", a=1, b="1", idle=0), item("2h", a="4", b="0"), item("soon", a=99)]
    metrics = [
        {"aggregator": "max", "items": [item("1h", a=99)]},
        {"aggregator": "avg", "items": items},
    ]
    profile = parsed(manifest(SPD, "web", status={"aggMetrics": metrics}))
    wanted = {"a": {"cpu": "3"}, "b": {"cpu": "333m"}, "idle": {"cpu": "1m"}}
    assert recommenders.average_load(profile) == wanted


@pytest.mark.parametrize(
    ("old", "new", "percent", "wanted"),
    [
        ("1", "1099m", 10, "1"),
        ("1", "901m", 10, "1"),
        ("1", "1100m", 10, "1100m"),
        ("1", "1001m", 0, "1001m"),
        ("1000m", "1", 0, "1000m"),
        ("0", "1m", 10, "1m"),
    ],
)
def test_a_small_change_is_not_passed_on(old, new, percent, wanted):
    [found] = recommenders.steadied({"app": {"cpu": new}}, spec(sizes(**cpu(old))), percent, {})
    assert to_builtins(found) == sizes(**cpu(wanted))


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ("2400Mi", "1Gi", "2458Mi"),  # however small the step
        ("2500Mi", "1Gi", "2500Mi"),
        ("8Gi", "1Gi", "2458Mi"),
        ("1Gi", "3Gi", "3Gi"),
    ],
)
def test_memory_stays_above_a_kill(old, new, wanted):
    before, measured = spec(sizes(requests={"memory": old})), {"app": {"cpu": "1", "memory": new}}
    [found] = recommenders.steadied(measured, before, 10, {"app": 2 * GI, "other": 9 * GI})
    assert found.requests.resources == {"cpu": "1", "memory": wanted}


@pytest.mark.parametrize("percent", ["10", True, 101, -1, 1.5])
def test_a_bad_buffer_names_its_field(percent):
    rules = convert({"algorithmPolicy": {"extensions": {"bufferPercent": percent}}}, ResourcePolicy)
    with pytest.raises(ValueError, match=r"extensions\.bufferPercent: use a whole number"):
        recommenders.buffer_percent(rules)
