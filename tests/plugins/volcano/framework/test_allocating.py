import pytest

from moorage.engine.decisions import Placement
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import GPU, node, pod, pod_group
from tests.support.volcano import JobWorld, conf, group, job, plugin, priority_class, queue, task


def nodes(count, cpu="4", **options):
    return [node(f"n{n}", cpu, **options) for n in range(count)]


def order_of(world):
    return [d.pod.pod.metadata.name for d in world.decisions() if isinstance(d, Placement)]


def test_a_gang_starts_whole_or_not_at_all():
    world = JobWorld(*nodes(1), *job("big", 5), *job("small", 3))
    assert world.placed() == {"small": 3}
    world.apply(node("more"))
    assert world.placed() == {"small": 3, "big": 5}


def test_without_the_gang_plugin_members_go_singly():
    assert JobWorld(*nodes(1), *job("big", 5), conf=conf("priority")).placed() == {"big": 4}


def test_pods_beyond_the_minimum_go_one_a_turn():
    world = JobWorld(*nodes(1, "6"), *job("a", 6, 2), *job("b", 6, 2))
    assert [name[0] for name in order_of(world)] == list("aabbab")


def test_jobs_go_by_their_class_and_then_by_age():
    world = JobWorld(
        *nodes(1),
        priority_class("high", 10),
        priority_class("usual", 5, globalDefault=True),
        priority_class("low", 1),
        *job("low", 1, priorityClassName="low", created="2026-01-01T00:00:00Z"),
        *job("new", 1, created="2026-01-03T00:00:00Z"),
        *job("old", 1, created="2026-01-02T00:00:00Z"),
        *job("high", 1, priorityClassName="high", created="2026-01-04T00:00:00Z"),
    )
    assert order_of(world) == ["high-t-0", "old-t-0", "new-t-0", "low-t-0"]


def test_tasks_go_by_priority_and_then_by_number():
    urgent = task("j-t-30", "j", annotations={"volcano.sh/task-priority": "5"})
    tasks = [task(f"j-t-{n}", "j") for n in (10, 9, 2)]
    world = JobWorld(*nodes(1, "3"), group("j", 2), *tasks, urgent)
    *gang, surplus = order_of(world)
    assert (sorted(gang), surplus) == (["j-t-2", "j-t-30"], "j-t-9")


def test_a_queue_of_higher_priority_goes_first():
    world = JobWorld(
        *nodes(1),
        queue("first", priority=1),
        *job("a", 2, 1),
        *job("b", 2, 1, queue="first"),
    )
    assert [name[0] for name in order_of(world)] == list("bbaa")


def test_a_member_that_fits_nowhere_does_not_end_its_jobs_turn():
    world = JobWorld(*nodes(1), group("j", 2), task("j-t-0", "j", "9"), *job("j", 3, 2)[2:])
    assert set(order_of(world)) == {"j-t-1", "j-t-2"}


def test_unlike_pods_with_no_role_do_not_share_a_refusal():
    lost = task("j-t-0", "j", nodeSelector={"disk": "ssd"})
    assert order_of(JobWorld(*nodes(1), group("j", 0), lost, task("j-t-1", "j"))) == ["j-t-1"]


def test_a_best_effort_pod_that_fits_nowhere_does_not_stop_backfill():
    lost = job("a", 1, cpu=None, pods={"nodeSelector": {"disk": "ssd"}})
    world = JobWorld(*nodes(1), *lost, *job("b", 1, cpu=None), *job("c", 1))
    assert order_of(world) == ["c-t-0", "b-t-0"]


def test_a_pod_whose_action_is_absent_is_told():
    world = JobWorld(*nodes(1), *job("a", 1, cpu=None), conf=conf(actions="allocate"))
    assert 'only the action "backfill" places such a pod' in world.settle()["a-t-0"]


def test_each_role_gets_its_minimum():
    workers = [task(f"j-w-{n}", "j", role="worker") for n in range(4)]
    world = JobWorld(*nodes(1, "3"), group("j", 3, minTaskMember={"ps": 1, "worker": 1}), *workers)
    assert world.settle()["j-w-0"] == 'gang default/j still needs 1 of the role "ps"'
    world.apply(task("j-p-9", "j", role="ps"))
    assert set(order_of(world)) == {"j-w-0", "j-w-1", "j-p-9"}


def test_a_role_that_fits_nowhere_holds_back_its_gang():
    workers = [task(f"j-w-{n}", "j", role="worker") for n in range(3)]
    server = task("j-p-0", "j", role="ps", more={GPU: "1"})
    assert not JobWorld(
        *nodes(1), group("j", 2, minTaskMember={"ps": 1}), *workers, server
    ).placed()


def test_role_minimums_that_exceed_the_groups_are_ignored():
    world = JobWorld(*nodes(1), *job("j", 2, minTaskMember={"ps": 3}))
    assert world.placed() == {"j": 2}


def test_members_that_succeeded_count_towards_the_minimum():
    done = task("j-t-0", "j", nodeName="n0", phase="Succeeded")
    assert order_of(JobWorld(*nodes(1), group("j", 2), done, task("j-t-1", "j"))) == ["j-t-1"]


@pytest.mark.parametrize(
    ("manifests", "reason", "message"),
    [
        (
            [task("p", "j")],
            "WaitingForGang",
            "there is no PodGroup default/j in scheduling.volcano",
        ),
        ([pod("p", "1", schedulerName="volcano")], "WaitingForGang", "run vc-controller-manager"),
        (job("j", 1, queue="q"), "WaitingForQueue", 'there is no Queue "q"'),
        ([queue("default", state="Closed"), *job("j", 1)], "WaitingForQueue", "default is Closed"),
        ([queue("default", -1), *job("j", 1)], "WaitingForQueue", "spec.weight is negative"),
        (
            [queue("default", capability={"cpu": "much"}), *job("j", 1)],
            "WaitingForQueue",
            "Queue default: spec.capability",
        ),
        (job("j", 1, minResources={"cpu": "x"}), "InvalidPodGroup", "spec.minResources.cpu"),
        (job("j", 1, subGroupPolicy=[{"name": "a"}] * 2), "InvalidPodGroup", "is used twice"),
        (
            [queue("default", capability={"cpu": "1"}), *job("j", 2)],
            "WaitingForQueue",
            "Queue default is at its capability: cpu: 0 in use + 2 requested > 1",
        ),
        (job("j", 5), "Unschedulable", "Insufficient cpu"),
        (job("j", 1, pods={"more": {GPU: "1"}}), "Unschedulable", f"Insufficient {GPU}"),
    ],
)
def test_a_waiting_pod_is_told_why_and_harms_no_other(manifests, reason, message):
    world = JobWorld(*nodes(1), *manifests, queue("other"), *job("fine", 1, queue="other"))
    told = [d for d in world.decisions() if not isinstance(d, Placement)][-1]
    assert told.reason == reason
    assert message in told.message
    assert set(world.bound()) == {"fine-t-0"}


def test_a_queue_that_opens_or_grows_wakes_its_jobs():
    world = JobWorld(*nodes(1), queue("q", state="Closed"), *job("j", 3, 1, queue="q"))
    assert not world.placed()
    world.apply(queue("q", state="Open", capability={"cpu": "2"}))
    assert world.placed() == {"j": 2}
    world.apply(queue("q", state="Open"))
    assert world.placed() == {"j": 3}


def test_a_half_bound_gang_finishes_in_a_closed_queue():
    bound = task("j-t-0", "j", nodeName="n0")
    world = JobWorld(*nodes(1), queue("default", state="Closing"), *job("j", 2), bound)
    assert world.placed() == {"j": 2}


def test_a_plain_pod_joins_the_group_that_is_made_for_it():
    world = JobWorld(*nodes(1), pod("p", "1", schedulerName="volcano"))
    world.decisions()
    world.apply(group("podgroup-uid-default-p"))
    assert world.settle() == {"p": "n0"}


def test_nodes_that_are_not_ready_or_not_selected_are_left_out():
    sick = node("sick", labels={"pool": "a"})
    sick["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    pools = [node(name, "1", labels={"pool": name}) for name in "abc"]
    world = JobWorld(sick, *pools, *job("j", 4, 1), nodeSelectors=["pool=a", "pool=b"])
    world.decisions()
    assert sorted(world.bound().values()) == ["a", "b"]
    assert world.jobs.total["cpu"] == 2000
    world.apply(node("sick", labels={"pool": "a"}))
    assert world.placed() == {"j": 4}


@pytest.mark.parametrize(("setting", "placed"), [(True, 3), (False, 1)])
def test_oversubscription_needs_its_setting(setting, placed):
    world = JobWorld(node("n", "1"), *job("j", 4, 1), oversubscription=setting)
    world.decisions()
    lent = node("n", "1")
    lent["metadata"]["annotations"] = {
        "volcano.sh/oversubscription-cpu": "2000",
        "volcano.sh/oversubscription-memory": "junk",
    }
    world.apply(lent)
    assert world.placed() == {"j": placed}


def test_the_highest_score_wins_whatever_its_sign():
    avoid_empty = conf([plugin("nodeorder", {"leastrequested.weight": -5})])
    world = JobWorld(node("small", "2"), node("large", "64"), *job("j", 1), conf=avoid_empty)
    assert world.settle() == {"j-t-0": "small"}


def test_both_disciplines_share_the_nodes():
    plain = [pod(f"p{n}", "1") for n in range(4)]
    world = JobWorld(*nodes(1), *plain, *job("j", 4, 1))
    assert world.placed() == {None: 2, "j": 2}


def test_a_pod_of_another_discipline_goes_by_its_label():
    both = task("p", "absent", schedulerName="moorage")
    both["metadata"]["labels"] = {"scheduling.x-k8s.io/pod-group": "g"}
    assert JobWorld(*nodes(1), pod_group("g", 1), both).settle() == {"p": "n0"}


def test_a_new_conf_applies_to_the_pods_that_wait():
    world = JobWorld(*nodes(1), *job("j", 5))
    assert not world.placed()
    assert world.reload(conf([plugin("priority", {"colour": 1})])) == [
        'test: tiers[0]: priority: the argument "colour" is unknown and ignored; remove it'
    ]
    assert world.placed() == {"j": 4}


def test_freed_room_goes_to_the_best_job_and_not_to_the_newest():
    world = JobWorld(*nodes(1, "1"), priority_class("high", 9), *job("first", 1))
    world.decisions()
    world.apply(*job("high", 1, priorityClassName="high"))
    world.decisions()
    world.delete("Pod", "default/first-t-0")
    world.apply(*job("newest", 1))
    assert world.placed() == {"high": 1}


def test_an_idle_cycle_looks_at_no_pod_and_no_node(monkeypatch):
    world = JobWorld(*nodes(2), *job("runs", 4), *job("waits", 9), *job("huge", 0, 1, queue="none"))
    world.decisions()
    cycles, looks = [], []
    cycles_of(world.engine).on_cycle = cycles.append
    monkeypatch.setattr(type(world.profile), "fit", looks.append)
    monkeypatch.setattr(
        "moorage.plugins.volcano.framework.enqueue.Admissions.enqueue", looks.append
    )
    for _ in range(3):
        assert world.engine.next_alarm() <= world.now + 1
        assert not world.wait(1)
    assert (len(cycles), looks) == (3, [])


def test_a_big_gang_is_not_starved_of_its_queues_capability():
    world = JobWorld(
        *nodes(4),
        queue("default", capability={"cpu": "4"}),
        *job("s0", 1),
        gangs={"starvationSeconds": 300},
    )
    world.decisions()
    world.apply(*job("big", 4))
    for n in range(1, 8):
        world.apply(*job(f"s{n}", 1))
        world.wait(100)
        if ("Pod", f"default/s{n - 1}-t-0") in world.manifests:
            world.delete("Pod", f"default/s{n - 1}-t-0")
    assert world.placed().get("big") == 4
