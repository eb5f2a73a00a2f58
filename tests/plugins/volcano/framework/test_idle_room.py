"""A share says who goes first and who yields. It leaves no room idle."""

import pytest

from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import ENDS, node, quota, taint
from tests.support.volcano import PLACING, JobWorld, group, helm, job, priority_class, queue, task

ON_N = {"nodeName": "n"}
NO_EVICTIONS = helm(actions=PLACING)
both_shares = pytest.mark.parametrize("shares", ["proportion", "capacity"])


def two_queues(**spec):
    return [queue("a", **spec), queue("b")]


def test_a_borrower_gets_only_what_those_within_their_share_leave():
    greedy, modest = job("greedy", 8, queue="a"), job("modest", 3, queue="b")
    world = JobWorld(node("n", "10"), *two_queues(priority=9), *greedy, *modest, conf=NO_EVICTIONS)
    assert world.placed() == {"modest": 3}
    world.apply(node("m", "1"))
    assert world.placed() == {"modest": 3, "greedy": 8}


@pytest.mark.parametrize("has_launcher", [False, True])
def test_a_gang_borrows_as_a_whole_though_its_members_differ(has_launcher):
    workers = [task(f"greedy-w-{n}", "greedy", labels={"index": str(n)}) for n in range(7)]
    launcher = [task("greedy-a", "greedy", "100m")] * has_launcher
    greedy = group("greedy", 7 + has_launcher, queue="a"), *launcher, *workers
    modest = job("modest", 4, queue="b")
    world = JobWorld(node("n", "8"), *two_queues(), *greedy, *modest, conf=NO_EVICTIONS)
    assert world.placed() == {"modest": 4}


@both_shares
def test_a_job_within_its_share_is_found_behind_its_queues_borrower(shares):
    queues = [queue(name, deserved={"cpu": "5"}) for name in "ab"]
    jobs = [*job("a1", 6, queue="a"), *job("b1", 7, queue="b"), *job("b2", 5, queue="b")]
    world = JobWorld(node("n", "10"), *queues, *jobs, conf=helm(shares=shares))
    assert (world.placed(), world.evicted) == ({"b2": 5}, [])


def test_no_job_goes_ahead_of_a_higher_priority_that_would_then_preempt_it():
    urgent = job("b1", 7, queue="b", priorityClassName="high")
    jobs = [*job("a1", 6, queue="a"), *urgent, *job("b2", 4, queue="b")]
    world = JobWorld(node("n", "10"), priority_class("high", 9), *two_queues(), *jobs, conf=helm())
    assert (world.placed(), world.evicted) == ({"b1": 7}, [])


def stream_beside_a_gang(**settings):
    """Queue a has the whole node and more waiting. Queue b's gang needs exactly its half."""
    running = [m for n in range(8) for m in job(f"r{n}", 1, queue="a", pods=ON_N | ENDS)]
    waiting = [m for n in range(8) for m in job(f"w{n}", 1, queue="a")]
    manifests = [node("n", "8"), *two_queues(), *running, *waiting, *job("gang", 4, queue="b")]
    world = JobWorld(*manifests, conf=NO_EVICTIONS, **settings)
    world.decisions()
    return world


def end(world, *jobs, apart=10):
    for name in jobs:
        world.delete("Pod", f"default/{name}-t-0")
        world.decisions()
        world.wait(apart)


def test_while_pods_end_a_gang_gathers_its_share_from_a_stream_of_borrowers():
    world = stream_beside_a_gang()
    end(world, "r0", "r1", "r2", "r3")
    assert world.placed() == {"r4": 1, "r5": 1, "r6": 1, "r7": 1, "gang": 4}


@pytest.mark.parametrize("apart", [400, 30_000])
def test_it_does_so_though_borrowers_starve_and_pods_end_far_apart(apart):
    world = stream_beside_a_gang()
    end(world, "r0", "r1", "r2", "r3", apart=apart)
    assert world.placed() == {"r4": 1, "r5": 1, "r6": 1, "r7": 1, "gang": 4}


def test_a_reservation_that_runs_out_lends_its_room():
    world = stream_beside_a_gang(gangs={"maxHoldSeconds": 100})
    end(world, "r0", apart=50)
    assert sum(world.placed().values()) == 7
    world.wait(100)
    assert sum(world.placed().values()) == 8


def test_a_full_cluster_admits_a_job_whose_share_is_borrowed():
    world = stream_beside_a_gang()
    world.apply(queue("c"), group("owed", 2, queue="c", minResources={"cpu": "2"}))
    world.apply(group("extra", 2, queue="a", minResources={"cpu": "2"}))
    world.decisions()
    assert (world.job("owed").phase, world.job("extra").phase) == ("Inqueue", "Pending")


def test_room_that_a_gang_cannot_use_is_lent_where_nothing_ends():
    running = [m for n in range(6) for m in job(f"r{n}", 1, queue="a", pods=ON_N)]
    jobs = [*running, *job("gang", 4, queue="b"), *job("more", 2, queue="a")]
    placed = JobWorld(node("n", "8"), *two_queues(), *jobs, conf=NO_EVICTIONS).placed()
    assert (placed.get("more"), placed.get("gang")) == (2, None)


def test_what_a_gang_keeps_from_borrowers_is_open_to_a_third_queues_share():
    world = stream_beside_a_gang()
    end(world, "r0")
    world.apply(queue("c"), *job("third", 1, queue="c"))
    assert "third" in world.placed()


def test_borrowers_together_leave_a_guarantee_empty():
    queues = [*two_queues(), queue("kept", guarantee={"cpu": "4"})]
    jobs = [*job("a", 5, queue="a"), *job("b", 5, queue="b")]
    world = JobWorld(node("n", "10"), *queues, *jobs, conf=NO_EVICTIONS)
    told = world.settle()
    assert world.placed() == {"a": 5}
    assert "Queue b has all that others' guarantees leave" in told["b-t-0"]


@both_shares
def test_a_guarantee_is_kept_on_nodes_that_can_be_used(shares):
    queues = [queue("a"), queue("b", guarantee={"cpu": "2"})]
    nodes = [node("n", "4"), node("cordoned", "4", unschedulable=True)]
    world = JobWorld(*nodes, *queues, *job("a", 4, 1, queue="a"), conf=helm(shares=shares))
    assert world.placed() == {"a": 2}


@pytest.mark.parametrize("gone", ["cordoned", "not ready", "unknown"])
def test_pods_on_a_node_that_takes_no_more_are_outside_the_shares(gone):
    lost = job("lost", 4, 1, queue="a", pods={"nodeName": "m"})
    live = job("live", 4, 1, queue="a", pods=ON_N)
    world = JobWorld(node("n"), node("m"), *two_queues(), *lost, *live, conf=helm())
    world.decisions()
    if gone == "unknown":
        world.delete("Node", "m")
    else:
        changed = node("m", unschedulable=gone == "cordoned")
        if gone == "not ready":
            changed["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        world.apply(changed)
    world.apply(*job("late", 4, 1, queue="b"))
    assert world.placed() == {"lost": 4, "live": 2, "late": 2}


@both_shares
@pytest.mark.parametrize("capability", [{}, {"cpu": "8"}])
def test_a_backlog_for_one_pool_does_not_keep_another_idle(shares, capability):
    nodes = [node(name, labels={"pool": name}) for name in ("n", "m")]
    world = JobWorld(*nodes, queue("default", capability=capability), conf=helm(shares=shares))
    for number in range(5):
        name, created = f"j{number}", f"2026-01-01T00:00:0{number}Z"
        world.apply(group(name, minResources={"cpu": "4"}, created=created))
    made = set()
    for _ in range(6):  # as by an operator, which makes the pods once a job is admitted
        world.wait(1)
        for number, pool in enumerate("nnnnm"):
            if world.job(name := f"j{number}").phase == "Inqueue" and name not in made:
                made.add(name)
                world.apply(task(name, name, "4", nodeSelector={"pool": pool}))
    assert world.placed() == {"j0": 1, "j4": 1}


def test_a_full_cluster_still_admits_no_backlog():
    backlog = [m for n in range(4) for m in job(f"w{n}", 2, minResources={"cpu": "2"})]
    world = JobWorld(node("n"), *job("all", 4, pods=ON_N), *backlog, conf=NO_EVICTIONS)
    world.decisions()
    assert {world.job(f"w{n}").phase for n in range(4)} == {"Pending"}


def test_a_job_is_admitted_to_reclaim_its_elastic_quotas_min():
    quotas = [quota(name, {"cpu": "2"}) for name in ("default", "other")]
    theirs = job("theirs", 4, 1, namespace="other", pods=ON_N, queue="a")
    ours = job("ours", 2, minResources={"cpu": "2"}, queue="b")
    world = JobWorld(node("n"), *two_queues(), *quotas, *theirs, *ours, conf=NO_EVICTIONS)
    assert world.placed() == {"theirs": 2, "ours": 2}


@both_shares
def test_a_guarantee_of_more_than_exists_is_reported(shares):
    world, notices = JobWorld(node("n"), conf=helm(shares=shares)), []
    cycles_of(world.engine).handle.on_notice = notices.append
    world.apply(queue("typo", guarantee={"cpu": "4000"}), *job("j", 4))
    assert world.placed()["j"] == 4
    assert notices == [
        "Queue typo is guaranteed 4000 cpu, but could have 4 at most, so that guarantee is "
        "ignored; correct spec.guarantee.resource"
    ]


@both_shares
@pytest.mark.parametrize(("guarantees", "left"), [((7, 2), 6), ((5, 5), 8), ((6, 2), 0)])
def test_of_guarantees_that_are_too_much_together_the_largest_are_ignored(shares, guarantees, left):
    queues = [queue(f"q{n}", guarantee={"cpu": each}) for n, each in enumerate(guarantees)]
    world = JobWorld(node("n", "8"), *queues, *job("j", 8, 1), conf=helm(shares=shares))
    assert world.placed().get("j", 0) == left


def test_a_job_that_guarantees_keep_out_is_told_so():
    waiting = job("j", 1, minResources={"cpu": "1"})
    world = JobWorld(node("n"), queue("all", guarantee={"cpu": 4}), *waiting, conf=helm())
    world.decisions()
    assert "would pass what others' guarantees leave" in world.job("j").refusal.message


def borrowing_two_nodes():
    on = [{"nodeName": name} for name in "nm"]
    borrowers = [m for n in range(12) for m in job(f"r{n}", 1, queue="a", pods=on[n % 2])]
    return [node("n", "6"), node("m", "6"), *two_queues(), *borrowers]


@pytest.mark.parametrize(
    "futile",
    [
        job("futile", 1, cpu="7", queue="c"),
        job("futile", 4, queue="c", minResources={"cpu": "99"}),
    ],
    ids=["fits no node", "is never admitted"],
)
def test_a_job_that_cannot_start_takes_no_share(futile):
    world = JobWorld(*borrowing_two_nodes(), queue("c"), *futile, conf=helm())
    world.apply(*job("half", 6, queue="b"))
    assert (world.placed().get("half"), len(world.evicted)) == (6, 6)


@pytest.mark.parametrize("before", [[], [node("o", "1")]], ids=["a node comes", "one grows"])
def test_such_a_job_has_its_share_again_once_it_could_fit(before):
    large = job("large", 1, cpu="7", queue="b")
    world = JobWorld(*borrowing_two_nodes(), *before, *large, conf=helm())
    assert "large" not in world.placed()
    more = [m for n in range(7) for m in job(f"more{n}", 1, queue="a", pods={"nodeName": "o"})]
    world.apply(node("o", "7"), *more)
    world.wait(5)
    assert world.placed().get("large") == 1


@pytest.mark.parametrize(("is_tolerated", "evicted"), [(False, 6), (True, 0)])
def test_a_node_whose_taint_no_task_tolerates_is_outside_the_shares(is_tolerated, evicted):
    world = JobWorld(*borrowing_two_nodes(), node("o", "12", taints=[taint("pool")]), conf=helm())
    if is_tolerated:
        tolerant = {"tolerations": [{"operator": "Exists"}], "nodeName": "o"}
        world.apply(*job("tolerant", 1, queue="b", pods=tolerant))
    world.apply(*job("half", 6, queue="b"))
    world.decisions()
    assert len(world.evicted) == evicted
