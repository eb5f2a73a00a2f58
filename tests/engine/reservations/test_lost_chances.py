"""Ways in which a waiting job could miss its chance, while others come and go."""

import pytest

from tests.engine.reservations.support import HOUR, WAIT, TimedWorld, at, limit, made, running
from tests.support.builders import ENDS, container, gang, node, owned, pod

NO_SAFETY_NET = {"maxUnschedulableWait": "8760h"}


def of_a_job(name, started, deadline):
    metadata = {"name": name, "namespace": "default", "uid": f"uid-{name}"}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}
    job |= {"spec": {"activeDeadlineSeconds": deadline}, "status": {"startTime": at(started)}}
    return job, *made(started, owned(pod(name, "1", **ENDS), "Job", name))


def on_port(name, cpu, **fields):
    ports = [{"containerPort": 80, "hostPort": 80}]
    return pod(name, containers=[container("main", cpu, ports=ports)], **fields)


def test_of_like_pods_the_one_whose_job_is_nearest_its_deadline_backfills():
    blockers = [running(name, "2", "n", **limit(WAIT + HOUR)) for name in ("stays", "goes")]
    world = TimedWorld(node("n"), *blockers, *made(0, pod("large", "4")), **NO_SAFETY_NET)
    world.until(WAIT)
    world.submit(*of_a_job("shorter", WAIT, 2 * HOUR), *of_a_job("older", 2 * HOUR, 4 * HOUR + 600))
    world.end("goes")
    assert world.bound().keys() == {"stays", "older"}


@pytest.mark.parametrize(("first", "second"), [("port", "room"), ("room", "port")])
def test_a_pod_starts_whichever_of_its_two_needs_is_met_last(first, second):
    world = TimedWorld(node("n"), on_port("port", "1", nodeName="n"), **NO_SAFETY_NET)
    world.submit(on_port("waiting", "3"))
    world.submit(pod("room", "3"))
    world.end(first)
    world.end(second)
    assert world.bound() == {"waiting": "n"}


@pytest.mark.parametrize("hopeless", [0, 1, 20])
def test_older_jobs_that_never_fit_do_not_renew_the_trust_in_estimates(hopeless):
    older = [each for n in range(hopeless) for each in made(0, *gang(f"huge{n}", 2 + n, "4"))]
    world = TimedWorld(node("n"), *older, *made(1, pod("large", "4")))
    world.apply(running("small-0", "1", "n", since=WAIT - 100, **ENDS))
    world.apply(running("small-1", "1", "n", since=WAIT - 40, **ENDS))
    world.until(WAIT + 1)
    for number in range(2, 12):
        world.now += 61
        for brief in "abc":  # so each is expected to end at once, though it runs for two minutes
            world.apply(running(brief, "1", "n", since=world.now, **ENDS))
            world.delete("Pod", f"default/{brief}")
        world.submit(*made(world.now, pod(f"small-{number}", "1", **ENDS)))
        world.end(f"small-{number - 2}")
    assert world.bound() == {"large": "n"}


@pytest.mark.parametrize("at_first", [None, 2 * HOUR], ids=["unseen", "longer"])
def test_a_pod_backfills_once_its_jobs_deadline_is_known_to_allow_that(at_first):
    blocker = running("blocker", "2", "n", **limit(WAIT + HOUR))
    world = TimedWorld(node("n"), blocker, *made(0, pod("large", "4")), **NO_SAFETY_NET)
    world.until(WAIT)
    job, member = of_a_job("short", WAIT, 600)
    world.submit(*(of_a_job("short", WAIT, at_first) if at_first else [member]))
    assert "short" not in world.bound()
    assert world.submit(job) == {"short": "n"}


@pytest.mark.parametrize("size", [1, 2], ids=["pod", "gang"])
@pytest.mark.parametrize(("seconds", "evicts"), [(600, True), (2 * HOUR, False)])
def test_evicting_a_backfilled_pod_gives_no_right_to_its_reserved_room(size, seconds, evicts):
    blockers = [
        running("blocker", "2", "n", priority=10, **limit(WAIT + HOUR)),
        running("filler", "2", "n", priority=0, **limit(WAIT + 600)),
    ]
    world = TimedWorld(node("n"), *blockers, *made(0, pod("large", "4", priority=10)))
    world.until(WAIT)
    spec = {"priority": 5, **limit(seconds)}
    world.submit(*(gang("junior", size, "1", **spec) if size > 1 else [pod("junior", "2", **spec)]))
    assert world.evicted == ["filler"] * evicts


def test_a_reservation_outlasts_the_wait_of_a_higher_priority_for_its_victims():
    blockers = [
        running("blocker", "2", "n", priority=10, **limit(WAIT + HOUR)),
        running("victim", "1", "n", priority=0, **limit(WAIT + HOUR)),
    ]
    world = TimedWorld(node("n"), *blockers, *made(0, pod("large", "4", priority=10)))
    world.until(WAIT)
    world.apply(pod("urgent", "2", priority=100, **limit(600)))
    assert world.decisions(evict=False)[0].nominated == "n"
    world.now += 61
    world.decisions(evict=False)
    assert world.reserved() == {"large": "n"}


def test_a_job_that_lacked_the_nodes_of_the_one_ahead_reserves_as_soon_as_that_starts():
    nodes = [node(name, labels={"pool": name}) for name in "ab"]
    blockers = [running(f"on-{name}", "4", name, **limit(WAIT + HOUR)) for name in "ab"]
    first = made(0, pod("first", "4", nodeSelector={"pool": "a"}, **limit(600)))
    world = TimedWorld(*nodes, *blockers, *first, *made(1, *gang("second", 2, "4")))
    world.until(WAIT + 1)
    assert world.end("on-a")["first"] == "a"
    assert world.reserved().keys() == {"second-0", "second-1"}


def test_pods_with_limits_and_without_cannot_take_turns_to_keep_a_reservation_waiting():
    world = TimedWorld(node("n"), *made(0, pod("large", "4")))
    world.apply(running("small-0", "1", "n", since=WAIT - 100, **ENDS))
    world.until(WAIT)
    for number in range(1, 20):
        world.now += 20 if number % 2 else 1
        for brief in "abc":  # so that pods without a limit are expected to end at once
            world.apply(running(brief, "1", "n", since=world.now, **ENDS))
            world.delete("Pod", f"default/{brief}")
        world.submit(
            *made(world.now, pod(f"small-{number}", "1", **(limit(15) if number % 2 else ENDS)))
        )
        world.now += 5
        world.end(f"small-{number - 1}")
    assert world.bound() == {"large": "n"}
