"""Counts that come from indexes and from the parts of a query equal those of trying each pod."""

import random
from collections import Counter

import pytest

from moorage.api.access import Access
from moorage.api.node import NAMESPACE
from moorage.engine.cache.pod_counts import PodCounts
from moorage.engine.cache.pod_query import PodQuery
from moorage.plugins.affinity_terms import Force, PlacedTerms, pod_terms
from tests.support.builders import (
    HOST,
    PREFERRED,
    REQUIRED,
    ZONE,
    apart,
    node,
    pod,
    requirement,
    spread,
    term,
    weighted,
)
from tests.support.world import World

KEYS, VALUES, NAMESPACES = "abc", "xyz", ["one", "two", "three"]


def some_labels(dice):
    return {key: dice.choice(VALUES) for key in KEYS if dice.random() < 0.7}


def some_selector(dice):
    def one(operator):
        values = dice.sample(VALUES, dice.randint(1, 2)) if operator.endswith("In") else ()
        return requirement(dice.choice(KEYS), operator, *values)

    operators = dice.choices(["In", "NotIn", "Exists", "DoesNotExist"], k=dice.randint(0, 3))
    return {"matchExpressions": [one(operator) for operator in operators]}


def some_term(dice):
    written = {"topologyKey": dice.choice([HOST, ZONE]), "labelSelector": some_selector(dice)}
    if dice.random() < 0.6:
        written["namespaceSelector"] = some_selector(dice)
    if dice.random() < 0.3:
        written["namespaces"] = dice.sample(NAMESPACES, dice.randint(1, 2))
    return written


def some_pod(dice, name, **spec):
    rules = {
        REQUIRED: [some_term(dice) for _ in range(dice.randint(0, 2))],
        PREFERRED: [weighted(dice.randint(1, 2), some_term(dice))],
    }
    affinity = {dice.choice(["podAffinity", "podAntiAffinity"]): rules}
    namespace, labels = dice.choice(NAMESPACES), some_labels(dice)
    return pod(name, namespace=namespace, labels=labels, affinity=affinity, **spec)


def namespace(name, labels):
    return {"kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def change(world, dice, step):
    keys = [key for key in world.manifests if key[0] != "Node"]
    if keys and dice.random() < 0.25:
        world.delete(*dice.choice(keys))
    elif dice.random() < 0.25:
        world.apply(namespace(dice.choice(NAMESPACES), some_labels(dice)))
    else:
        world.apply(some_pod(dice, f"p{step}", nodeName=f"n{dice.randrange(4)}"))


def terms_of(shape):
    terms = shape.derived(pod_terms)
    return terms.needs + terms.forbids + terms.prefers


def by_row(counts):
    return dict(zip(counts.rows.tolist(), counts.counts.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_kept_counts_equal_fresh_ones(seed):
    dice = random.Random(seed)
    world = World(*(node(f"n{i}") for i in range(4)))
    cluster, is_blind = world.cluster, seed % 4 == 0
    if is_blind:
        world.engine.observe_access(NAMESPACE, Access.FORBIDDEN)
    subjects = [world.info(some_pod(dice, "subject")).shape for _ in range(4)]
    for step in range(30):
        change(world, dice, step)
        placed = [(p.shape, row) for row, pods in enumerate(cluster.pods) for p in pods.values()]
        for subject in subjects:
            queries = [each.query for each in terms_of(subject)]
            for asked in ([queries[0]], [queries[-1]], queries):
                rows = (r for s, r in placed if all(q.matches(s, cluster) for q in asked))
                assert by_row(cluster.index(PodCounts).matching(*asked)) == Counter(rows)
            expected = Counter(
                (each.force, each.key, each.weight, row)
                for shape, row in placed
                for each in terms_of(shape)
                if each.query.may_match(subject, cluster)
            )
            index, found = cluster.index(PlacedTerms), Counter()
            for each, pods in index.forbidding(subject) + index.scoring(subject):
                for row, count in by_row(pods).items():
                    found[each.force, each.key, each.weight, row] += count
            assert found.keys() == expected.keys()
            # A term that is in doubt may forbid twice over, which forbids no more.
            exact = [key for key in found if not (is_blind and key[0] is Force.FORBIDS)]
            assert [found[key] for key in exact] == [expected[key] for key in exact]


@pytest.mark.parametrize("second", ["other", "another"])
def test_a_pod_with_two_matching_terms_is_still_one_victim(second):
    terms = [
        term(HOST, {}) | {"labelSelector": {"matchExpressions": [requirement("a", "NotIn", value)]}}
        for value in ("other", second)
    ]
    world = World(node("n"), pod("hermit", nodeName="n", affinity=apart(*terms)))
    world.apply(pod("urgent", priority=1))
    assert world.settle() == {"urgent": "n"}
    assert world.evicted == ["hermit"]


def away_from(*requirements, namespaces=()):
    selectors = {"labelSelector": requirements, "namespaceSelector": namespaces}
    written = {key: {"matchExpressions": list(each)} for key, each in selectors.items()}
    return {"affinity": apart({"topologyKey": HOST, **written})}


TENANTS_RULES = {
    "NotIn": lambda t: away_from(requirement("tenant", "NotIn", t)),
    "two NotIn": lambda t: away_from(
        requirement("tenant", "NotIn", t), requirement("app", "NotIn", "agent")
    ),
    "Exists": lambda t: away_from(requirement(t, "Exists")),
    "DoesNotExist": lambda t: away_from(requirement(t, "DoesNotExist")),
    "other namespaces": lambda t: away_from(namespaces=[requirement("tenant", "NotIn", t)]),
    "selected namespace": lambda t: away_from(namespaces=[requirement("tenant", "In", t)]),
    "a label that all use": lambda t: {"affinity": apart(term(HOST, {"app": "web"}))},
    "spread": lambda t: {"topologySpreadConstraints": [spread(HOST, {"app": "web"})]},
}


@pytest.mark.parametrize("rules", TENANTS_RULES.values(), ids=TENANTS_RULES)
def test_a_tenant_is_not_matched_against_every_other(rules, monkeypatch):
    asked, matches = [], PodQuery.matches
    monkeypatch.setattr(PodQuery, "matches", lambda *args: asked.append(1) or matches(*args))

    def questions_for(tenants):
        asked.clear()
        world = World(*(node(f"n{i}") for i in range(tenants)))
        for name in (f"t{i}" for i in range(tenants)):
            labels = {"tenant": name, name: "", "app": "web"}
            world.apply(namespace(name, {"tenant": name}))
            world.apply(pod(name, namespace=name, labels=labels, **rules(name)))
            world.settle()
        assert len(world.bound()) == tenants
        return len(asked)

    assert questions_for(40) <= 5 * questions_for(10)
