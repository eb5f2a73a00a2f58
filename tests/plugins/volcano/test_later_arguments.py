"""Whatever a conf of Volcano 1.9 to 1.15 can say is accepted quietly, or refused by name."""

import pytest

from moorage.errors import UserError
from tests.support import devices, storage
from tests.support.builders import node
from tests.support.volcano import JobWorld, conf, group, job, plugin, queue, task

URL = {"extender.urlPrefix": "http://127.0.0.1:1", "extender.predicateVerb": "p"}
VGPU = {"deviceshare.VGPUEnable": True}
NETWORK = "network-topology-aware"
SWITCHES = "HyperNodeOrder HyperNodeGradient SubJobReady SubJobPipelined SubJobOrder"


@pytest.mark.parametrize(
    "entry",
    [
        plugin("gang", **{f"enabled{name}": False for name in SWITCHES.split()}),
        plugin("predicates", {"predicate.DynamicResourceAllocationEnable": "true"}),
        plugin(
            "predicates", {"predicate.VolumeBindingEnable": True, "predicate.CacheEnable": False}
        ),
        plugin("capacity", {"capacity.DRAConsumableCapacityEnable": "true"}),
        plugin("deviceshare", VGPU | {"deviceshare.AscendHAMiVNPUEnable": False}),
        plugin("deviceshare", VGPU | {"deviceshare.KnownGeometriesCMName": "layouts"}),
        plugin("deviceshare", VGPU | {"deviceshare.KnownGeometriesCMNamespace": "gpus"}),
        plugin("extender", URL | {"extender.allocateFuncVerb": ""}),
        plugin(NETWORK, {"hypernode.gradient.evict.max-hypernodes": 4}),
    ],
)
def test_what_changes_no_placement_passes_in_silence(entry):
    assert JobWorld().reload(conf([entry])) == []


def test_so_do_the_arguments_that_tune_a_search():
    sizes = "topologyAwarePreemptWorkerNum minCandidateNodesPercentage minCandidateNodesAbsolute"
    cache = {"predicateErrorCacheEnable": False}
    preempt = cache | dict.fromkeys([*sizes.split(), "maxCandidateNodesAbsolute"], 5)
    rules = conf(
        **dict.fromkeys(("allocate", "backfill", "reclaim"), cache),
        **dict.fromkeys(("gangpreempt", "gangreclaim"), {"maxDomains": 2}),  # noqa: RUF024
        preempt=preempt | {"enableTopologyAwarePreemption": "true"},
    )
    assert JobWorld().reload(rules) == []


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("deviceshare", "deviceshare.AscendHAMiVNPUEnable", True),
        ("deviceshare", "deviceshare.AscendMindClusterVNPUEnable", "true"),
        ("extender", "extender.allocateFuncVerb", "allocate"),
        ("extender", "extender.deallocateFuncVerb", "deallocate"),
        ("predicates", "predicate.VolumeBindingEnable", False),
        ("predicates", "predicate.DynamicResourceAllocationEnable", False),
        (NETWORK, "enabledHyperNodeGradient", False),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(name, key, value):
    entry = plugin(name, {key: value}) if "." in key else plugin(name, **{key: value})
    with pytest.raises(UserError, match=rf"test: tiers\[0\]: {name}: {key}: .*; remove the"):
        JobWorld().reload(conf([entry]))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("extender", URL | {"extender.managedResources": "a.io/b"}),
        ("deviceshare", VGPU | {"deviceshare.GPUExclusiveRules": {"app": "a"}}),
        ("predicates", {"volumebinding.shape": [{"utilization": 101}]}),
    ],
)
def test_a_list_of_the_wrong_form_is_a_warning_with_an_example(name, arguments):
    [warning] = JobWorld().reload(conf([plugin(name, arguments)]))
    assert f'"{list(arguments)[-1]}" is ignored; write it like [' in warning


def with_volumes(arguments):
    local = storage.storage_class("local", storage.NO_PROVISIONER)
    disks = [storage.volume(n, "local", f"{n[1:]}Gi", at=storage.on(n)) for n in ("n2", "n4")]
    manifests = [node("n2"), node("n4"), local, *disks, storage.claim("c", "local"), group("j")]
    return JobWorld(*manifests, conf=conf([plugin("predicates", arguments)]))


FULLER = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
MOUNTING = task("t", "j", volumes=storage.mounts("c"))


@pytest.mark.parametrize(
    ("arguments", "scores"),
    [
        ({}, []),
        ({"volumebinding.weight": 2}, [{"n2": 100, "n4": 150}]),
        ({"volumebinding.shape": FULLER}, [{"n2": 50, "n4": 25}]),
    ],
)
def test_volumes_score_once_the_conf_says_how(arguments, scores):
    assert list(with_volumes(arguments).scores(MOUNTING).values()) == scores


def test_a_shape_must_rise():
    with pytest.raises(UserError, match=r"predicates: volumebinding\.shape must list its points"):
        JobWorld().reload(conf([plugin("predicates", {"volumebinding.shape": FULLER[::-1]})]))


def test_the_wait_for_volumes_follows_the_conf():
    world = with_volumes({"volumebinding.bindTimeoutSeconds": 7})
    world.apply(MOUNTING)
    [placement] = world.decisions(bind=False)
    assert [work.timeout_seconds for work in placement.pre_bind_writes] == [7]


def claiming(shares, *queues):
    stock = [devices.device_class(), devices.resource_slice("n", devices.gpus(2))]
    wants = job("claims", 1, queue="q", pods={"resourceClaims": devices.using("c")})
    manifests = [*stock, devices.claim("c", devices.request()), *wants, *job("plain", 1, queue="q")]
    return JobWorld(node("n"), *queues, *manifests, conf=conf(["gang", shares]))


def test_devices_that_were_booked_under_one_conf_are_given_back_under_the_next():
    world = claiming("capacity", queue("q"))
    [placement] = [each for each in world.decisions(bind=False) if each.pre_bind_writes]
    world.reload(conf([plugin("predicates", {"dynamicresources.filterTimeoutSeconds": 1})]))
    world.apply(devices.claim("both", devices.request("gpu", 2)), group("k"))
    greedy = task("greedy", "k", resourceClaims=devices.using("both"))
    assert world.feasible(greedy) == set()
    world.engine.binding_failed(placement, "refused")
    assert world.feasible(greedy) == {"n"}
