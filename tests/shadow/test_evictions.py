import pytest

from tests.shadow.world import VOLCANO_MARK, ShadowWorld
from tests.support.builders import gang, node, pod
from tests.support.volcano import group, helm, job, priority_class, task


def running(name, node_name, cpu="2", priority=1):
    return pod(name, cpu, nodeName=node_name, priority=priority)


def full(cpu="2", *more, **urgent):
    """Nodes a and b are equally cheap to clear, and c is dearer."""
    pods = [
        running(f"{name}{number}", name, priority=5 if name == "c" else 1)
        for name in "abc"
        for number in (1, 2)
    ]
    nodes = map(node, "abc")
    return ShadowWorld(*nodes, *pods, *more, pod("urgent", cpu, priority=9, **urgent))


@pytest.mark.parametrize("gone", [False, True], ids=["terminating", "gone"])
@pytest.mark.parametrize("nominated_first", [False, True], ids=["marked first", "nominated first"])
@pytest.mark.parametrize(
    ("cpu", "victims", "outcome"),
    [
        ("2", ["a1"], "agree"),
        ("2", ["b2"], "agree"),
        ("4", ["b1", "b2"], "agree"),
        ("2", ["c1"], "otherVictims"),
        ("4", ["c1", "c2"], "otherVictims"),
    ],
)
def test_victims_are_compared_in_any_order_of_news(cpu, victims, outcome, nominated_first, gone):
    world, chosen = full(cpu), victims[0][0]
    if nominated_first:
        world.refuse("urgent", nominatedNodeName=chosen)
    world.evict(*victims, gone=gone)
    if not nominated_first:
        world.refuse("urgent", nominatedNodeName=chosen)
    record = world.only("eviction")
    world.wait(3)
    assert (world.records, record.name, record.outcome) == ([record], "default/urgent", outcome)
    if record.differs:
        assert record.incumbent.victims == tuple(f"default/{name}" for name in victims)
        assert record.moorage.node in "ab"
        assert len(record.moorage.victims) == len(victims)


def test_more_victims_than_are_needed_differ():
    world = full()
    world.evict("a1", "a2")
    world.refuse("urgent", nominatedNodeName="a")
    assert world.only("eviction").outcome == "otherVictims"


@pytest.mark.parametrize(
    ("world", "reason"),
    [
        (lambda: full("2", node("free")), "it fits without evictions"),
        (lambda: full(preemptionPolicy="Never"), "preemptionPolicy=Never"),
    ],
)
def test_an_eviction_that_moorage_would_not_make(world, reason):
    world = world()
    world.evict("a1")
    world.refuse("urgent", nominatedNodeName="a")
    assert world.only("eviction").outcome == "wouldNotEvict"
    assert reason in world.only("eviction").moorage.reason


def test_an_eviction_that_only_moorage_would_make():
    world = full(nodeSelector={"kubernetes.io/hostname": "c"})
    world.refuse("urgent")
    world.wait(2)
    assert (world.only("eviction").outcome, world.only("eviction").moorage.node) == (
        "wouldEvict",
        "c",
    )


def test_nobody_would_go_for_a_pod_that_moorage_would_not_attempt():
    world = full(schedulingGates=[{"name": "example.com/later"}])
    world.refuse("urgent")
    world.wait(2)
    assert (world.outcomes("eviction"), world.outcomes("pod")) == ([], ["agree"])


def test_two_preemptors_on_one_node_each_have_their_own_victim():
    preemptors = (pod(name, "2", priority=9) for name in ("urgent", "second"))
    world = ShadowWorld(node("a"), running("a1", "a"), running("a2", "a"), *preemptors)
    for name, victim in (("urgent", "a1"), ("second", "a2")):
        world.evict(victim)
        world.refuse(name, nominatedNodeName="a")
    assert world.outcomes("eviction") == ["agree", "agree"]


@pytest.mark.parametrize(("size", "outcome"), [(2, "agree"), (3, "wouldNotEvict")])
def test_nobody_would_go_for_a_gang_that_could_not_start(size, outcome):
    world = ShadowWorld(node("a"), running("low", "a", "4"), *gang("g", size, "2", priority=9))
    world.evict("low")
    world.refuse("g-0", nominatedNodeName="a")
    assert world.outcomes("eviction") == [outcome]


def test_victims_of_nobody_are_forgotten():
    world = full()
    world.evict("a1", gone=True)
    world.evict("b1")
    world.wait(2)
    assert [each.name for each in world.records] == ["default/a1"]
    world.wait(60)
    assert (world.outcomes("eviction"), world.comparer.remembered) == (["unknown"] * 2, 0)


@pytest.mark.parametrize(
    ("actions", "victim", "outcome"),
    [
        ("enqueue, allocate, preempt", "low", "agree"),
        ("enqueue, allocate, preempt", "middle", "otherVictims"),
        ("enqueue, allocate", "low", "wouldNotEvict"),
    ],
)
def test_volcanos_victims_go_with_the_pod_that_takes_their_room(actions, victim, outcome):
    manifests = [priority_class("high", 9), priority_class("middle", 5), priority_class("low", 1)]
    for name in ("low", "middle"):
        manifests += [
            node(name),
            group(name, priorityClassName=name) | {"status": {"phase": "Running"}},
            task(name, name, "4", nodeName=name, phase="Running"),
        ]
    urgent = job("urgent", 1, cpu="4", priorityClassName="high")
    world = ShadowWorld(*manifests, *urgent, volcano={"conf": helm(actions=actions)})
    world.change("urgent", "PodGroup", phase="Inqueue")
    world.evict(victim, mark=VOLCANO_MARK, gone=True)
    world.place("urgent-t-0", victim)
    assert (world.outcomes("eviction"), world.outcomes("pod")) == ([outcome], ["agree"])
