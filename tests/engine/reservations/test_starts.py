"""Places in line and expected starts, in seconds from the start of the world."""

import random

import numpy as np
import pytest

from moorage.engine import Start, Unknown
from moorage.engine.placement.starts.durations import Draws, History
from tests.engine.reservations.support import HOUR, WAIT, TimedWorld, limit, made, running
from tests.support.builders import (
    ENDS,
    GPU,
    HOST,
    apart,
    gang,
    member,
    node,
    pod,
    pod_group,
    quota,
    term,
)
from tests.support.volcano import JobWorld, helm, job, queue
from tests.support.world import EPOCH

NO_GRACE = {"terminationGracePeriodSeconds": 0}


def lasting(seconds):
    return limit(seconds) | NO_GRACE


def pending(world, name):
    return next(p for p in world.engine.view.pending_pods() if p.pod.metadata.name == name)


def start(world, name):
    found = world.engine.view.starts().start_of(pending(world, name))
    return found.reason if isinstance(found, Unknown) else [round(t - EPOCH) for t in found[:3]]


def line(world):
    return [each.pod.metadata.name for each in world.engine.view.starts().jobs()]


def settled(*manifests, **settings):
    world = TimedWorld(*manifests, **settings)
    world.settle()
    return world


def having_seen(world, runs, **fields):
    """Jobs of one CPU that ran for these times have just ended."""
    for seconds in runs:
        world.apply(running("seen", "1", "n", since=world.now - seconds, **fields))
        world.delete("Pod", f"{fields.get('namespace', 'default')}/seen")
    return world


def punctual(*manifests, namespaces=("default",)):
    """A world in which every job has run to its limit."""
    world = TimedWorld()
    for namespace in namespaces:
        having_seen(world, [7] * 32, namespace=namespace, **lasting(7))
    world.submit(*manifests)
    return world


def test_with_no_history_it_starts_by_the_limit_at_the_latest():
    world = settled(node("n"), running("x", "4", "n", **lasting(1000)), pod("p", "4"))
    assert start(world, "p") == [100, 1000, 1000]
    world.until(500)
    assert start(world, "p") == [550, 1000, 1000]


def test_it_follows_how_much_of_their_limits_jobs_have_used():
    world = having_seen(TimedWorld(node("n")), range(100, 420, 10), **lasting(1000))
    world.submit(running("x", "4", "n", **lasting(1000)), pod("p", "4"))
    assert start(world, "p") == pytest.approx([110, 255, 400], abs=5)


def test_only_the_runs_that_a_pod_has_not_outlived_count():
    world = having_seen(TimedWorld(node("n", "1")), [10] * 12 + [5000] * 20, **ENDS)
    world.submit(running("x", "1", "n", since=-1000, **ENDS), pod("p", "1"))
    assert start(world, "p") == [4000, 4000, 4000]


def test_jobs_go_by_priority_and_then_the_shortest_first():
    waiting = [pod(name, "4", **lasting(n)) for name, n in (("long", 900), ("short", 50))]
    urgent = pod("urgent", "4", priority=5, preemptionPolicy="Never", **lasting(2000))
    world = punctual(node("n"), running("x", "4", "n", **lasting(100)), *waiting, urgent)
    assert line(world) == ["urgent", "short", "long"]
    assert [start(world, name)[1] for name in line(world)] == [100, 2100, 2150]


def test_under_tiers_jobs_go_in_the_order_of_the_conf():
    queues = [queue("slow"), queue("urgent", priority=5)]
    jobs = [*job("a", 2, queue="slow"), *job("b", 2, queue="urgent")]
    world = JobWorld(node("n", "2"), pod("x", "2", nodeName="n", **lasting(100)), *queues, *jobs)
    world.settle()
    assert [name[0] for name in line(world)] == ["b", "a"]
    assert [start(world, f"{name}-t-0") for name in "ba"] == [[10, 100, 100], "BehindUnknownJobs"]


def test_fragments_do_not_add_up():
    ends = {"a": (100, 900), "b": (200, 800)}
    placed = [running(f"{n}{t}", "2", n, **lasting(t)) for n in ends for t in ends[n]]
    whole = punctual(node("a"), node("b"), *placed, pod("p", "4"))
    halves = punctual(node("a"), node("b"), *placed, *gang("g", 2, "2"))
    assert (start(whole, "p"), start(halves, "g-1")) == ([800] * 3, [200] * 3)


def test_every_resource_that_it_lacks_counts():
    gpu = {"more": {GPU: "1"}}
    placed = [running("x", "1", "a", **gpu, **lasting(900)), running("y", "4", "b", **lasting(300))]
    world = punctual(node("a", **gpu), node("b", **gpu), *placed, pod("p", "1", **gpu))
    assert start(world, "p") == [300] * 3


def test_jobs_that_wait_for_other_nodes_are_not_in_its_way():
    placed = [running(f"on-{name}", "4", name, **lasting(100)) for name in "ab"]
    waiting = [pod(name, "4", nodeSelector={HOST: name}, **lasting(50)) for name in "ab"]
    world = punctual(node("a"), node("b"), *placed, *waiting)
    assert [start(world, name) for name in "ab"] == [[100] * 3] * 2


@pytest.mark.parametrize("waited", [0, WAIT])
def test_it_waits_for_the_pods_of_its_own_quota(waited):
    quotas = [quota("default", {"cpu": "4"}, {"cpu": "4"}), quota("other", {"cpu": "60"})]
    placed = [running(f"x{n}", "2", "n", **lasting(n)) for n in (300, 700)]
    placed.append(running("y", "2", "n", namespace="other", **lasting(10)))
    waiting = [*made(-waited, *gang("g", 2, "2", **lasting(50))), pod("p", "3", **lasting(5000))]
    world = punctual(node("n", "64"), *quotas, *placed, *waiting, namespaces=("default", "other"))
    assert bool(world.reserved()) == bool(waited)
    assert (start(world, "g-0"), start(world, "p")) == ([700] * 3, [750] * 3)


def test_it_waits_for_its_queues_capability():
    world = JobWorld(node("n", "64"), queue("q", capability={"cpu": "2"}), conf=helm())
    for name in "ab":
        manifests = job(name, 2, cpu="1", queue="q")
        for each in manifests[1:]:
            each["spec"] |= lasting(400)
        world.apply(*manifests)
        world.settle()
    assert start(world, "b-t-0") == [40, 400, 400]


def test_a_reservation_comes_first_and_only_short_jobs_get_into_its_room():
    placed = [running(f"x{n}", "2", "n", **lasting(n)) for n in (100, 1000)]
    others = [pod("short", "2", **lasting(600)), pod("long", "2", **lasting(650))]
    world = punctual(node("n"), *placed, *made(-WAIT, pod("big", "4", **lasting(5000))), *others)
    assert line(world) == ["big", "short", "long"]
    assert world.engine.view.starts().place_of(pending(world, "big")) == (0, 3, EPOCH + 1000)
    assert [start(world, name)[1] for name in line(world)] == [1000, 100, 6000]


def test_a_job_with_rules_beyond_resources_goes_by_its_reservation():
    world = punctual(node("n"), running("x", "1", "n", labels={"app": "x"}, **lasting(900)))
    world.submit(*made(-WAIT, pod("p", "3", **REPELS, **lasting(50))))
    world.submit(pod("kept-out", "3"))
    assert (start(world, "p"), start(world, "kept-out")) == ([0, 900, 900], [950] * 3)


def test_a_reservation_with_no_known_start_leaves_those_that_it_keeps_out_unknown():
    world = settled(node("n"), running("x", "2", "n", **ENDS), *made(-WAIT, pod("big", "4")))
    world.submit(pod("p", "1"))
    assert world.reserved() == {"big": "n"}
    assert [start(world, name) for name in line(world)] == ["NoRunTimes"] * 2


def test_arrivals_like_the_recent_ones_overtake_it_until_it_reserves():
    world = punctual(node("n"))
    for n in range(6 * 24):  # a day in which a job of 20 minutes comes every 10
        world.until(n * 600)
        world.end(*([f"s{n - 2}"] if n > 1 else []))
        world.submit(*made(world.now, pod(f"s{n}", "1", **lasting(1200))))
    world.submit(*made(world.now, pod("big", "4", **lasting(HOUR))))
    assert WAIT <= start(world, "big")[1] - world.now <= WAIT + 1200


def test_a_job_far_back_is_extrapolated_from_the_work_ahead():
    placed = [running(f"x{n}", "1", "n", **lasting(25 * (n + 1))) for n in range(4)]
    world = punctual(node("n"), *placed, *(pod(f"p{n}", "1", **lasting(100)) for n in range(800)))
    found = [world.engine.view.starts().start_of(pending(world, f"p{n}")) for n in (40, 799)]
    assert [each.is_extrapolated for each in found] == [False, True]
    assert start(world, "p40") == [41 * 25] * 3
    least, likely, most = start(world, "p799")
    assert least < 800 * 25 < most
    assert likely == pytest.approx(800 * 25, rel=0.01)


FULL = running("x", "4", "n", **lasting(100))
REPELS = {"affinity": apart(term(HOST, {"app": "x"}))}


@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        ([running("x", "4", "n"), pod("p", "1")], "BehindEndlessPods"),
        ([running("x", "4", "n", **ENDS), pod("p", "1")], "NoRunTimes"),
        ([FULL, pod("p", "5")], "NeverFits"),
        ([FULL, pod("p", "1", nodeSelector={"no": "such"})], "NeverFits"),
        ([FULL, pod_group("g", 2), member("g", "p", "3"), member("g", "q", "3")], "NeverFits"),
        (
            [
                running("x", "1", "n"),
                pod_group("g", 2),
                member("g", "p", "3"),
                member("g", "q", "1"),
            ],
            "BehindEndlessPods",
        ),
        ([FULL, pod("service", "4"), pod("p", "1", **limit(9))], "BehindUnknownJobs"),
        ([FULL, pod("p", "1", schedulingGates=[{"name": "wait"}])], "Gated"),
        ([FULL, pod_group("g", 2), member("g", "p", "1")], "LacksMembers"),
        ([quota("default", {"cpu": "1"}, {"cpu": "1"}), pod("p", "2")], "QuotaRefuses"),
        ([running("x", "1", "n", labels={"app": "x"}), pod("p", "1", **REPELS)], "NotRoom"),
        (
            [pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "no"}}])],
            "NotRoom",
        ),
    ],
)
def test_why_it_is_unknown(manifests, reason):
    assert start(settled(node("n"), *manifests), "p") == reason


def test_a_pod_that_is_yet_to_be_tried_or_has_preempted():
    world = TimedWorld(node("n"), FULL, pod("p", "4", priority=9))
    assert start(world, "p") == "NotTried"
    world.decisions(evict=False)
    assert start(world, "p") == "Preempting"


def test_one_computation_serves_until_something_changes():
    world = punctual(node("n"), FULL, pod("p", "4", **lasting(50)))
    view = world.engine.view
    first = view.starts()
    with world.engine.trial() as trial:
        trial.remove(world.cluster.placed("uid-default-x"))
    world.settle()
    assert view.starts() is first
    world.submit(pod("q", "4", **lasting(20)))
    assert start(world, "p") == [120] * 3
    world.end("q")
    assert start(world, "p") == [100] * 3
    world.apply(*(node(f"tiny-{n}", "1") for n in range(20)))
    assert start(world, "p") == "NotTried"


def random_world(seed):
    """Its jobs run to their limits, which all differ. Gives those too."""
    rng, world = random.Random(seed), punctual(node("n", "8"))
    limits = {f"p{n}": 10 * t for n, t in enumerate(rng.sample(range(10, 3000), 12))}
    for name, seconds in limits.items():
        world.submit(pod(name, str(rng.choice([1, 2, 4, 8])), **lasting(seconds)))
    return world, limits


@pytest.mark.parametrize("seed", range(12))
def test_when_run_times_are_certain_it_is_the_true_start(seed):
    world, limits = random_world(seed)
    expected = {name: start(world, name) for name in line(world)}
    assert expected == {name: start(random_world(seed)[0], name) for name in expected}
    started, ended = dict.fromkeys(world.bound(), 0), set()
    while len(started) < len(limits):
        time, name = min((t + limits[n], n) for n, t in started.items() if n not in ended)
        world.now = time
        world.end(name)
        ended.add(name)
        started |= {name: time for name in world.bound() if name not in started}
    assert expected == {name: [started[name]] * 3 for name in expected}


def test_the_limits_of_what_is_counted_leave_no_job_out():
    sizes = [pod(f"p{n}", f"{3000 + n}m", **lasting(100)) for n in range(80)]
    world = punctual(node("n"), FULL, *sizes)
    starts = world.engine.view.starts()
    assert [type(starts.start_of(each)) for each in starts.jobs()] == [Start] * 80


def test_drawn_run_times_lie_between_age_and_limit():
    rng = np.random.default_rng(0)
    histories = [History("a", rng.uniform(1, 100, n).tolist()) for n in range(1, 33)]
    ages, limits = rng.uniform(0, 120, 32), rng.choice([125, np.inf], 32)
    runs = Draws(19).runs(histories, ages, limits)
    assert ((runs > ages) & (runs < limits)).all()
    assert np.isinf(Draws(19).runs([None], ages[:1], limits[:1])).all()
