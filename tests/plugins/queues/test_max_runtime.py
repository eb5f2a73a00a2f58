"""A queue's maxRuntime: who is ended, when, and after what notice."""

import copy

import pytest

from moorage.config.load import parse_configuration
from moorage.config.queues import follow_queues
from moorage.engine.decisions import Notice
from tests.engine.reservations.support import HOUR, WAIT, at, limit, made
from tests.plugins.queues.support import QueueWorld, gpu_nodes, gpu_pods, team
from tests.simulate.whatif.support import configuration
from tests.support.builders import GROUP, owned, pod_group


def limited(most="8h", *pods, **scheduler):
    world = QueueWorld(*gpu_nodes(1), *pods, queues=[team("a", maxRuntime=most)], **scheduler)
    world.settle()
    return world


def edit(world, most):
    document = configuration(queues=[team("a", maxRuntime=most)])
    follow_queues(world.cluster, parse_configuration(document, "test").scheduler)
    world.settle()


def play(world, seconds):
    """By the engine's own alarms. Gives when each pod was ended."""
    ended = {}
    while (alarm := world.engine.next_deadline()) is not None and alarm <= seconds:
        world.now = max(alarm, world.now)
        world.settle()
        ended = dict.fromkeys(world.evicted, world.now) | ended
    world.now = seconds
    return ended


def notice(world, name="a-0"):
    conditions = world.manifests["Pod", f"a/{name}"].get("status", {}).get("conditions", ())
    return next((each["message"] for each in conditions if each["status"] == "True"), None)


def started(pods, since=0):
    for each in pods:
        each["spec"]["nodeName"], each["status"] = "n0", {"startTime": at(since)}
    return pods


@pytest.mark.parametrize(
    ("most", "told", "end"), [("8h", 7 * HOUR, 8 * HOUR), ("20m", 900, 1200), ("7s", 5.25, 7)]
)
def test_a_job_has_notice_and_then_ends(most, told, end):
    world = limited(most, *gpu_pods("a", 1))
    assert not play(world, told - 1)
    assert notice(world) is None
    assert not play(world, told)
    rule = f"queue a lets a job run for {most} (maxRuntime)"
    assert notice(world) == f"{rule}, so this one will be ended at {at(end)}"
    assert play(world, 100 * HOUR) == {"a-0": end}
    assert world.engine.next_max_runtime() is None


@pytest.mark.parametrize(
    ("kind", "restart", "ends"),
    [
        (None, "Always", True),
        ("Job", "Never", True),
        ("PyTorchJob", "Always", True),
        ("Workflow", "Never", True),
        ("ReplicaSet", "Always", False),
        ("StatefulSet", "Always", False),
        ("DaemonSet", "Always", False),
        ("Node", "Never", False),
        ("DatabaseCluster", "Always", False),
    ],
)
def test_services_run_on(kind, restart, ends):
    [one] = started(gpu_pods("a", 1, restartPolicy=restart))
    world = limited("8h", owned(one, kind) if kind else one)
    assert bool(play(world, 100 * HOUR)) is ends


@pytest.mark.parametrize("evicts", [False, True])
def test_another_schedulers_pod_runs_on(evicts):
    pods = started(gpu_pods("a", 1, schedulerName="other"))
    world = limited("8h", *pods, evictForeignPods=evicts)
    assert not play(world, 100 * HOUR)
    assert notice(world) is None


@pytest.mark.parametrize(("minimum", "ends"), [(2, [8, 8, 8]), (1, [8, 10, 15.5])])
def test_a_gang_ends_as_one(minimum, ends):
    first, second, late = gpu_pods("a", 3, labels={GROUP: "g"})
    pods = *started([first]), *started([second], 2 * HOUR)
    world = limited("8h", pod_group("g", minimum, namespace="a"), *pods)
    play(world, 7.5 * HOUR)
    world.submit(late)
    assert bool(notice(world, "a-2")) is (minimum > 1)
    assert play(world, 100 * HOUR) == {f"a-{n}": end * HOUR for n, end in enumerate(ends)}


@pytest.mark.parametrize("before", ["", "1000h", "73h"])
def test_a_job_that_an_edit_finds_past_its_limit_still_has_notice(before):
    world = limited(before, *gpu_pods("a", 1))
    play(world, 72.5 * HOUR)
    edit(world, "1m")
    assert notice(world).endswith(at(73.5 * HOUR))
    assert play(world, 100 * HOUR) == {"a-0": 73.5 * HOUR}


@pytest.mark.parametrize(("most", "ended"), [("", {}), ("20h", {"a-0": 20 * HOUR})])
def test_raising_the_limit_withdraws_the_notice(most, ended):
    world = limited("8h", *gpu_pods("a", 1))
    play(world, 8 * HOUR - 1)
    edit(world, most)
    assert notice(world) is None
    assert play(world, 100 * HOUR) == ended


@pytest.mark.parametrize(
    ("stops", "resumes", "end"), [(7.5, 7.6, 8), (7.5, 8.5, 8.5), (7.5, 30, 31), (6, 7.5, 8.5)]
)
def test_a_new_leader_goes_on_from_the_notice_unless_it_is_stale(stops, resumes, end):
    old = limited("8h", *gpu_pods("a", 1))
    play(old, stops * HOUR)
    new = QueueWorld(*copy.deepcopy([*old.manifests.values()]), queues=[team("a", maxRuntime="8h")])
    new.now = resumes * HOUR
    new.settle()
    ended = dict.fromkeys(new.evicted, new.now) or play(new, 100 * HOUR)
    assert ended == {"a-0": end * HOUR}


def test_nothing_ends_until_its_notice_is_stored():
    world = limited("8h", *gpu_pods("a", 1))
    for hour in (7, 8, 9, 20):
        world.now = hour * HOUR
        assert isinstance(world.engine.decide(), Notice)
        assert world.engine.decide() is None


def test_a_deletion_that_fails_is_tried_again():
    world = limited("8h", *gpu_pods("a", 1))
    play(world, 8 * HOUR - 1)
    world.now += 1
    failed = world.engine.decide()
    world.engine.decision_done(failed, failed.victims)
    assert play(world, 9 * HOUR) == {"a-0": 8 * HOUR + 30}


@pytest.mark.parametrize(("most", "starts"), [("2h", True), ("4h", False), ("", False)])
@pytest.mark.parametrize("is_edited", [False, True])
def test_it_is_the_limit_for_backfill(most, starts, is_edited):
    long = started(gpu_pods("b", 1, 4, **limit(WAIT + 3 * HOUR)))
    queues = [team("a", maxRuntime="100h" if is_edited else most), team("b")]
    world = QueueWorld(*gpu_nodes(1), *long, *made(0, *gpu_pods("b", 1, 8, "-big")), queues=queues)
    world.until(WAIT + 1)
    assert world.reserved() == {"b-big-0": "n0"}
    world.submit(*made(WAIT, *gpu_pods("a", 1)))
    if is_edited:
        document = configuration(queues=[team("a", maxRuntime=most), team("b")])
        follow_queues(world.cluster, parse_configuration(document, "test").scheduler)
        world.settle()
    assert ("a-0" in world.bound()) is starts


def test_a_job_that_was_ended_starts_again_behind_those_that_wait():
    world = limited("8h", *map(owned, gpu_pods("a", 1, 8)))
    play(world, 8 * HOUR - 1)
    world.submit(*made(world.now, *gpu_pods("a", 1, 8, "-next")))
    world.now += 1
    world.act(world.engine.decide())
    world.submit(*made(world.now, *map(owned, gpu_pods("a", 1, 8, "-again"))))
    assert world.bound() == {"a-next-0": "n0"}
