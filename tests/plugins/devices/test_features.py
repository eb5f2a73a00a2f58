"""Pools, taints, partitions, shared capacity, prioritised lists and the alpha fields."""

from uuid import UUID

import pytest

from tests.plugins.devices.support import CANNOT, allocation, outcome
from tests.support.builders import ZONE, node, pod, requirement, taint
from tests.support.devices import (
    DRIVER,
    allocated,
    attribute,
    claim,
    claimant,
    counter_set,
    device,
    device_class,
    distinct,
    drawing,
    first_available,
    gpus,
    option,
    request,
    resource_slice,
    same,
    shared,
    taint_rule,
)
from tests.support.world import World

INVALID = "1 invalid resource pools were encountered."
BIG = attribute("big")


def pool(devices, *sets, **fields):
    """Counters and devices in a slice each, as from 1.35."""
    counters = resource_slice("n", [], name="counters", slices=2, sharedCounters=list(sets))
    return counters, resource_slice("n", devices, slices=2, **fields)


def asking(memory, name="r", count=1, **fields):
    return request(name, count, capacity={"requests": {"memory": memory}}, **fields)


@pytest.mark.parametrize(("version", "expected"), [("1.34", "gpu=gpu-0"), ("1.35", CANNOT)])
@pytest.mark.parametrize("slices", [1, 3])
def test_a_pool_needs_exactly_its_number_of_slices(version, expected, slices):
    parts = [
        resource_slice("n", [device(f"gpu-{n}")], name=f"s{n}", slices=slices) for n in range(2)
    ]
    assert outcome(*parts, claim("c"), version=version) == expected


@pytest.mark.parametrize(
    "slices",
    [
        pool([device("a") | drawing("absent", x=1)], counter_set("s", x=1)),
        pool([device("a") | drawing("s", absent=1)], counter_set("s", x=1)),
        pool([device("a")], counter_set("s", x=1), sharedCounters=[counter_set("s", x=1)]),
    ],
)
def test_an_invalid_pool_gives_nothing_and_is_named_only_if_the_search_fails(slices):
    assert outcome(*slices, claim("c"), version="1.35") == INVALID
    other = resource_slice("n", [device("x")], pool="z")
    assert outcome(*slices, other, claim("c"), version="1.35") == "gpu=x"


def test_in_1_34_each_slice_has_its_own_counter_sets():
    sets = {"sharedCounters": [counter_set("s", x=1)]}
    slices = [
        resource_slice("n", [device(name) | drawing("s", x=1)], name=name, slices=2, **sets)
        for name in "ab"
    ]
    assert outcome(*slices, claim("c", request("r", 2))) == "r=a r=b"


@pytest.mark.parametrize(
    ("effect", "fields", "is_given"),
    [
        ("NoSchedule", {}, False),
        ("NoExecute", {}, False),
        ("None", {}, True),
        ("SomethingNew", {}, True),
        ("NoSchedule", {"adminAccess": True}, False),
        ("NoSchedule", {"tolerations": [{"operator": "Exists"}]}, True),
        ("NoSchedule", {"tolerations": [{"key": "hot", "value": "9"}]}, True),
        ("NoSchedule", {"tolerations": [{"key": "hot", "value": "8"}]}, False),
        ("NoSchedule", {"tolerations": [{"key": "hot", "operator": "Gt", "value": "8"}]}, False),
        ("NoExecute", {"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}, False),
    ],
)
def test_a_taint_bars_a_request_that_does_not_tolerate_it(effect, fields, is_given):
    hot, wanted = taint("hot", effect, "9"), claim("c", request(**fields))
    expected = "gpu=a" if is_given else CANNOT
    assert outcome(resource_slice("n", [device("a") | {"taints": [hot]}]), wanted) == expected
    assert outcome(resource_slice("n", [device("a")]), taint_rule("r", hot), wanted) == expected


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ({}, ""),
        (None, "ab"),
        ({"driver": DRIVER}, ""),
        ({"driver": "other"}, "ab"),
        ({"pool": "n", "device": "a"}, "b"),
        ({"pool": "m", "device": "a"}, "ab"),
        ({"deviceClassName": "gpu"}, ""),
        ({"deviceClassName": "absent"}, "ab"),
        ({"selectors": [{"cel": {"expression": BIG}}]}, "a"),
        ({"selectors": [{"cel": {"expression": "1 +"}}]}, ""),
    ],
)
def test_a_rule_taints_what_it_selects(selector, left):
    rule = taint_rule("r", taint("hot"))
    rule["spec"]["deviceSelector"] = selector
    devices = resource_slice("n", [device("a"), device("b", big=True)])
    wanted = claim("c", first_available("r", option("x", 2), option("x")))
    assert outcome(devices, rule, wanted) == (" ".join(f"r/x={d}" for d in left) or CANNOT)


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
def test_a_pod_follows_a_rule_as_it_comes_and_goes(version):
    world = World(node("n"), device_class(), resource_slice("n", gpus(2)), claim("c"), claim("d"))
    world.apply(claimant("p", "c"))
    assert world.settle() == {"p": "n"}
    world.apply(taint_rule("r", taint("hot"), version), claimant("q", "d"))
    assert CANNOT in world.settle()["q"]
    world.delete("DeviceTaintRule", "r")
    assert world.settle() == {"q": "n"}


def test_a_result_has_what_controllers_and_the_kubelet_need():
    toleration = {"key": "hot", "operator": "Exists", "tolerationSeconds": 0}
    conditions = {"bindingConditions": ["up"], "bindingFailureConditions": ["down"]}
    offered = device("a") | conditions | {"bindsToNode": True}
    devices = resource_slice(None, [offered], pool="p", allNodes=True)
    found = allocation(devices, claim("c", request(tolerations=[toleration])))
    identity = {"request": "gpu", "driver": DRIVER, "pool": "p", "device": "a"}
    assert found["devices"]["results"] == [identity | conditions | {"tolerations": [toleration]}]
    [term] = found["nodeSelector"]["nodeSelectorTerms"]
    assert term == {"matchFields": [requirement("metadata.name", "In", "n")]}


def test_pools_with_binding_conditions_are_tried_last():
    slow = resource_slice("n", [device("a"), device("b") | {"bindingConditions": ["up"]}], pool="a")
    quick = resource_slice("n", [device("z")], pool="z")
    assert outcome(slow, quick, claim("c", request("r", 2))) == "r=z r=a"


PARTS = pool(
    [
        device("whole", big=True) | drawing("card", left=1, right=1),
        device("left", big=False) | drawing("card", left=1),
        device("right", big=False) | drawing("card", right=1),
    ],
    counter_set("card", left=1, right=1),
)


@pytest.mark.parametrize(
    ("in_use", "wanted", "expected"),
    [
        ([], request("r", 2), "r=left r=right"),
        ([], request("r", 3), CANNOT),
        ([], request("r", "All"), CANNOT),
        (["left"], request("r"), "r=right"),
        (["whole"], request("r"), CANNOT),
        (["whole"], request("r", 1, BIG, adminAccess=True), "r=whole"),
    ],
)
def test_partitions_stay_within_their_counters(in_use, wanted, expected):
    other = allocated(claim("other"), "n", *in_use)
    assert outcome(*PARTS, other, claim("c", wanted), version="1.36") == expected


def test_counters_belong_to_one_drivers_pool():
    def card(driver):
        devices = [device("a") | drawing("card", x=1)]
        return resource_slice(
            "n", devices, driver=driver, sharedCounters=[counter_set("card", x=1)]
        )

    other = allocated(claim("other"), "n", "a", driver="other")
    assert outcome(card("other"), card(DRIVER), other, claim("c")) == "gpu=a"


def test_a_device_on_one_node_uses_up_the_counters_of_another():
    in_b = {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", "b")]}]}
    devices = [
        device("x") | {"nodeName": "x"} | drawing("link", ports=1),
        device("y") | {"nodeName": "y"} | drawing("link", ports=1),
        device("zone") | {"nodeSelector": in_b},
    ]
    spec = {"perDeviceNodeSelection": True, "sharedCounters": [counter_set("link", ports=1)]}
    world = World(node("x"), node("y"), node("z", zone="b"), node("bare"), device_class())
    world.apply(resource_slice(None, devices, pool="p", **spec), claim("c"))
    assert world.feasible(claimant("p", "c")) == {"x", "y", "z"}
    world.apply(allocated(claim("other"), "p", "x"))
    assert world.feasible(claimant("p", "c")) == {"z"}


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (["", ""], True),
        (["", "a"], False),
        (["a", "b"], False),
        (["ab", "bc"], True),
        (["ab", "bc", "ca"], False),
    ],
)
def test_devices_of_one_counter_set_need_a_group_in_common(groups, expected):
    devices = [device(f"d{n}") | drawing("s", *own, x=1) for n, own in enumerate(groups)]
    slices, count = pool(devices, counter_set("s", x=9)), len(groups)
    assert (outcome(*slices, claim("c", request("r", count))) != CANNOT) == expected
    rest = allocated(claim("other"), "n", "d0"), claim("c", request("r", count - 1))
    assert (outcome(*slices, *rest) != CANNOT) == expected


RANGE = {"default": "4Gi", "validRange": {"min": "4Gi", "max": "30Gi", "step": "8Gi"}}
VALUES = {"default": "8Gi", "validValues": ["8Gi", "16Gi"]}


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        (None, None, "40Gi"),
        (None, "3G", "3000000000"),
        (None, "41Gi", None),
        (None, "-1Gi", "0"),
        (RANGE, None, "4Gi"),
        (RANGE, "1", "4Gi"),
        (RANGE, "12Gi", "12Gi"),
        (RANGE, "13Gi", "20Gi"),
        (RANGE, "29Gi", None),
        ({"default": "2", "validRange": {"min": "2"}}, "7", "7"),
        ({"default": "1", "validRange": {"min": "100m", "step": "200m"}}, "0.4", "500000000n"),
        (VALUES, "9Gi", "16Gi"),
        (VALUES, "17Gi", None),
    ],
)
def test_a_share_follows_the_request_policy(policy, asked, consumed):
    manifests = [
        resource_slice("n", [shared("a", "40Gi", policy)]),
        claim("c", asking(asked) if asked else request()),
    ]
    if consumed is None:
        assert outcome(*manifests) == CANNOT
    else:
        [result] = allocation(*manifests)["devices"]["results"]
        assert result["consumedCapacity"] == {"memory": consumed}


def test_each_share_has_an_id_of_its_own_and_all_the_capacities():
    card = shared("a", "4")
    card["capacity"]["cores"] = {"value": "8", "requestPolicy": {"default": "1"}}
    found = allocation(resource_slice("n", [card]), claim("c", asking("2"), asking("2", "s")))
    results = found["devices"]["results"]
    assert [each["consumedCapacity"] for each in results] == [{"memory": "2", "cores": "1"}] * 2
    assert len({UUID(each["shareID"]) for each in results}) == 2


@pytest.mark.parametrize(
    ("offered", "share", "wanted", "expected"),
    [
        (shared("a", "4"), {"memory": "3"}, asking("1"), "r=a"),
        (shared("a", "4"), {"memory": "3"}, asking("2"), CANNOT),
        (shared("a", "4"), {"memory": "3"}, asking("2", adminAccess=True), "r=a"),
        (shared("a", "4"), {"memory": "-9"}, asking("5"), CANNOT),
        (shared("a", "4"), {"memory": "1"}, asking("1", count=2), CANNOT),
        (shared("a", "4"), None, asking("1"), CANNOT),  # given whole, before it could be shared
        (device("a", "4"), {"memory": "1"}, asking("1"), CANNOT),  # and the other way round
    ],
)
def test_a_device_in_use_gives_only_what_is_left(offered, share, wanted, expected):
    other = allocated(claim("other"), "n", "a", share=share)
    assert outcome(resource_slice("n", [offered]), other, claim("c", wanted)) == expected


def test_equal_shares_in_one_claim_add_up():
    other = allocated(claim("other"), "n", "a", "a", share={"memory": "2"})
    assert (
        outcome(resource_slice("n", [shared("a", "5")]), other, claim("c", asking("2"))) == CANNOT
    )


def test_of_an_unshared_device_a_capacity_is_only_a_lower_bound():
    devices = resource_slice("n", [device("none"), device("small", "1"), device("large", "9")])
    [result] = allocation(devices, claim("c", asking("2")))["devices"]["results"]
    assert result == {"request": "r", "driver": DRIVER, "pool": "n", "device": "large"}


def test_a_shared_partition_draws_on_its_counters_once():
    devices = [shared(name, "4") | drawing("s", x=1) for name in "ab"]
    slices = pool(devices, counter_set("s", x=1))
    other = allocated(claim("other"), "n", "b", share={"memory": "2"})
    assert outcome(*slices, claim("c", asking("2"), asking("2", "s"))) == "r=a s=a"
    assert outcome(*slices, claim("c", asking("3"), asking("2", "s"))) == CANNOT
    assert outcome(*slices, other, claim("c", asking("2"))) == "r=b"


@pytest.mark.parametrize(
    ("values", "constraint", "expected"),
    [
        ([1, 1, 2], distinct("k"), "r=d0 r=d2"),
        ([1, 1, None], distinct("k"), CANNOT),
        ([1, True], distinct("k"), "r=d0 r=d1"),
        ([{"ints": [1, 2]}, 2, 3], distinct("k"), "r=d0 r=d2"),
        ([{"ints": [1, 2]}, {"strings": ["2"]}, {"ints": [2, 3]}], same("k"), "r=d0 r=d2"),
    ],
)
def test_constraints_compare_sets_of_values(values, constraint, expected):
    devices = [device(f"d{n}", **({"k": v} if v else {})) for n, v in enumerate(values)]
    wanted = claim("c", request("r", 2), constraints=[constraint])
    assert outcome(resource_slice("n", devices), wanted) == expected


@pytest.mark.parametrize("spare_nodes", [0, 9])  # with many, devices are counted and not searched
def test_nodes_score_by_the_entry_that_they_would_serve(spare_nodes):
    choice = first_available("r", *(option(f"o{n}", n) for n in (3, 2, 1)))
    sizes = {"three": 3, "two": 2, "one": 1} | {f"spare-{n}": 0 for n in range(spare_nodes)}
    manifests = [
        m for name, n in sizes.items() for m in (node(name), resource_slice(name, gpus(n)))
    ]
    settled = claim("settled", first_available("gpu", option("x"), option("y")))
    settled["status"] = {"allocation": {"devices": {"results": [{"request": "gpu/y"}]}}}
    manifests += [device_class(), claim("c", choice), settled]
    world = World(*manifests, version="1.35")
    scores = world.scores(claimant("p", "c"))["DynamicResources"]
    assert scores == {"three": 200, "two": 2 * (700 // 8), "one": 2 * (600 // 8)}
    scores = world.scores(claimant("p", "c", "settled"))["DynamicResources"]
    assert scores == {"three": 200, "two": 2 * (1400 // 15), "one": 2 * (1300 // 15)}
    assert "DynamicResources" not in World(*manifests).scores(claimant("p", "c"))
    assert world.profile.unbatchable(world.info(pod("ordinary", "1"))) == []


def test_skipped_node_operations_need_a_node_that_declares_them():
    new = node("new")
    new["status"]["declaredFeatures"] = ["DRAOptionalNodeOperations"]
    devices = resource_slice(None, gpus(2), pool="p", allNodes=True, skipNodeOperations=["*"])
    world = World(new, *(node(f"old-{n}") for n in range(9)), device_class(), devices, claim("c"))
    assert world.feasible(claimant("p", "c")) == {"new"}
    found = allocation(new, devices, claim("c"))
    assert found["devices"]["results"][0]["skipNodeOperations"] == ["*"]
    world.apply(claim("c") | {"status": {"allocation": found}})
    assert world.feasible(claimant("p", "c")) == {"new"}


@pytest.mark.parametrize(
    "taken",
    [
        {"resources": {"cpu": "3"}},
        {"mapping": [{"name": "cpu", "quantity": "3"}]},
        {
            "overhead": [{"name": "cpu", "perPod": "1", "perContainer": "1"}],
            "containers": ["a", "b"],
        },
    ],
)
def test_what_a_bound_pods_devices_take_of_its_node_is_not_given_again(taken):
    world = World(node("n", "5"), pod("twin", "500m", nodeName="n"))
    status = {"nodeAllocatableResourceClaimStatuses": [taken]}
    world.apply(pod("bound", "500m", nodeName="n") | {"status": status})
    assert (world.feasible(pod("p", "1")), world.feasible(pod("p", "1001m"))) == ({"n"}, set())


def test_a_pod_does_not_join_a_claim_whose_devices_take_of_the_node():
    devices = resource_slice("n", [device("a") | {"nodeAllocatableResources": {"cpu": {}}}])
    message = outcome(devices, allocated(claim("c"), "n", "a"))
    assert "cannot evaluate devices with node-allocatable resources" in message
