import pytest

from tests.simulate.command import outcome
from tests.support.builders import GPU, HOST, apart, budget, node, pod, taint, term
from tests.support.volcano import (
    EVICTING,
    JobWorld,
    conf,
    group,
    helm,
    job,
    plugin,
    priority_class,
    queue,
    task,
)

HIGH = priority_class("high", 100)
ON_N = {"nodeName": "n"}
BUILT_IN = conf(actions=EVICTING)
both_shares = pytest.mark.parametrize("shares", ["proportion", "capacity"])


def high(name="high", size=2, **options):
    return job(name, size, priorityClassName="high", **options)


def halves():
    return [node("n", "8"), *(queue(name, deserved={"cpu": "4"}) for name in "ab")]


def test_a_higher_job_takes_the_last_of_a_surplus():
    world = JobWorld(node("n"), HIGH, *job("low", 4, 1, pods=ON_N), *high(), conf=BUILT_IN)
    assert world.placed() == {"low": 2, "high": 2}
    assert sorted(world.evicted) == ["low-t-2", "low-t-3"]


@pytest.mark.parametrize(("rules", "placed"), [(BUILT_IN, {"low": 4}), (helm(), {"high": 2})])
def test_a_gang_goes_whole_or_stays_whole(rules, placed):
    world = JobWorld(node("n"), HIGH, *job("low", 4, pods=ON_N), *high(), conf=rules)
    assert world.placed() == placed


def test_a_role_keeps_its_minimum():
    servers = [task(f"low-p-{n}", "low", role="ps", **ON_N) for n in (8, 9)]
    workers = [task(f"low-w-{n}", "low", role="worker", **ON_N) for n in (0, 1)]
    low = [group("low", 2, minTaskMember={"ps": 2}), *servers, *workers]
    world = JobWorld(node("n"), HIGH, *low, *high(), conf=BUILT_IN)
    world.decisions()
    assert sorted(world.evicted) == ["low-w-0", "low-w-1"]


@pytest.mark.parametrize(
    ("low", "new"),
    [
        ({"annotations": {"volcano.sh/preemptable": "false"}}, {}),
        ({"labels": {"volcano.sh/preemptable": "junk"}}, {}),
        ({"priorityClassName": "system-node-critical"}, {}),
        ({}, {"pods": {"preemptionPolicy": "Never"}}),
        ({}, {"size": 5}),
        ({}, {"pods": {"nodeSelector": {"disk": "ssd"}}}),
    ],
)
def test_nothing_is_evicted_that_may_not_be_or_for_nothing(low, new):
    world = JobWorld(node("n"), HIGH, *job("low", 4, 1, pods=ON_N | low), *high(**new), conf=helm())
    assert world.placed() == {"low": 4}


def test_nothing_is_evicted_while_a_filter_would_still_refuse():
    guard = pod("guard", labels={"app": "guard"}, nodeName="n", schedulerName="other")
    shy = high(size=1, pods={"affinity": apart(term(HOST, {"app": "guard"}))})
    world = JobWorld(node("n"), HIGH, guard, *job("low", 4, 1, pods=ON_N), *shy, conf=helm())
    world.decisions()
    assert not world.evicted


def test_a_queue_at_its_capability_makes_room_among_its_own():
    world = JobWorld(
        node("n", "16"),
        HIGH,
        queue("default", capability={"cpu": "4"}),
        *job("low", 4, 1, pods=ON_N),
        *high(),
        conf=helm(),
    )
    assert world.placed() == {"low": 2, "high": 2}


def test_a_job_that_has_its_minimum_preempts_only_if_gang_does_not_say_who_starves():
    manifests = [node("n"), HIGH, *job("low", 4, 1, pods=ON_N), *high(size=3, min_member=1)]
    assert JobWorld(*manifests, conf=helm()).placed()["high"] == 1
    rules = conf(["priority", plugin("gang", enableJobStarving=False)], actions=EVICTING)
    assert JobWorld(*manifests, conf=rules).placed()["high"] == 3


def test_a_task_preempts_a_lower_one_of_its_own_job():
    urgent = task("urgent", "j", priority=5)
    rules = conf("priority", actions=EVICTING)
    world = JobWorld(node("n"), *job("j", 4, 1, pods=ON_N), urgent, conf=rules)
    assert (world.settle()["urgent"], world.evicted) == ("n", ["j-t-3"])


def test_drf_evens_out_equals_but_never_touches_a_higher_priority():
    world = JobWorld(node("n"), *job("old", 4, 1, pods=ON_N), *job("new", 2), conf=BUILT_IN)
    assert world.placed() == {"old": 2, "new": 2}
    old = high("old", 4, min_member=1, pods=ON_N)
    assert JobWorld(node("n"), HIGH, *old, *job("new", 2), conf=BUILT_IN).placed() == {"old": 4}


@both_shares
def test_a_queue_reclaims_its_share_and_no_more(shares):
    old, new = job("old", 8, 1, queue="a", pods=ON_N), job("new", 6, 1, queue="b")
    world = JobWorld(*halves(), *old, *new, conf=helm(shares=shares))
    assert world.placed() == {"old": 4, "new": 4}


@both_shares
def test_reclaim_counts_idle_room_and_needs_the_whole_gang_to_fit(shares):
    old, rules = job("old", 6, 1, queue="a", pods=ON_N), helm(shares=shares)
    world = JobWorld(*halves(), *old, *job("new", 3, queue="b"), conf=rules)
    assert (world.placed(), len(world.evicted)) == ({"old": 5, "new": 3}, 1)
    assert JobWorld(*halves(), *old, *job("new", 5, queue="b"), conf=rules).placed() == {"old": 6}


@both_shares
def test_gangs_vote_does_not_open_a_queue_that_is_within_its_share(shares):
    theirs = pod("theirs", "4", nodeName="n", schedulerName="other")
    tolerant = ON_N | {"tolerations": [{"operator": "Exists"}]}  # so that both nodes are shared
    old, new = job("old", 4, 1, queue="a", pods=tolerant), job("new", 2, queue="b")
    elsewhere = node("tainted", "8", taints=[taint("reserved")])
    world = JobWorld(*halves(), elsewhere, theirs, *old, *new, conf=helm(shares=shares))
    assert "new" not in world.placed()
    assert not world.evicted


@pytest.mark.parametrize(
    ("pods", "more"),
    [
        ({"priorityClassName": "system-cluster-critical"}, []),
        ({"labels": {"app": "db"}}, [budget({"app": "db"}, 0)]),
        ({}, [queue("a", reclaimable=False)]),
    ],
)
def test_no_fall_through_takes_a_protected_pod(pods, more):
    singles = [m for n in range(8) for m in job(f"old{n}", 1, queue="a", pods=ON_N | pods)]
    rules = conf("priority gang conformance pdb", "proportion", actions=EVICTING)
    world = JobWorld(*halves(), *more, *singles, *job("new", 2, queue="b"), conf=rules)
    world.decisions()
    assert not world.evicted


def test_a_budget_is_spent_across_jobs():
    low = job("low", 4, 1, pods=ON_N | {"labels": {"app": "db"}})
    highs = [m for n in range(3) for m in high(f"high{n}", 1)]
    world = JobWorld(node("n"), HIGH, budget({"app": "db"}, 2), *low, *highs, conf=helm("pdb"))
    assert world.placed()["low"] == 2


@both_shares
def test_freed_room_and_share_are_kept_from_the_victims_replacement(shares):
    old = job("old", 8, 1, queue="a", pods=ON_N | {"priority": 1000})
    world = JobWorld(*halves(), *old, *job("new", 1, queue="b"), conf=helm(shares=shares))
    (nomination,) = world.decisions(evict=False)
    (victim,) = nomination.victims
    assert nomination.nominated == "n"
    world.delete("Pod", victim.key)
    world.apply(task("again", "old", priority=1000))
    world.decisions()
    world.engine.decision_done(world.gang_decisions[0])
    assert (world.placed(), world.evicted) == ({"old": 7, "new": 1}, [])


@pytest.mark.parametrize("rivals_queue", ["a", "b"])
def test_preempted_room_is_kept_from_a_lesser_job_whose_pods_have_a_high_priority(rivals_queue):
    low, rival = job("low", 8, 1, queue="a", pods=ON_N), job("rival", 1, queue=rivals_queue)
    rival[1]["spec"] |= {"priority": 1000, "preemptionPolicy": "Never"}
    world = JobWorld(*halves(), HIGH, *low, *high(size=1, queue="a"), conf=helm(shares="capacity"))
    (nomination,) = world.decisions(evict=False)
    world.delete("Pod", nomination.victims[0].key)
    world.apply(*rival)
    world.decisions()
    world.engine.decision_done(world.gang_decisions[0])
    assert (world.placed(), world.evicted) == ({"low": 7, "high": 1}, [])


def test_a_gang_is_nominated_for_room_that_is_being_released():
    world = JobWorld(node("n"), pod("leaving", "3", nodeName="n", schedulerName="other"))
    world.change("default/leaving", terminating=True)
    world.apply(*job("big", 4), *job("small", 1))
    told = world.decisions(evict=False)
    assert {(d.pod.shape.gang[1], d.nominated) for d in told} == {
        ("default/big", "n"),
        ("default/small", ""),
    }
    world.engine.decision_done(world.gang_decisions[0])
    world.delete("Pod", "default/leaving")
    assert world.placed() == {"big": 4}


def test_capacity_leaves_a_queue_its_guarantee():
    world = JobWorld(
        node("n", "8", more={GPU: "8"}),
        queue("a", guarantee={"cpu": "3"}),
        queue("b", deserved={"cpu": "5"}),
        *job("old", 2, 1, cpu="2500m", queue="a", pods=ON_N),
        *job("new", 1, cpu="5", queue="b"),
        conf=helm(shares="capacity"),
    )
    assert world.placed() == {"old": 2}


def tree():
    return [
        node("n", "12"),
        queue("team", deserved={"cpu": "6"}, capability={"cpu": "8"}),
        queue("a", parent="team", deserved={"cpu": "3"}),
        queue("b", parent="team", deserved={"cpu": "3"}),
        queue("other", parent="root", deserved={"cpu": "6"}),
    ]


NESTED = helm(shares=plugin("capacity", enableHierarchy=True))


def test_a_parents_capability_holds_for_its_children_who_reclaim_from_each_other():
    world = JobWorld(*tree(), *job("a", 12, 1, queue="a"), conf=NESTED)
    assert world.placed() == {"a": 8}
    world.apply(*job("b", 3, queue="b", minResources={"cpu": "3"}))
    assert world.placed() == {"a": 5, "b": 3}
    world.apply(*job("other", 6, queue="other"))
    assert world.placed() == {"a": 3, "b": 3, "other": 6}


def test_what_a_sibling_lends_stays_in_the_family():
    old = [*job("a", 6, 1, queue="a", pods=ON_N), pod("theirs", "6", nodeName="n")]
    world = JobWorld(*tree(), *old, *job("other", 2, queue="other"), conf=NESTED)
    world.decisions()
    assert not world.evicted


@pytest.mark.parametrize(("levels", "victims"), [(0, 2), (-1, 2), (1, 0), (9, 0)])
def test_ancestor_reclaim_level_says_how_far_up_a_share_protects(levels, victims):
    old = [*job("a", 6, 1, queue="a", pods=ON_N), pod("theirs", "6", nodeName="n")]
    rules = helm(shares=plugin("capacity", {"ancestorReclaimLevel": levels}, enableHierarchy=True))
    world = JobWorld(*tree(), *old, *job("other", 2, queue="other"), conf=rules)
    world.decisions()
    assert len(world.evicted) == victims


@pytest.mark.parametrize(
    ("queues", "message"),
    [
        ([queue("q"), queue("child", parent="q")], "Queue q has queues below it"),
        ([queue("q", parent="gone")], 'its spec.parent "gone" does not exist'),
        ([queue("q", parent="r"), queue("r", parent="q")], "makes a loop"),
        ([queue("q", parent="r"), queue("r", state="Closed")], "Queue r is Closed"),
    ],
)
def test_a_broken_tree_stops_only_its_own_jobs(queues, message):
    jobs = [*job("j", 1, queue="q"), *job("fine", 1)]
    told = JobWorld(node("n"), *queues, *jobs, conf=NESTED).settle()
    assert message in told["j-t-0"]
    assert told["fine-t-0"] == "n"


@pytest.mark.parametrize("size", [1, 2])
def test_a_share_that_shrinks_during_the_grace_period_is_kept_for_its_beneficiary(size):
    held = job("held", 2, 1, cpu="4", queue="a", pods=ON_N)
    world = JobWorld(node("n", "8"), *map(queue, "abc"), *held, conf=helm())
    world.apply(*job("mine", size, cpu=str(4 // size), queue="b"))
    parts = world.decisions(evict=False)
    [victim] = [victim for part in parts for victim in part.victims]
    world.change(victim.key, terminating=True)
    world.engine.decision_done(world.gang_decisions[-1])
    world.apply(*job("third", 1, cpu="4", queue="c", pods={"preemptionPolicy": "Never"}))
    world.wait(10)
    world.delete("Pod", victim.key)
    assert world.placed() == {"held": 1, "mine": size}


@both_shares
def test_reclaim_takes_nothing_for_a_resource_that_the_queue_does_not_borrow(shares):
    nodes = [node("n", "4", more={GPU: "4"}), node("cpus", "64", labels={"pool": "cpu"})]
    queues = [queue(name, deserved={"cpu": "30", GPU: "2"}) for name in "ab"]
    held = job("held", 1, 0, cpu="4", queue="a", pods={**ON_N, "more": {GPU: "3"}})
    unplaceable = {"more": {GPU: "2"}, "nodeSelector": {"no": "node"}}
    wanting = job("mine", 1, cpu="2", queue="b", pods={"nodeSelector": {HOST: "n"}})
    others = job("never", 1, queue="b", pods=unplaceable)
    world = JobWorld(*nodes, *queues, *held, *others, *wanting, conf=helm(shares=shares))
    assert world.placed() == {"held": 1}


def test_a_half_bound_job_holds_nothing_against_a_job_of_a_higher_class():
    rest = [task(f"low-t-{n}", "low", "4") for n in (1, 2)]
    low = [group("low", 3), task("low-t-0", "low", "4", nodeName="a"), *rest]
    world = JobWorld(*map(node, "abc"), HIGH, pod("busy", "1", nodeName="c"), *low)
    world.decisions()
    world.apply(*job("peer", 1, cpu="4"), *high(size=1, cpu="4"))
    assert world.placed() == {None: 1, "low": 1, "high": 1}


def beside_an_agent(agent_node):
    early = job("early", 7, 1, queue="a", pods=ON_N)
    agent = pod("agent", "1", nodeName=agent_node, schedulerName="other")
    return JobWorld(node("n", "8"), queue("a"), queue("b"), agent, *early, conf=helm())


def test_a_queue_that_has_all_but_other_schedulers_room_yields():
    world = beside_an_agent("n")
    world.apply(*job("late", 1, queue="b"))
    assert world.placed() == {None: 1, "early": 6, "late": 1}
    assert world.evicted == ["early-t-6"]


def test_other_schedulers_pods_count_only_while_their_node_is_the_queues():
    world, sick = beside_an_agent("m"), node("m", "1")
    sick["status"]["conditions"] = [{"type": "Ready", "status": "False"}]

    def kept_from_queues():
        world.wait(1)
        return world.jobs.total["cpu"] - world.jobs.available["cpu"]

    for manifest, cpu in ((sick, 0), (node("m", "1"), 1000), (sick, 0), (node("m"), 1000)):
        world.apply(manifest)
        assert kept_from_queues() == cpu
    world.delete("Pod", "default/agent")
    assert kept_from_queues() == 0


@both_shares
def test_a_borrower_is_not_placed_only_to_be_reclaimed_from(shares):
    queues = [queue(name, deserved={"cpu": "3"}) for name in "ab"]
    theirs = pod("theirs", "4", nodeName="n", schedulerName="other")
    jobs = [*job("large", 4, queue="a"), *job("small", 3, queue="b")]
    world = JobWorld(node("n", "10"), *queues, theirs, *jobs, conf=helm(shares=shares))
    assert (world.placed(), world.evicted) == ({None: 1, "small": 3}, [])


def test_a_simulation_counts_other_schedulers_pods_as_the_cluster_does(tmp_path):
    (file := tmp_path / "scheduler.conf").write_text(
        "actions: enqueue, allocate, reclaim\ntiers: [plugins: [name: gang, name: proportion]]"
    )
    agent = pod("agent", "1", nodeName="n", schedulerName="other")
    jobs = [*job("early", 7, 1, queue="a", pods=ON_N), *job("late", 1, queue="b")]
    objects = [node("n", "8"), queue("a"), queue("b"), agent, *jobs]
    assert "default/late-t-0" in outcome(objects, "-", f"--config={file}")["placements"]
