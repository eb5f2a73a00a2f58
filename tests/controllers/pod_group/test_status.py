import random

import pytest
from msgspec.structs import replace

from moorage.api.decode import convert
from moorage.api.pod import Pod
from moorage.api.pod_group import (
    OLD_POD_GROUP,
    POD_GROUP,
    PodGroup,
    PodGroupStatus,
    problems_of,
)
from moorage.controllers.pod_group.members import Membership
from moorage.controllers.pod_group.status import status_patch, wanted_status
from tests.support.controllers import group, member

# A letter for each member: waiting, bound, running, succeeded, failed; failed while unbound; and
# the two end phases while being deleted.
PHASES = dict.fromkeys("wb", "Pending") | {"r": "Running"}
PHASES |= dict.fromkeys("sS", "Succeeded") | dict.fromkeys("fuF", "Failed")


def pod_like(letter, name, kind=POD_GROUP, group_name="g", namespace="default", owners=()):
    node = "" if letter in "wu" else "node"
    manifest = member(name, group_name, kind, namespace=namespace, nodeName=node)
    manifest["metadata"]["ownerReferences"] = [{"name": owner} for owner in owners]
    manifest["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z" if letter.isupper() else ""
    return convert(manifest | {"status": {"phase": PHASES[letter]}}, Pod)


def status_of(kind, minimum, pods, last=PodGroupStatus(), now=0, **options):  # noqa: B008
    membership = Membership(lambda _: True)
    for index, each in enumerate(pods):
        membership.update(
            None, pod_like(each, f"p{index}", kind) if isinstance(each, str) else each
        )
    manifest = group("g", minimum, kind)
    manifest["metadata"]["namespace"] = "default"
    subject = replace(convert(manifest, PodGroup), status=last)
    return wanted_status(kind, subject, membership.of((kind, "default/g")), now, **options)


@pytest.mark.parametrize(
    ("last", "minimum", "pods", "present", "former"),
    [
        ("", 3, "", "Pending", "Pending"),
        ("", 3, "ww", "Pending", "Pending"),
        ("Pending", 3, "www", "Scheduling", "PreScheduling"),
        ("PreScheduling", 3, "bww", "Scheduling", "Scheduling"),
        ("Scheduling", 3, "bbb", "Scheduling", "Scheduled"),
        ("Scheduled", 3, "rrb", "Scheduling", "Scheduled"),
        pytest.param("", 3, "rrr", "Running", "Running", id="in one step"),
        ("Running", 3, "rrs", "Running", "Running"),
        pytest.param("Running", 3, "rrrf", "Running", "Running", id="a failure beyond the minimum"),
        ("Running", 3, "rrf", "Failed", "Failed"),
        ("Running", 3, "ssf", "Failed", "Failed"),
        ("Scheduling", 3, "fww", "Scheduling", "PreScheduling"),
        ("Scheduling", 2, "ubb", "Scheduling", "Scheduled"),
        pytest.param("Running", 3, "rrfw", "Scheduling", "Scheduling", id="a replacement waits"),
        ("Failed", 3, "rrfw", "Scheduling", "Scheduling"),
        ("Failed", 3, "rrfr", "Running", "Running"),
        pytest.param("Failed", 3, "", "Failed", "Failed", id="failed and collected"),
        ("Running", 3, "rrw", "Scheduling", "Scheduling"),
        ("Running", 3, "rr", "Pending", "Pending"),
        ("Running", 3, "sss", "Finished", "Finished"),
        ("Running", 3, "sssrf", "Finished", "Finished"),
        pytest.param("Finished", 3, "", "Finished", "Finished", id="finished and collected"),
        ("Finished", 3, "rrr", "Finished", "Finished"),
        pytest.param("Running", 1, "S", "Pending", "Pending", id="deletion is not success"),
        pytest.param("Running", 2, "rF", "Pending", "Pending", id="deletion is not failure"),
        pytest.param("", 0, "", "Pending", "Pending", id="no minimum is not finished at birth"),
        ("Pending", 0, "r", "Running", "Running"),
        ("Unknown", -1, "w", "Scheduling", "PreScheduling"),
    ],
)
def test_phases(last, minimum, pods, present, former):
    for kind, phase in ((POD_GROUP, present), (OLD_POD_GROUP, former)):
        status = status_of(kind, minimum, pods, PodGroupStatus(last))
        assert status.phase == phase
        assert status_of(kind, minimum, pods, status, now=60) == status


def test_without_recovery_failed_is_final():
    assert (
        status_of(POD_GROUP, 2, "rrf", PodGroupStatus("Failed"), recovery=False).phase == "Failed"
    )


def test_each_era_has_its_own_counts():
    last = PodGroupStatus("Scheduling", scheduled=1, running=9)
    counts = PodGroupStatus("Pending", scheduled=1, running=2, succeeded=1, failed=1)
    assert status_of(POD_GROUP, 9, "wbrrsf", last) == counts
    assert status_of(OLD_POD_GROUP, 9, "wbrrsf", last, now=60) == replace(
        counts, scheduled=5, schedule_start_time="1970-01-01T00:01:00Z"
    )
    assert status_of(OLD_POD_GROUP, 1, "w").schedule_start_time == ""


def test_an_ended_group_keeps_its_record_but_claims_no_running_pod():
    last = PodGroupStatus("Finished", scheduled=4, running=1, succeeded=2, failed=1)
    assert status_of(OLD_POD_GROUP, 2, "", last) == replace(last, running=0)


@pytest.mark.parametrize(
    ("last", "owners", "occupant"),
    [
        ("", [(), ("z", "b")], "default/b,default/z"),
        ("", [("y",), ("x",)], "default/x"),
        ("default/y", [("y",), ("x",)], "default/y"),
        ("default/gone", [("x",), ("x",)], "default/x"),
        ("default/gone", [(), ()], "default/gone"),
        ("", [("x",)], ""),
    ],
)
def test_occupied_by(last, owners, occupant):
    pods = [pod_like("w", f"p{index}", owners=each) for index, each in enumerate(owners)]
    assert status_of(POD_GROUP, 2, pods, PodGroupStatus(occupied_by=last)).occupied_by == occupant


def test_namesakes_in_other_namespaces_and_api_groups_do_not_count():
    pods = ["r", pod_like("r", "a", namespace="other"), pod_like("r", "b", OLD_POD_GROUP)]
    assert status_of(POD_GROUP, 2, pods) == PodGroupStatus("Pending", running=1)


def test_a_patch_holds_only_what_changed_and_removes_zeros():
    status = PodGroupStatus("Running", "a/b", running=2)
    assert status_patch(status, status) == {}
    wanted = PodGroupStatus("Finished", "a/b", succeeded=2)
    assert status_patch(status, wanted) == {"phase": "Finished", "running": None, "succeeded": 2}


@pytest.mark.parametrize("seed", range(5))
def test_counts_kept_through_changes_equal_fresh_ones(seed):
    chance = random.Random(seed)
    keys = [(kind, f"default/{name}") for kind in (POD_GROUP, OLD_POD_GROUP) for name in "gh"]
    kept, pods = Membership(lambda pod: pod.metadata.name < "4"), {}
    for _ in range(150):
        name = str(chance.randrange(8))
        kind, key = chance.choice(keys)
        owners = chance.sample("xy", chance.randrange(3))
        new = pod_like(chance.choice(list(PHASES)), name, kind, key[-1], owners=owners)
        new = None if chance.random() < 0.2 else new
        before = {key: repr(kept.of(key)) for key in keys}
        changed = kept.update(pods.get(name), new)
        pods[name] = new
        fresh = Membership(lambda pod: pod.metadata.name < "4")
        for each in pods.values():
            fresh.update(None, each)
        for key in keys:
            assert kept.of(key) == fresh.of(key)
            assert key in changed or repr(kept.of(key)) == before[key]


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        ({"minMember": 2, "minResources": {"cpu": 1}}, []),
        ({"minMember": -1, "scheduleTimeoutSeconds": -1}, ["minMember", "scheduleTimeoutSeconds"]),
        ({"minResources": {"a": "1e1.5", "b": "-1"}}, ["minResources.a:", "minResources.b"]),
    ],
)
def test_problems_name_their_fields(spec, fields):
    problems = problems_of(convert({"spec": spec}, PodGroup))
    assert [problem.split()[0].removeprefix("spec.") for problem in problems] == fields
