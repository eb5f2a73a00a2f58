"""Who reserves which room, and who may use it meanwhile."""

import pytest

from tests.engine.reservations.support import HOUR, WAIT, TimedWorld, at, limit, made, running
from tests.support.builders import ENDS, GPU, gang, node, owned, pod, quota

START = WAIT + 2 * HOUR  # when the pod in the way reaches its limit


def reserving(*more, **settings):
    """The pod `big` has reserved the node, of which 3 CPUs are idle for two more hours."""
    old = running("old", "1", "a", **limit(START))
    world = TimedWorld(node("a"), old, pod("big", "4", **ENDS), *more, **settings)
    world.until(WAIT)
    return world


def batch_job(name="owner", status=None, **spec):
    metadata = {"name": name, "namespace": "default", "uid": f"uid-{name}"}
    kind = {"apiVersion": "batch/v1", "kind": "Job"}
    return kind | {"metadata": metadata, "spec": spec, "status": status or {}}


def test_a_single_pod_reserves_after_six_hours_and_stays_unschedulable():
    world = TimedWorld(node("a"), running("old", "1", "a", **ENDS), pod("big", "4"))
    world.until(WAIT - 1)
    assert world.reserved() == {}
    world.until(WAIT)
    assert world.reserved() == {"big": "a"}
    world.engine.state.queue.activate("uid-default-big")
    [told] = world.decisions()
    assert (told.reason, told.nominated) == ("Unschedulable", "")
    assert world.end("old") == {"big": "a"}


@pytest.mark.parametrize(
    ("fields", "starts"),
    [
        (limit(2 * HOUR - 5), True),
        (limit(2 * HOUR + 5), False),
        (limit(2 * HOUR - 5) | {"terminationGracePeriodSeconds": 30}, False),
        (ENDS, False),
        ({"priority": 1}, True),
        ({"priority": -1}, False),
        (limit(60) | {"priority": -1}, True),
    ],
)
def test_only_a_pod_that_ends_in_time_or_has_a_higher_priority_gets_reserved_room(fields, starts):
    told = reserving().submit(pod("small", "1", **fields))["small"]
    assert told == "a" if starts else "reserved for a job that has waited longer" in told


@pytest.mark.parametrize(
    ("job", "starts"),
    [
        (batch_job(activeDeadlineSeconds=HOUR), True),
        (batch_job(activeDeadlineSeconds=3 * HOUR), False),
        (batch_job(activeDeadlineSeconds=3 * HOUR, status={"startTime": at(4 * HOUR)}), True),
        (batch_job("another", activeDeadlineSeconds=HOUR), False),
        (batch_job(), False),
    ],
)
def test_a_jobs_deadline_counts_from_its_own_start(job, starts):
    assert (reserving(job).submit(owned(pod("small", "1", **ENDS)))["small"] == "a") is starts


def test_a_deadline_that_a_running_job_gets_later_brings_the_start_forward():
    old = owned(running("old", "1", "a", **ENDS))
    world = TimedWorld(node("a"), batch_job(), old, pod("big", "4"))
    world.until(WAIT)
    world.apply(batch_job(activeDeadlineSeconds=WAIT + HOUR, status={"startTime": at(0)}))
    assert "reserved" in world.submit(pod("small", "1", **limit(2 * HOUR)))["small"]


def test_a_short_job_behind_longer_ones_of_its_size_still_backfills():
    world = reserving(running("filler", "3", "a", **limit(START)))
    limits = {"long": 9 * HOUR, "longer": 10 * HOUR, "short": HOUR}
    world.submit(*(pod(name, "3", **limit(seconds)) for name, seconds in limits.items()))
    assert world.end("filler") == {"short": "a"}


def test_a_gang_backfills_as_a_pod_does():
    world = reserving()
    assert "reserved for a job" in world.submit(*gang("long", 2, "1", **limit(START)))["long-0"]
    assert world.submit(*gang("short", 2, "1", **limit(HOUR))) == {"short-0": "a", "short-1": "a"}


def test_room_that_the_job_will_not_need_is_free_for_all():
    old = running("old", "5", "a", **limit(START))
    world = TimedWorld(node("a", "8"), old, pod("big", "6"))
    world.until(WAIT)
    assert "reserved" in world.submit(pod("three", "3"))["three"]
    assert world.submit(pod("two", "2"))["two"] == "a"
    assert world.end("old")["big"] == "a"


def test_it_leaves_an_idle_node_to_others_if_enough_end_together():
    old = [running(f"old-{name}", "4", name, **limit(START)) for name in "ab"]
    world = TimedWorld(*map(node, "abc"), *old, *gang("big", 2, "4"))
    world.until(WAIT)
    assert set(world.reserved().values()) == {"a", "b"}


def test_it_reserves_where_pods_end_first_and_follows_an_early_end():
    limits = {"a": START + HOUR, "b": START, "c": START + 2 * HOUR}
    old = [running(f"old-{name}", "1", name, **limit(n)) for name, n in limits.items()]
    world = TimedWorld(*map(node, "abc"), *old, *gang("big", 2, "4"))
    world.until(WAIT)
    assert set(world.reserved().values()) == {"a", "b"}
    world.end("old-c")
    assert set(world.reserved().values()) == {"b", "c"}


@pytest.mark.parametrize(
    ("old", "reserves"),
    [
        (running("old", "1", "a"), False),
        (owned(running("old", "1", "a"), "ReplicaSet"), False),
        (owned(running("old", "1", "a"), "StatefulSet"), False),
        (owned(running("old", "1", "a"), "RayCluster"), False),
        (owned(running("old", "1", "a"), "Job"), True),
        (running("old", "1", "a", restartPolicy="OnFailure"), True),
        (running("old", "1", "a", activeDeadlineSeconds=START), True),
    ],
)
def test_nothing_is_reserved_behind_a_pod_that_never_ends(old, reserves):
    world = TimedWorld(node("a"), old, pod("big", "4"))
    world.until(WAIT)
    assert bool(world.reserved()) is reserves


def test_pods_that_restart_for_ever_are_taken_to_end_once_their_like_have_gone():
    world = TimedWorld(node("a"), *(running(n, "1", "a") for n in "xy"), pod("big", "4"))
    world.until(WAIT)
    world.end("x")
    world.until(WAIT + 60)
    assert world.reserved() == {"big": "a"}


def test_a_job_behind_services_does_not_keep_a_younger_one_from_reserving():
    web, old = owned(running("web", "1", "a"), "ReplicaSet"), running("old", "1", "b", **ENDS)
    world = TimedWorld(node("a"), node("b"), web, old, *gang("first", 2, "4"))
    world.until(10)
    world.submit(pod("second", "4"))
    world.until(WAIT + 11)
    assert world.reserved() == {"second": "b"}


def test_a_higher_priority_takes_the_reservation_over_when_it_is_due():
    world = reserving()
    world.submit(pod("boss", "4", priority=1, preemptionPolicy="Never"))
    world.until(2 * WAIT + 1)
    assert world.reserved() == {"boss": "a"}


def test_jobs_for_different_nodes_reserve_at_once():
    nodes = [node(name, more={resource: "1"}) for name, resource in (("a", GPU), ("b", "x.io/y"))]
    old = [running(f"old-{name}", "1", name, **ENDS) for name in "ab"]
    pods = [pod("gpu", "4", more={GPU: "1"}), pod("other", "4", more={"x.io/y": "1"})]
    world = TimedWorld(*nodes, *old, *pods)
    world.until(WAIT)
    assert world.reserved() == {"gpu": "a", "other": "b"}


def test_it_reserves_its_quota_and_leaves_the_nodes_to_other_teams():
    old = running("old", "1", "a", **limit(START))
    limits = quota("default", {"cpu": 4}, {"cpu": 4})
    world = TimedWorld(node("a", "16"), limits, old, pod("big", "4"))
    world.until(WAIT)
    assert "at its max" in world.submit(pod("long", "1", **limit(START)))["long"]
    assert world.submit(pod("short", "1", **limit(HOUR)))["short"] == "a"
    assert world.submit(pod("stranger", "10", namespace="other"))["stranger"] == "a"
    assert world.end("old", "short")["big"] == "a"


def test_it_waits_for_a_pod_that_only_has_its_port():
    def listening(manifest):
        manifest["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
        return manifest

    world = TimedWorld(node("a"), listening(running("old", "1", "a", **ENDS)))
    world.submit(listening(pod("first", "1")))
    world.until(WAIT)
    world.apply(listening(pod("eager", "1")))
    assert world.end("old")["first"] == "a"


def test_a_pod_without_a_limit_goes_by_the_recent_runs_of_its_size():
    world = reserving()
    world.submit(pod("sample", "1", priority=1, **ENDS))
    world.until(WAIT + 600)
    world.end("sample")
    assert world.submit(pod("next", "1", **ENDS))["next"] == "a"
    assert "reserved" in world.submit(pod("service", "1"))["service"]


def test_an_evicted_pod_teaches_nothing_about_run_times():
    world = reserving()
    world.submit(running("low", "3", "a", since=WAIT - 10, priority=-5, **ENDS))
    world.submit(owned(pod("boss", "3", priority=1), "ReplicaSet"))
    assert world.evicted == ["low"]
    world.end("boss")
    world.until(WAIT + 100)
    assert "reserved" in world.submit(pod("next", "3", **ENDS))["next"]


def test_jobs_that_outlast_their_estimates_delay_a_reservation_only_so_long():
    """Nine of ten run a minute, and the tenth runs ten hours."""
    world, ends, serial = TimedWorld(node("a"), pod("big", "4")), {}, 0
    world.apply(running("p0", "1", "a", **ENDS))
    ends["p0"] = 10 * HOUR
    while "big" not in world.bound():
        assert world.now < WAIT + 48 * HOUR + 2 * 10 * HOUR
        if world.engine.view.pending_count < 3:
            world.apply(pod(f"p{(serial := serial + 1)}", "1", **ENDS))
        world.settle()
        for name in world.bound().keys() - ends.keys() - {"big"}:
            ends[name] = world.now + (60 if int(name[1:]) % 10 else 10 * HOUR)
        if world.engine.view.pending_count >= 3:
            world.now = ends[name := min(ends, key=ends.get)]
            del ends[name]
            world.delete("Pod", f"default/{name}")
            world.settle()
    assert world.now > WAIT


@pytest.mark.parametrize("big", [[pod("z-0", "4")], gang("z", 2, "2")])
def test_a_new_leader_gives_no_pod_the_room_that_was_reserved(big):
    old = running("old", "1", "a", **limit(HOUR))
    world = TimedWorld(node("a"), old, *made(-60, pod("a-junior", "1")), *made(-WAIT, *big))
    assert "reserved" in world.settle()["a-junior"]


def test_a_group_that_is_used_again_gives_its_new_pods_no_seniority():
    group, *members = gang("big", 2, "2")
    world = TimedWorld(node("a"), running("old", "1", "a", **ENDS), *made(-WAIT, group))
    world.submit(*made(0, *members))
    assert world.reserved() == {}


def test_without_the_plugin_only_gangs_reserve():
    world = reserving(*gang("job", 1, "4"), plugins={"Reservations": {"enabled": False}})
    assert world.reserved() == {"job-0": "a"}


def test_a_deleted_jobs_room_goes_to_those_that_it_kept_out():
    world = reserving()
    world.submit(pod("small", "1"))
    assert world.end("big") == {"small": "a"}


def test_a_new_label_does_not_cost_a_job_its_room():
    world = reserving()
    world.submit(pod("small", "1"))
    world.submit(pod("big", "4", labels={"new": "label"}, **ENDS))
    assert (world.reserved(), "small" in world.bound()) == ({"big": "a"}, False)
