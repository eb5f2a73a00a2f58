import itertools
import random

import pytest

from moorage.api.decode import convert
from moorage.api.katalyst.configs import KatalystCustomConfig, Progress, Target
from moorage.api.katalyst.nodes import ConfigType, CustomNodeConfig, TargetConfig
from moorage.api.selectors import matches, parse
from moorage.controllers.katalyst.kcc.claims import claim_of, config_hash
from moorage.controllers.katalyst.kcc.node_index import NodeIndex
from moorage.controllers.katalyst.kcc.offers import Offer, Offers
from moorage.controllers.katalyst.kcc.overlap import common_labels, overlapping
from moorage.controllers.katalyst.kcc.rollout import Rollout
from moorage.controllers.katalyst.kcc.verdicts import VALID, judge_kcc, judge_targets

TYPE = ConfigType("g", "v1", "things")


def kcc(*priorities):
    entries = [{"priority": each, "keyList": ["pool", "zone"]} for each in priorities]
    document = {"metadata": {"name": "k"}, "spec": {"nodeLabelSelectorAllowedKeyList": entries}}
    return convert(document, KatalystCustomConfig)


def claim(selector=None, priority=None, nodes=None, duration=None, config=None, **rollout):
    spec = {"nodeLabelSelector": selector, "priority": priority, "config": config}
    spec["paused"] = rollout.get("paused")
    spec["updateStrategy"] = {"rollingUpdate": {"canary": rollout.get("canary")}}
    spec["ephemeralSelector"] = {"nodeNames": nodes, "lastDuration": duration}
    metadata = {"creationTimestamp": "1970-01-01T00:01:00Z"}
    return claim_of(convert({"metadata": metadata, "spec": spec}, Target))


def temporary(*nodes):
    return claim(nodes=list(nodes), duration="1h")


def entry(name, claims):
    return TargetConfig(TYPE, "", name, claims[name].hash if name in claims else "")


def offers(claims):
    verdicts = judge_targets([kcc(0, 1)], claims)
    return Offers(
        {k: Offer(c, entry(k, claims) if verdicts[k] == VALID else None) for k, c in claims.items()}
    )


def cnc(name, labels, present=None):
    plain = convert({"metadata": {"name": name, "labels": labels}}, CustomNodeConfig)
    return CustomNodeConfig(plain.metadata, type(plain.status)((present,) if present else ()))


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ("a=1", "a=2", False),
        ("a=1", "b=2", True),
        ("a=1,b=1", "a=1,b=2", False),
        ("a in (1,2)", "a in (2,3)", True),
        ("a in (1,2),a!=2", "a in (2,3)", False),
        ("a!=1", "a!=2", True),
        ("a", "!a", False),
        ("a!=1", "!a", True),
        ("a=", "!a", False),
        ("a>3", "a<5", True),
        ("a>3", "a<4", False),
        ("a>3,a!=4", "a<5", True),  # by "04"
        ("a<0", "a", False),  # no label's value starts with a minus
        ("a=x", "a>0", False),
        (f"a>{2**63 - 1}", "a", False),
        ("a<1", f"a notin ({','.join('0' * n for n in range(1, 64))})", False),
    ],
)
def test_overlap(first, second, overlap):
    assert (common_labels(parse(first), parse(second)) is not None) == overlap


def test_overlap_agrees_with_trying_every_node():
    chance = random.Random(0)
    forms = ["K", "!K", "K=V", "K!=V", "K in (V,W)", "K notin (V,W)", "K>N", "K<N"]
    values = [None, "x", "other", *"0123", "00", "01", "02"]
    nodes = [
        {key: value for key, value in zip("ab", pair, strict=True) if value is not None}
        for pair in itertools.product(values, repeat=2)
    ]

    def clause():
        choices = {"K": "ab", "V": "x012", "W": "x012", "N": "012"}
        return "".join(chance.choice(choices.get(c, c)) for c in chance.choice(forms))

    outcomes = []
    for _ in range(400):
        first, second = (parse(f"{clause()},{clause()}") for _ in range(2))
        found = common_labels(first, second)
        assert (found is not None) == any(matches(first + second, labels) for labels in nodes)
        assert found is None or matches(first + second, found)
        outcomes.append(found is None)
    assert 50 < sum(outcomes) < 350

    many = {f"{number:02}": parse(f"{clause()},{clause()}") for number in range(40)}
    pairs = itertools.combinations(many, 2)
    assert [(a, b) for a, b, _ in overlapping(many)] == [
        (a, b) for a, b in pairs if common_labels(many[a], many[b]) is not None
    ]


def test_the_hash_is_of_compact_sorted_json_with_gos_escapes():
    assert config_hash({"reclaimedResourceConfig": {"enableReclaim": True}}) == "79f39a3b98c6"
    # printf '%s' '{"a":"\u003cé\u0026","b":[1,null]}' | sha256sum
    assert config_hash({"b": [1, None], "a": "<é&"}) == "5738d48c9e3d"


def test_the_hash_covers_the_types_own_status_and_not_the_common_one():
    def digest(**status):
        return claim_of(convert({"spec": {"config": {"a": 1}}, "status": status}, Target)).hash

    assert digest(targetNodes=3, currentHash="x", conditions=[]) == config_hash({"a": 1})
    assert digest(targetNodes=3, enabled=["b"]) == config_hash({"a": 1, "status/enabled": ["b"]})


@pytest.mark.parametrize(
    ("canary", "nodes", "count"),
    [
        (None, 7, 7),
        ("10%", 10, 1),
        ("10%", 9, 0),
        ("29%", 100, 29),
        ("0%", 5, 0),
        ("150%", 4, 4),
        (0, 5, 0),
        (3, 5, 3),
        ("3", 2, 2),
        (-1, 5, 0),
    ],
)
def test_the_number_of_canaries(canary, nodes, count):
    assert claim(canary=canary).canaries(nodes) == count


@pytest.mark.parametrize("canary", ["", "ten", "1.5%", "5 %", "9" * 5000])
def test_an_unreadable_canary_makes_its_target_invalid(canary):
    [verdict] = judge_targets([kcc(0)], {"all": claim(canary=canary)}).values()
    assert verdict.reason == "CalculateCanaryCutoffFailed"


@pytest.mark.parametrize(
    ("malformed", "field"),
    [
        (claim("pool=a", nodes=["n"], duration="1h"), "spec.nodeLabelSelector"),
        (claim(nodes=["n"]), "spec.ephemeralSelector.lastDuration"),
        (claim(duration="1h"), "spec.ephemeralSelector.nodeNames"),
        (claim(nodes=["n"], duration="2 days"), "spec.ephemeralSelector.lastDuration"),
        (claim(nodes=["n"], duration="-1h"), "spec.ephemeralSelector.lastDuration"),
        (claim("pool in a"), "spec.nodeLabelSelector"),
        (claim("pool=a", 7), "spec.priority"),
        (claim("pool=a", "high"), "spec.priority"),
        (claim("pool=a,rack=1"), "spec.nodeLabelSelector"),
    ],
)
def test_a_malformed_target_names_its_field_and_spoils_no_other(malformed, field):
    good = {"all": claim(), "by-label": claim("pool=a"), "by-name": temporary("n")}
    verdicts = judge_targets([kcc(0)], good | {"bad": malformed})
    reason, message = verdicts.pop("bad")
    assert (reason, message.partition(":")[0]) == ("ValidateFailed", field)
    assert set(verdicts.values()) == {VALID}


@pytest.mark.parametrize(
    ("target", "expires"),
    [
        (temporary("n"), 3660),
        (claim(nodes=["n"], duration="soon"), None),
        (claim(duration="1h"), None),
    ],
)
def test_expiry(target, expires):
    assert target.expires == expires


@pytest.mark.parametrize(
    ("first", "second", "complaint"),
    [
        (claim(), claim(), "OTHER is for every node too"),
        (temporary("m", "n"), temporary("n"), "OTHER has n too"),
        (claim("pool=a"), claim("zone=z"), "a node with pool=a,zone=z would match OTHER too"),
        (temporary("m", "m"), temporary("n"), None),
        (claim("pool=a"), claim("pool=a", 1), None),
        (claim("pool=a"), claim("pool!=a"), None),
    ],
)
def test_rivals_are_both_invalid(first, second, complaint):
    verdicts = judge_targets([kcc(0, 1)], {"x": first, "y": second})
    for key, other in ("xy", "yx"):
        assert (verdicts[key] == VALID) == (complaint is None)
        assert (complaint or "").replace("OTHER", other) in verdicts[key].message


def test_a_priority_may_be_listed_once():
    assert judge_kcc(kcc(0, 1), [], VALID) == VALID
    assert judge_kcc(kcc(1, 0, 1), [], VALID).reason == "PrioritySelectorKeyInvalid"


@pytest.mark.parametrize(
    ("claims", "present", "wanted"),
    [
        ({"all": claim(), "b": claim("pool=b")}, None, "all"),
        ({"all": claim(), "a": claim("pool=a")}, "all", "a"),
        ({"a": claim("pool=a"), "higher": claim("pool", 1)}, None, "higher"),
        ({"higher": claim("pool", 1), "named": temporary("n")}, None, "named"),
        ({"all": claim(), "a": claim("pool=a"), "tie": claim("pool")}, "all", "all"),
        ({"all": claim(), "a": claim("pool=a"), "tie": claim("pool")}, None, None),
        ({"all": claim(), "invalid": claim("pool=a", 7)}, None, None),
        ({"all": claim(), "invalid": claim("pool=a", 7)}, "deleted", None),
        ({"all": claim(), "typo": claim("pool=a=")}, None, "all"),
        ({"typo": claim("pool=a=")}, "typo", "typo"),
        ({"b": claim("pool=b")}, "b", None),
        ({}, "deleted", None),
        ({"all": claim(), "a": claim("pool=a", paused=True)}, "all", "all"),
        ({"all": claim(), "a": claim("pool=a", paused=True)}, None, None),
        ({"all": claim(), "b": claim("pool=b", paused=True)}, "b", "all"),
        ({"b": claim("pool=b", paused=True)}, "b", "b"),
        ({"all": claim(canary=1)}, "deleted", "all"),
        ({"all": claim(canary="99%")}, "deleted", "deleted"),
    ],
)
def test_the_choice_for_a_node(claims, present, wanted):
    node = cnc("n", {"pool": "a"})
    chosen = fresh(claims, {"n": node}).choose(node, present and entry(present, claims))
    assert chosen == (wanted and entry(wanted, claims))


def fresh(claims, store):
    rollout = Rollout(TYPE)
    rollout.offers = offers(claims)
    rollout.update(store)
    return rollout


def held(node):
    return next(iter(node.status.katalyst_custom_config_list), None)


def test_canaries_are_the_first_of_the_nodes_that_a_target_wins():
    claims = {"all": claim(canary="50%"), "a": claim("pool=a")}
    pools = {"n1": "a", "n10": "b", "n2": "b", "n3": "b", "n4": "b", "n5": "b"}
    updated = entry("all", claims)
    store = {
        n: cnc(n, {"pool": p}, updated if n in ("n1", "n5") else None) for n, p in pools.items()
    }
    rollout = fresh(claims, store)
    assert [n for n, node in store.items() if rollout.choose(node, None) == updated] == [
        "n10",
        "n2",
    ]
    assert rollout.progress("all") == Progress(updated.hash, 5, 2, 1, 2)


@pytest.mark.parametrize("seed", range(5))
def test_a_change_affects_every_node_and_count_that_it_alters(seed):
    chance = random.Random(seed)
    store, claims, due, stale, shown = {}, {}, set(), set(), {}
    index, rollout = NodeIndex(store), Rollout(TYPE)

    def update(names):
        nodes, targets = rollout.update({name: store.get(name) for name in names})
        due.update(nodes)
        stale.update(targets)

    def put(name, new):
        old = store.pop(name, None)
        if new:
            store[name] = new
        index.changed(old, new)
        update([name])

    selectors = ["pool=a", "pool in (b,c)", "zone!=x", "pool=d,zone=y", "((", None, None]
    for _ in range(400):
        key, name = chance.choice("pqrs"), f"n{chance.randrange(20)}"
        if chance.random() < 0.8:
            labels = {"pool": chance.choice("abcd"), "zone": chance.choice("xyz")}
            present = held(store[name]) if name in store else None
            put(name, cnc(name, labels, present) if chance.random() < 0.7 else None)
        else:
            by_label = claim(
                chance.choice(selectors),
                chance.randrange(3),
                config=chance.randrange(2),
                canary=chance.choice([None, 1, 3, "30%", "80%"]),
                paused=chance.random() < 0.1,
            )
            claims[key] = chance.choice([by_label, by_label, by_label, temporary(name)])
            if chance.random() < 0.3:
                del claims[key]
            before, rollout.offers = rollout.offers, offers(claims)
            changed = list(rollout.offers.differences(before))
            stale.update(key for key, _ in changed)
            update({name for each in changed for name in index.concerned(TYPE, *each)})
        while due:
            node = store.get(due.pop())
            if node and (chosen := rollout.choose(node, held(node))) != held(node):
                put(node.key, cnc(node.key, node.metadata.labels, chosen))
        shown = {key: rollout.progress(key) if key in stale else shown[key] for key in claims}
        stale.clear()
        anew = fresh(claims, store)
        assert [n for n, node in store.items() if anew.choose(node, held(node)) != held(node)] == []
        assert shown == {key: anew.progress(key) for key in claims}


def test_a_change_concerns_few_nodes_that_it_does_not_alter():
    labels = ({"pool": "abcd"[number % 4], "zone": "xyz"[number % 3]} for number in range(12))
    store = {f"n{number}": cnc(f"n{number}", each) for number, each in enumerate(labels)}
    index = NodeIndex(store)
    for node in store.values():
        index.changed(None, node)
    assert set(index.concerned(TYPE, "new", claim("pool=a,zone=x"))) == {"n0"}
