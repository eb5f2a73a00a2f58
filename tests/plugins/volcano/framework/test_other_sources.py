"""scheduler-plugins' gangs and quotas under queues, and gangs that span profiles."""

import pytest

from tests.support.builders import gang, member, node, pod_group, quota
from tests.support.volcano import JobWorld, group, job, queue, task
from tests.support.world import World

QUEUED = {"schedulerName": "volcano"}


def bare_gang(name, size, queues="q"):
    """Each pod has an automatic PodGroup of its own, in the queues by turns."""
    names = (f"podgroup-uid-default-{name}-{n}" for n in range(size))
    automatic = [group(each, queue=queues[n % len(queues)]) for n, each in enumerate(names)]
    return [*gang(name, size, "1", **QUEUED), *automatic]


def bound_jobs(world):
    world.decisions()
    return "".join(sorted(name[0] for name in world.bound()))


def test_a_labelled_gang_starts_whole():
    world = JobWorld(node("n", "2"), queue("q"), *bare_gang("a", 3))
    assert bound_jobs(world) == ""
    world.apply(node("m", "2"))
    assert bound_jobs(world) == "aaa"


def test_a_labelled_gang_waits_for_its_last_automatic_group():
    *most, last = bare_gang("a", 3)
    world = JobWorld(node("n"), queue("q"), *most)
    assert bound_jobs(world) == ""
    world.apply(last)
    assert bound_jobs(world) == "aaa"


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_two_labelled_gangs_do_not_each_get_half_of_a_capability(is_interleaved):
    both = bare_gang("a", 4), bare_gang("b", 4)
    parts = zip(*both, strict=True) if is_interleaved else both
    world = JobWorld(node("n", "16"), queue("q", capability={"cpu": "4"}))
    for part in parts:
        world.apply(*part)
        world.decisions()
    first = bound_jobs(world)
    assert first in ("aaaa", "bbbb")
    for name in world.bound():
        world.delete("Pod", f"default/{name}")
    assert {first, bound_jobs(world)} == {"aaaa", "bbbb"}


@pytest.mark.parametrize(("capability", "bound"), [("1", ""), ("2", "aaaa")])
def test_a_gang_in_two_queues_must_fit_in_both(capability, bound):
    queues = queue("q"), queue("r", capability={"cpu": capability})
    assert bound_jobs(JobWorld(node("n", "8"), *queues, *bare_gang("a", 4, "qr"))) == bound


def test_an_elastic_quotas_max_holds():
    quotas = quota("default", {"cpu": "3"}, {"cpu": "3"}), quota("other", {"cpu": "8"})
    world = JobWorld(node("n", "8"), *quotas, *job("a", 2), *job("b", 2))
    told = world.decisions()[-1]
    assert (told.reason, bound_jobs(world)) == ("WaitingForQuota", "aa")
    world.delete("Pod", "default/a-t-0")
    assert bound_jobs(world) == "abb"


def labelled(*names):
    return [
        pod_group("a", 3),
        *(member("a", f"a{n}", "2", schedulerName=s) for n, s in enumerate(names)),
    ]


def annotated(*names):
    return [group("a", 3), *(task(f"a{n}", "a", "2", schedulerName=s) for n, s in enumerate(names))]


@pytest.mark.parametrize("make", [labelled, annotated])
@pytest.mark.parametrize(
    "names",
    [
        ("moorage", "second", "second"),
        ("moorage", "volcano", "volcano"),
        ("volcano", "moorage", "moorage"),
    ],
)
def test_a_gang_whose_members_are_in_two_profiles_starts_whole(make, names):
    automatic = [group(f"podgroup-uid-default-a{n}") for n in range(3)]
    profiles = [{"schedulerName": name} for name in ("moorage", "second")]
    world = World(node("n"), *automatic, *make(*names), profiles=profiles, volcano={})
    assert bound_jobs(world) == ""
    world.apply(node("m"))
    assert bound_jobs(world) == "aaa"


@pytest.mark.parametrize("names", [("moorage", "volcano"), ("volcano", "moorage")])
def test_a_capability_holds_for_a_gang_in_two_profiles(names):
    members = [task(f"a{n}", "a", "2", schedulerName=name) for n, name in enumerate(names)]
    world = JobWorld(node("n"), queue("q", capability={"cpu": "3"}), group("a", 2, queue="q"))
    world.apply(*members)
    assert bound_jobs(world) == ""
    world.apply(queue("q", capability={"cpu": "4"}))
    assert bound_jobs(world) == "aa"


def test_another_profiles_victim_counts_against_the_capability_until_it_terminates():
    borrower = task("old", "a", "4", schedulerName="moorage", nodeName="n", namespace="b")
    quotas = quota("default", {"cpu": "8"}), quota("b", {"cpu": "0"})
    groups = group("a", queue="q", namespace="b"), group("j", queue="q"), group("k", queue="q")
    world = JobWorld(
        node("n", "8"), queue("q", capability={"cpu": "4"}), *quotas, *groups, borrower
    )
    world.apply(task("first", "j", "2"), task("second", "k", "2"))
    decisions = world.decisions(evict=False)
    assert {victim.key for each in decisions for victim in getattr(each, "victims", ())} == {
        "b/old"
    }
    assert set(world.bound()) == {"old"}


@pytest.mark.parametrize(("name", "bound"), [("moorage", ""), ("volcano", "aa")])
def test_a_conf_without_gang_splits_only_its_own_pods_gangs(name, bound):
    conf = {"actions": ["enqueue", "allocate"], "tiers": [{"plugins": [{"name": "predicates"}]}]}
    world = JobWorld(node("n", "2"), *job("a", 3, pods={"schedulerName": name}), conf=conf)
    assert bound_jobs(world) == bound
    world.reload(conf)
    assert bound_jobs(world) == bound


def test_a_limit_that_can_never_be_met_is_the_reason_so_the_gang_holds_no_room():
    limits = quota("default", {"cpu": "8"}), queue("small", capability={"cpu": "6"})
    world = JobWorld(node("n"), node("m"), *limits, *job("busy", 1, pods={"nodeName": "n"}))
    world.apply(*job("over", 2, cpu="4", queue="small"))
    world.decisions()
    world.wait(400)
    assert "Queue small is at its capability" in world.job("over").obstacle
    assert not world.engine.state.nominations
