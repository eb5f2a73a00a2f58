"""For whom pods move under queues, which pods, and how often."""

import pytest

from moorage.engine.placement.bookings import RATE_PODS, RATE_SECONDS, SETTLED_SECONDS
from tests.engine.reservations.support import HOUR
from tests.plugins.queues.moving import BIG, BORROWING, TEAMS, Controlled, pair
from tests.plugins.queues.support import batch_job, gpu_nodes, gpu_pods, placed, team
from tests.support.builders import GPU, budget, gang, node
from tests.support.moves import SAFE


def one_on_each(nodes, **fields):
    return [*gpu_nodes(nodes), *(placed(f"web-{n}", "a", f"n{n}", **fields) for n in range(nodes))]


@pytest.mark.parametrize(
    "queues",
    [[team("a", 32), team("b", 32)], [team("a"), team("b")], [team("a", 32), team("b")]],
    ids=["quotas", "no quotas", "only the other has one"],
)
def test_a_job_of_8_gpus_starts_when_56_of_64_are_free(queues):
    world = Controlled(*one_on_each(8, of="web"), BIG, queues=queues)
    assert world.gpus() == {"a": 8, "b": 8}
    assert (len(world.moved), world.evicted) == (1, [])


def test_a_gang_starts_too():
    members = gang("train", 2, namespace="b", more={GPU: "8"})
    world = Controlled(*one_on_each(8, of="web"), *members, queues=[team("a", 8), team("b", 16)])
    assert world.gpus() == {"a": 8, "b": 16}
    assert (len(world.moved), world.evicted) == (2, [])


def test_the_switch_turns_moves_off():
    assert pair(placed("x", "a", "n0"), BIG, defragment=False).outcome() == ([], [])


@pytest.mark.parametrize(
    ("queues", "moves"),
    [
        ([team("a", 8), team("b", 7)], False),
        ([team("a", 8), team("b")], True),
        ([team("a", 9), team("b")], False),  # it would run on lent room
        ([team("a"), team("b"), team("c", 8)], False),  # a has a part too
        ([team("a"), team("b"), team("c", 7)], True),
        ([{"name": "p"}, team("a", 9, parent="p"), team("b", parent="p")], True),
    ],
)
def test_pods_move_only_for_a_job_within_its_share(queues, moves):
    assert pair(placed("x", "a", "n0"), BIG, queues=queues).outcome() == (["x"] * moves, [])


@pytest.mark.parametrize(
    ("fields", "moves"),
    [
        ({}, True),
        ({"kind": "Job"}, False),
        ({"kind": "StatefulSet"}, False),
        ({"kind": None, "annotations": SAFE}, False),
        ({"kind": "Job", "annotations": SAFE}, True),
        ({"kind": "StatefulSet", "annotations": SAFE}, True),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, False),
        ({"annotations": dict.fromkeys(SAFE, "false")}, False),
        ({"labels": {"guarded": "yes"}}, False),
    ],
)
def test_within_its_quota_only_a_replica_or_a_pod_that_opts_in_moves(fields, moves):
    others = batch_job("x", "a"), budget({"guarded": "yes"}, 0, namespace="a"), BIG
    assert pair(placed("x", "a", "n0", **fields), *others).outcome() == (["x"] * moves, [])


def test_a_pod_moves_once_it_has_had_its_min_runtime():
    world = pair(placed("x", "a", "n0"), BIG, queues=[team("a", 8, minRuntime="1h"), TEAMS[1]])
    assert world.outcome() == ([], [])
    world.until(world.engine.next_deadline())
    assert world.moved == {"x": pytest.approx(HOUR, abs=1)}


def test_a_borrower_that_has_room_elsewhere_is_moved_and_not_just_evicted():
    world = pair(placed("x", "a", "n0", kind="Job"), batch_job("x", "a"), BIG, queues=BORROWING)
    assert world.outcome() == (["x"], [])
    assert world.gpus() == {"a": 1, "b": 8, "nobody": 1}


def test_no_more_is_moved_than_is_borrowed():
    own = [placed(name, "a", "n0", kind="Job", of="j") for name in "xy"]
    world = pair(*own, batch_job("j", "a"), BIG, queues=[team("a", 1), TEAMS[1]])
    assert world.outcome() == ([], [])


def test_of_a_queue_that_borrows_the_job_that_its_quota_covers_is_not_moved():
    old = placed("old", "a", "n0", kind="Job", since=-HOUR), batch_job("old", "a")
    others = placed("new", "a", "n1", kind=None), placed("y", "c", "n0"), BIG
    queues = [team("a", 1), TEAMS[1], team("c", 1)]
    assert pair(*old, *others, queues=queues).outcome() == ([], [])


def test_a_replica_and_a_borrower_move_together_where_neither_way_alone_would_do():
    own = placed("x", "a", "n0", kind="Job"), placed("y", "c", "n0"), batch_job("x", "a")
    assert pair(*own, BIG, queues=[*BORROWING, team("c", 1)]).outcome() == (["x", "y"], [])


@pytest.mark.parametrize(
    ("kind", "hours", "outcome"),
    [("Job", 7, (["x"], [])), ("Job", 9, ([], ["whole"])), ("ReplicaSet", 900, (["x"], []))],
)
def test_a_move_and_a_reclaim_are_compared_by_the_work_that_they_lose(kind, hours, outcome):
    x = placed("x", "a", "n0", kind=kind, since=-hours * HOUR)
    whole = placed("whole", "a", "n2", 8, kind=None, since=-HOUR)
    others = gpu_nodes(3)[2], whole, batch_job("x", "a"), BIG
    assert pair(x, *others, queues=BORROWING).outcome() == outcome


def test_a_pod_is_not_moved_out_of_the_pool_in_which_it_has_its_quota():
    nodes = [node(name, "64", more={GPU: "8"}, labels={"model": name}) for name in ("new", "old")]
    queues = [team("a", {f"{GPU}@new": 1}), team("b", {f"{GPU}@new": 8})]
    pods = placed("x", "a", "new"), placed("rock", "nobody", "old", kind=None), BIG
    world = Controlled(*nodes, *pods, queues=queues, nodePools={"new": "model=new"})
    assert world.outcome() == ([], [])


def test_moves_beyond_the_rate_wait_their_turn_and_nobody_is_evicted_meanwhile():
    jobs = gpu_pods("b", RATE_PODS + 2, 8)
    world = Controlled(*one_on_each(20), *jobs, queues=[team("a", 0), team("b", 160)])
    assert world.gpus() == {"a": 20, "b": 8 * len(jobs)}
    assert not world.evicted
    times = sorted(world.moved.values())
    assert times[RATE_PODS - 1] < RATE_SECONDS <= times[RATE_PODS]


def test_the_replicas_of_one_deployment_move_for_one_job_after_another():
    queues = [team("a", 0), team("b", 64)]
    world = Controlled(*one_on_each(8, of="web"), *gpu_pods("b", 4, 8), queues=queues)
    assert (world.gpus(), len(world.moved), world.evicted) == ({"a": 8, "b": 32}, 4, [])


def test_a_pod_that_has_been_moved_stays_for_a_while():
    world = Controlled(*gpu_nodes(2), placed("x", "a", "n0"), queues=TEAMS)
    for on in ("n0", "n1"):
        world.submit(*gpu_pods("b", 1, 8, nodeSelector={"kubernetes.io/hostname": on}))
        if on == "n0":
            world.end("b/b-0")
    assert list(world.moved) == ["x"]
    world.until(world.engine.next_deadline())
    assert world.moved["x-new"] >= SETTLED_SECONDS
    assert world.bound()["b-0"] == "n1"


@pytest.mark.parametrize(
    ("quota", "held", "kind"),
    [(0, 4, "ReplicaSet"), (64, 5, "ReplicaSet"), (64, 4, None)],
    ids=["no share", "no room in sum", "nothing in its way may move"],
)
def test_a_job_that_no_move_could_help_is_not_tried_again_as_pods_end(quota, held, kind):
    small = [placed(f"s{n}", "a", f"n{n % 2}", 0) for n in range(6)]
    large = [placed(f"l{n}", "a", f"n{n}", held, kind=kind) for n in range(2)]
    queues = [team("a", 16), team("b", quota)]
    world = Controlled(*gpu_nodes(2), *small, *large, *gpu_pods("b", 5, 8), queues=queues)
    world.settle()
    assert [world.end(f"a/s{n}") for n in range(5)] == [{}] * 5
