"""Kubernetes' own gangs, under the default profile and under queues."""

import pytest

from moorage.api.access import Access
from moorage.api.scheduling import NATIVE_GROUP
from tests.support import volcano
from tests.support.builders import GROUP, node, pod, pod_group
from tests.support.native import VERSIONS, native_gang, native_group, native_member
from tests.support.world import World

every_version = pytest.mark.parametrize("version", VERSIONS)
with_pod_groups = pytest.mark.parametrize("version", ["1.36", "1.37"])


class QueuedWorld(World):
    """Each pod gets a Volcano PodGroup of its own, as the controller would make."""

    def __init__(self, *manifests, **options):
        settings = {"schedulerNames": ["moorage"], "conf": volcano.helm()}
        super().__init__(volcano.queue("default"), *manifests, volcano=settings, **options)

    def apply(self, *manifests):
        for manifest in manifests:
            name = f"podgroup-uid-default-{manifest['metadata']['name']}"
            if manifest["kind"] == "Pod" and ("PodGroup", f"default/{name}") not in self.manifests:
                value = manifest["spec"].get("priority", 0)
                super().apply(volcano.priority_class(f"p{value}", value))
                super().apply(volcano.group(name, priorityClassName=f"p{value}"))
            super().apply(manifest)


@pytest.fixture(params=[World, QueuedWorld], ids=["default", "queues"])
def make(request):
    def make(*manifests, nodes=2, version="1.37", **options):
        cluster = [node(name, "2") for name in "abcd"[:nodes]]
        return request.param(*cluster, *manifests, version=version, **options)

    return make


def running(name, nodes, *, version="1.37", min_count=None, priority=0, **group):
    made, *pods = native_gang(
        name, len(nodes), "2", min_count=min_count, version=version, group=group, priority=priority
    )
    for each, where in zip(pods, nodes, strict=True):
        each["spec"]["nodeName"], each["status"] = where, {"phase": "Running"}
    return [made, *pods]


@every_version
@pytest.mark.parametrize(
    ("size", "min_count", "bound"), [(2, 2, 2), (3, 3, 0), (3, 2, 2), (1, 2, 0), (3, 0, 2)]
)
def test_none_is_bound_unless_its_minimum_is(make, version, size, min_count, bound):
    world = make(
        *native_gang("g", size, "2", min_count=min_count, version=version), version=version
    )
    world.settle()
    assert len(world.bound()) == bound


@every_version
@pytest.mark.parametrize("min_count", [0, 2])
def test_pods_wait_until_their_group_exists(make, version, min_count):
    group, *pods = native_gang("g", 2, min_count=min_count, version=version)
    world = make(*pods, version=version)
    told = f"there is no {group['kind']} default/g in scheduling.k8s.io; create it"
    assert world.settle() == {"g-0": told, "g-1": told}
    world.apply(group)
    world.settle()
    assert len(world.bound()) == 2


def test_a_basic_groups_pods_are_placed_one_by_one(make):
    world = make(*native_gang("g", 3, min_count=0))
    world.settle()
    assert (len(world.bound()), world.gang_decisions) == (3, [])


def test_a_lower_minimum_starts_the_gang(make):
    world = make(*native_gang("g", 3, "2"))
    world.settle()
    assert not world.bound()
    world.apply(native_group("g", 2))
    world.settle()
    assert len(world.bound()) == 2


def test_each_group_and_replica_key_of_a_workload_is_a_gang(make):
    def member(name, part, key=""):
        return pod(
            name, "1", workloadRef={"name": "w", "podGroup": part, "podGroupReplicaKey": key}
        )

    workload = native_group("w", 2, version="1.35")
    workload["spec"]["podGroups"].append({"name": "driver", "policy": {"basic": {}}})
    workers = [member(name, "workers", name[0]) for name in ("x0", "x1", "y0", "z0")]
    world = make(*workers, member("d", "driver"), member("typo", "wrkers"), version="1.35")
    world.settle()
    world.apply(workload)
    told = world.settle()
    assert world.bound().keys() == {"x0", "x1", "d"}
    assert told["y0"] == "gang default/w/workers/y has 1 of the 2 members that it needs"
    assert 'the Workload default/w has no pod group "wrkers"' in told["typo"]


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"schedulingConstraints": {"topology": [{"key": "rack"}]}}, "lacked the label rack"),
        ({"parentCompositePodGroupName": "root"}, "no CompositePodGroup default/root"),
        ({"schedulingPolicy": {"ofNextYear": {}}}, "policy of default/g"),
    ],
)
@pytest.mark.parametrize("min_count", [0, 2])
def test_what_cannot_be_honoured_makes_pods_wait(make, spec, named, min_count):
    world = make(*native_gang("g", 2, min_count=min_count, group=spec))
    assert [named in told for told in world.settle().values()] == [True, True]


@pytest.mark.parametrize(
    ("options", "written_for", "told"),
    [
        ({"version": "1.34"}, "1.37", "turn on its feature gate GenericWorkload"),
        ({"gates": {"GenericWorkload": False}}, "1.37", "turn on its feature gate GenericWorkload"),
        ({}, "1.35", "Kubernetes 1.37 has no spec.workloadRef; use spec.schedulingGroup"),
        ({"version": "1.35"}, "1.37", "1.35 has no spec.schedulingGroup; use spec.workloadRef"),
    ],
)
def test_a_group_that_is_not_watched_is_never_guessed(make, options, written_for, told):
    assert told in make(native_member("g", "p", version=written_for), **options).settle()["p"]


@pytest.mark.parametrize(
    ("access", "told"),
    [
        (Access.FORBIDDEN, "lacks the right to list and watch podgroups.scheduling.k8s.io"),
        (Access.UNSERVED, "does not serve scheduling.k8s.io/v1beta1"),
    ],
)
def test_only_members_wait_for_a_kind_that_is_out_of_sight(make, access, told):
    world = make(native_member("g", "member"), pod("lone", "1"))
    world.engine.observe_access(NATIVE_GROUP, access)
    assert told in world.settle()["member"]
    assert world.bound().keys() == {"lone"}


@with_pod_groups
@pytest.mark.parametrize(
    ("odd", "told"),
    [
        (
            {"schedulerName": "other"},
            '.spec.schedulerName, but default/g has "moorage" and "other"',
        ),
        ({"priority": 5}, "priority as the pod group, but default/g has 0 and default/odd has 5"),
    ],
)
def test_members_that_disagree_fail_until_they_agree(make, version, odd, told):
    gang = native_gang("g", 2, version=version, group={"priority": 0})
    world = make(*gang, native_member("g", "odd", **odd), version=version)
    failed = [world.engine.decide() for _ in range(3)]
    rejections = [each for decision in filter(None, failed) for each in decision.rejections]
    assert {"g-0", "g-1"} <= {each.pod.pod.metadata.name for each in rejections}
    for each in rejections:
        assert each.reason == "SchedulerError"
        assert each.message.startswith(
            f"all pods in a single pod group should have the same {told}"
        )
    world.delete("Pod", "default/odd")
    world.now += 20
    world.settle()
    assert world.bound().keys() == {"g-0", "g-1"}


def test_a_gang_that_lacks_another_schedulers_pod_is_told_so(make):
    world = make(*native_gang("g", 2, min_count=3))
    assert world.settle()["g-0"] == "gang default/g has 2 of the 3 members that it needs"
    world.apply(native_member("g", "launcher", schedulerName="other"))
    assert world.settle()["g-0"].endswith("name the schedulers moorage and other, so choose one")


@pytest.mark.parametrize(
    ("version", "mode", "min_count", "evicted"),
    [
        ("1.37", "all", 2, 3),
        ("1.37", "all", 0, 3),
        ("1.37", "single", 3, 1),
        ("1.37", None, 3, 1),
        ("1.36", "all", 2, 3),
        ("1.36", "single", 3, 1),
        ("1.36", None, 3, 3),
        ("1.36", None, 0, 1),
        ("1.35", None, 3, 3),
        ("1.35", None, 2, 1),
        ("1.35", None, 0, 1),
    ],
)
def test_the_disruption_mode_says_who_goes_for_a_lone_pod(make, version, mode, min_count, evicted):
    gang = running("g", "abc", version=version, min_count=min_count, mode=mode)
    world = make(*gang, pod("urgent", "2", priority=100), nodes=3, version=version)
    world.settle()
    assert len(world.evicted) == evicted
    assert "urgent" in world.bound()


def test_in_the_mode_single_even_a_leader_goes_alone(make):
    gang = running("g", "ab", mode="single")
    gang[1]["metadata"]["labels"] = {"spark-role": "driver"}
    urgent = pod("urgent", "2", priority=100, nodeSelector={"kubernetes.io/hostname": "a"})
    world = make(*gang, urgent)
    world.settle()
    assert world.evicted == ["g-0"]


def test_a_lone_pod_goes_before_a_whole_group(make):
    lone = pod("lone", "2", nodeName="c") | {"status": {"phase": "Running"}}
    world = make(*running("g", "ab", mode="all"), lone, pod("urgent", "2", priority=100), nodes=3)
    world.settle()
    assert world.evicted == ["lone"]


@pytest.mark.parametrize(("size", "evicted"), [(2, 2), (3, 0)])
def test_a_gang_preempts_only_if_all_of_it_then_fits(make, size, evicted):
    urgent = native_gang("u", size, "2", group={"priority": 100}, priority=100)
    world = make(*running("g", "ab", min_count=0), *urgent)
    world.settle()
    assert len(world.evicted) == evicted
    assert sum(name.startswith("u-") for name in world.bound()) == evicted


@pytest.mark.parametrize("min_count", [0, 2])
@pytest.mark.parametrize(("policy", "evicted"), [("Never", 0), ("PreemptLowerPriority", 2)])
def test_a_groups_preemption_policy_holds_for_its_pods(make, min_count, policy, evicted):
    group = {"priority": 100, "preemptionPolicy": policy}
    urgent = native_gang("u", 2, "2", min_count=min_count, group=group, priority=100)
    world = make(*running("g", "ab", min_count=0), *urgent)
    world.settle()
    assert len(world.evicted) == evicted


@pytest.mark.parametrize("mode", ["single", "all"])
@pytest.mark.parametrize(("priority", "is_safe"), [(50, True), (500, False)])
def test_a_groups_priority_protects_its_running_members(make, mode, priority, is_safe):
    gang = running("g", "ab", version="1.36", mode=mode)
    gang[0]["spec"]["priority"] = 100
    world = make(*gang, pod("urgent", "2", priority=priority), version="1.36")
    world.settle()
    assert (not world.evicted) == is_safe


@pytest.mark.parametrize(
    ("group", "told"),
    [
        ({}, ""),
        ({"mode": "all"}, "the pod is in two gangs"),
        ({"parentCompositePodGroupName": "root"}, "no CompositePodGroup default/root"),
    ],
)
def test_a_basic_group_may_stand_beside_another_apis_gang(make, group, told):
    gang = native_gang("g", 2, min_count=0, group=group, labels={GROUP: "other"})
    world = make(pod_group("other", 2), *gang[1:])
    assert "there is no PodGroup default/g" in world.settle()["g-0"]
    world.apply(gang[0])
    assert told in world.settle()["g-0"]
    assert len(world.bound()) == (0 if told else 2)
