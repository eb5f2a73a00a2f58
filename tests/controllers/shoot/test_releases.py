import pytest

from moorage.api.gardener import releases
from moorage.api.gardener.profiles import NAMESPACED_CLOUD_PROFILE, PROJECT, REGION_CONFIG
from moorage.api.gardener.seed import MULTI_ZONAL_LABEL
from moorage.api.gardener.shoot import HA_ANNOTATION, HA_VPN_ANNOTATION
from moorage.api.versions import Version
from tests.controllers.shoot.objects import choice, conditions, merged, seed, shoot, status_at

MINORS = range(24, 152)
ZONAL = {"highAvailability": {"failureTolerance": {"type": "zone"}}}
NODAL = {"highAvailability": {"failureTolerance": {"type": "node"}}}
MULTI_ZONE = {"annotations": {HA_ANNOTATION: "multi-zone"}}
ON_PODS = {"pods": "10.241.128.0/24"}  # the Seed's


def between(first=MINORS[0], last=MINORS[-1]):
    return set(range(first, last + 1))


def vpn(value):
    return {"annotations": {HA_VPN_ANNOTATION: value}}


# What the Shoot has, what the Seed has, and the minor releases under which it is placed.
CASES = [
    ({}, {}, between()),
    ({}, {"status": {"lastOperation": None}}, between(last=76)),
    ({}, {"status": conditions(GardenletReady="True", Bootstrapped="False")}, between(77)),
    ({}, {"backup": {}}, between(last=56)),
    ({"controlPlane": ZONAL}, {"provider": {"zones": ["a", "b", "c"]}}, between()),
    ({"controlPlane": ZONAL}, {"meta": {"labels": {MULTI_ZONAL_LABEL: ""}}}, between(last=58)),
    ({"controlPlane": ZONAL}, {"meta": {"labels": {MULTI_ZONAL_LABEL: "false"}}}, set()),
    ({"controlPlane": ZONAL}, ZONAL, between(last=58)),
    ({"meta": MULTI_ZONE}, {}, between(60)),
    ({"meta": MULTI_ZONE}, {"meta": {"labels": {MULTI_ZONAL_LABEL: "true"}}}, between() - {59}),
    ({"networking": ON_PODS}, {}, between(117)),
    ({"networking": ON_PODS, "controlPlane": NODAL}, {}, between(124)),
    ({"networking": ON_PODS, "controlPlane": NODAL, "meta": vpn("false")}, {}, between(117)),
    ({"networking": ON_PODS, "meta": vpn("true")}, {}, between(124)),
    ({"networking": {"services": "10.240.0.0/24"}}, {}, between() - between(40, 116)),
    ({"networking": {"nodes": "10.241.0.0/24"}}, {}, between() - between(48, 116)),
    ({"networking": {"nodes": "10.241.128.0/24"}}, {}, between() - between(78, 116)),
    ({"networking": {"nodes": "192.168.123.0/25"}}, {}, between(116)),
    ({"networking": {"nodes": "240.0.0.0/16"}}, {}, between(last=110)),
    ({"networking": {"nodes": "243.0.0.0/16"}}, {}, between(last=116)),
    ({"networking": {"nodes": "fd8f:6d53:b97a:1::/124"}}, {}, between(last=84)),
    ({"networking": {"nodes": "fd8f:6d53:b97a:1::1:0/124"}}, {}, between(last=103)),
    ({"networking": {"pods": None}}, {}, set()),
    ({"networking": {"pods": None}, "provider": {"workers": None}}, {}, between(70)),
    ({"networking": {"pods": None, "ipFamilies": ["IPv6"]}}, {}, between(118)),
    ({"status": {"networking": {}}}, {}, between(last=98)),
]


@pytest.mark.parametrize(("shoot_has", "seed_has", "placed"), CASES)
def test_a_seed_is_held_to_the_rules_of_its_release(shoot_has, seed_has, placed):
    def host(minor):
        status = status_at(minor) | seed_has.get("status", {})
        return seed("a", **seed_has | {"status": status})

    assert {minor for minor in MINORS if choice(shoot(**shoot_has), host(minor)) == "a"} == placed


@pytest.mark.parametrize("version", ["", "v0.0.0-master+abc", "latest"])
def test_without_a_version_the_status_shows_the_era(version):
    new = seed("a", status={"gardener": {"version": version}})
    old = merged(new, {"status": {"lastOperation": None}})
    assert choice(shoot(), new) == choice(shoot(), old) == "a"
    assert choice(shoot(networking=ON_PODS), new) == "a"
    assert "overlaps" in choice(shoot(networking=ON_PODS), old)
    unborn = merged(old, {"status": conditions(GardenletReady="True")})
    assert "no lastOperation yet" in choice(shoot(), unborn)


def test_a_seed_that_says_nothing_follows_the_others():
    assert "b => the Shoot's pods" in choice(
        shoot(networking=ON_PODS), seed("a", status=status_at(83)), seed("b")
    )


def test_a_seed_that_reports_a_wrong_release_stops_no_other():
    seeds = seed("a", status=status_at(50)), seed("b", "asia", status=status_at(999))
    assert choice(shoot(), *seeds, strategy="MinimalDistance", forbidden=[REGION_CONFIG]) == "a"


@pytest.mark.parametrize(
    ("spec", "minor", "answer"),
    [
        ({}, 76, "a"),
        ({}, 77, "configmaps"),
        ({"purpose": "testing"}, 149, "a"),
        ({"seedSelector": {"matchLabels": {"near": "yes"}}}, 149, "a"),
        ({"purpose": "testing", "dns": {"domain": "own.example"}}, 149, "a"),
        ({"purpose": "testing", "dns": {"domain": "s.dev.example.com"}}, 149, "projects"),
        ({"cloudProfile": {"kind": "NamespacedCloudProfile", "name": "x"}}, 105, "namespacedcloud"),
    ],
)
def test_a_forbidden_kind_holds_only_a_shoot_whose_seed_depends_on_it(spec, minor, answer):
    status, dns = status_at(minor), {"defaults": [{"domain": "example.com"}]}
    near = seed("a", status=status, meta={"labels": {"near": "yes"}}, dns=dns)
    forbidden = [REGION_CONFIG, PROJECT, NAMESPACED_CLOUD_PROFILE]
    found = choice(
        shoot(**spec),
        near,
        seed("b", "asia", status=status),
        strategy="MinimalDistance",
        forbidden=forbidden,
    )
    held = f"no: the scheduler lacks the right to list and watch {answer}"
    assert found == "a" if answer == "a" else found.startswith(held)


def test_a_text_holds_from_its_release_until_the_next():
    sources = [releases.as_of(Version(1, n), releases.EVENT_SOURCES) for n in (24, 56, 57, 62, 200)]
    assert sources == [*["gardener-scheduler"] * 2, "shoot-controller", *["shoot-scheduler"] * 2]
