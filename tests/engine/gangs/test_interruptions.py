"""What happens to a gang between a decision and its outcome."""

import copy
from types import SimpleNamespace

from moorage.engine.decisions import Ask, Bind, Evict, NodeAnswer, Unschedulable
from tests.support.builders import ENDS, gang, member, node, pod, pod_group
from tests.support.storage import claim, mounts, storage_class
from tests.support.world import World

RELEASING = {"Coscheduling": {"args": {"releaseHalfBoundGangs": True}}}


class AsksAboutAll:
    def judge_nodes(self, pod):
        return True

    def judge_victims(self, pod):
        return False


def overdue(world):
    return [each for each in world.gang_decisions if isinstance(each, Evict)]


def refuse(world, placements):
    for placement in placements:
        world.engine.binding_failed(placement, "denied")


def with_a_volume():
    members = [member("job", "stored", "1", volumes=mounts("data"), priority=1)]
    members += [member("job", name, "1") for name in ("plain", "spare")]
    storage = [storage_class("slow"), claim("data", "slow")]
    return World(node("a"), *storage, pod_group("job", 2), *members)


def test_the_surplus_waits_until_the_pre_bind_work_of_the_others_has_succeeded():
    world = with_a_volume()
    first = world.decisions(bind=False)
    assert len(first) == 2
    for placement in first:
        world.bind(placement.pod.key, placement.node)
    assert list(world.settle().values()) == ["a"]


def test_the_surplus_does_not_start_alone_when_that_work_fails():
    world = with_a_volume()
    refuse(world, world.decisions(bind=False))
    assert world.decisions(bind=False) == []
    world.now += 1
    assert len(world.decisions(bind=False)) == 2


def test_a_waiting_surplus_member_does_not_cut_the_backoff_short():
    world = World(node("a"), *gang("job", 3, "2", min_member=2))
    world.decisions(bind=False)
    refuse(world, world.gang_decisions.pop().placements)
    world.decisions(bind=False)
    assert not world.gang_decisions
    world.now += 1
    world.decisions(bind=False)
    assert isinstance(world.gang_decisions[0], Bind)


def test_a_whole_gang_is_not_released_because_its_surplus_was_refused():
    pods = [member("job", "bound", "1", nodeName="a"), member("job", "rest", "1")]
    pods += [member("job", "spare", "1")]
    world = World(node("a"), pod_group("job", 2), *pods, plugins=RELEASING)
    needed, surplus = world.decisions(bind=False)
    world.bind(needed.pod.key, needed.node)
    world.decisions(bind=False)
    refuse(world, [surplus])
    world.now += 60
    world.settle()
    assert (overdue(world), world.evicted) == ([], [])


def test_a_member_that_is_slow_to_be_deleted_does_not_stop_the_timeout():
    world = World(node("a"), *gang("job", 3, "1"))
    bound, refused, deleted = world.decisions(bind=False)
    world.bind(bound.pod.key, bound.node)
    leaving = copy.deepcopy(world.manifests["Pod", deleted.pod.key])
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    world.apply(leaving)
    refuse(world, [refused, deleted])
    world.now += 60
    world.settle()
    assert len(overdue(world)) == 1


def test_failures_with_nobody_bound_do_not_use_up_the_timeout():
    world = World(node("a"), *gang("job", 2, "1"))
    refuse(world, world.decisions(bind=False))
    world.now += 60
    first, second = world.decisions(bind=False)
    world.bind(first.pod.key, first.node)
    refuse(world, [second])
    assert world.decisions(bind=False) == []
    world.now += 60
    world.decisions(bind=False)
    assert len(overdue(world)) == 1


def recreate(world, **fields):
    for name in ("job-0", "job-1"):
        world.delete("Pod", f"default/{name}")
    world.apply(*(member("job", name, "2", **fields) for name in ("new-0", "new-1")))


def test_an_answer_about_a_deleted_gang_leaves_its_namesake_alone():
    world = World(node("a"), *gang("job", 2, "2"))
    world.engine.state.extenders = AsksAboutAll()
    old = world.engine.decide()
    recreate(world)
    new = world.engine.decide()
    assert isinstance(new, Ask)
    assert world.engine.question_failed(old, "no answer") is None
    assert isinstance(world.engine.answer_nodes(new, [NodeAnswer({"a"})] * 2), Bind)


def test_evictions_that_a_deleted_gang_gave_up_are_taken_up_by_its_namesake():
    world = World(node("a"), pod("x", "4", nodeName="a"), *gang("job", 2, "2", priority=1))
    old = world.engine.decide()
    recreate(world, priority=1)
    new = world.engine.decide()
    assert [(each.nominated, each.victims) for each in new.rejections] == [("", ())] * 2
    world.engine.decision_done(old, old.victims)
    assert world.settle() == {"new-0": "a", "new-1": "a"}
    assert world.evicted == ["x"]


def test_a_gang_that_only_errs_gives_up_its_turn_to_hold_room():
    plugins = {"Coscheduling": {"args": {"starvationSeconds": 10}}}
    world = World(
        node("a"), pod("x", "1", nodeName="a", **ENDS), *gang("first", 1, "4"), plugins=plugins
    )
    for more in (gang("second", 1, "4"), [], []):
        world.settle()
        world.now += 10
        world.apply(*more)
    world.settle()
    world.engine.state.extenders = AsksAboutAll()
    world.engine.state.queue.activate("uid-default-first-0")
    world.engine.question_failed(world.engine.decide(), "no answer")
    world.engine.state.extenders = None
    world.decisions()
    assert [hold.owner.key for hold in world.engine.state.nominations.on("a")] == [
        "default/second-0"
    ]


def nominations(world):
    entries = world.engine.state.queue.entries.values()
    return {e.pod.pod.metadata.name for e in entries if world.engine.state.nominated_node(e.pod)}


def test_a_gang_that_loses_one_nomination_gives_up_the_others():
    old = [pod(f"on-{name}", "4", nodeName=name) for name in "ab"]
    world = World(node("a"), node("b"), *old, *gang("job", 2, "4", priority=1))
    world.decisions(evict=False)
    world.engine.decision_done(world.gang_decisions[0])
    world.apply(pod("boss", "4", priority=2))
    world.decisions(evict=False)
    assert nominations(world) == {"boss"}


def test_nominations_end_with_the_last_victim_even_if_it_ran_elsewhere():
    old = [member("old", "near", "4", nodeName="a"), member("old", "far", "1", nodeName="small")]
    nodes = [node("a"), node("small", "1")]
    world = World(*nodes, pod_group("old", 2), *old, *gang("job", 2, "2", priority=1))
    world.decisions(evict=False)
    world.engine.decision_done(world.gang_decisions[0])
    world.apply(pod("squatter", "4", priority=2, nodeName="a"))
    for name in ("near", "far"):
        assert nominations(world) == {"job-0", "job-1"}
        world.delete("Pod", f"default/{name}")
        world.now += 11
        world.settle()
    assert nominations(world) == set()


def test_a_gang_says_why_it_may_not_preempt_past_an_extender():
    world = World(node("a"), pod("x", "4", nodeName="a"), *gang("job", 2, "2", priority=1))
    world.engine.state.extenders = SimpleNamespace(judge_nodes=lambda _: False, judge_victims=bool)
    assert "an extender must review" in world.settle()["job-0"]
    assert not world.evicted


def test_a_timeout_that_falls_during_a_binding_waits_for_it():
    world = World(node("a"), *gang("job", 3, "1"))
    bound, slow, deleted = world.decisions(bind=False)
    world.bind(bound.pod.key, bound.node)
    world.delete("Pod", deleted.pod.key)
    world.apply(member("job", "large", "4"))
    world.settle()
    world.now += 60
    world.settle()
    assert not overdue(world)
    world.bind(slow.pod.key, slow.node)
    world.now += 1
    world.settle()
    assert len(overdue(world)) == 1


def test_a_nomination_ends_with_the_last_node():
    world = World(node("a"), pod("x", "4", nodeName="a"), pod("boss", "4", priority=1))
    [rejection] = world.decisions(evict=False)
    world.engine.decision_done(Unschedulable([rejection]))
    world.delete("Node", "a")
    world.now += 11
    world.settle()
    assert nominations(world) == set()
