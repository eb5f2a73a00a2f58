from types import SimpleNamespace

import pytest

from moorage.engine.decisions import NodeAnswer, Unschedulable
from tests.support.builders import (
    GROUP,
    HOST,
    apart,
    budget,
    container,
    gang,
    member,
    near,
    node,
    pod,
    pod_group,
    taint,
    term,
)
from tests.support.world import World


def running(name, nodes, cpu, min_member=None):
    pods = [member(name, f"{name}-{i}", cpu, nodeName=n) for i, n in enumerate(nodes)]
    return [pod_group(name, min_member or len(nodes)), *pods]


def evicted(nodes, *manifests):
    world = World(*map(node, nodes), *manifests)
    world.settle()
    return sorted(world.evicted), world


def test_a_gang_evicts_only_if_all_of_it_then_fits():
    pods = [pod("low", "4", nodeName="a"), pod("top", "4", nodeName="b", priority=9)]
    assert evicted("ab", *pods, *gang("job", 2, "4", priority=5))[0] == []
    victims, world = evicted("ab", *pods, *gang("job", 2, "4", priority=10))
    assert victims == ["low", "top"]
    assert sorted(world.bound()) == ["job-0", "job-1"]


def test_free_room_is_used_before_anyone_is_evicted():
    pods = [pod(name, "4", nodeName=name) for name in "ab"]
    assert len(evicted("abc", *pods, *gang("job", 2, "4", priority=5))[0]) == 1


def test_a_victim_that_a_later_one_makes_needless_is_spared():
    pods = [pod("small", "1", nodeName="a"), pod("large", "3", nodeName="a", priority=1)]
    assert evicted("a", *pods, *gang("job", 2, "1", priority=5))[0] == ["large"]


def test_all_of_the_room_is_held_while_the_victims_leave_and_across_a_restart():
    world = World(
        node("a"), node("b"), pod("low", "4", nodeName="a"), *gang("job", 2, "4", priority=5)
    )
    nominees = world.decisions(evict=False)
    assert {each.nominated for each in nominees} == {"a", "b"}
    world.engine.decision_done(world.gang_decisions[0])
    assert world.feasible(pod("peer", "1", priority=5)) == set()

    for each in nominees:
        world.manifests["Pod", each.pod.key]["status"] = {"nominatedNodeName": each.nominated}
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    world.manifests["Pod", "default/low"]["status"] = {"conditions": [mark]}
    world.manifests["Pod", "default/low"]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    restarted = World(*world.manifests.values(), pod("peer", "1", priority=5))
    restarted.settle()
    assert (restarted.evicted, list(restarted.bound())) == ([], ["low"])
    restarted.delete("Pod", "default/low")
    restarted.settle()
    assert sorted(restarted.bound()) == ["job-0", "job-1"]


def test_a_failed_eviction_is_tried_again():
    world = World(node("a"), pod("low", "4", nodeName="a"), *gang("job", 2, "2", priority=5))
    victims = [victim for each in world.decisions(evict=False) for victim in each.victims]
    world.engine.decision_done(world.gang_decisions[0], spared=victims)
    world.now += 1
    world.settle()
    assert sorted(world.bound()) == ["job-0", "job-1"]


@pytest.mark.parametrize(
    ("others", "cpu", "victims"),
    [
        pytest.param(running("job", "aabb", "2", 3), "2", 1, id="the surplus"),
        pytest.param(running("job", "aabb", "2", 3), "4", 4, id="more than that takes it all"),
        pytest.param(running("job", "aabb", "2"), "1", 4, id="with no surplus, all of it"),
    ],
)
def test_a_running_gang_loses_its_surplus_or_everything(others, cpu, victims):
    assert len(evicted("ab", *others, pod("urgent", cpu, priority=5))[0]) == victims


def test_a_single_pod_goes_before_a_whole_gang():
    others = [
        *running("job", "ab", "2"),
        pod("single", "2", nodeName="a"),
        pod("top", "2", nodeName="b", priority=9),
    ]
    assert evicted("ab", *others, pod("urgent", "2", priority=5))[0] == ["single"]


def test_two_preemptors_do_not_both_take_the_one_surplus_member():
    urgent = [pod(name, "4", priority=5) for name in "pq"]
    world = World(*map(node, "abc"), *running("job", "abc", "4", 2), *urgent)
    first, second = world.decisions(evict=False)
    assert (len(first.victims), len(second.victims)) == (1, 2)


@pytest.mark.parametrize(
    "identity",
    [
        {"name": "spark", "labels": {"spark-role": "driver"}},
        {"name": "ray", "labels": {"ray.io/node-type": "head"}},
        {"name": "torch", "labels": {"training.kubeflow.org/replica-type": "Master"}},
        {"name": "mpi", "labels": {"training.kubeflow.org/job-role": "launcher"}},
        {"name": "old-mpi", "labels": {"mpi-job-role": "launcher"}},
        {"name": "jobset", "labels": {"jobset.sigs.k8s.io/replicatedjob-name": "leader"}},
        {"name": "lws", "labels": {"leaderworkerset.sigs.k8s.io/worker-index": "0"}},
        {"name": "volcano", "annotations": {"volcano.sh/task-spec": "master"}},
        {"name": "own", "annotations": {"moorage.gang/essential": "true"}},
    ],
)
def test_a_driver_head_or_launcher_is_never_surplus(identity):
    leader = member("job", cpu="4", nodeName="a", priority=-1, **identity)
    others = running("job", "b", "4", 1)
    assert evicted("ab", *others, leader, pod("urgent", "4", priority=5))[0] == ["job-0"]
    only_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    victims, _ = evicted("ab", *others, leader, pod("urgent", "4", priority=5, **only_a))
    assert victims == sorted(["job-0", identity["name"]])


@pytest.mark.parametrize(
    "identity",
    [
        {"name": "job-launcher-x7k2p"},
        {"name": "x", "labels": {"branch": "master"}},
        {"name": "x", "labels": {"leaderworkerset.sigs.k8s.io/worker-index": "1"}},
        {
            "name": "x",
            "labels": {"spark-role": "driver"},
            "annotations": {"moorage.gang/essential": "false"},
        },
    ],
)
def test_a_word_in_a_name_or_another_label_costs_no_other_pod(identity):
    named = member("job", cpu="4", nodeName="a", **identity)
    urgent = pod("urgent", "4", priority=5, nodeSelector={"kubernetes.io/hostname": "a"})
    assert evicted("ab", *running("job", "b", "4", 1), named, urgent)[0] == [identity["name"]]


@pytest.mark.parametrize(("nodes", "cpu"), [("abc", "4"), ("aaa", "1.3")])
@pytest.mark.parametrize("place", range(3))
def test_a_word_in_a_name_makes_a_member_the_last_choice(nodes, cpu, place):
    group, *members = running("job", nodes, cpu, 1)
    members[place]["metadata"]["name"] = "job-master-0"
    victims, _ = evicted(set(nodes), group, *members, pod("urgent", cpu, priority=5))
    assert len(victims) == 1
    assert victims != ["job-master-0"]


@pytest.mark.parametrize("protection", [{"priority": 9}, {"schedulerName": "other"}])
def test_a_gang_with_one_untouchable_member_keeps_its_minimum(protection):
    pods = [
        member("job", "x", "4", nodeName="a"),
        member("job", "y", "4", nodeName="b", **protection),
    ]
    assert evicted("ab", pod_group("job", 2), *pods, pod("urgent", "4", priority=5))[0] == []


def test_a_gang_evicts_only_on_nodes_that_its_extenders_allow():
    pods = [pod("cheap", "4", nodeName="a"), pod("dear", "4", nodeName="b", priority=1)]
    world = World(node("a"), node("b"), *pods, *gang("job", 1, "4", priority=5))
    world.engine.state.extenders = SimpleNamespace(judge_nodes=bool, judge_victims=lambda _: False)
    question = world.engine.decide()
    assert sorted(world.engine.nodes_for(question.nodes[0])) == ["a", "b"]
    world.act(world.engine.answer_nodes(question, [NodeAnswer({"b"})]))
    assert world.evicted == ["dear"]


def test_a_gang_does_not_evict_its_own_members():
    assert evicted("a", *running("job", "a", "4"), member("job", "p", "4", priority=5))[0] == []


def test_a_gang_preempts_elsewhere_when_a_victims_node_turns_unreachable():
    pods = [pod(f"on-{name}", "4", nodeName=name, priority=int(name == "c")) for name in "abc"]
    world = World(*map(node, "abc"), *pods, *gang("job", 2, "4", priority=5))
    world.decisions(evict=False)
    world.engine.decision_done(world.gang_decisions[0])
    world.apply(node("a", taints=[taint("node.kubernetes.io/unreachable")]))
    world.now += 10
    world.settle()
    assert world.evicted == ["on-c"]  # and not another in place of the one that is leaving b
    world.delete("Pod", "default/on-b")
    assert sorted(world.settle().values()) == ["b", "c"]


def test_a_second_preemptor_takes_the_room_of_a_gang_that_is_leaving_anyway():
    others = [*running("job", "ab", "4"), pod("single", "4", nodeName="c")]
    on_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    world = World(*map(node, "abc"), *others, pod("first", "4", priority=5, **on_a))
    [first] = world.decisions(evict=False)
    world.engine.decision_done(Unschedulable([first]))
    world.apply(pod("second", "4", priority=5))
    [second] = world.decisions(evict=False)
    assert (second.nominated, second.victims) == ("b", ())


def test_a_gang_breaks_no_more_budgets_than_it_must():
    """Ten services of two, each on a node of its own, and ten of one pod a node on two nodes."""
    pods, nodes = [], [f"n{i}" for i in range(20)]
    for i, name in enumerate(nodes):
        apps = [f"s{i}"] * 2 if i < 10 else [f"s{i}", f"s{10 + (i + 1) % 10}"]
        pods += [
            pod(f"{name}-{j}", "2", nodeName=name, labels={"app": app})
            for j, app in enumerate(apps)
        ]
    budgets = [budget({"app": f"s{i}"}, 1, name=f"s{i}") for i in range(20)]
    victims, world = evicted(nodes, *pods, *budgets, *gang("job", 4, "4", priority=5))
    apps = [
        each["metadata"]["labels"]["app"] for each in pods if each["metadata"]["name"] in victims
    ]
    assert len(apps) == len(set(apps)) == 8
    assert sum(name.startswith("job") for name in world.bound()) == 4


@pytest.mark.parametrize(
    "preemptor", [[pod("urgent", "4", priority=5)], gang("u", 2, "4", priority=5)]
)
def test_single_pods_are_found_among_the_nodes_of_a_large_gang(preemptor):
    nodes = [f"n{i}" for i in range(300)]
    singles = [pod(name, "4", nodeName=name) for name in "xy"]
    others = [*running("job", nodes, "4"), budget({GROUP: "job"}, 300), *singles]
    victims, _ = evicted([*nodes, "x", "y"], *others, *preemptor)
    assert victims
    assert set(victims) <= {"x", "y"}


def test_a_large_gang_that_was_passed_over_goes_when_nothing_else_is_left():
    nodes = [f"n{i}" for i in range(100)]
    others = [*running("job", nodes, "4"), pod("x", "4", nodeName="x")]
    victims, world = evicted([*nodes, "x"], *others, *gang("u", 2, "4", priority=5))
    assert sum(name.startswith("job") for name in victims) == 100
    assert {"u-0", "u-1"} <= world.bound().keys()


@pytest.mark.parametrize(
    ("rule", "nodes"),
    [
        ({"containers": [container("main", "1", ports=[{"hostPort": 80}])]}, {"b", "c"}),
        ({"affinity": apart(term(HOST, {"app": "x"}))}, {"b", "c"}),
        ({"affinity": near(term(HOST, {"app": "x", "role": "nominee"}))}, set()),
    ],
)
def test_a_gang_minds_a_nominee_as_a_neighbour_but_never_counts_on_it(rule, nodes):
    own_rule = {} if "podAffinity" in rule.get("affinity", {}) else rule
    nominee = pod("nominee", "1", labels={"app": "x", "role": "nominee"}, **own_rule)
    nominee["spec"]["schedulingGates"] = [{"name": "later"}]
    nominee["status"] = {"nominatedNodeName": "a"}
    members = gang("job", 2, "1", labels={"app": "x"}, **rule)
    world = World(node("a", "64"), node("b"), node("c"), nominee, *members)
    world.settle()
    assert set(world.bound().values()) == nodes
    assert "a" in world.feasible(pod("later", "1", priority=1, **own_rule))  # nothing stays shown
