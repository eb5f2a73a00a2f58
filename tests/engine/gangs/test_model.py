"""A gang's counts, from its spec and the members that are on nodes or have succeeded."""

from types import SimpleNamespace

import pytest

from moorage.api.decode import convert
from moorage.api.pod import Pod
from moorage.api.pod_group import POD_GROUP
from moorage.engine.gangs.leaders import ESSENTIAL_ANNOTATION
from moorage.engine.gangs.model import Gang
from moorage.engine.gangs.spec import Disruption, GangSpec
from tests.support.builders import pod

ROLES = {"m": 1, "w": 2}


def bound(name, phase):
    manifest = pod(name, nodeName="n") | {"status": {"phase": phase}}
    manifest["metadata"]["uid"] = name
    return convert(manifest, Pod)


def gang_of(spec, placed="", succeeded=""):
    """Each letter is a member, and names its part."""
    gang = Gang((POD_GROUP, "default/job"), SimpleNamespace(why_absent=lambda key: f"no {key[1]}"))
    gang.spec = spec
    for number, part in enumerate(placed):
        gang.count_member(SimpleNamespace(uid=f"placed-{number}"), part, 1)
    for number, part in enumerate(succeeded):
        gang.run.observe_pod(bound(f"done-{number}", "Succeeded"), part, spec)
    return gang


@pytest.mark.parametrize(
    ("spec", "placed", "succeeded", "missing", "is_half_bound"),
    [
        pytest.param(GangSpec(3), "", "", 3, False, id="none placed"),
        pytest.param(GangSpec(3), "w", "", 2, True, id="some placed"),
        pytest.param(GangSpec(3), "www", "", 0, False, id="the minimum"),
        pytest.param(GangSpec(3), "wwww", "", 0, False, id="never negative"),
        pytest.param(GangSpec(0), "", "", 0, False, id="no minimum"),
        pytest.param(GangSpec(3), "w", "ww", 0, False, id="successes count"),
        pytest.param(GangSpec(3), "", "ww", 1, False, id="successes are not bound"),
        pytest.param(GangSpec(3, starts_whole=False), "", "", 1, False, id="one by one"),
        pytest.param(GangSpec(3, starts_whole=False), "w", "", 0, False, id="one by one, begun"),
        pytest.param(GangSpec(3, ROLES), "www", "", 1, True, id="a part lacks one"),
        pytest.param(GangSpec(3, ROLES), "ww", "m", 0, False, id="a part has succeeded"),
        pytest.param(GangSpec(5, ROLES), "mww", "", 2, True, id="the whole exceeds its parts"),
        pytest.param(GangSpec(1, ROLES), "", "", 3, False, id="the parts exceed the whole"),
        pytest.param(GangSpec(3, problem="bad"), "w", "", None, False, id="a bad group"),
        pytest.param(None, "w", "", None, False, id="no group"),
    ],
)
def test_what_is_missing(spec, placed, succeeded, missing, is_half_bound):
    gang = gang_of(spec, placed, succeeded)
    assert (gang.missing, gang.is_half_bound) == (missing, is_half_bound)


@pytest.mark.parametrize(
    ("spec", "placed", "succeeded", "surplus"),
    [
        pytest.param(GangSpec(2), "wwwww", "", 3, id="beyond the minimum"),
        pytest.param(GangSpec(2), "ww", "", 0, id="the minimum"),
        pytest.param(GangSpec(3), "w", "", 0, id="never negative"),
        pytest.param(GangSpec(3), "www", "w", 1, id="successes count"),
        pytest.param(GangSpec(2), "ww", "www", 1, id="the last is never surplus"),
        pytest.param(GangSpec(2, disruption=Disruption.SINGLE), "ww", "", 2, id="any may go"),
        pytest.param(GangSpec(1, disruption=Disruption.ALL), "www", "", 0, id="none may go"),
        pytest.param(None, "ww", "", 2, id="no group"),
    ],
)
def test_what_it_can_spare(spec, placed, succeeded, surplus):
    assert gang_of(spec, placed, succeeded).surplus == surplus


@pytest.mark.parametrize(
    ("spec", "placed", "succeeded", "evicted", "goes"),
    [
        pytest.param(GangSpec(2), "wwww", "", "", False, id="nobody"),
        pytest.param(GangSpec(2), "wwww", "", "ww", False, id="its surplus"),
        pytest.param(GangSpec(2), "wwww", "", "www", True, id="one more"),
        pytest.param(GangSpec(2), "wwww", "", "W", True, id="an essential member"),
        pytest.param(GangSpec(3, ROLES), "mwwww", "", "ww", False, id="a role's surplus"),
        pytest.param(GangSpec(3, ROLES), "mwwww", "", "m", True, id="a role's last"),
        pytest.param(GangSpec(3, ROLES), "mwwww", "m", "m", False, id="a role has succeeded"),
        pytest.param(GangSpec(3, ROLES), "mwwx", "", "x", False, id="a role with no minimum"),
        pytest.param(GangSpec(2, disruption=Disruption.SINGLE), "ww", "", "W", False, id="single"),
        pytest.param(GangSpec(1, disruption=Disruption.ALL), "ww", "", "w", True, id="all"),
        pytest.param(None, "ww", "", "ww", False, id="no group"),
    ],
)
def test_whether_evicting_members_takes_the_gang_along(spec, placed, succeeded, evicted, goes):
    """A capital is an essential member."""
    gang, pods = gang_of(spec, placed, succeeded), []
    for letter in evicted:
        meta = SimpleNamespace(annotations={ESSENTIAL_ANNOTATION: str(letter.isupper())})
        shape = SimpleNamespace(part=letter.lower())
        pods.append(SimpleNamespace(pod=SimpleNamespace(metadata=meta), shape=shape))
    assert gang.takes_along(pods) == [gang] * goes


def test_parts_follow_members_that_come_and_go():
    gang = gang_of(GangSpec(3, ROLES), "mww", "w")
    assert {name: part.spare for name, part in gang.roles.items()} == {"m": 0, "w": 1}
    gang.count_member(SimpleNamespace(uid="placed-0"), "m", -1)
    assert (gang.size, gang.missing_by_role) == (2, {"m": 1})


def test_a_success_counts_for_the_part_that_the_member_was_in_by_then():
    gang = gang_of(GangSpec(3, ROLES))
    for phase, part in (("Running", ""), ("Succeeded", "m"), ("Succeeded", "w")):
        gang.run.observe_pod(bound("p", phase), part, gang.spec)
    assert gang.succeeded == {"m": 1}
    gang.run.forget_pod("p", gang.spec)
    assert not gang.succeeded


@pytest.mark.parametrize(
    ("spec", "problem"),
    [(GangSpec(1), ""), (GangSpec(1, problem="bad"), "bad"), (None, "no default/job")],
)
def test_why_none_may_be_placed(spec, problem):
    assert gang_of(spec).problem == problem
