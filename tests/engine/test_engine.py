import pytest

from moorage.engine.decisions import Placement
from moorage.engine.placement.plan import Plan
from tests.support.builders import GPU, node, pod
from tests.support.world import World


def test_higher_priorities_go_first_then_arrival_order():
    world = World(node("a"), pod("z"), pod("y"), pod("urgent", priority=5), pod("x", priority=-1))
    assert list(world.settle()) == ["urgent", "z", "y", "x"]


def test_a_seed_repeats_the_ties_and_another_breaks_them_differently():
    def placements(seed):
        nodes = [node(f"n{i}") for i in range(30)]
        return World(*nodes, *(pod(f"p{i}", "1") for i in range(10)), seed=seed).settle()

    assert placements(1) == placements(1) != placements(2)


def test_a_reservation_holds_its_room_until_the_binding_fails():
    world = World(node("a"), pod("first", "3"), pod("second", "3"))
    first, second = world.decisions(bind=False)
    assert first.node == "a"
    assert "Insufficient cpu" in second.message

    rejection = world.engine.binding_failed(first, "denied")
    assert (rejection.reason, rejection.message) == ("SchedulerError", "denied")
    assert world.settle() == {"second": "a"}


def test_a_failure_after_the_watch_showed_the_binding_frees_nothing():
    world = World(node("a"), pod("first", "3"))
    [placement] = world.decisions()
    assert world.engine.binding_failed(placement, "timeout") is None
    assert world.feasible(pod("second", "3")) == set()


def test_a_pod_bound_elsewhere_moves_its_reservation():
    world = World(node("a"), pod("p", "3"))
    world.decisions(bind=False)
    world.apply(node("b"))
    world.bind("default/p", "b")
    assert world.feasible(pod("next", "3")) == {"a"}


def test_an_update_during_the_binding_keeps_the_reservation():
    world = World(node("a"), pod("p", "3"))
    [placement] = world.decisions(bind=False)
    world.apply(pod("p", "3", labels={"new": "label"}))
    assert world.engine.is_assumed(placement)
    assert world.decisions() == []
    assert world.feasible(pod("next", "3")) == set()


def test_pods_count_on_a_node_that_is_absent_and_comes_back():
    world = World(pod("early", "3", nodeName="a"), node("a"))
    assert world.feasible(pod("p", "3")) == set()
    world.delete("Node", "a")
    world.apply(node("b"), node("a"))
    assert world.feasible(pod("p", "3")) == {"b"}


def test_a_reused_row_inherits_nothing():
    world = World(node("old", zone="x", more={GPU: "8"}))
    assert world.feasible(pod("p", more={GPU: "1"})) == {"old"}
    world.delete("Node", "old")
    world.apply(node("new"))
    assert world.feasible(pod("p", more={GPU: "1"})) == set()


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_finished_pods_take_no_room(phase):
    done = pod("done", "4", nodeName="a") | {"status": {"phase": phase}}
    assert World(node("a"), done).feasible(pod("p", "4")) == {"a"}


def test_a_terminating_pod_keeps_its_room_but_gets_none():
    leaving, doomed = pod("leaving", "4", nodeName="a"), pod("doomed")
    for manifest in (leaving, doomed):
        manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    outcome = World(node("a"), leaving, doomed, pod("p", "1")).settle()
    assert list(outcome) == ["p"]
    assert "Insufficient cpu" in outcome["p"]


def test_a_plugin_that_raises_fails_only_that_pod(monkeypatch):
    world = World(node("a"), pod("bad"), pod("good", "1"))
    plugin = world.profile.filters[0]
    monkeypatch.setattr(plugin, "filter", lambda p, _: 1 / 0 if p.key == "default/bad" else ())
    assert world.settle() == {
        "bad": f'running Filter plugin "{plugin.name}": ZeroDivisionError: division by zero',
        "good": "a",
    }


@pytest.mark.parametrize("field", ["workloadRef", "schedulingGroup"])
def test_a_constraint_that_cannot_be_evaluated_is_never_guessed(field):
    off = {"GangScheduling": {"enabled": False}}
    outcome = World(node("a"), pod("p", **{field: {"name": "gang"}}), plugins=off).settle()
    assert f"the pod's spec.{field} puts it in a gang" in outcome["p"]


def test_the_message_sorts_its_entries_as_text():
    nodes = [node(f"small{i}", "1") for i in range(2)]
    nodes += [node(f"off{i}", unschedulable=True) for i in range(10)]
    assert World(*nodes).fit(pod("p", "2")).message() == (
        "0/12 nodes are available: 10 node(s) were unschedulable, 2 Insufficient cpu."
    )


def test_pods_of_one_shape_fail_together(monkeypatch):
    world = World(node("a"), *(pod(f"p{i}", "9") for i in range(50)))
    calls, fit = [], world.profile.fit
    monkeypatch.setattr(world.profile, "fit", lambda *args: calls.append(1) or fit(*args))
    assert len(world.settle()) == 50
    assert len(calls) == 1


def test_token_volumes_do_not_split_a_shape():
    world = World()
    pods = [world.info(pod(n, volumes=[{"name": f"token-{n}", "projected": {}}])) for n in "ab"]
    assert pods[0].shape is pods[1].shape


def test_a_plan_rolls_back_unless_committed():
    world = World(node("a"), pod("old", "4", nodeName="a"))
    old, new = world.cluster.placed("uid-default-old"), world.info(pod("new", "1"))
    before = world.scores(pod("probe"))
    with Plan(world.cluster) as plan:
        plan.remove(old)
        plan.place(new, world.cluster.rows["a"], world.profile)
        assert world.feasible(pod("probe", "3")) == {"a"}
        assert world.scores(pod("probe")) != before
    assert list(world.cluster.pod_rows) == [old.uid]
    assert world.scores(pod("probe")) == before


def test_other_profiles_pods_are_left_alone():
    profiles = [{"schedulerName": "one"}, {"schedulerName": "two"}]
    pods = [pod(name, schedulerName=name) for name in ("one", "two", "three")]
    decisions = World(node("a"), *pods, profiles=profiles).decisions()
    assert all(isinstance(decision, Placement) for decision in decisions)
    assert [(d.pod.key, d.profile.name) for d in decisions] == [
        ("default/one", "one"),
        ("default/two", "two"),
    ]
