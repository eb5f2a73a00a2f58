import random

import pytest

from moorage.engine.decisions import Unschedulable
from moorage.engine.framework.post_filter import FitError, run_post_filters
from moorage.engine.framework.victims import Preemptor
from moorage.plugins.preemption.victims import VictimFinder, cost
from tests.support.builders import HOST, ZONE, apart, container, near, node, pod, spread, term
from tests.support.random_cluster import random_node, random_pod
from tests.support.world import World

WEB = {"app": "web"}


def on(node_name, name, cpu, priority=0, started=None, **fields):
    made = pod(name, cpu, nodeName=node_name, priority=priority, **fields)
    return made | {"status": {"startTime": f"2026-01-0{started}T00:00:00Z"} if started else {}}


def urgent(cpu="4", name="urgent", priority=100, **fields):
    return pod(name, cpu, priority=priority, **fields)


def budget(allowed, selector=None, name="budget"):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": WEB} if selector is None else selector},
        "status": {"disruptionsAllowed": allowed},
    }


def evicted(*manifests):
    world = World(node("a"), node("b"), *manifests)
    world.settle()
    return sorted(world.evicted)


CHOICES = {
    "only as many as needed, lowest priority first": (
        [on("a", "keep", "2", 5), on("a", "go", "2", 1), on("b", "top", "4", 200), urgent("2")],
        ["go"],
    ),
    "the lowest top priority beats fewer victims": (
        [on("a", "one", "4", 5), on("b", "x", "2", 4), on("b", "y", "2", 4), urgent()],
        ["x", "y"],
    ),
    "then fewer victims": (
        [on("a", "one", "4", 4), on("b", "x", "2", 4), on("b", "y", "2", -9), urgent()],
        ["one"],
    ),
    "then the latest start": (
        [on("a", "old", "4", started=1), on("b", "young", "4", started=2), urgent()],
        ["young"],
    ),
    "a budget beats priority": (
        [on("a", "low", "4", 1, labels=WEB), on("b", "high", "4", 9), budget(0), urgent()],
        ["high"],
    ),
    "an empty selector covers unlabelled pods": (
        [
            on("a", "low", "4", 1),
            on("b", "high", "4", 9, namespace="other"),
            budget(0, {}),
            urgent(),
        ],
        ["high"],
    ),
    "a budget is no veto": (
        [on("a", "low", "4", labels=WEB), on("b", "top", "4", 200), budget(0), urgent()],
        ["low"],
    ),
    "equal priority is safe": ([on("a", "x", "4", 100), on("b", "y", "4", 100), urgent()], []),
    "nothing goes unless the pod then fits": (
        [on("a", "x", "1"), on("a", "top", "3", 200), on("b", "y", "4", 200), urgent("2")],
        [],
    ),
    "a port's holder": (
        [
            on("a", "x", "1"),
            on("a", "holder", None, containers=[container(ports=[{"hostPort": 80}])]),
            on("b", "top", "4", 200),
            urgent(containers=[container(cpu="1", ports=[{"hostPort": 80}])]),
        ],
        ["holder"],
    ),
    "the owner of an anti-affinity term": (
        [
            on("a", "hermit", None, affinity=apart(term(HOST, WEB))),
            on("b", "top", "4", 200),
            urgent("1", labels=WEB),
        ],
        ["hermit"],
    ),
    "never the pod that the preemptor needs": (
        [on("a", "web", "4", labels=WEB), urgent(affinity=near(term(HOST, WEB)))],
        [],
    ),
    "enough to mend the skew": (
        [
            *(on("a", f"w{i}", None, i, labels=WEB) for i in range(3)),
            on("b", "top", "4", 200),
            urgent("1", labels=WEB, topologySpreadConstraints=[spread(HOST, WEB, 2)]),
        ],
        ["w0", "w1"],
    ),
}


@pytest.mark.parametrize(("manifests", "victims"), CHOICES.values(), ids=CHOICES)
def test_choice_of_victims(manifests, victims):
    assert evicted(*manifests) == victims


@pytest.mark.parametrize(
    ("preemptor", "ending"),
    [
        (urgent(preemptionPolicy="Never"), "not eligible due to preemptionPolicy=Never."),
        (
            urgent("3"),
            "0/3 nodes are available: 1 Insufficient cpu, 1 No preemption victims found for "
            "incoming pod, 1 Preemption is not helpful for scheduling.",
        ),
    ],
)
def test_messages(preemptor, ending):
    nodes = [node("a"), node("b"), node("tiny", "1")]
    pods = [on("a", "x", "1"), on("a", "y", "3", 200), on("b", "z", "4", 200)]
    assert World(*nodes, *pods, preemptor).settle()["urgent"].endswith(f"preemption: {ending}")


@pytest.mark.parametrize(("allowed", "victims"), [(False, ["ours"]), (True, ["theirs"])])
def test_other_schedulers_pods_are_evicted_only_if_a_setting_says_so(allowed, victims):
    pods = [on("a", "theirs", "4", schedulerName="other"), on("b", "ours", "4", 9), urgent()]
    world = World(node("a"), node("b"), *pods, evictForeignPods=allowed)
    world.settle()
    assert world.evicted == victims


def test_our_own_recent_victims_count_against_a_budget():
    web = [on(name, f"web-{name}", "4", labels=WEB) for name in "ab"]
    others = [node("c"), on("c", "other", "4", 9), urgent(), urgent(name="second")]
    victims = evicted(*web, *others, budget(1))
    assert [name[:3] for name in victims] == ["oth", "web"]


def test_a_new_status_restores_a_budget():
    web = [on(name, f"web-{name}", "4", labels=WEB) for name in "ab"]
    world = World(*map(node, "abc"), *web, on("c", "other", "4", 9), budget(1), urgent())
    world.settle()
    world.apply(budget(1), urgent(name="second"))
    world.settle()
    assert sorted(world.evicted) == ["web-a", "web-b"]


def test_a_pod_that_is_leaving_anyway_is_the_preferred_victim():
    leaving = on("a", "leaving", "2", 9)
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    others = [on("a", "running", "2", 1), on("b", "top", "4", 200)]
    assert evicted(leaving, *others, urgent("2")) == ["leaving"]


def preempting(*more):
    world = World(node("a"), on("a", "x", "2"), on("a", "y", "2"), urgent(), *more)
    [rejection] = world.decisions(evict=False)
    assert (rejection.nominated, len(rejection.victims)) == ("a", 2)
    return world, rejection


def test_freed_room_is_held_against_equal_and_lower_priorities():
    world, rejection = preempting()
    world.engine.decision_done(Unschedulable([rejection]))
    world.delete("Pod", "default/x")
    assert world.feasible(pod("peer", "1", priority=100)) == set()
    assert world.feasible(pod("boss", "1", priority=101)) == {"a"}
    world.delete("Pod", "default/y")
    assert world.settle() == {"urgent": "a"}
    assert len(world.engine.state.nominations) == 0


def test_nobody_else_is_evicted_while_the_victims_leave():
    world, rejection = preempting()
    world.engine.decision_done(Unschedulable([rejection]))
    world.apply(node("b"), on("b", "z", "4"))
    world.now = 60
    [again] = world.decisions(evict=False)
    assert (again.victims, again.nominated) == ((), "a")
    assert again.message.endswith("not eligible due to a terminating pod on the nominated node.")


def test_victims_that_vanish_during_the_evictions_release_the_preemptor():
    world, rejection = preempting()
    world.delete("Pod", "default/x")
    world.delete("Pod", "default/y")
    assert world.settle() == {}
    world.engine.decision_done(Unschedulable([rejection]))
    assert world.settle() == {"urgent": "a"}


def test_a_failed_eviction_is_tried_again():
    world, rejection = preempting()
    world.engine.decision_done(Unschedulable([rejection]), spared=rejection.victims)
    world.now = 1
    assert world.settle() == {"urgent": "a"}


def test_a_nomination_in_the_status_holds_room_whichever_kind_arrives_first():
    nominee = urgent("3") | {"status": {"nominatedNodeName": "a"}}
    for manifests in ([nominee, node("a")], [node("a"), nominee]):
        world = World(*manifests, node("roomier", "64"))
        assert world.feasible(pod("p", "2")) == {"roomier"}
        assert world.settle() == {"urgent": "a"}


def test_a_higher_priority_takes_over_a_nomination_and_its_victims():
    world, rejection = preempting()
    world.engine.decision_done(Unschedulable([rejection]))
    world.apply(urgent(name="boss", priority=200))
    boss, displaced = world.decisions(evict=False)
    assert (boss.nominated, boss.victims) == ("a", ())  # they are deleted once
    assert (displaced.pod.key, displaced.nominated) == ("default/urgent", "")


def test_two_preemptors_that_repel_each_other_do_not_both_clear_one_zone():
    nodes = [node("a1", zone="a"), node("a2", zone="a")]
    rivals = [urgent(name=n, labels=WEB, affinity=apart(term(ZONE, WEB))) for n in ("p", "q")]
    world = World(*nodes, on("a1", "x", "4"), on("a2", "y", "4"), *rivals)
    assert [len(d.victims) for d in world.decisions(evict=False)] == [1, 0]


def test_a_nominee_does_not_satisfy_another_pods_affinity():
    world = World(node("a"), urgent("1", labels=WEB) | {"status": {"nominatedNodeName": "a"}})
    assert world.feasible(pod("follower", affinity=near(term(HOST, WEB)))) == set()


@pytest.mark.parametrize("seed", range(40))
def test_random_preemptions_are_minimal_and_the_bounds_hide_no_better_node(seed):
    rng = random.Random(seed)
    few = {"minCandidateNodesAbsolute": 1, "minCandidateNodesPercentage": 100}
    world = World(
        *(random_node(rng, f"n{i}") for i in range(8)), plugins={"DefaultPreemption": {"args": few}}
    )
    world.apply(*(random_pod(rng, f"p{i}", priorities=(-1, 0, 3)) for i in range(70)))
    world.settle()
    placed = [m for m in world.manifests.values() if m["kind"] == "Node" or "nodeName" in m["spec"]]
    preemptions = 0
    for serial in range(40):
        manifest = random_pod(rng, f"urgent{serial}", priorities=(1, 9))
        fit = world.fit(manifest)
        if fit.feasible.any():
            continue
        preemptor = Preemptor(world.info(manifest), world.profile, bool, set())
        pruned, every = (
            run_post_filters(
                world.profile.post_filters,
                preemptor.pod,
                FitError(preemptor, fit, None, rng, wants_choice=choice),
            ).candidates
            for choice in (False, True)
        )
        assert [cost(c) for c in pruned[:1]] == [cost(c) for c in every[:1]]
        if pruned and preemptions < 2:
            preemptions += 1
            check_needed(placed, manifest, pruned[0])
    assert preemptions or seed % 8, "these seeds must preempt, or the test proves nothing"


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": apart(term(ZONE, WEB))},
        {"topologySpreadConstraints": [spread(ZONE, WEB, minDomains=2)]},
    ],
)
def test_nodes_that_no_eviction_could_open_are_not_searched(rule, monkeypatch):
    monkeypatch.setattr(VictimFinder, "on", lambda *_, **__: pytest.fail("searched a node"))
    nodes = [node(name, zone="z") for name in "abc"]
    world = World(
        *nodes,
        *(on(n, f"web-{n}", "1", labels=WEB) for n in "abc"),
        urgent("1", labels=WEB, **rule),
    )
    assert "preemption: 0/3 nodes are available: 3 node(s) didn't match" in world.settle()["urgent"]


def test_evictions_that_would_take_the_preemptors_last_friend_are_refused_for_that():
    db = {"app": "db"}
    world = World(
        *(node(name, zone="z") for name in "ab"),
        on("a", "friend", "1", labels=db),
        on("b", "hermit", "1", 200, affinity=apart(term(ZONE, WEB))),
        urgent("1", labels=WEB, affinity=near(term(HOST, db))),
    )
    ending = world.settle()["urgent"].partition("preemption: ")[2]
    assert "1 node(s) didn't match pod affinity rules" in ending


def check_needed(placed, preemptor, candidate):
    def fits_without(names):
        rest = [m for m in placed if m["metadata"]["name"] not in names]
        return candidate.node in World(*rest).feasible(preemptor)

    names = {victim.pod.metadata.name for victim in candidate.victims}
    assert all(v.shape.priority < preemptor["spec"]["priority"] for v in candidate.victims)
    assert fits_without(names)
    assert not any(fits_without(names - {name}) for name in names)
