"""Reservations of jobs that have quotas."""

import pytest

from tests.engine.reservations.support import HOUR, WAIT, TimedWorld, limit, made, running
from tests.support.builders import GPU, HOST, node, pod, quota
from tests.support.volcano import PLACING, JobWorld, group, helm, job, queue, task
from tests.support.world import EPOCH

WEEK = 168 * HOUR
ON_B = {HOST: "b"}


def at_its_max(team):
    """The team's pod on the node `a` leaves it no quota for a week, and another one waits."""
    return [
        quota(team, {"cpu": 1}, {"cpu": 1}),
        running("long", "1", "a", namespace=team, **limit(WEEK)),
        *made(0, pod(f"capped-{team}", "1", namespace=team)),
    ]


@pytest.mark.parametrize("teams", ["x", "xyz"])
@pytest.mark.parametrize("has_quota", [False, True])
def test_jobs_that_wait_for_their_own_quotas_let_another_teams_job_reserve(teams, has_quota):
    small = [running(f"small{n}", "2", "b", **limit(WAIT + n * HOUR)) for n in (1, 2)]
    capped = [each for team in teams for each in at_its_max(team)]
    own = [quota("default" if has_quota else "idle", {"cpu": 8})]
    world = TimedWorld(node("a"), node("b"), *capped, *own, *small, *made(60, pod("big", "4")))
    world.until(WAIT + 60)
    assert world.reserved() == {"big": "b"} | {f"capped-{team}": "a" for team in teams}
    world.end("small1")
    assert "reserved" in world.submit(pod("late", "2", nodeSelector=ON_B, **limit(WEEK)))["late"]
    assert world.end("small2")["big"] == "b"
    assert world.end("x/long")["capped-x"] == "a"


def test_the_same_holds_at_a_queues_capability():
    queues = [queue("x", capability={"cpu": "1"}), queue("y")]
    long = job("long", 1, queue="x", pods={"nodeName": "a"} | limit(WEEK))
    small = job("small", 1, queue="y", pods={"nodeName": "b"} | limit(2 * WAIT))
    waiting = [*made(-9, *job("capped", 1, queue="x")), *job("big", 1, cpu="4", queue="y")]
    world = JobWorld(
        node("a"), node("b"), *queues, *long, *small, *waiting, conf=helm(actions=PLACING)
    )
    world.decisions()
    world.wait(WAIT + 60)
    reserved = {each.owner.key: each.node for each in world.engine.state.nominations}
    assert reserved == {"default/capped-t-0": "a", "default/big-t-0": "b"}


def test_a_gang_reserves_a_capability_of_which_its_launcher_asks_nothing():
    one = {"more": {GPU: "1"}}
    old = job("old", 1, queue="x", pods={"nodeName": "a"} | one | limit(2 * WAIT))
    workers = [task(f"mpi-worker-{n}", "mpi", **one) for n in range(2)]
    mpi = [group("mpi", 3, queue="x"), task("mpi-launcher", "mpi"), *workers]
    cluster = [node("a", "16", more={GPU: "8"}), queue("x", capability={GPU: "2"})]
    world = JobWorld(*cluster, *old, *mpi, conf=helm(actions=PLACING))
    world.decisions()
    world.wait(WAIT + 60)
    world.apply(*job("late", 1, queue="x", pods=one | limit(WEEK)))
    assert world.placed() == {"old": 1}
    world.delete("Pod", "default/old-t-0")
    assert world.placed() == {"mpi": 3}


@pytest.mark.parametrize(
    ("team", "size", "reserves"),
    [("owner", "5", True), ("owner", "7", False), ("default", "7", True)],
)
def test_a_borrower_reserves_only_if_the_shares_that_are_waited_for_leave_it_room(
    team, size, reserves
):
    shares = {"default": 2, "owner": 2, "idle": 4}
    quotas = [quota(name, {"cpu": share}) for name, share in shares.items()]
    old = [running(f"old{n}", "1", "a", namespace=team, **limit(WEEK)) for n in range(8)]
    small = made(60, pod("small", "1", namespace=team, **limit(WEEK)))
    world = TimedWorld(node("a", "8"), *quotas, *old, *made(0, pod("big", size)), *small)
    world.until(WAIT)
    assert ("big" in world.reserved()) == reserves
    outcome = world.end(f"{team}/old0", f"{team}/old1")
    assert (outcome.get("small") != "a") == reserves
    assert "big" in world.reserved()


def test_its_own_reservation_does_not_make_a_job_respect_quota_that_another_lends_it():
    """If it did, each review would undo the last."""
    quotas = [quota("default", {"cpu": 0}), quota("idle", {"cpu": 1})]
    old, new = running("old", "1", "b", **limit(WAIT + HOUR)), pod("job", "1", **limit(5 * HOUR))
    world = TimedWorld(node("a"), node("b"), *at_its_max("x"), *quotas, old, *made(60, new))
    for minutes in range(1, 9, 2):
        world.until(WAIT + 60 * minutes)
        held = world.engine.state.nominations
        (window,) = (each.precedence.window for each in held if each.owner.key == "default/job")
        assert window.start - EPOCH == pytest.approx(WAIT + HOUR, abs=30)
    assert world.end("old")["job"] in ("a", "b")
