"""Which members that succeeded count, and which half-bound gangs are released."""

import copy

import pytest

from moorage.api.meta import format_time
from moorage.engine.decisions import Evict
from tests.support import volcano
from tests.support.builders import member, node, owned, pod, pod_group
from tests.support.world import EPOCH, World


class Story:
    """One PodGroup of three, `job`, on nodes that take one member each."""

    def __init__(self, kind, nodes="abc", **args):
        self.kind, self.args = kind, args
        group = volcano.group("job", 3) if kind == "volcano" else pod_group("job", 3)
        self.world = None
        self.restart(*map(node, nodes), group)

    def restart(self, *manifests):
        old = self.world
        manifests = manifests or old.manifests.values()
        if self.kind == "volcano":
            self.world = volcano.JobWorld(*manifests, gangs=self.args)
        else:
            self.world = World(*manifests, plugins={"Coscheduling": {"args": self.args}})
        self.world.now = old.now if old else 0

    def create(self, *names, owner=None, kind="Job", **spec):
        for name in names:
            if self.kind == "volcano":
                manifest = volcano.task(name, "job", "4", **spec)
            else:
                manifest = member("job", name, "4", **spec)
            manifest["metadata"]["creationTimestamp"] = self.time
            self.world.apply(owned(manifest, kind, owner) if owner else manifest)

    @property
    def time(self):
        return format_time(EPOCH + self.world.now)

    def set_phase(self, phase, *names):
        for name in names:
            manifest = copy.deepcopy(self.world.manifests["Pod", f"default/{name}"])
            status = manifest.setdefault("status", {"startTime": self.time})
            status["phase"] = phase
            status["conditions"] = [{"type": "Ready", "lastTransitionTime": self.time}]
            self.world.apply(manifest)

    def wait(self, seconds):
        self.world.decisions()
        self.world.now += seconds
        self.world.decisions()
        return set(self.world.bound())

    def run(self, *owners):
        for name, owner in zip("xyz", owners, strict=True):
            self.create(name, owner=owner)
        assert self.wait(0) == set("xyz")
        self.set_phase("Running", *"xyz")
        self.wait(100)

    def bind_in_part(self, *names):
        """As a leader that died between bindings would; then the other nodes fill."""
        for name, where in zip(names, "ab", strict=False):
            self.world.bind(f"default/{name}", where)
        self.set_phase("Running", *names)
        self.world.apply(pod("squatter", "4", nodeName="c", schedulerName="other"))


@pytest.fixture(params=["scheduler-plugins", "volcano"])
def kind(request):
    return request.param


restarts = pytest.mark.parametrize("restart", [False, True])


@restarts
@pytest.mark.parametrize("owners", [("j", "j", "j"), ("j", "j", "k"), (None, None, None)])
def test_the_replacement_of_the_last_member_is_placed_after_the_others_succeeded(
    kind, owners, restart
):
    story = Story(kind)
    story.run(*owners)
    story.set_phase("Succeeded", "x", "y")
    story.wait(10)
    story.set_phase("Failed", "z")
    story.wait(10)
    story.create("again", owner=owners[2])
    if restart:
        story.restart()
    assert "again" in story.wait(2)


def test_a_controller_whose_only_pod_was_deleted_still_belongs_to_the_run(kind):
    story = Story(kind)
    story.run("j", "j", "k")
    story.set_phase("Succeeded", "x", "y")
    story.wait(10)
    story.world.delete("Pod", "default/z")
    story.create("again", owner="k")
    assert "again" in story.wait(2)


@restarts
@pytest.mark.parametrize(
    ("first", "second", "succeeded"), [("j", "k", "xyz"), ("j", "k", "xy"), (None, None, "xyz")]
)
def test_a_later_run_needs_its_own_minimum(kind, first, second, succeeded, restart):
    story = Story(kind)
    story.run(*[first] * 3)
    story.set_phase("Succeeded", *succeeded)
    story.set_phase("Failed", *set("xyz").difference(succeeded))
    story.wait(10)
    story.create("p", "q", owner=second)
    if restart:
        story.restart()
    assert story.wait(600).isdisjoint("pq")
    story.create("r", owner=second)
    assert story.wait(2) >= set("pqr")


@restarts
def test_a_run_that_was_queued_before_the_last_ended_needs_its_own_minimum(kind, restart):
    story = Story(kind)
    story.run("j", "j", "j")
    story.set_phase("Succeeded", "x", "y")
    for name in "xy":
        story.world.delete("Node", story.world.bound()[name])
    story.wait(10)
    story.create(*"pqr", owner="k")
    story.wait(10)
    story.set_phase("Succeeded", "z")
    if restart:
        story.restart()
    assert story.wait(600).isdisjoint("pqr")


@pytest.mark.parametrize("owner", ["j", "k"])
def test_successes_outlast_their_pods_for_their_own_controller(kind, owner):
    story = Story(kind)
    story.run("j", "j", "j")
    story.set_phase("Succeeded", "x", "y")
    for name in "xyz":
        story.world.delete("Pod", f"default/{name}")
    story.create("again", owner=owner)
    assert ("again" in story.wait(2)) == (owner == "j")
    story.world.delete("Pod", "default/again")
    story.world.delete("PodGroup", "default/job")
    gangs = story.world.engine.state.gangs
    assert (gangs._gangs, gangs._by_group, gangs._of_pod) == ({}, {}, {})


def test_deleted_successes_are_forgotten_once_their_controller_begins_again(kind):
    story = Story(kind)
    story.run("j", "j", "j")
    story.set_phase("Succeeded", "x", "y")
    for name in "xyz":
        story.world.delete("Pod", f"default/{name}")
    story.world.delete("Node", "c")
    for name in "pqr":
        story.create(name, owner="j")
    story.world.delete("Pod", "default/r")
    assert story.wait(600).isdisjoint("pq")


def test_a_whole_new_run_of_bare_pods_is_no_replacement_for_one_that_failed(kind):
    story = Story(kind)
    story.run(None, None, None)
    story.set_phase("Succeeded", "x", "y")
    story.set_phase("Failed", "z")
    story.world.delete("Node", "c")
    story.wait(10)
    for name in "pqr":
        story.create(name)
        while decision := story.world.engine.decide():
            story.world.act(decision)
    assert story.wait(600).isdisjoint("pqr")


def test_a_member_that_exits_cleanly_on_being_deleted_has_not_succeeded(kind):
    story = Story(kind)
    story.run("j", "j", "j")
    for name in "xyz":
        story.world.manifests["Pod", f"default/{name}"]["metadata"]["deletionTimestamp"] = (
            story.time
        )
    story.set_phase("Succeeded", *"xyz")
    story.create("again", owner="j")
    assert "again" not in story.wait(600)


@restarts
@pytest.mark.parametrize(
    ("owner", "owner_kind", "released"),
    [("j", "Job", ["x", "y"]), (None, "", ["y"]), ("w", "Workflow", ["y"])],
)
def test_a_gang_that_never_had_its_minimum_loses_the_members_that_will_be_made_again(
    kind, owner, owner_kind, released, restart
):
    story = Story(kind)
    story.create("x", owner=owner, kind=owner_kind)
    story.create("y", "z", owner="j")
    story.bind_in_part("x", "y")
    if restart:
        story.restart()
    story.wait(59)
    assert story.world.evicted == []
    story.wait(2)
    assert sorted(story.world.evicted) == released


def test_it_is_released_even_if_the_rest_was_deleted(kind):
    story = Story(kind)
    story.create(*"xyz", owner="j")
    story.bind_in_part("x", "y")
    story.world.delete("Pod", "default/z")
    story.wait(61)
    assert sorted(story.world.evicted) == ["x", "y"]
    kinds, view = story.world.engine.view.gang_kinds, story.world.engine.view
    assert not any(view.waiting_members((each, "default/job")) for each in kinds)
    assert story.world.engine._gangs.next_alarm() is None


def test_releasing_can_be_turned_off(kind):
    story = Story(kind, releaseHalfBoundGangs=False)
    story.create(*"xyz", owner="j")
    story.bind_in_part("x", "y")
    assert story.wait(3600) == {"x", "y", "squatter"}


@restarts
def test_a_gang_that_was_running_keeps_its_members(kind, restart):
    story = Story(kind)
    story.run("j", "j", "j")
    story.world.delete("Node", story.world.bound()["z"])
    story.world.delete("Pod", "default/z")
    story.create("again", owner="j")
    if restart:
        story.restart()
    assert story.wait(3600) == {"x", "y"}


def test_a_gang_that_has_been_bound_for_long_is_taken_to_have_run(kind):
    story = Story(kind)
    story.create(*"wxyz", owner="j")
    running = sorted(story.wait(0))
    story.set_phase("Running", *running)
    story.wait(86400)
    story.world.delete("Node", story.world.bound()[running[0]])
    story.world.delete("Pod", f"default/{running[0]}")
    story.restart()
    assert story.wait(3600) == set(running[1:])


def test_the_phase_that_a_dead_leader_wrote_early_is_no_proof_of_a_start():
    story = Story("volcano")
    story.create(*"xyz", owner="j")
    story.bind_in_part("x", "y")
    story.world.manifests["PodGroup", "default/job"]["status"] = {"phase": "Running"}
    story.restart()
    story.wait(61)
    assert sorted(story.world.evicted) == ["x", "y"]


def test_members_that_were_spared_hold_no_room_and_are_offered_again_later(kind):
    story = Story(kind)
    story.create(*"xyz", owner="j")
    story.bind_in_part("x", "y")
    story.wait(0)
    world, offers = story.world, []
    while world.now < 250:
        world.now += 10
        while decision := world.engine.decide():
            if isinstance(decision, Evict) and decision.victims:
                offers.append(world.now)
                world.engine.decision_done(decision, decision.victims)
    assert (len(offers), len(world.engine.state.nominations)) == (3, 0)
    world.delete("Pod", "default/squatter")
    assert "z" in story.wait(0)


def test_a_member_that_comes_back_with_its_node_named_is_released_only_once(kind):
    story = Story(kind, nodes="a")
    story.create("y", "z", owner="j")
    for name in ("x", "again"):
        story.create(name, owner="j", nodeName="a")
        story.wait(61)
    story.wait(3600)
    assert story.world.evicted == ["x"]


def test_members_that_succeeded_count_towards_the_surplus():
    story = Story("scheduler-plugins", nodes="abcd")
    story.create(*"wxyz", owner="j")
    nodes = story.world.settle()
    story.set_phase("Succeeded", "w", "x")
    story.world.apply(
        pod("urgent", "4", priority=5, nodeSelector={"kubernetes.io/hostname": nodes["y"]})
    )
    story.wait(0)
    assert story.world.evicted == ["y"]
