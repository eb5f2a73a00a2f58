import pytest

from tests.shadow.world import ShadowWorld
from tests.support.builders import gang, member, node, pod
from tests.support.native import VERSIONS, native_gang
from tests.support.volcano import group, helm, job, queue

KINDS = {
    "coscheduling": lambda *manifests, size: ShadowWorld(*manifests, *gang("g-t", size, "2")),
    "volcano": lambda *manifests, size: volcano(*manifests, *job("g", size, cpu="2")),
    **{
        version: lambda *manifests, size, version=version: ShadowWorld(
            *manifests, *native_gang("g-t", size, "2", version=version), version=version
        )
        for version in VERSIONS
    },
}


def volcano(*manifests):
    return ShadowWorld(*manifests, volcano={"conf": helm()})


@pytest.fixture(params=KINDS)
def make(request):
    """A world with a gang of pods `g-t-0` and so on, of 2 CPUs each."""
    return KINDS[request.param]


def test_a_gang_that_starts_whole_agrees(make):
    world = make(node("a"), size=2)
    world.place("g-t-0", "a")
    world.place("g-t-1", "a")
    world.wait(3)
    assert (world.outcomes("gang"), world.outcomes("pod")) == (["agree"], ["agree", "agree"])


@pytest.mark.parametrize("version", VERSIONS)
def test_nothing_is_remembered_of_a_gang_whose_pods_have_gone(version):
    world = KINDS[version](node("a"), size=3)
    world.refuse("g-t-0")
    world.wait(3)
    assert world.outcomes("gang") == ["agree"]
    for number in range(3):
        world.delete("Pod", f"default/g-t-{number}")
    assert not world.comparer.remembered


def test_a_gang_without_room_would_be_held_back_and_is_seen_bound_in_part(make):
    world = make(node("a"), size=3)
    world.place("g-t-0", "a")
    world.place("g-t-1", "a")
    assert "needs 3 pod(s) placed together" in world.only("gang").moorage.reason
    world.wait(3)
    assert world.outcomes("gang") == ["wouldHoldBack", "partlyBound"]
    assert world.records[-1].incumbent.reason == "2 members are bound, and it needs 1 more"


@pytest.mark.parametrize(("size", "outcome"), [(2, "wouldStart"), (3, "agree")])
def test_a_refused_gang_is_judged_once_and_whole(make, size, outcome):
    world = make(node("a"), size=size)
    if ("PodGroup", "default/g") in world.manifests:
        world.change("g", "PodGroup", phase="Inqueue")
    for number in range(size):
        world.refuse(f"g-t-{number}")
    world.wait(5)
    assert (world.outcomes("gang"), world.outcomes("pod")) == ([outcome], [])


def test_a_gang_that_lacks_members_or_its_group_would_wait():
    world = ShadowWorld(node("a"), *gang("g", 1, min_member=2), member("none", "orphan"))
    world.place("g-0", "a")
    world.place("orphan", "a")
    assert "has 1 of the 2 members" in world.only("gang").moorage.reason
    assert "there is no PodGroup default/none" in world.records[-1].moorage.reason


def test_a_gang_that_moorage_would_evict_for_names_the_victims():
    low = pod("low", "3", nodeName="a")
    world = ShadowWorld(node("a"), low, *gang("g", 2, "2", priority=9))
    world.refuse("g-0")
    world.wait(4)
    assert world.only("eviction").outcome == "wouldEvict"
    assert world.only("eviction").moorage.victims == ("default/low",)


def asking(name, cpu):
    return group(name, queue="q", minResources={"cpu": cpu})


LIMITED = [node("a", "16"), queue("q", capability={"cpu": "4"})]


@pytest.mark.parametrize(
    ("cpu", "admitted", "outcome"),
    [
        ("4", True, "agree"),
        ("5", True, "wouldHoldBack"),
        ("4", False, "wouldAdmit"),
        ("5", False, "agree"),
    ],
)
def test_an_admission_is_judged_once(cpu, admitted, outcome):
    world = volcano(*LIMITED, asking("g", cpu))
    if admitted:
        world.change("g", "PodGroup", phase="Inqueue")
    world.wait(5)
    assert world.outcomes("admission") == [outcome]
    assert bool(world.only("admission").moorage.reason) == (outcome == "wouldHoldBack")


def test_only_the_incumbents_admissions_use_up_a_queue():
    world = volcano(*LIMITED, asking("first", "3"), asking("second", "3"))
    world.wait(3)
    assert world.outcomes("admission") == ["wouldAdmit", "wouldAdmit"]
    world.records.clear()
    for name in ("second", "first"):
        world.change(name, "PodGroup", phase="Inqueue")
    assert world.outcomes("admission") == ["agree", "wouldHoldBack"]


@pytest.mark.parametrize("binding_first", [True, False])
def test_the_binding_and_the_groups_status_are_one_admission_in_either_order(binding_first):
    world = volcano(node("a"), *job("g", 1))
    if binding_first:
        world.place("g-t-0", "a")
    world.change("g", "PodGroup", phase="Running")
    if not binding_first:
        world.place("g-t-0", "a")
    world.wait(3)
    assert [(each.subject, each.outcome) for each in world.records] == [
        ("admission", "agree"),
        ("pod", "agree"),
    ]
