"""resourcerecommender, without a cluster."""

import pytest
from msgspec.structs import replace

from moorage.api.meta import format_time
from moorage.api.workloads import REPLICA_SET
from moorage.controllers.katalyst import oom
from moorage.controllers.katalyst.resourcerecommender import advice, policy
from moorage.controllers.katalyst.resourcerecommender.policy import Ask
from tests.controllers.katalyst.sizing.support import GI, MI, killed, parsed, rec, replica, workload

NOW, DAY = 1_700_000_000, 24 * 3600
WEB = parsed(workload("web", containers=("app", "proxy")))
CPU = {"resourceName": "cpu"}


def twice():
    made = rec("web")
    made["spec"]["resourcePolicy"]["containerPolicies"] *= 2
    return made


def with_cpu(**fields):
    return rec("web", policies={"app": [CPU | fields]})


@pytest.mark.parametrize(
    ("manifest", "reason", "field"),
    [
        (rec("", REPLICA_SET), "WorkloadNameIsEmpty", "targetRef.name"),
        (rec("web", REPLICA_SET), "WorkloadsUnsupported", "targetRef"),
        (rec("web", algorithm={"algorithm": "mean"}), "AlgorithmUnsupported", "algorithm:"),
        (rec("web", policies={}), "ContainerPoliciesNotFound", "containerPolicies"),
        (twice(), "ContainerDuplicate", "containerPolicies"),
        (rec("web", policies={"": [CPU]}), "ContainerNameEmpty", "[0].containerName"),
        (rec("web", policies={"*": [CPU], "ap": []}), "ContainersNotFound", "has app, proxy"),
        (rec("web", policies={"app": []}), "ControlledResourcesPoliciesEmpty", "[0].controlledR"),
        (with_cpu(resourceName="gpu"), "ResourceNameUnsupported", "[0].resourceName"),
        (rec("web", policies={"app": [CPU, CPU]}), "ResourceNameUnsupported", "[1].resourceName"),
        (with_cpu(controlledValues="LimitsOnly"), "ControlledValuesUnsupported", "RequestsOnly"),
        (with_cpu(bufferPercent=101), "ResourceBuffersUnsupported", "bufferPercent"),
        (with_cpu(bufferPercent=-1), "ResourceBuffersUnsupported", "bufferPercent"),
        (with_cpu(minAllowed=2, maxAllowed="1"), "ResourceBoundsUnsupported", "minAllowed 2"),
        (with_cpu(maxAllowed="-1"), "ResourceBoundsUnsupported", "negative"),
        (with_cpu(maxAllowed="1e1.5"), "ResourceBoundsUnsupported", "not a quantity"),
    ],
)
def test_a_mistake_has_a_reason_and_names_its_field(manifest, reason, field):
    with pytest.raises(policy.Invalid) as caught:
        policy.asks(parsed(manifest), WEB)
    assert caught.value.reason == reason
    assert field in str(caught.value)


def test_a_star_covers_the_containers_that_are_not_named():
    policies = {"*": [CPU], "proxy": [{"resourceName": "memory", "bufferPercent": 0}]}
    assert policy.asks(parsed(rec("web", policies=policies)), WEB) == [
        Ask("app", "cpu", 30, None, None),
        Ask("proxy", "memory", 0, None, None),
    ]


@pytest.mark.parametrize(
    ("killed_at", "wanted"), [(100 * MI, "260Mi"), (300 * MI, "400Mi"), (2 * GI, "2458Mi")]
)
def test_a_kill_sets_a_floor(killed_at, wanted):
    ask = Ask("app", "memory", 30, None, None)
    status = advice.provided(parsed(rec("web")), {ask: 200 * MI}, {"app": killed_at}, NOW)
    [app] = status.recommend_resources.container_recommendations
    assert app.requests.target == {"memory": wanted}


def test_advice_stands_for_a_period_unless_its_grounds_change():
    asks, made = [Ask("app", "memory", 0, None, "1Mi")], parsed(rec("web"))
    made = replace(made, status=advice.provided(made, {asks[0]: GI}, {}, NOW))

    def left(rec=made, asks=asks, kills=None, now=NOW + 100):
        return advice.seconds_until_stale(rec, asks, kills or {}, DAY, now)

    assert left() == left(kills={"app": 500 * MI, "proxy": 9 * GI}) == DAY - 100
    assert left(now=NOW + DAY) == left(kills={"app": GI}) == 0
    assert left(asks=[*asks, Ask("proxy", "memory", 0, None, None)]) == 0
    assert left(replace(made, metadata=replace(made.metadata, generation=2))) == 0
    assert left(replace(made, status=advice.failed(made, advice.PROVIDED, "", "", NOW))) == 0


def kill(pod, memory="1Gi", age=0, namespace="shop"):
    return oom.Kill(namespace, pod, "app", memory, format_time(NOW - age))


def test_a_kill_keeps_the_request_that_it_was_first_seen_with():
    kills = oom.Kills(10)
    assert kills.add(kill("web-0", "2Gi", 60), NOW)
    assert not kills.add(kill("web-0", "3Gi", 60), NOW)
    assert kills.add(kill("web-0", "1Gi", 60), NOW, stored=True)
    assert kills.largest("shop", "web-0", NOW) == {"app": GI}
    assert kills.add(kill("web-0", "3Gi"), NOW)
    assert kills.largest("shop", "web-0", NOW) == {"app": 3 * GI}
    assert kills.largest("blog", "web-0", NOW) == kills.largest("shop", "web", NOW) == {}
    assert kills.largest("shop", "web-0", NOW + 8 * DAY) == {}


@pytest.mark.parametrize(
    ("reported", "wanted"), [({"requests": {"memory": "1Gi"}}, "1Gi"), ({}, "2Gi"), (None, "2Gi")]
)
def test_a_kill_counts_at_the_size_that_the_node_had_granted(reported, wanted):
    pod = replica("web-0", requests={"memory": "2Gi"}) | {"status": killed(resources=reported)}
    assert [each.memory for each in oom.kills_of(parsed(pod))] == [wanted]


def test_kills_are_trimmed_by_age_count_and_size():
    few, many = oom.Kills(2), oom.Kills(5000)
    for age in (3, 1, 2):
        few.add(kill(f"web-{age}", age=age * DAY), NOW)
    assert [each.pod for each in few.trim(NOW)] == ["web-1", "web-2"]
    assert [each.pod for each in few.trim(NOW + 5.5 * DAY)] == ["web-1"]
    for index in range(5000):
        many.add(kill(f"{'w' * 240}-{index}"), NOW)
    assert 900_000 < len(oom.encode_kills(many.trim(NOW))) < MI


def test_the_record_has_upstreams_form():
    text = (
        '[{"Namespace":"shop","Pod":"web-0","Container":"app","Memory":"1Gi",'
        '"OOMAt":"2023-11-15T06:13:20+08:00"}]'
    )
    [found] = oom.decode_kills(text)
    assert (found.time, oom.encode_kills([found])) == (NOW, text)
    assert oom.decode_kills("") == oom.decode_kills("null") == []
    for bad in (text.replace("1Gi", "lots"), text.replace("2023", "x"), "{}"):
        with pytest.raises(ValueError, match=r"quantity|isoformat|Expected"):
            oom.decode_kills(bad)
