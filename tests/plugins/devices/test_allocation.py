"""Which devices a claim gets, and what a pod is told when there are none."""

import sys

import pytest

from moorage.errors import UserError
from moorage.plugins.devices import cel_runtime, selector
from moorage.plugins.devices.writes import ReleaseClaim
from tests.plugins.devices.support import CANNOT, allocation, decide, outcome
from tests.support.builders import ZONE, node, pod, requirement
from tests.support.devices import (
    DRIVER,
    allocated,
    attribute,
    claim,
    claimant,
    config,
    device,
    device_class,
    first_available,
    gpus,
    option,
    request,
    resource_slice,
    same,
)
from tests.support.world import World

BIG, SMALL = f"{attribute('model')} == 'big'", f"{attribute('model')} == 'small'"
MIXED = [
    device("a", model="big", numa=0),
    device("b", model="small", numa=1),
    device("c", model="big", numa=1),
    device("d", model="small"),
]
USER = "uid-default-p"


@pytest.mark.parametrize(
    ("requests", "constraints", "expected"),
    [
        ([request("r", 2)], [], "r=a r=b"),
        ([request("r", 5)], [], CANNOT),
        ([request("r", 2, SMALL)], [], "r=b r=d"),
        ([request("r", 1, SMALL, BIG)], [], CANNOT),
        ([request("any", 2), request("big", 2, BIG)], [], "any=b any=d big=a big=c"),
        ([request("r", "All", BIG)], [], "r=a r=c"),
        ([request("r", "All", "false")], [], CANNOT),
        ([request("one"), request("all", "All", BIG)], [], "one=b all=a all=c"),
        ([request("r", 2)], [same("numa")], "r=b r=c"),
        ([request("r", 2)], [same("numa"), same("model")], CANNOT),
        ([request("r", 2, SMALL)], [same("numa")], CANNOT),
        ([request("r", "All", BIG)], [same("numa")], CANNOT),
        ([request("x"), request("y"), request("z")], [same("numa", "x", "z")], "x=b y=a z=c"),
        ([first_available("r", option("x", 2, BIG), option("y"))], [], "r/x=a r/x=c"),
        ([first_available("r", option("x", 3, BIG), option("y"))], [], "r/y=a"),
        ([first_available("r", option("x", 2, BIG), option("y"))], [same("numa", "r")], "r/y=a"),
        (
            [first_available("r", option("x", 2, BIG), option("y", 2, SMALL))],
            [same("numa", "r/x")],
            "r/y=b r/y=d",
        ),
        (
            [first_available("r", option("x", 2, BIG), option("y")), request("s", 1, BIG)],
            [],
            "r/y=a s=c",
        ),
    ],
)
def test_requests_and_constraints(requests, constraints, expected):
    wanted = claim("c", *requests, constraints=constraints)
    assert outcome(resource_slice("n", MIXED), wanted) == expected


def test_a_constraint_compares_types_and_knows_the_drivers_own_domain():
    devices = [device("a", k=1), device("b", k=True), device("c", **{f"{DRIVER}/k": 1})]
    wanted = claim("c", request("r", 2), constraints=[same("k")])
    assert outcome(resource_slice("n", devices), wanted) == "r=a r=c"


def test_the_claims_of_a_pod_are_allocated_together_and_each_only_once():
    claims = claim("c", request("any", 2)), claim("d", request("big", 2, BIG))
    found = outcome(resource_slice("n", MIXED), *claims, claims=("c", "d", "c"))
    assert found == "any=b any=d big=a big=c"


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (request("r", 1, BIG), "r=c"),
        (request("r", "All", BIG), CANNOT),
        (request("r", "All", BIG, adminAccess=True), "r=a r=c"),
    ],
)
def test_a_device_in_use_is_only_for_admin_access(wanted, expected):
    other = allocated(claim("other"), "n", "a")
    assert outcome(resource_slice("n", MIXED), other, claim("c", wanted)) == expected


def test_admin_access_takes_nothing():
    watcher = claim("c", request("watch", adminAccess=True))
    world = World(node("n"), device_class(), resource_slice("n", gpus(1)), watcher, claim("d"))
    world.apply(claimant("p", "c"), claimant("q", "d"))
    assert world.settle() == {"p": "n", "q": "n"}


def test_a_claim_holds_at_most_32_devices():
    plenty = resource_slice("n", gpus(33))
    assert outcome(plenty, claim("c", request("r", "All"))) == CANNOT
    assert "devices 33 exceeds the claim limit of 32" in outcome(
        plenty, claim("c", request("r", 33))
    )
    choice = first_available("s", option("x", 2), option("y"))
    assert outcome(plenty, claim("c", request("r", 31), choice)).endswith("r=gpu-30 s/y=gpu-31")


def test_only_the_newest_generation_of_a_pool_counts():
    old = resource_slice("n", [device("old")], name="old")
    new = resource_slice("n", [device("new")], name="new", generation=2, slices=2)
    assert outcome(old, new, claim("c")) == "gpu=new"
    assert outcome(old, new, claim("c", request("r", 2))) == CANNOT
    assert "a pool is not complete" in outcome(old, new, claim("c", request("r", "All")))
    rest = resource_slice("n", [device("rest")], name="rest", generation=2, slices=2)
    assert outcome(old, new, rest, claim("c", request("r", "All"))) == "r=new r=rest"


def test_a_pool_that_names_a_device_twice_is_passed_over():
    twins = [resource_slice("n", gpus(1), name=name, slices=2) for name in "ab"]
    assert "invalid resource pools were encountered" in outcome(*twins, claim("c"))
    assert outcome(*twins, resource_slice("n", [device("x")], pool="z"), claim("c")) == "gpu=x"


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"nodeAllocatableResources": {"cpu": {"mapping": {}}}}, "node-allocatable resources"),
        ({"nodeAllocatableResourceMappings": {"cpu": {}}}, "node-allocatable resources"),
        ({"attributes": {"ports": {"floats": [1]}}}, "attributes of an unknown type"),
    ],
)
def test_a_device_with_an_alpha_feature_is_passed_over(fields, feature):
    devices = resource_slice("n", [device("odd") | fields, device("plain")])
    assert outcome(devices, claim("c")) == "gpu=plain"
    for count in (2, "All"):
        message = outcome(devices, claim("c", request("r", count)))
        assert message.endswith(f"moorage passes over devices with {feature}.")


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (claim("c", request("r", of="tpu")), "request r: device class tpu does not exist"),
        (
            claim("c", first_available("r", option("x"), option("y", of="tpu"))),
            "request r/y: device class tpu does not exist",
        ),
        (
            claim("c", request(derivedAttributes=[{"name": "a"}])),
            "cannot evaluate derivedAttributes",
        ),
        (claim("c", request(allocationMode="Some")), "cannot evaluate allocationMode Some"),
        (claim("c", request(selectors=[{"new": {}}])), "cannot evaluate selectors other than cel"),
        (claim("c", {"name": "r"}), "cannot evaluate requests without exactly"),
        (claim("c", constraints=[{"newAttribute": "a/b"}]), "cannot evaluate constraints"),
        (claim("c", request("r", 1, "1 +")), "claim default/c: selector #0: CEL compile error"),
        (
            claim("c", request("r", 1, "true", f"{attribute('numa')} == 2")),
            'running Filter plugin "DynamicResources": claim default/c: selector #1: CEL runtime '
            f'error: Key not found in map : "numa" (on device {DRIVER}/n/d)',
        ),
    ],
)
def test_a_claim_that_cannot_be_judged_says_why(wanted, expected):
    assert expected in outcome(resource_slice("n", MIXED), wanted)


def test_a_selectors_error_counts_only_on_a_device_that_is_reached():
    wanted = claim("c", request("r", 1, f"{attribute('numa')} == 1"))
    assert outcome(resource_slice("n", MIXED), wanted) == "r=b"


def test_without_the_extra_only_selectors_are_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    cel_runtime._environment.cache_clear()
    selector.compiled.cache_clear()
    devices = resource_slice("n", MIXED)
    assert "install moorage[devices]" in outcome(devices, claim("c"))
    assert outcome(devices, device_class(driver=None), claim("c")) == "gpu=a"


def test_config_comes_from_the_classes_used_and_then_from_the_claim():
    classes = [device_class(name, config=[config(name)]) for name in ("one", "two", "unused")]
    choice = first_available("s", option("x", 9, of="unused"), option("y", of="two"))
    entries = [config("all"), config("x", "s/x"), config("y", "s/y"), config("s", "s")]
    wanted = claim("c", request("r", of="one"), choice, config=entries)
    assert allocation(resource_slice("n", MIXED), *classes, wanted)["devices"]["config"] == [
        {"source": "FromClass", **config("one", "r")},
        {"source": "FromClass", **config("two", "s/y")},
        *({"source": "FromClaim", **entries[index]} for index in (0, 2, 3)),
    ]


def test_an_allocation_is_usable_where_all_its_devices_are():
    def shared(pool, *requirements):
        terms = {"nodeSelectorTerms": [{"matchExpressions": list(requirements)}]}
        reach = {"nodeSelector": terms} if requirements else {"allNodes": True}
        return resource_slice(None, gpus(1), pool=pool, **reach)

    def term(*slices):
        found = allocation(node("n", zone="a"), *slices, claim("c", request("r", "All")))
        return found.get("nodeSelector", {"nodeSelectorTerms": [None]})["nodeSelectorTerms"][0]

    here, not_b = requirement(ZONE, "In", "a"), requirement(ZONE, "NotIn", "b")
    assert term(shared("p"), shared("elsewhere", requirement(ZONE, "In", "b"))) is None
    assert term(shared("p", here), shared("q", here, not_b)) == {"matchExpressions": [here, not_b]}
    assert term(shared("p", here), resource_slice("n", gpus(1))) == {
        "matchFields": [requirement("metadata.name", "In", "n")]
    }


def test_like_devices_are_not_tried_in_every_combination():
    wanted = claim("c", request("r", 16), request("s", 16))
    assert outcome(resource_slice("n", gpus(31)), wanted) == CANNOT


def test_the_search_is_bounded_and_a_hard_node_does_not_hide_an_easy_one():
    def timeout(value):
        return {"plugins": {"DynamicResources": {"args": {"filterTimeout": value}}}}

    unlike = resource_slice("n", [device(f"d{n}", id=n) for n in range(11)])
    wanted = claim(
        "c", request("r", 6), request("s", 5), request("t"), constraints=[same("id", "t")]
    )
    assert outcome(unlike, wanted, **timeout("0s")) == CANNOT
    assert outcome(unlike, wanted, **timeout("10ms")) == "1 timed out trying to allocate devices."
    easy = node("z"), resource_slice("z", gpus(12, id=0))
    assert decide(unlike, *easy, wanted, **timeout("10ms")).node == "z"
    with pytest.raises(UserError, match='filterTimeout: "-1s" is not a duration'):
        World(**timeout("-1s"))


def test_a_pod_is_held_until_its_claims_are_its_to_use():
    world = World(node("n"), device_class(), resource_slice("n", gpus(2)))
    waiting = claimant("p", "named", template="t")

    def held():
        assert world.settle() == {}
        return world.engine.view.gated()["default/p"]

    def with_metadata(name, **metadata):
        return claim(name) | {"metadata": claim(name)["metadata"] | metadata}

    world.apply(waiting)
    assert held() == 'could not find ResourceClaim "default/named"'
    world.apply(with_metadata("named", deletionTimestamp="2025-01-01T00:00:00Z"))
    assert held() == 'resourceclaim "named" is being deleted'
    world.apply(claim("named"))
    assert held() == 'pod "default/p": ResourceClaim not created yet'
    statuses = [{"name": "own", "resourceClaimName": "made"}]
    world.apply(waiting | {"status": {"resourceClaimStatuses": statuses}}, claim("made"))
    assert (
        held() == "ResourceClaim default/made was not created for pod default/p (pod is not owner)"
    )
    world.apply(with_metadata("made", ownerReferences=[{"uid": USER, "controller": True}]))
    assert world.settle() == {"p": "n"}


def test_a_template_that_needs_no_claim_holds_nothing_up():
    status = {"resourceClaimStatuses": [{"name": "own"}]}
    world = World(node("n"), device_class(), claimant("p", template="t") | {"status": status})
    assert world.settle() == {"p": "n"}


def test_a_shared_claim_waits_for_its_allocation_and_then_keeps_its_pods_together():
    world = World(device_class(), claim("c"), claimant("p", "c"), claimant("q", "c"))
    for name in "abcdef":
        world.apply(node(name), resource_slice(name, gpus(1)))
    first = world.settle()
    assert "resource claim default/c is in the process of being allocated" in first["q"]
    world.apply(allocated(claim("c"), first["p"], "gpu-0", users=[USER]))
    assert world.settle() == {"q": first["p"]}


def test_consumers_that_are_not_written_yet_count_towards_the_limit():
    nearly_full = allocated(claim("c"), "n", "gpu-0", users=map(str, range(255)))
    world = World(node("n"), device_class(), nearly_full, claimant("p", "c"), claimant("q", "c"))
    outcomes = world.settle()
    assert outcomes["p"] == "n"
    assert "already has 256 consumers" in outcomes["q"]


@pytest.mark.parametrize(
    ("users", "deallocates", "text"),
    [
        ([], [True], "deallocation of ResourceClaim completed"),
        ([USER], [True], "deallocation of ResourceClaim completed"),
        ([USER, "other"], [False], "still not schedulable"),
        (["other"], [], "still not schedulable, preemption: 0/1 nodes are available: 1 Preemption"),
    ],
)
def test_a_claim_that_ties_a_pod_to_the_wrong_node_is_released(users, deallocates, text):
    rejection = decide(allocated(claim("c"), "gone", "gpu-0", users=users))
    assert f"1 resourceclaim not available on the node. {text}" in rejection.message
    assert all(isinstance(chore, ReleaseClaim) for chore in rejection.post_filter_writes)
    assert [chore.deallocate for chore in rejection.post_filter_writes] == deallocates


def test_a_claim_that_blocks_no_node_is_kept():
    world = World(node("n", "1"), node("m", "1"), device_class(), allocated(claim("c"), "n", "a"))
    world.apply(claimant("p", "c", cpu="2"), pod("plain", "2"))
    outcomes = world.settle()
    assert "2 Insufficient cpu. still not schedulable, " in outcomes["p"]
    assert "2 Insufficient cpu. no new claims to deallocate, " in outcomes["plain"]


def test_preemption_makes_room_only_where_the_devices_are_free():
    world = World(device_class(), claim("c"), allocated(claim("other"), "busy", "gpu-0"))
    for name, priority in (("busy", 0), ("free", 5)):
        world.apply(node(name, "1"), resource_slice(name, gpus(1)))
        world.apply(pod(f"on-{name}", "1", nodeName=name, priority=priority))
    world.apply(claimant("p", "c", cpu="1", priority=9))
    assert (world.settle(), world.evicted) == ({"p": "free"}, ["on-free"])


def test_the_filter_is_safe_without_its_pre_filter():
    world = World(node("n"), device_class(), claim("c", request(of="tpu")))
    world.profile.pre_filters = []
    assert world.feasible(claimant("p", "c")) == world.feasible(claimant("q", "absent")) == set()
