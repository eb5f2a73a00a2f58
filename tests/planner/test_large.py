"""Gangs and clusters that are too large for the exact solver, or for any blind search."""

from collections import Counter

import pytest

from moorage.api.meta import format_time
from tests.support import devices, storage
from tests.support.builders import (
    HOST,
    ZONE,
    apart,
    budget,
    gang,
    member,
    near,
    node,
    pod,
    pod_group,
    spread,
    term,
)
from tests.support.racks import (
    PREFERRED_TOPOLOGY,
    RACK,
    REQUIRED_TOPOLOGY,
    nested_job,
    policy,
    subgroup,
    within,
)
from tests.support.world import EPOCH, World

INDEX = "batch.kubernetes.io/job-completion-index"
GAVE_UP = "cut short"


def in_racks(*sizes, cpu="4", racks_a_zone=4):
    return [
        node(f"r{rack}-{n}", cpu, zone=f"z{rack // racks_a_zone}", labels={RACK: f"r{rack}"})
        for rack, size in enumerate(sizes)
        for n in range(size)
    ]


def indexed(name, size, cpu="4", *, marks=None, labels=None, **fields):
    group = pod_group(name, size)
    group["metadata"]["annotations"] = marks or {}
    own = ({INDEX: str(n), "job": name, **(labels or {})} for n in range(size))
    return [group, *(member(name, f"{name}-{e[INDEX]}", cpu, labels=e, **fields) for e in own)]


def running(name, cpu, home, seconds, **fields):
    status = {"phase": "Running", "startTime": format_time(EPOCH - seconds)}
    return pod(name, cpu, nodeName=home, **fields) | {"status": status}


def homes(world, name="g"):
    world.decisions()
    return {key: home for key, home in world.bound().items() if key.startswith(f"{name}-")}


def racks_of(world, name="g"):
    return Counter(home.partition("-")[0] for home in homes(world, name).values())


def message(world):
    return world.decisions()[0].message


ONE_RACK = {
    "annotation": {"marks": {REQUIRED_TOPOLOGY: RACK}},
    "affinity": {"affinity": near(term(RACK, {"job": "g"}))},
}


@pytest.mark.parametrize("asked", ONE_RACK.values(), ids=ONE_RACK)
def test_a_refusal_names_the_best_rack(asked):
    nodes = in_racks(*[16] * 14)
    taken = [each for n, each in enumerate(nodes) if n % 16 < (2 if n // 16 == 12 else 3)]
    world = World(*nodes, *full(taken, lambda _: 1), *indexed("g", 16, **asked))
    assert message(world) == "gang default/g needs 16 nodes in one rack; the best, r12, has 14"


def test_a_refusal_says_when_no_rack_would_ever_do():
    nodes = in_racks(2, 2)
    job = indexed("g", 3, marks={REQUIRED_TOPOLOGY: RACK}, priority=1)
    world = World(*nodes, *full(nodes, lambda _: 1), *job)
    assert "needs 3 nodes in one rack; the best, r0, has 2 even when it is empty" in message(world)
    assert world.evicted == []


def test_a_refusal_names_the_member_that_no_node_of_the_rack_takes():
    group, *workers = indexed("g", 2, marks={REQUIRED_TOPOLOGY: RACK})
    group["spec"]["minMember"] = 3
    launcher = member("g", "g-launcher", None, nodeSelector={"pool": "cpu"})
    said = message(World(*in_racks(2, 2), group, *workers, launcher))
    assert "for default/g-launcher, " in said
    assert "didn't match Pod's node affinity/selector" in said


@pytest.mark.parametrize("asked", ONE_RACK.values(), ids=ONE_RACK)
def test_a_small_job_does_not_break_up_the_only_whole_rack(asked):
    assert racks_of(World(*in_racks(16, 5, 3, 4), *indexed("g", 4, **asked))) == {"r3": 4}


def test_a_preference_uses_the_fewest_racks_of_one_zone():
    marks = {PREFERRED_TOPOLOGY: f"{RACK},{ZONE}"}
    world = World(*in_racks(3, 3, 3, 2, 8, 2, 4, 6), *indexed("g", 12, marks=marks))
    assert racks_of(world) == {"r4": 8, "r6": 4}


@pytest.mark.parametrize("is_busy", [False, True])
def test_neighbouring_ranks_get_neighbouring_nodes(is_busy):
    nodes = in_racks(6, 6, 6, cpu="8")[::-1]
    names = [each["metadata"]["name"] for each in nodes]
    busy = [running(f"low-{name}", "8", name, n * 7 % 5) for n, name in enumerate(names)]
    marks = {REQUIRED_TOPOLOGY: ZONE, PREFERRED_TOPOLOGY: RACK}
    group, *members = indexed("g", 24, marks=marks, priority=1)
    seated = homes(World(*nodes, *(busy if is_busy else ()), group, *members[::-1]))
    in_rank_order = [seated[f"g-{n}"] for n in range(24)]
    assert in_rank_order == sorted(in_rank_order)


def test_followers_find_the_one_rack_that_holds_them_and_their_leader():
    follower = {"affinity": near(term(RACK, {"role": "leader"}))}
    followers = (member("g", f"g-{n}", "4", **follower) for n in range(15))
    leader = member("g", "g-first", "4", labels={"role": "leader"})
    world = World(*in_racks(*[15] * 150, 16, 15), pod_group("g", 16), *followers, leader)
    assert racks_of(world) == {"r150": 16}


def test_workers_share_a_rack_though_their_launcher_is_elsewhere():
    group, *workers = indexed("g", 8, affinity=near(term(RACK, {"job": "g"})))
    group["spec"]["minMember"] = 9
    launcher = member("g", "g-launcher", "1", nodeSelector={HOST: "cpu-0"})
    world = World(*in_racks(*[7] * 150, 8), node("cpu-0"), group, *workers, launcher)
    assert racks_of(world) == {"r150": 8, "cpu": 1}


def test_a_placed_pods_anti_affinity_tells_members_apart_by_their_index():
    shy = pod("shy", "1", nodeName="big", affinity=apart(term(HOST, {INDEX: "2"})))
    world = World(node("big", "64"), node("small", "1"), shy, *indexed("g", 4, "1"))
    assert homes(world) == {"g-0": "big", "g-1": "big", "g-2": "small", "g-3": "big"}


@pytest.mark.parametrize(
    ("rule", "room"),
    [
        ({"affinity": apart(term(HOST, {"job": "g"}))}, 60),
        ({"affinity": apart(term(RACK, {"job": "g"}))}, 20),
        ({"topologySpreadConstraints": [spread(ZONE, {"job": "g"})]}, 60),
    ],
)
def test_a_plain_rule_between_members_is_refused_for_certain(rule, room):
    cpu = "4" if "topologySpreadConstraints" in rule else "1"
    nodes = in_racks(*[3] * 20) + ([node(f"x{n}", zone="z0") for n in range(9)] * (cpu == "4"))
    group, *members = indexed("g", 64, cpu, **rule)
    group["spec"]["minMember"] = 65
    said = message(World(*nodes, group, *members, member("g", "g-launcher", None)))
    assert f"there is room for {room + (cpu == '4') + 1}:" in said
    assert GAVE_UP not in said


@pytest.mark.parametrize("is_named", [False, True])
def test_devices_are_counted_and_not_searched(is_named):
    nodes = in_racks(30)
    slices = [devices.resource_slice(n["metadata"]["name"], devices.gpus(3)) for n in nodes]
    job = named_claims(31) if is_named else with_claims(31)
    said = message(World(devices.device_class(), *nodes, *slices, *job))
    assert "there is room for 30: 0/30 nodes are available" in said
    assert GAVE_UP not in said


def named_claims(size):
    yield pod_group("g", size)
    for n in range(size):
        yield devices.claim(f"c{n}", devices.request("gpu", 2))
        yield member("g", f"g-{n}", "100m", resourceClaims=devices.using(f"c{n}"))


def with_claims(size, marks=None):
    group, *members = indexed("g", size, "100m", marks=marks)
    for each in members:
        name = each["metadata"]["name"]
        each["spec"]["resourceClaims"] = devices.using(template="gpus")
        each["status"] = {"resourceClaimStatuses": [{"name": "own", "resourceClaimName": name}]}
        claim = devices.claim(name, devices.request("gpu", 2))
        owner = {"kind": "Pod", "name": name, "uid": f"uid-default-{name}", "controller": True}
        claim["metadata"]["ownerReferences"] = [owner]
        yield claim
    yield from (group, *members)


@pytest.mark.parametrize(("last", "placed"), [(8, {"r30": 8}), (7, {})])
def test_devices_decide_which_rack_has_room(last, placed):
    nodes = in_racks(*[7] * 30, last)
    slices = [devices.resource_slice(n["metadata"]["name"], devices.gpus(2)) for n in nodes]
    world = World(
        devices.device_class(), *nodes, *slices, *with_claims(8, {REQUIRED_TOPOLOGY: RACK})
    )
    said = [getattr(each, "message", "") for each in world.decisions()]
    assert racks_of(world) == placed
    assert not any(GAVE_UP in each for each in said)


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_volume_is_taken_where_all_its_users_fit(seed):
    zones = [node("roomy", "7", zone="a"), *(node(f"b{n}", zone="b") for n in range(2))]
    volumes = [storage.volume(z, "disks", at=storage.on(z, key=ZONE)) for z in "ab"]
    users = gang("g", 2, "4", volumes=storage.mounts("data"))
    claim = storage.claim("data", "disks")
    world = World(*zones, storage.storage_class("disks"), *volumes, claim, *users, seed=seed)
    assert sorted(homes(world).values()) == ["b0", "b1"]


def test_a_search_that_is_cut_short_says_so():
    """The sums agree, but no even sizes fill a node of an odd one."""
    sizes = [1000 + 2 * n for n in range(24)]
    nodes = [node(f"n{n}", f"{sum(sizes) // 4 + (-1) ** n}m") for n in range(4)]
    members = [member("g", f"g-{n}", f"{size}m") for n, size in enumerate(sizes)]
    assert GAVE_UP in message(World(*nodes, pod_group("g", 24), *members))


def test_sizes_that_differ_a_little_are_counted_together():
    members = [member("g", f"g-{n}", f"{2100 + n}m") for n in range(21)]
    said = message(World(*in_racks(20), pod_group("g", 21), *members))
    assert said.endswith(
        "there is room for 20: for default/g-0, 0/20 nodes are available: 20 Insufficient cpu."
    )


def subgroups(count, size, **fields):
    parts = policy("w", size, count, **within(1))
    pods = (each for n in range(count) for each in subgroup(f"w/{n}", size, "4", job="g", **fields))
    return [nested_job(count * size, parts, name="g"), *pods]


def with_network(*manifests):
    plugins = {"VolcanoJobs": {"args": {"networkLabels": [RACK, ZONE]}}}
    return World(*manifests, profiles=[{"schedulerName": "volcano", "plugins": plugins}])


def test_many_subgroups_are_counted_and_not_searched():
    assert set(racks_of(with_network(*in_racks(*[7] * 40), *subgroups(40, 4))).values()) == {4}
    said = message(with_network(*in_racks(*[7] * 40), *subgroups(41, 4)))
    assert said.startswith("gang default/g needs 41 ")
    assert said.endswith("of 4 pod(s) in one rack; there is room for 40")


def test_subgroups_of_two_sizes_fill_every_rack():
    """A rack holds one of each. Two of the smaller would leave a gap that nothing fits."""
    sizes, count = {"big": 5, "small": 3}, 24
    parts = (policy(kind, size, count, **within(1)) for kind, size in sizes.items())
    pods = [
        each
        for kind, size in sizes.items()
        for n in range(count)
        for each in subgroup(f"{kind}/{n}", size, "4", job="g")
    ]
    nodes = in_racks(*[8] * (count - 6), *[15] * 2, *[9] * 2)
    assert len(homes(with_network(*nodes, nested_job(len(pods), *parts, name="g"), *pods))) == 192


def full(nodes, seconds, **fields):
    names = [each["metadata"]["name"] for each in nodes]
    return [running(f"low-{name}", "4", name, seconds(name), **fields) for name in names]


@pytest.mark.parametrize("asked", ONE_RACK.values(), ids=ONE_RACK)
def test_the_rack_that_loses_least_work_is_cleared(asked):
    nodes = in_racks(*[4] * 120)

    def seconds(name):  # every other rack has a younger pod than any of this one
        return 100 if name.startswith("r77-") else 1 if name.endswith("-0") else 1000

    world = World(*nodes, *full(nodes, seconds), *indexed("g", 4, priority=1, **asked))
    assert racks_of(world) == {"r77": 4}
    assert len(world.evicted) == 4


def test_the_youngest_pods_of_the_whole_cluster_go():
    nodes = in_racks(*[10] * 60)
    young = {"r3-1", "r31-9", "r58-0"}
    pods = full(nodes, lambda name: 5 if name in young else 500)
    assert set(homes(World(*nodes, *pods, *indexed("g", 3, priority=1))).values()) == young


def test_budgets_are_used_up_before_any_is_broken():
    nodes = in_racks(*[10] * 30)
    pods = full(nodes, lambda name: int(name[1:].partition("-")[0]))
    for each in pods:
        each["metadata"]["labels"] = {"app": each["spec"]["nodeName"].partition("-")[0]}
    budgets = [budget({"app": f"r{n}"}, 1, name=f"r{n}") for n in range(30)]
    world = World(*nodes, *pods, *budgets, *indexed("g", 30, priority=1))
    assert set(racks_of(world).values()) == {1}


def test_a_gang_waits_for_terminating_pods_and_evicts_no_running_one():
    nodes = in_racks(*[10] * 30)
    pods = full(nodes, lambda _: 0)
    for each in pods[150:152]:
        each["metadata"]["deletionTimestamp"] = format_time(EPOCH)
    world = World(*nodes, *pods, *indexed("g", 2, priority=1))
    assert set(homes(world).values()) == {"r15-0", "r15-1"}


def test_a_running_gang_that_must_go_frees_all_that_it_has():
    nodes = in_racks(*[10] * 12)
    names = [each["metadata"]["name"] for each in nodes]
    old = [member("old", f"old-{name}", "4", nodeName=name) for name in names[:80]]
    singles = full(nodes[80:], lambda _: 0)
    world = World(*nodes, pod_group("old", 80), *old, *singles, *indexed("g", 60, priority=1))
    assert len(homes(world)) == 60
    assert {name.partition("-")[0] for name in world.evicted} == {"old"}


def test_subgroups_evict_in_the_racks_where_that_costs_least():
    nodes = in_racks(*[4] * 40)
    young = {"r7", "r19", "r33"}
    pods = full(
        nodes, lambda name: 5 if name.partition("-")[0] in young else 500, schedulerName="volcano"
    )
    assert set(racks_of(with_network(*nodes, *pods, *subgroups(3, 4, priority=1)))) == young
