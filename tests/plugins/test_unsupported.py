"""Pods whose gangs their profile cannot honour."""

import pytest

from moorage.api.pod_group import GROUP_ANNOTATION, GROUP_LABELS
from moorage.compat.minimal import without_defaults
from moorage.compat.volcano.flags import FLAGS
from moorage.compat.volcano.translate import translate
from tests.compat.kube_scheduler.inputs import translated
from tests.support.builders import GROUP, node, pod, pod_group
from tests.support.volcano import JobWorld, group
from tests.support.world import World

LABELLED = [({"labels": {label: "g"}}, f"label {label}") for label in GROUP_LABELS.values()]
NATIVE = {"schedulingGroup": {"podGroupName": "g"}}
ANNOTATED = {"annotations": {GROUP_ANNOTATION: "g"}}


def why_p_waits(world):
    [rejection] = [each for each in world.decisions() if each.pod.key == "default/p"]
    assert (rejection.reason, world.bound()) == ("WaitingForGang", {"plain": "n"})
    return rejection.message


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        *((fields, "enable the plugin Coscheduling, or") for fields, _ in LABELLED),
        (ANNOTATED, "enable the plugin VolcanoJobs, or"),
        (NATIVE, "turn on its feature gate GenericWorkload"),
    ],
)
def test_kube_schedulers_drop_in_does_not_bind_an_unread_gang_pod_by_pod(fields, fix):
    ours = {"schedulerName": "default-scheduler"}
    world = translated().world(node("n"), pod("p", **ours, **fields), pod("plain", **ours))
    assert fix in why_p_waits(world)
    world.apply(pod("p", **ours))
    assert world.settle() == {"p": "n"}


@pytest.mark.parametrize(("fields", "mark"), [*LABELLED, (NATIVE, "spec.schedulingGroup")])
def test_volcanos_drop_in_does_not_bind_an_unread_gang_pod_by_pod(fields, mark):
    settings = without_defaults(translate(FLAGS.parse([]), {}, print).scheduler)
    pods = [pod("p", schedulerName="volcano", **fields), pod("plain", schedulerName="volcano")]
    groups = [group(f"podgroup-uid-default-{name}") for name in ("p", "plain")]
    world = World(node("n"), *groups, *pods, **settings)
    assert not GROUP_LABELS.keys() & world.engine.kinds
    message = why_p_waits(world)
    assert f"the pod's {mark} puts it in a gang" in message
    assert "in scheduler.volcano.otherSources" in message


def in_both(count, **fields):
    marks = {"labels": {GROUP: "labelled"}, "annotations": {GROUP_ANNOTATION: "annotated"}}
    return [pod(f"p{n}", "1", **marks, **fields) for n in range(count)]


@pytest.mark.parametrize(("count", "bound"), [(1, 0), (2, 2)])
def test_one_gang_that_is_read_is_enough(count, bound):
    pods = in_both(count, schedulerName="volcano")
    world = JobWorld(node("n"), group("annotated", 2), *pods, otherSources=[])
    world.decisions()
    assert len(world.bound()) == bound


@pytest.mark.parametrize(("make", "name"), [(World, "moorage"), (JobWorld, "volcano")])
@pytest.mark.parametrize(("labelled", "annotated"), [(3, 3), (2, 3), (3, 2), (1, 3), (3, 1)])
def test_a_pod_in_two_gangs_starts_neither_in_part(make, name, labelled, annotated):
    groups = pod_group("labelled", labelled), group("annotated", annotated)
    world = make(node("n", "2"), *groups, *in_both(3, schedulerName=name))
    world.decisions()
    assert world.bound() == {}


@pytest.mark.parametrize(
    ("make", "name", "first", "second"),
    [
        (World, "moorage", pod_group("labelled", 2), lambda n: group("annotated", n)),
        (JobWorld, "volcano", group("annotated", 2), lambda n: pod_group("labelled", n)),
    ],
)
def test_a_second_gang_that_is_larger_is_named_until_it_is_not(make, name, first, second):
    world = make(node("n"), first, second(3), *in_both(3, schedulerName=name))
    told = world.decisions()
    assert {each.reason for each in told} == {"WaitingForGang"}
    assert "the pod is in two gangs" in told[0].message
    world.apply(second(2))
    world.decisions()
    assert len(world.bound()) == 3
