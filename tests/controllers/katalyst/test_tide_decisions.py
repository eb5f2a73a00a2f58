import random

import pytest
from msgspec.structs import replace

from moorage.api.decode import convert
from moorage.api.katalyst.tide import GROUP, NODE_POOL, NODE_TYPE, RESERVE, TideNodePool
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.controllers.katalyst.tide.marks import MOVE_ANNOTATION
from moorage.controllers.katalyst.tide.validation import faults
from tests.controllers.katalyst.tide_world import (
    OFFLINE_TAINT,
    ONLINE_TAINT,
    TideWorld,
    batch,
    budget,
    members,
    pool,
    refused,
    service,
)
from tests.support.builders import GROUP as GROUP_LABEL
from tests.support.builders import HOST, apart, node, pod, taint, term

WEB = {"app": "web"}


def lent_world(*manifests, **holds):
    """p0 to p2 are lent. p3 is online and full."""
    world = TideWorld(pool(), *members(4), **holds)
    assert world.settle() == ["p0: offline", "p1: offline", "p2: offline"]
    world.apply(service("full", "4", "p3"), *manifests)
    return world


def relabel(world, name, **labels):
    old = world.nodes[name]
    world.put(
        NODE, replace(old, metadata=replace(old.metadata, labels=old.metadata.labels | labels))
    )


@pytest.mark.parametrize(
    ("online", "offline", "count", "roles"),
    [
        ("10%", "25%", 6, "NnnnnF"),
        (None, None, 2, "nn"),
        (2, 1, 4, "NNnF"),
        ("50%", "50%", 3, "NNF"),
        (5, 5, 2, "NN"),
        ("0%", "99%", 1, "n"),
    ],
)
def test_reserves(online, offline, count, roles):
    world = TideWorld(pool(online, offline), *members(count))
    world.mark()
    assert world.roles() == roles
    assert not any(map(world.taints, world.nodes))


def test_a_busy_newcomer_is_reserved_for_services_and_an_idle_one_for_batch():
    pods = pod("a", "1", nodeName="p0"), pod("b", "2", nodeName="p2")
    world = TideWorld(pool(1, 1), *members(3), *pods)
    world.mark()
    assert world.roles() == "nFN"


@pytest.mark.parametrize(
    ("online", "offline", "moves", "roles"),
    [
        (0, 0, ["p0: offline"], "fffnf"),
        (2, 3, [], "NFFNF"),
        (3, 1, ["p1: online"], "NNfNF"),
        (1, 4, ["p3: offline"], "NFFFF"),
    ],
)
def test_reserves_follow_an_edit(online, offline, moves, roles):
    world = TideWorld(pool(1, 1), *members(5))
    world.settle()
    assert world.roles() == "NffnF"
    world.apply(pool(online, offline))
    assert (world.settle(), world.roles()) == (moves, roles)


def test_a_node_that_leaves_is_as_it_was_and_others_nodes_are_left_alone():
    foreign = node("p9", labels={"pool": "p", NODE_POOL: "other"})
    world = TideWorld(pool(), *members(2, taints=[taint("own")]), foreign)
    before = dict(world.nodes)
    assert world.settle() == ["p0: offline"]
    assert world.taints("p0") == ["own", OFFLINE_TAINT]
    relabel(world, "p0", pool="q")
    world.settle()
    relabel(world, "p0", pool="p")
    assert (world.nodes["p0"], world.nodes["p9"]) == (before["p0"], before["p9"])


def test_anothers_taint_with_the_pools_key_is_neither_removed_nor_taken_for_the_pools():
    theirs = taint("dedicated", "PreferNoSchedule", "gpu")
    watermark = {"evictOnlinePodTaint": taint("dedicated", "NoExecute", "batch")}
    tolerations = [{"key": "dedicated", "value": "gpu"}]
    pods = (service(f"s{i}", "1", f"p{i}", tolerations=tolerations) for i in range(3))
    world = TideWorld(pool(watermark=watermark), *members(3, taints=[theirs]), *pods)
    before = world.nodes["p0"].spec.taints
    assert world.settle() == ["p0: offline"]  # and no other, until s0 has left
    assert [each.value for each in world.nodes["p0"].spec.taints] == ["gpu", "batch"]
    relabel(world, "p0", pool="q")
    world.mark()
    assert world.nodes["p0"].spec.taints == before


def test_a_node_whose_own_taint_is_in_the_way_does_not_move():
    watermark = {"evictOnlinePodTaint": taint("dedicated", "NoExecute", "batch")}
    special = node("p0", labels={"pool": "p"}, taints=[taint("dedicated", "NoExecute", "gpu")])
    world = TideWorld(pool(watermark=watermark), *members(2), special)
    assert world.settle() == ["p1: offline"]


@pytest.mark.parametrize(
    ("label", "taints", "side", "left"),
    [
        ("offline", [ONLINE_TAINT], "online", [ONLINE_TAINT]),  # as upstream leaves a first move
        ("online", [OFFLINE_TAINT], "offline", [OFFLINE_TAINT]),
        ("offline", [ONLINE_TAINT, OFFLINE_TAINT], "offline", [OFFLINE_TAINT]),
        ("offline", [], "offline", []),
        ("neither", [], "online", []),
    ],
)
def test_mending_marks_never_adds_a_taint(label, taints, side, left):
    labels = {"pool": "p", NODE_POOL: "p", NODE_TYPE: label}
    taints = [taint(key, "NoExecute", "true") for key in taints]
    world = TideWorld(pool(), node("p0", labels=labels, taints=taints))
    world.mark()
    assert (world.nodes["p0"].metadata.labels[NODE_TYPE], world.taints("p0")) == (side, left)


def test_edited_marks_replace_the_former_ones():
    world = TideWorld(pool(0, 1), *members(3))
    world.settle()
    custom = {
        f"{side}Label": {"key": side, "value": "yes"} for side in ("online", "offline", "tide")
    }
    watermark = {"evictOfflinePodTaint": taint("services", "NoExecute", "only")}
    watermark["evictOnlinePodTaint"] = taint("batch", "NoExecute", "only")
    world.apply(pool(0, 1, watermark=watermark, **custom))
    assert (world.settle(), world.roles(), world.taints("p0")) == ([], "fnF", [OFFLINE_TAINT])
    assert world.nodes["p2"].metadata.labels.keys() == {HOST, "pool", NODE_POOL, RESERVE, "offline"}
    world.apply(pool(2, 1, watermark=watermark, **custom))
    assert (world.settle(), world.taints("p0")) == (["p0: online"], ["services"])
    assert GROUP not in world.mark().marks.encode()


@pytest.mark.parametrize(
    ("manifests", "moves"),
    [
        ([refused("a", "1")], ["p0: online"]),
        ([refused(name, "1") for name in "abcd"], ["p0: online"]),
        ([refused(name, "1") for name in "abcde"], ["p0: online", "p1: online"]),
        ([refused("a", "5")], []),
        ([refused("huge", "5"), refused("small", "1")], ["p0: online"]),
        ([service("untried", "1")], []),
        ([service("untried", "1"), refused("z", "1")], ["p0: online"]),
        ([batch("a", "9") | {"status": refused("a", "1")["status"]}], []),
        ([refused("a", "1", tolerations=[])], []),
        ([refused("a", "1", schedulingGates=[{"name": "wait"}])], []),
        ([refused("a", "1"), node("z", labels={NODE_TYPE: "online"})], []),
        ([refused("a", "1", nodeSelector={HOST: "p2", NODE_TYPE: "online"})], ["p2: online"]),
        ([refused("a", "4"), batch("b", "2", "p0"), batch("c", "1", "p1")], ["p2: online"]),
        ([refused("a", "4"), *(batch(f"b{i}", "4", f"p{i}") for i in range(3))], ["p0: online"]),
        (
            [refused(name, "1", labels=WEB, affinity=apart(term(HOST, WEB))) for name in "ab"],
            ["p0: online", "p1: online"],
        ),
    ],
)
def test_taking_back(manifests, moves):
    assert lent_world(*manifests).settle() == moves


@pytest.mark.parametrize(("seconds", "moves"), [(None, []), (60, ["p0: online"])])
def test_a_pod_that_tolerates_the_taint_for_ever_keeps_its_room(seconds, moves):
    tolerations = [{"operator": "Exists", "tolerationSeconds": seconds}]
    stayers = (pod(f"d{i}", "1", nodeName=f"p{i}", tolerations=tolerations) for i in range(3))
    assert lent_world(refused("a", "4"), *stayers).settle() == moves


def test_a_node_that_never_empties_is_not_waited_for_for_ever():
    world = lent_world(refused("a", "4"), *(batch(f"b{i}", "4", f"p{i}") for i in range(3)))
    assert world.settle() == ["p0: online"]
    world.now = min(world.outcome.due)
    assert (world.now, world.settle()) == (1_000_300, ["p1: online"])


def test_two_pools_do_not_both_answer_one_pod():
    world = lent_world(pool(name="q"), *members(2, "q"))
    world.settle("q")
    busy = (batch(f"b-{name}", "4", name) for name in ("p0", "p1", "p2", "q0"))
    world.apply(service("also-full", "4", "q1"), refused("a", "1"), *busy)
    assert (world.settle("p"), world.settle("q")) == (["p0: online"], [])


def test_a_node_stays_for_its_least_time():
    world = lent_world(refused("a", "1"), min_online=600, min_offline=60)
    assert (world.settle(), min(world.outcome.due)) == ([], world.now + 60)
    world.now += 60
    assert world.settle() == ["p0: online"]
    world.delete("a")
    assert (world.settle(), min(world.outcome.due)) == ([], world.now + 600)
    world.now += 600
    assert world.settle() == ["p0: offline"]


@pytest.mark.parametrize("waiting", [refused, service])
def test_a_node_that_a_pod_has_yet_to_reach_is_not_lent_again(waiting):
    world = lent_world(refused("a", "1"), min_online=0)
    assert world.settle() == ["p0: online"]
    world.apply(waiting("a", "1"))
    world.now += 3600
    assert world.settle() == []


@pytest.mark.parametrize(
    "in_gang",
    [
        {"labels": {GROUP_LABEL: "absent"}},
        {"schedulingGroup": {"podGroupName": "absent"}},
        {"workloadRef": {"name": "absent", "podGroup": "g"}},
    ],
)
def test_a_gang_that_tide_cannot_see_changes_no_answer(in_gang):
    assert lent_world(refused("a", "1", **in_gang)).settle() == ["p0: online"]
    pods = service("a", "3", "p0"), service("b", "1", "p1", **in_gang)
    world = TideWorld(pool(), *members(2), *pods)
    assert world.settle() == ["p1: offline"]
    assert not {"PodGroup", "Workload", "ElasticQuota", "Queue"} & world.kinds.keys()


def daemon(name, on):
    manifest = service(name, "3", on)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


@pytest.mark.parametrize(
    ("manifests", "moves"),
    [
        ([service("a", "3", "p0"), service("b", "1", "p1")], ["p1: offline"]),
        ([service("a", "3", "p0"), service("b", "2", "p1")], []),
        ([service("a", "3", "p0"), service("b", "1", "p1"), service("new", "1")], []),
        ([service("a", "2", "p0"), service("b", "1", "p1"), refused("big", "4")], []),
        ([service("a", "2", "p0"), service("b", "1", "p1"), refused("huge", "5")], ["p1: offline"]),
        (
            [service("a", "1", "p0", nodeSelector={HOST: "p0"}), service("b", "2", "p1")],
            ["p1: offline"],
        ),
        (
            [service(n, "1", n, labels=WEB, affinity=apart(term(HOST, WEB))) for n in ("p0", "p1")],
            [],
        ),
        ([daemon("a", "p0"), daemon("b", "p1")], ["p0: offline"]),
        ([node("p1", labels={"pool": "p"}, unschedulable=True)], ["p1: offline"]),
        ([service("a", "1", "p0"), service("b", "2", "p1"), budget("online", 1)], ["p0: offline"]),
        ([service("a", "1", "p0"), service("b", "2", "p1"), budget("online", 0)], []),
        (
            [service("a", "1", "p0"), service("b", "2", "p1"), budget("online", 0, "x")],
            ["p0: offline"],
        ),
    ],
)
def test_lending(manifests, moves):
    assert TideWorld(pool(), *members(2), *manifests).settle() == moves


def test_the_next_node_is_lent_only_once_the_last_ones_services_have_moved():
    world = TideWorld(pool(), *members(3), *(service(f"s{i}", "1", f"p{i}") for i in range(3)))
    assert world.settle() == ["p0: offline"]
    world.delete("s0")
    assert (world.settle(), min(world.outcome.due)) == ([], world.now + 10)
    world.apply(service("again", "1", "p2"))
    world.now += 10
    assert world.settle() == ["p1: offline"]


def test_moves_in_a_row_share_a_budget():
    jobs = (batch(f"b{i}", "1", f"p{i}") for i in range(3))
    world = lent_world(*jobs, refused("a", "4"), refused("b", "4"), budget("offline", 1))
    assert (world.settle(), world.outcome.held_by_budget) == (["p0: online"], ["online"])
    world.delete("b0")
    assert world.settle() == []  # the budget's status is out of date
    world.apply(budget("offline", 0))
    world.now += 60
    assert world.settle() == []
    world.apply(budget("offline", 1))
    assert world.settle() == ["p1: online"]


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"version":2}', '{"version":1,"at":"x"}', "[" * 9999]
)
def test_an_unreadable_record_of_a_move_counts_as_none(text):
    nodes = members(2)
    nodes[0]["metadata"]["annotations"] = {MOVE_ANNOTATION: text}
    assert TideWorld(pool(), *nodes).settle() == ["p0: offline"]


@pytest.mark.parametrize("seed", range(10))
def test_steady_demand_is_served_and_then_nothing_moves(seed):
    chance = random.Random(seed)
    world = TideWorld(pool(chance.randrange(2), chance.randrange(2)), *members(8))
    for wave in range(4):
        world.delete(*chance.sample(sorted(world.pods), len(world.pods) // 2))
        count = chance.randint(0, 7 - len(world.pods))  # so each could have a node to itself
        world.apply(*(refused(f"s{wave}-{i}", str(chance.randint(1, 4))) for i in range(count)))
        rounds = []
        for _ in range(12):
            rounds.append(world.settle())
            evict_and_schedule(world)
            world.now += 400
        assert all(each.spec.node_name for each in world.pods.values())
        assert rounds[-3:] == [[], [], []]


def evict_and_schedule(world):
    sides = {name: each.metadata.labels[NODE_TYPE] for name, each in world.nodes.items()}
    free = {name: 4 for name, side in sides.items() if side == "online"}
    sizes = {
        name: int(p.spec.containers[0].resources.requests["cpu"]) for name, p in world.pods.items()
    }
    homeless = []
    for name, each in world.pods.items():
        if each.spec.node_name in free:
            free[each.spec.node_name] -= sizes[name]
        else:
            homeless.append(name)
    for name in sorted(homeless, key=lambda name: (-sizes[name], name)):
        world.delete(name)
        world.apply(refused(name, str(sizes[name])))
        roomiest = max(free, key=free.get)
        if free[roomiest] >= sizes[name]:
            free[roomiest] -= sizes[name]
            old = world.pods[name]
            world.put(POD, replace(old, spec=replace(old.spec, node_name=roomiest)))


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (pool(-1), "reserve.online"),
        (pool(0, "2"), "reserve.offline"),
        (pool("12.5%"), "reserve.online"),
        (pool(name="p" * 64), "metadata.name"),
        (pool(onlineLabel={"key": "a b", "value": "x"}), "onlineLabel"),
        (pool(tideLabel={"key": RESERVE, "value": "x"}), "tideLabel"),
        (pool(tideLabel={"key": NODE_TYPE, "value": "x"}), "tideLabel"),
        (pool(onlineLabel={"key": NODE_TYPE, "value": "offline"}), "offlineLabel"),
        (pool(nodeSelector={NODE_TYPE: "online"}), "nodeSelector"),
        (pool(watermark={"evictOnlinePodTaint": taint("k", "")}), "evictOnlinePodTaint.effect"),
        (pool(watermark={"evictOnlinePodTaint": taint(ONLINE_TAINT, value="true")}), "watermark"),
    ],
)
def test_a_fault_names_its_field(manifest, field):
    [fault] = faults(convert(manifest, TideNodePool))
    assert fault.partition(":")[0].endswith(field)


def test_no_node_is_lent_at_the_cost_of_a_service_that_nothing_would_make_again():
    bare = service("bare", "1", "p0")
    del bare["metadata"]["ownerReferences"]
    world = TideWorld(pool(), *members(2), bare, service("replica", "2", "p1"))
    assert world.settle() == ["p1: offline"]


@pytest.mark.parametrize("role", ["control-plane", "master"])
@pytest.mark.parametrize(("selector", "roles"), [({}, "-nn"), ({"pool": "p"}, "nnn")])
def test_a_pool_with_no_selector_leaves_the_control_plane_alone(role, selector, roles):
    control = node("control", labels={"pool": "p", f"node-role.kubernetes.io/{role}": ""})
    world = TideWorld(pool(nodeSelector=selector), control, *members(2))
    world.mark()
    assert world.roles() == roles


DISK = {"volumes": [{"name": "v", "awsElasticBlockStore": {"volumeID": "v"}}]}
TEAMS = {"topologyKey": HOST, "labelSelector": {"matchLabels": WEB}} | {
    "namespaceSelector": {"matchLabels": {"team": "a"}}
}
AVOIDS = {
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TEAMS]}}
}


@pytest.mark.parametrize(
    ("unseen", "spec", "moves"),
    [
        ("Service", {}, ["p0: offline"]),
        ("CSINode", {}, ["p0: offline"]),
        ("CSINode", DISK, ["p1: offline"]),
        ("Namespace", DISK, ["p0: offline"]),
        ("Namespace", AVOIDS, ["p1: offline"]),
    ],
)
def test_a_kind_that_is_not_seen_holds_only_the_moves_that_depend_on_it(unseen, spec, moves):
    pods = service("small", "1", "p0", **spec), service("large", "2", "p1")
    world = TideWorld(pool(), *members(2), *pods)
    world.forbid(unseen)
    assert world.settle() == moves


def test_no_pod_is_sent_beside_one_that_may_avoid_it():
    pods = service("small", "1", "p0", **AVOIDS), service("large", "2", "p1", labels=WEB)
    world = TideWorld(pool(), *members(2), *pods)
    world.forbid("Namespace")
    assert world.settle() == []


@pytest.mark.parametrize(("wanted", "moves"), [("p", []), ("another", ["p0: offline"])])
def test_a_waiting_service_that_cannot_be_judged_stops_lending_where_it_might_fit(wanted, moves):
    waiting = refused("waiting", "1", nodeSelector={"pool": wanted}, **DISK)
    world = TideWorld(pool(), *members(2), waiting)
    world.forbid("CSINode")
    assert world.settle() == moves


@pytest.mark.parametrize(
    ("budgets", "busy", "moves"),
    [("behind", "012", []), ("behind", "01", ["p2: online"]), ("forbidden", "012", ["p0: online"])],
)
def test_evictions_wait_for_budgets_only_if_those_will_be_known(budgets, busy, moves):
    world = lent_world(refused("waiting", "1"), *(batch(f"b{n}", "1", f"p{n}") for n in busy))
    world.budgets = budgets
    assert world.settle() == moves
