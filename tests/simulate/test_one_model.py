"""Every gang and every quota holds under every profile, and a share leaves no room idle."""

import json
from collections import Counter

import pytest

from tests.simulate.command import outcome
from tests.support import devices
from tests.support.builders import GPU, HOST, gang, member, node, pod, pod_group, quota, taint
from tests.support.volcano import PLACING, conf, helm, job, queue

RECLAIMING = f"{PLACING}, reclaim"
FOR_MOORAGE = {"schedulerNames": ["moorage"]}


@pytest.fixture
def simulate(tmp_path):
    """Gives how many pods of each job were placed and evicted. Keywords go under `volcano`."""

    def run(*manifests, **volcano):
        scheduler = {"volcano": volcano} if volcano else {}
        settings = {"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": scheduler}
        (path := tmp_path / "moorage.yaml").write_text(json.dumps(settings))
        result = outcome(manifests, "--seed=1", f"--config={path}")
        return by_job(result["placements"]), by_job(each["pod"] for each in result["evictions"])

    return run


def by_job(keys):
    return Counter(key.partition("/")[2].partition("-")[0] for key in keys)


def running(name, size, min_member, on, **spec):
    group, *pods = job(name, size, min_member, pods={"nodeName": on, "phase": "Running"}, **spec)
    return [group | {"status": {"phase": "Running"}}, *pods]


@pytest.mark.parametrize(("cpus", "placed"), [("4", {}), ("6", {"g": 3})])
def test_a_gang_of_scheduler_plugins_is_whole_under_queues(simulate, cpus, placed):
    assert simulate(node("n", cpus), *gang("g", 3, "2"), **FOR_MOORAGE) == (placed, {})


@pytest.mark.parametrize(("cpus", "placed"), [("4", {}), ("6", {"g": 3})])
def test_a_gang_of_volcanos_is_whole_under_the_default_profile(simulate, cpus, placed):
    members = job("g", 3, cpu="2", pods={"schedulerName": "moorage"})
    assert simulate(node("n", cpus), *members) == (placed, {})


def test_an_elastic_quotas_max_holds_under_queues(simulate):
    limits = [quota("default", {"cpu": "2"}, {"cpu": "2"}), quota("other", {"cpu": "2"})]
    assert simulate(node("n"), *limits, *job("j", 4, 1), conf=helm()) == ({"j": 2}, {})


def test_a_queues_capability_holds_under_the_default_profile(simulate):
    members = job("j", 4, 1, queue="q", pods={"schedulerName": "moorage"})
    assert simulate(node("n"), queue("q", capability={"cpu": 2}), *members) == ({"j": 2}, {})


def test_members_that_have_succeeded_make_running_ones_surplus(simulate):
    group = pod_group("g", 3) | {"status": {"phase": "Running", "running": 2, "succeeded": 2}}
    members = [
        member("g", f"g-{number}", "2", nodeName="n") | {"status": {"phase": phase}}
        for number, phase in enumerate(["Succeeded", "Succeeded", "Running", "Running"])
    ]
    urgent = pod("urgent", "2", priority=100)
    assert simulate(node("n"), group, *members, urgent) == ({"urgent": 1}, {"g": 1})


def test_another_schedulers_pod_is_in_no_share(simulate):
    agent = pod("agent", "1", nodeName="n", schedulerName="other")
    early = [queue("early"), *running("held", 7, 1, "n", queue="early")]
    late = [queue("late"), *job("new", 1, queue="late")]
    found = simulate(node("n", "8"), agent, *early, *late, conf=helm(actions=RECLAIMING))
    assert found == ({"new": 1}, {"held": 1})


def test_a_cordoned_node_is_in_no_share(simulate):
    nodes = [node("n"), node("cordoned", unschedulable=True)]
    first = [queue("a"), *running("a", 4, 1, "n", queue="a")]
    second = [queue("b", guarantee={"cpu": 2}), *job("b", 2, 1, queue="b")]
    assert simulate(*nodes, *first, *second, conf=helm(actions=RECLAIMING)) == ({"b": 2}, {"a": 2})


@pytest.mark.parametrize("shares", ["proportion", "capacity"])
def test_a_capability_counts_claimed_devices(simulate, shares):
    hardware = [
        node("n", "32"),
        devices.device_class(),
        devices.resource_slice("n", devices.gpus(4)),
    ]
    claims = {"resourceClaims": devices.using(template="one")}
    work = [devices.claim_template("one"), *job("j", 4, 1, queue="q", pods=claims)]
    limited = queue("q", capability={"deviceclass/gpu": 2})
    rules = helm(shares=shares, actions=PLACING)
    assert simulate(*hardware, limited, *work, conf=rules) == ({"j": 2}, {})


def test_surplus_pods_yield_to_another_jobs_minimum(simulate):
    wide = running("wide", 4, 2, "n", queue="q", minResources={"cpu": 2})
    new = job("new", 1, queue="q", minResources={"cpu": 1})
    tiers = "priority gang conformance", "overcommit drf predicates proportion nodeorder"
    rules = conf(*tiers, actions=f"{PLACING}, preempt")
    assert simulate(node("n"), queue("q"), *wide, *new, conf=rules) == ({"new": 1}, {"wide": 1})


def test_nothing_is_promised_to_a_job_that_can_never_fit(simulate):
    def needing(name, gpus):
        least = {"cpu": 1, GPU: gpus}
        return job(name, 1, queue="q", minResources=least, pods={"more": {GPU: str(gpus)}})

    nodes = [node(name, "32", more={GPU: "4"}) for name in ("n1", "n2")]
    jobs = [*needing("huge", 8), *needing("small", 2)]
    assert simulate(*nodes, queue("q"), *jobs, conf=helm(actions=PLACING)) == ({"small": 1}, {})


def test_a_share_refuses_no_room_that_only_its_queue_can_use(simulate):
    nodes = [node("shared"), node("own", taints=[taint("team", value="light")])]
    on_own = {"tolerations": [taint("team", value="light")], "nodeSelector": {HOST: "own"}}
    heavy = [queue("heavy", 100), *job("heavy", 4, 1, cpu="2", queue="heavy")]
    light = [queue("light"), *job("light", 2, 1, cpu="2", queue="light", pods=on_own)]
    assert simulate(*nodes, *heavy, *light, conf=helm()) == ({"heavy": 2, "light": 2}, {})


def test_one_of_two_gangs_runs_though_each_is_larger_than_its_share(simulate):
    jobs = [m for name in "ab" for m in job(name, 6, queue=name, pods={"more": {GPU: "1"}})]
    cluster = [node("n", "32", more={GPU: "10"}), queue("a"), queue("b")]
    assert simulate(*cluster, *jobs, conf=helm()) in [({"a": 6}, {}), ({"b": 6}, {})]


@pytest.mark.parametrize("shares", ["proportion", "capacity"])
def test_a_mistyped_guarantee_stops_no_other_queue(simulate, shares):
    queues = [queue("q"), queue("mistyped", guarantee={"cpu": 4000})]
    found = simulate(node("n"), *queues, *job("j", 2, queue="q"), conf=helm(shares=shares))
    assert found == ({"j": 2}, {})
