import copy
import json

import pytest

from moorage.api.gardener.seed import EMERGENCY_STOP, SEED
from tests.controllers.shoot.objects import (
    choice,
    conditions,
    garden_of,
    own_profile,
    profile,
    project,
    region_config,
    seed,
    shoot,
)

OK = None
PROTECTED = [{"key": "seed.gardener.cloud/protected"}]
READY = {"GardenletReady": "True", "Bootstrapped": "True"}
ZONAL = {"highAvailability": {"failureTolerance": {"type": "zone"}}}
V6 = {"pods": "2001:db8:1::/48", "services": "2001:db8:2::/108", "nodes": "2001:db8:3::/48"}
DEFAULT_DOMAIN = {"defaults": [{"domain": "example.com"}]}
NO_DNS = {"shootDNS": {"enabled": False}}


def zones(*names):
    return {"zones": list(names)}


def workers_in(*names):
    return {"workers": [zones(name) for name in names]}


def mode(name):
    return {"zoneSelection": {"mode": name}}


def both(shoot_has, seed_has, cause):
    return shoot_has, seed_has, cause, cause


# What the Shoot has, what the Seed has, and part of the cause today and under v1.24.
CASES = [
    both({}, {}, OK),
    both({}, {"meta": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, "a => it is being deleted"),
    both({}, {"settings": {"scheduling": {"visible": False}}}, "a => it is not visible"),
    both({}, {"settings": {"scheduling": {}}}, "a => it is not visible"),
    both({}, {"status": conditions(GardenletReady="Unknown")}, "GardenletReady is not True"),
    ({}, {"status": conditions(GardenletReady="True")}, OK, "Bootstrapped is not True"),
    ({}, {"status": {"lastOperation": None}}, "no lastOperation", OK),
    both({}, {"status": {"lastOperation": {"state": "Failed"}}}, OK),
    ({}, {"backup": {}}, "BackupBucketsReady is not True", OK),
    both({}, {"backup": {}, "status": conditions(**READY, BackupBucketsReady="True")}, OK),
    both({}, {"backup": {}, "status": conditions(**READY, BackupBucketsReady="False")}, "Backup"),
    both({}, {"status": conditions(**READY, BackupBucketsReady="False")}, OK),
    # Selectors and providers
    both({"seedSelector": {}}, {}, OK),
    both({"seedSelector": {"matchLabels": {"a": "b"}}}, {"meta": {"labels": {"a": "b"}}}, OK),
    both({"seedSelector": {"matchLabels": {"a": "b"}}}, {}, "the seedSelector of the Shoot"),
    both({"seedSelector": {"providerTypes": ["gcp"]}}, {}, OK),
    both({"provider": {"type": "*"}}, {}, "0/1 seeds have an allowed provider type (*)"),
    both({}, {"type": "gcp"}, "0/1 seeds have an allowed provider type (aws)"),
    # Zones
    ({"controlPlane": ZONAL}, {"provider": zones("a", "b")}, "have the 3 zones", OK),
    both({"controlPlane": ZONAL | zones("x")}, {"provider": zones("a", "b", "c")}, OK),
    ({"controlPlane": zones("b", "a")}, {"provider": zones("a")}, "plane's zones (a, b)", OK),
    both({"controlPlane": zones("a")}, {"provider": zones("a", "b")}, OK),
    ({"provider": workers_in("a")}, {"settings": mode("Enforce")}, "mode Enforce", OK),
    both({"provider": workers_in("a")}, {"settings": mode("Prefer")}, OK),
    both({}, {"settings": mode("Enforce")}, OK),
    both(
        {"provider": workers_in("a", "b")},
        {"settings": mode("Enforce"), "provider": zones("b")},
        OK,
    ),
    # Access restrictions, domains and the emergency stop
    ({"accessRestrictions": [{"name": "eu"}]}, {}, "access restrictions (eu)", OK),
    both(
        {"accessRestrictions": [{"name": "eu", "options": {"a": "b"}}]},
        {"accessRestrictions": [{"name": "x"}, {"name": "eu"}]},
        OK,
    ),
    both({"dns": {"domain": "s.dev.example.com"}}, {"dns": DEFAULT_DOMAIN}, OK),
    both({"dns": {"domain": "my-example.com"}}, {"dns": DEFAULT_DOMAIN}, OK),
    ({"dns": {"domain": "s.x.example.com"}}, {"dns": DEFAULT_DOMAIN}, 'is "s.dev.D"', OK),
    ({}, {"meta": {"annotations": {EMERGENCY_STOP: "true"}}}, EMERGENCY_STOP, OK),
    both({}, {"meta": {"annotations": {EMERGENCY_STOP: "false"}}}, OK),
    # Networks
    ({"networking": None}, {}, OK, "has no pods range"),
    ({"networking": {"nodes": "10.240.3.0/24"}}, {}, OK, "overlaps the seed's nodes range"),
    both({"networking": {"nodes": "10.241.0.0/24"}}, {}, OK),
    ({"networking": {"pods": "10.241.0.9/24"}}, {}, OK, "overlaps the seed's services range"),
    ({"networking": {"services": "10.241.128.0/24"}}, {}, OK, "overlaps the seed's pods range"),
    both({"networking": {"pods": "10.240.0.0/16"}}, {}, OK),
    ({"networking": {"nodes": "192.168.0.0/16"}}, {}, OK, "reserved range 192.168.123.0/24"),
    ({"networking": {"pods": "240.0.0.0/16"}}, {}, "reserved range 240.0.0.0/8", OK),
    ({"networking": {"services": "244.9.0.0/16"}}, {}, "reserved range 244.0.0.0/8", OK),
    both({"networking": {"services": "245.0.0.0/8"}}, {}, OK),
    ({"networking": {"nodes": "fd8f::/16"}}, {}, "reserved range fd8f:6d53:b97a:1::/96", OK),
    ({"networking": {"pods": V6["nodes"]}}, {"networks": V6}, "the seed's nodes range", OK),
    both({"networking": {"pods": "::/64"}}, {}, OK),
    both({"networking": {"pods": "10.0.0.0"}}, {}, '"10.0.0.0" is not a CIDR'),
    both({"networking": {"pods": "10.0.0.0/33"}}, {}, "is not a CIDR"),
    ({}, {"networks": {"pods": "junk"}}, OK, 'the seed\'s pods range "junk" is not a CIDR'),
    both({"networking": V6}, {"networks": {"pods": "junk"}}, "is not a CIDR"),
    both(
        {"networking": {"pods": None}}, {"networks": {"shootDefaults": {"pods": "9.0.0.0/8"}}}, OK
    ),
    # The defaults lack the one range that the Shoot lacks.
    both(
        {"networking": {"pods": None}},
        {"networks": {"shootDefaults": {"services": "9.0.0.0/8"}}},
        "has no pods range",
    ),
    (
        {"networking": {"pods": None}},
        {"networks": {"shootDefaults": {"pods": "240.0.0.0/8"}}},
        "reserved",
        OK,
    ),
    both(
        {"networking": {"pods": None, "ipFamilies": ["IPv6"]}},
        {"networks": {"shootDefaults": {"pods": "240.0.0.0/8"}}},
        OK,
    ),
    both(
        {"networking": {"pods": None}, "provider": {"workers": None}},
        {"networks": {"shootDefaults": {"pods": "240.0.0.0/8"}}},
        OK,
    ),
    ({"status": {"networking": {"pods": ["9.0.0.0/8"]}}}, {}, "lists no services range", OK),
    ({"status": {"networking": {"services": ["9.0.0.0/8"]}}}, {}, "lists no pods range", OK),
    both(
        {"status": {"networking": {"services": ["9.0.0.0/8"]}}, "provider": {"workers": None}},
        {},
        OK,
    ),
    ({"status": {"networking": {"nodes": ["9.0.0.0/8", "241.0.0.0/9"]}}}, {}, "reserved", OK),
    # DNS, taints and room
    both({"dns": {}}, {"settings": NO_DNS}, "shootDNS off"),
    both({}, {"settings": NO_DNS}, OK),
    both({"dns": {"providers": [{"type": "unmanaged"}]}}, {"settings": NO_DNS}, OK),
    both({}, {"taints": PROTECTED}, "taint seed.gardener.cloud/protected is not tolerated"),
    both({"meta": {"namespace": "garden"}}, {"taints": PROTECTED}, OK),
    both({"tolerations": [{"key": "k", "value": "v"}]}, {"taints": [{"key": "k"}]}, OK),
    both({"tolerations": [{"key": "k"}]}, {"taints": [{"key": "k", "value": "v"}]}, "taint k=v"),
    both(
        {"tolerations": [{"key": "k", "value": "v"}, {"key": "k", "value": "w"}]},
        {"taints": [{"key": "k", "value": "v"}]},
        "taint k=v",
    ),
    both({"tolerations": [{"key": "k"}]}, {"taints": [{"key": "k"}] * 2}, "more taints than"),
    both({}, {"capacity": 1}, OK),
    both({}, {"capacity": 0}, "0/1 seeds can take it: {a => it is at its capacity of 0}"),
]


@pytest.mark.parametrize(("shoot_has", "seed_has", "today", "formerly"), CASES)
def test_one_seed_under_both_sets_of_rules(shoot_has, seed_has, today, formerly):
    for rules, cause in (("current", today), ("v1.24", formerly)):
        answer = choice(shoot(**shoot_has), seed("a", **seed_has), project(), rules=rules)
        assert answer == "a" if cause is OK else cause in answer, (rules, answer)


def test_the_first_step_to_leave_nothing_is_named_with_the_number_that_entered_it():
    seeds = [seed("a", type="gcp", meta={"labels": {"x": "y"}}), seed("b"), seed("c", backup={})]
    assert choice(shoot(), *seeds, profile(matchLabels={"x": "z"})) == (
        'no: 0/2 seeds match the seedSelector of CloudProfile "standard"'
    )
    assert choice(shoot(), *seeds, profile(matchLabels={"x": "y"})) == (
        "no: 0/1 seeds have an allowed provider type (aws)"
    )
    assert choice(shoot()) == "no: 0/0 seeds are usable: there are none"


def test_each_seeds_first_reason_is_given_in_the_order_of_their_names():
    seeds = [seed("b", capacity=0, taints=[{"key": "k"}]), seed("c", capacity=0)]
    seeds.append(seed("a", capacity=0))
    wanted = (
        "no: 0/3 seeds can take it: {a => it is at its capacity of 0, "
        "b => its taint k is not tolerated, c => it is at its capacity of 0}"
    )
    assert choice(shoot(), *seeds) == choice(shoot(), *reversed(seeds)) == wanted


@pytest.mark.parametrize(
    ("types", "answer"), [([], "own"), (["gcp"], "other"), (["*"], "other"), (["azure"], "no: 0/2")]
)
def test_a_profiles_provider_types_replace_the_shoots_own(types, answer):
    objects = seed("own", "us-east-1"), seed("other", type="gcp"), profile(providerTypes=types)
    assert choice(shoot(), *objects, strategy="MinimalDistance").startswith(answer)


def test_a_seed_that_prefers_other_zones_gives_way_to_any_other():
    asking, choosy = shoot(provider=workers_in("z")), seed("a", settings=mode("Prefer"))
    assert choice(asking, choosy, seed("b")) == "b"
    assert choice(asking, choosy, seed("b", settings=mode("Enforce"))) == "a"


def test_a_default_domain_needs_a_seed_that_has_it_and_a_project():
    asking, seeds = shoot(dns={"domain": "s.dev.example.com"}), [seed("a")]
    seeds.append(seed("b", dns=DEFAULT_DOMAIN))
    assert choice(asking, *seeds, project()) == "b"
    assert 'needs a Project, and none has spec.namespace "garden-dev"' in choice(asking, *seeds)
    assert choice(shoot(dns={"domain": "example.org"}), *seeds) == "a"


ONLY_B = {"matchLabels": {"x": "y"}}
OWN = {"kind": "NamespacedCloudProfile", "name": "own"}


@pytest.mark.parametrize(
    ("spec", "objects", "answer"),
    [
        ({"cloudProfile": {"name": "p"}}, [profile("p", **ONLY_B)], "b"),
        ({"cloudProfile": OWN}, [own_profile("own", {"seedSelector": ONLY_B})], "b"),
        ({"cloudProfile": OWN}, [own_profile("own", {}), profile(**ONLY_B)], "a"),
        ({"cloudProfile": OWN}, [own_profile("own"), profile(**ONLY_B)], "b"),
        ({"cloudProfile": OWN}, [], 'no: NamespacedCloudProfile "garden-dev/own" does not exist'),
        ({"cloudProfileName": "p"}, [], 'no: CloudProfile "p" does not exist'),
        ({"cloudProfileName": None}, [], "no: it names no profile; set spec.cloudProfileName"),
        ({"cloudProfile": OWN | {"kind": "X"}}, [], 'no: spec.cloudProfile.kind: "X" is not'),
        ({}, [profile("unused", matchLabels=5)], "a"),
        (
            {},
            [profile(matchExpressions=[{"key": "x", "operator": "Is"}])],
            'no: CloudProfile "standard" is malformed: spec.seedSelector: "Is" is not an operator',
        ),
    ],
)
def test_profiles(spec, objects, answer):
    seeds = seed("a"), seed("b", meta={"labels": {"x": "y"}})
    assert choice(shoot(**spec), *seeds, *objects).startswith(answer)


def test_v1_24_reads_neither_profile_references_nor_self_hosting():
    hosting_itself = shoot(provider={"workers": [{"controlPlane": {}}]})
    assert choice(hosting_itself, seed("a")) is None
    assert choice(hosting_itself, seed("a"), rules="v1.24") == "a"
    assert choice(shoot(cloudProfile={"name": "absent"}), seed("a"), rules="v1.24") == "a"


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"region": 1}, "spec.region: expected text, found a whole number; put it in quotes"),
        ({"region": "x" * 254}, "spec.region: must be of length <= 253"),
        ({"tolerations": "all"}, "spec.tolerations: expected a list"),
        (
            {"seedSelector": {"matchLabels": {"a": "b c"}}},
            'spec.seedSelector: "b c" is not a label',
        ),
    ],
)
def test_a_malformed_shoot_is_told_the_field(spec, fault):
    assert choice(shoot(**spec), seed("a")).startswith(f"no: it is malformed: {fault}")


def test_a_malformed_seed_is_left_out_and_named_only_to_a_shoot_that_gets_no_other():
    broken = seed("a", capacity="many")
    assert choice(shoot(), broken, seed("b")) == "b"
    assert 'left out: {a => status.allocatable: "many" is not a quantity' in choice(shoot(), broken)


def test_only_a_change_that_matters_counts_as_news():
    garden = garden_of([seed("a")])
    beating = seed("a", meta={"resourceVersion": "9"}, status={"lastOperation": {"progress": 5}})
    assert not garden.observe(SEED, "a", beating)
    assert garden.observe(SEED, "a", seed("a", capacity=5))
    assert garden.observe(SEED, "a", None)
    assert (garden.usable, garden.unusable) == ({}, {})


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@pytest.mark.parametrize("junk", [None, True, 1e99, "", "\ud800{", [[]], {"a": [1]}], ids=ascii)
def test_junk_in_any_field_of_another_object_spares_a_sound_shoot(junk):
    spoilt = [
        seed("z", capacity=3, taints=PROTECTED, dns=DEFAULT_DOMAIN, provider=zones("a")),
        profile("other", matchExpressions=[{"key": "a", "operator": "In", "values": ["b"]}]),
        project(),
        region_config({"elsewhere": "a: 1"}),
        shoot("other", dns={"domain": "other.dev.example.com"}, tolerations=PROTECTED),
    ]
    spoilt = copy.deepcopy(spoilt)
    for parent, key in _slots(spoilt):
        if parent is spoilt or key in ("kind", "metadata", "name", "namespace"):
            continue  # the API server vouches for these
        sound, parent[key] = parent[key], junk
        *objects, other = spoilt
        answers = [
            choice(json.dumps(each).encode(), seed("a"), *objects, strategy="MinimalDistance")
            for each in (shoot(), other)
        ]
        parent[key] = sound
        assert answers[0] == "a"
        assert answers[1] in ("a", "z") or answers[1].startswith("no: ")
