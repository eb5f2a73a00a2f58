import json
import random

import pytest

from moorage.api.job import JOB
from moorage.api.pod import POD
from moorage.engine.engine import Engine
from tests.simulate.whatif.support import configuration
from tests.snapshot.recording.tape import Replayed, Tape, batch, condition, on_node, stamp
from tests.support import devices, owners, volcano
from tests.support.builders import gang, native_group, node, owned, pod, quota, taint
from tests.support.native import composite
from tests.support.storage import claim, ephemeral, mounts, storage_class

ONE = node("n", "1")


@pytest.fixture
def play(tmp_path):
    def play(tape, until=1000, **questions):
        return Replayed(tape.save(tmp_path / "r.jsonl", until), **questions)

    return play


def job(name="owner", **spec):
    metadata = {"name": name, "namespace": "default", "uid": f"uid-{name}"}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def test_a_pod_runs_as_long_as_it_did_from_when_the_replay_starts_it(play):
    tape = Tape(ONE, on_node(batch("first"), "n", -500), batch("waiting"))
    tape.finish(100, "first")
    tape.bind(300, "waiting", "n")
    tape.finish(350, "waiting", "Failed")
    tape.run(batch("later"), 120, 400, 460)
    played = play(tape)
    assert played.times == {
        "first": (0, 0, 100),
        "waiting": (0, 100, 150),
        "later": (120, 150, 210),
    }
    assert (played.replay.seconds, played.replay.start) == (1000, stamp(0))


def test_a_pod_that_had_not_ended_runs_on_and_the_replay_ends_with_the_recording(play):
    tape = Tape(ONE)
    tape.create(10, batch("long"), batch("behind"))
    tape.bind(900, "long", "n")
    played = play(tape)
    assert played.times == {"long": (10, 10, None), "behind": (10, None, None)}
    assert played.replay.pods["default/behind"].waited == 990
    assert "2 pods that had not ended will run on" in played.notes


def test_past_the_recordings_end_such_a_pod_stops_at_its_deadline(tmp_path):
    tape = Tape(ONE, on_node(batch("long", activeDeadlineSeconds=5000), "n", -500))
    played = Replayed(tape.save(tmp_path / "r", 1000), until="2h")
    assert played.times == {"long": (0, 0, 4500)}


@pytest.mark.parametrize(
    ("cpu", "times", "waited"), [("1", (10, 10, 70), 0), ("2", (10, None, None), 60)]
)
def test_a_pod_that_was_deleted_while_it_waited_goes_at_that_time(play, cpu, times, waited):
    tape = Tape(ONE)
    tape.create(10, batch("p", cpu))
    tape.delete(70, "p")
    played = play(tape)
    assert (played.times["p"], played.replay.pods["default/p"].waited) == (times, waited)
    assert (played.outcome.unschedulable, played.outcome.measures.open_waits) == ({}, set())
    assert played.replay.jobs["Pod default/p"].waited == waited


VOLCANOS_MARK = {"type": "Ready", "status": "False", "reason": "Evict"}


@pytest.mark.parametrize("mark", [None, VOLCANOS_MARK])
@pytest.mark.parametrize("second", ["a", "b"])
@pytest.mark.parametrize(("policy", "end"), [("Never", 210), ("Always", 490)])
def test_a_preempted_pod_and_its_replacement_are_one(play, mark, second, policy, end):
    tape = Tape(ONE)
    tape.create(10, owned(pod("a", "1", restartPolicy=policy)))
    tape.bind(20, "a", "n")
    tape.preempt(100, "a", mark)
    tape.run(owned(pod(second, "1", restartPolicy=policy)), 101, 300, 500)
    assert play(tape).times == {"a": (10, 10, end)}


@pytest.mark.parametrize("why", ["EvictionByEvictionAPI", "DeletionByTaintManager"])
def test_a_pod_that_was_evicted_by_something_else_ends_there(play, why):
    tape = Tape(ONE, on_node(owned(batch("a")), "n", -5))
    tape.preempt(100, "a", condition("DisruptionTarget", 100, reason=why))
    tape.run(owned(batch("b")), 101, 300, 500)
    assert play(tape).times == {"a": (0, 0, 100), "b": (101, 101, 301)}


def test_another_owners_pod_replaces_no_victim(play):
    tape = Tape(ONE, on_node(owned(batch("a")), "n", -5))
    tape.preempt(100, "a")
    tape.run(owned(batch("b"), name="other"), 101, 300, 500)
    played = play(tape)
    assert played.times == {"a": (0, 0, 100), "b": (101, 101, 301)}
    assert "1 pod preempted for good" in played.notes


def test_a_gang_that_restarted_for_one_victim_runs_once(play):
    group, *members = gang("g", 2, "1", restartPolicy="Never")
    tape = Tape(node("n", "2"))
    tape.create(10, group, *map(owned, members))
    tape.bind(10, "g-0", "n"), tape.bind(10, "g-1", "n")
    tape.preempt(100, "g-0"), tape.delete(105, "g-1")
    for member in members:
        tape.run(member, 110, 300, 500)
    assert play(tape).times == {"g-0": (10, 10, 210), "g-1": (10, 10, 210)}


def test_a_victim_of_the_replay_runs_its_whole_time_again(play):
    tape = Tape(ONE, on_node(owned(batch("low")), "n", -50))
    tape.run(batch("high", priority=9), 10, 100, 130)
    tape.finish(100, "low")
    assert play(tape).times == {"high": (10, 10, 40), "low": (0, 40, 190)}


def test_a_job_makes_no_pod_but_those_recorded_and_keeps_its_backoff_limit(play):
    tape = Tape(ONE, job(completions=50), job("brittle", backoffLimit=0))
    tape.run(owned(batch("a")), 10, 10, 20)
    tape.run(owned(batch("b")), 21, 21, 30)
    tape.run(owned(batch("c"), name="brittle"), 100, 100, 200)
    tape.run(batch("high", priority=9), 150, 200, 210)
    played = play(tape)
    assert set(played.times) == {"a", "b", "c", "high"}
    assert list(played.outcome.answers.failed_jobs) == ["default/brittle"]


@pytest.mark.parametrize(
    ("deadline", "end", "failed"), [(200, 150, []), (120, None, ["default/owner"])]
)
def test_a_job_that_the_replay_delays_is_held_to_its_deadline(play, deadline, end, failed):
    tape = Tape(ONE, on_node(batch("first"), "n", -5))
    tape.create(10, job(activeDeadlineSeconds=deadline))
    tape.run(owned(batch("p")), 10, 10, 60)
    tape.finish(100, "first")
    played = play(tape)
    assert played.times["p"] == (10, 100, end)
    assert list(played.outcome.answers.failed_jobs) == failed


def test_pods_that_belong_to_a_node_stay_on_it_and_end_when_they_did(play):
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["m"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}
    tape = Tape(node("n", "64"), node("m", "2", taints=[taint("t", "PreferNoSchedule")]))
    tape.create(10, owned(pod("daemon", "1", affinity={"nodeAffinity": required}), "DaemonSet"))
    tape.create(20, batch("direct", nodeName="m"))
    tape.bind(50, "daemon", "m")
    tape.delete(90, "daemon", "direct")
    played = play(tape)
    assert played.times == {"daemon": (10, 10, 90), "direct": (20, 20, 90)}
    assert {stay.node for stay in played.outcome.history} == {"m"}


def test_an_added_node_gets_the_daemons_of_its_model(play):
    tape = Tape(node("n", "2"), on_node(owned(pod("daemon", "1"), "DaemonSet"), "n", -5))
    for name in "abc":
        tape.run(batch(name), 10, 10, 20)
    times = play(tape, add_nodes=["n=1"]).times
    assert [times[name][1] for name in "abc"] == [10, 10, 20]


def test_a_gated_pod_arrives_as_its_gate_lifts_with_what_it_was_given_by_then(play):
    gates = [{"name": "kueue.x-k8s.io/admission"}]
    tape = Tape(node("n", "64"), node("m", "1", zone="b"), batch("never", schedulingGates=gates))
    tape.create(10, batch("p", schedulingGates=gates))
    zone = {"topology.kubernetes.io/zone": "b"}
    tape.change(200, "p", spec={"schedulingGates": [], "nodeSelector": zone})
    tape.bind(210, "p", "m"), tape.finish(240, "p")
    played = play(tape)
    assert (played.times, played.outcome.placements) == ({"p": (200, 200, 230)}, {"default/p": "m"})


def test_another_schedulers_pods_take_their_room_too(play):
    tape = Tape(ONE)
    tape.run(batch("theirs", schedulerName="other"), 10, 10, 100)
    tape.run(batch("ours"), 20, 100, 110)
    assert play(tape).times == {"theirs": (10, 10, 100), "ours": (20, 100, 110)}


def native_gang(name, size):
    joins = {"schedulingGroup": {"podGroupName": name}}
    return [native_group(name, size), *(batch(f"{name}-{n}", **joins) for n in range(size))]


GANGS = {
    "scheduler-plugins": lambda name, size: gang(name, size, "1", restartPolicy="Never"),
    "kubernetes": native_gang,
    "volcano": lambda name, size: volcano.job(name, size, pods={"restartPolicy": "Never"}),
}


@pytest.mark.parametrize("make", GANGS.values(), ids=GANGS)
def test_gangs_that_had_one_name_in_turn_stay_apart(play, make):
    tape = Tape(node("n", "3"), on_node(batch("big", "3"), "n", 0))
    for arrives, size in ((10, 2), (50, 3)):
        group, *members = make("g", size)
        tape.create(arrives, group | {"status": {"phase": "Running"}})
        for member in members:
            tape.run(member, arrives, arrives, arrives + 20)
        tape.delete(arrives + 30, "g", *(each["metadata"]["name"] for each in members))
    tape.finish(100, "big")
    times = play(tape).times
    assert sorted(times.values())[1:] == [(10, 100, 120)] * 2 + [(50, 120, 140)] * 3
    assert sum(name.endswith("~2") for name in times) == 2


def test_groups_of_groups_that_had_one_name_in_turn_stay_apart(play):
    tape = Tape(node("n", "3"), on_node(batch("big", "3"), "n", 0))
    for arrives in (10, 50):
        tape.create(arrives, composite("all", 2))
        for name in "ab":
            group, member = native_gang(name, 1)
            group["spec"]["parentCompositePodGroupName"] = "all"
            tape.create(arrives, group)
            tape.run(member, arrives, arrives, arrives + 20)
        tape.delete(arrives + 30, "all", "a", "b", "a-0", "b-0")
    tape.finish(100, "big")
    assert sorted(play(tape).times.values())[1:] == [(10, 100, 120)] * 2 + [(50, 120, 140)] * 2


def test_a_pod_that_takes_a_name_gets_an_ephemeral_claim_of_its_own(play):
    tape = Tape(ONE, storage_class("fast"))
    for at in (10, 50):
        tape.create(at, owned(claim("p-v", "fast"), "Pod", "p"))
        tape.run(batch("p", volumes=[ephemeral("v", "fast")]), at, at, at + 20)
        tape.delete(at + 20, "p", "p-v")
    assert play(tape).times == {"p": (10, 10, 30), "p~2": (50, 50, 70)}


def test_a_volcano_job_waits_from_its_submission_though_its_pods_came_on_admission(play):
    group, member = GANGS["volcano"]("g", 1)
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "g"}
    group["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    tape = Tape(ONE)
    tape.create(10, group)
    tape.run(member, 400, 400, 450)
    assert play(tape).times == {"g-t-0": (10, 10, 60)}


def test_a_queue_holds_from_when_it_came_and_as_it_changed(play):
    tape = Tape(node("n", "8"))
    tape.create(5, volcano.queue("q", capability={"cpu": "1"}))
    for name in "ab":
        group, member = volcano.job(name, 1, queue="q", pods={"restartPolicy": "Never"})
        tape.create(10, group)
        tape.run(member, 10, 10, 510)
    tape.change(200, "q", spec={"capability": {"cpu": "2"}})
    assert [started for _, started, _ in play(tape).times.values()] == [
        10,
        pytest.approx(200, abs=2),
    ]


def test_a_quota_holds_only_while_it_was_there(play):
    tape = Tape(node("n", "8"))
    tape.run(batch("before", "2"), 10, 10, 20)
    tape.create(50, quota("default", {"cpu": "1"}, {"cpu": "1"}))
    tape.run(batch("during", "2"), 60, 300, 310)
    tape.delete(200, "quota")
    assert play(tape).times == {"before": (10, 10, 20), "during": (60, 200, 210)}


def test_nodes_come_change_and_go_as_they_did_and_evict_nothing(play):
    tape = Tape()
    tape.create(100, node("n", "2", taints=[taint("starting")]))
    tape.change(130, "n", spec={"taints": []})
    tape.run(batch("early"), 10, 10, 310)
    tape.delete(320, "n")
    tape.create(330, batch("late"))
    played = play(tape)
    assert played.times == {"early": (10, 130, 430), "late": (330, None, None)}
    assert "1 node will come or go" in played.notes
    used, there = 1 * (430 - 130), 2 * (430 - 100)
    assert played.outcome.answers.metrics.utilisation["cpu"] == round(used / there, 4)
    idle = played.outcome.answers.metrics.timeline.idle
    assert (idle[0], max(idle), idle[-1]) == (0, 2, 0)


@pytest.mark.parametrize("question", ["drain", "remove_nodes"])
def test_a_node_that_is_taken_away_does_not_come_later(play, question):
    tape = Tape()
    tape.create(100, ONE)
    tape.run(batch("p"), 110, 110, 120)
    assert play(tape, **{question: ["n"]}).times == {"p": (110, None, None)}


def test_later_claims_are_bound_anew(play):
    tape = Tape(ONE, storage_class("fast"), devices.device_class())
    tape.create(1, devices.resource_slice("n", devices.gpus(1)))
    marks = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
    wanted = devices.using(template="t")
    made = [{"name": wanted[0]["name"], "resourceClaimName": "own"}]
    for at in (10, 200):
        user = batch("p", volumes=mounts("data"), resourceClaims=wanted)
        gpu = devices.allocated(devices.claim("own"), "gone", "gpu-9")
        user["metadata"]["uid"] = uid = f"made-at-{at}"
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": uid, "controller": True}
        gpu["metadata"]["ownerReferences"] = [owner]
        tape.create(at, user, gpu, claim("data", "fast", bound_to="pv", metadata=marks))
        tape.change(at + 1, "p", status={"resourceClaimStatuses": made})
        tape.change(at + 5, "p", spec={"nodeName": "n"})
        tape.finish(at + 55, "p")
        tape.delete(at + 60, "p", "data", "own")
    assert play(tape).times == {"p": (10, 10, 60), "p~2": (200, 200, 250)}


def test_what_the_scheduler_is_shown_of_a_pod_does_not_depend_on_its_future(play, monkeypatch):
    def shown(ends):
        seen, observe = [], Engine.observe

        def spy(engine, kind, old, new):
            if kind in (POD, JOB) and old is None:
                seen.append(new)
            observe(engine, kind, old, new)

        tape = Tape(node("n"), on_node(batch("first"), "n", -5), job(activeDeadlineSeconds=900))
        told = {"moorage.simulate/runs-for": f"{ends}s"}
        tape.run(owned(batch("p", annotations=told)), 10, ends - 30, ends)
        tape.finish(ends, "first")
        with monkeypatch.context() as patch:
            patch.setattr(Engine, "observe", spy)
            assert play(tape).times["p"] == (10, 10, 40)
        return seen

    assert shown(100) == shown(700) != []


def test_news_that_comes_late_has_the_times_of_its_stamps(play):
    late = on_node(batch("p"), "n", 40)
    late["metadata"]["creationTimestamp"] = stamp(10)
    ended = [{"name": "main", "state": {"terminated": {"finishedAt": stamp(100)}}}]
    late["status"] |= {"phase": "Succeeded", "containerStatuses": ended}
    tape = Tape(ONE)
    tape.create(600, late)
    assert play(tape).times == {"p": (10.5, 10.5, 70.5)}


def test_a_node_that_was_made_again_out_of_sight_is_there(play):
    tape = Tape(ONE)
    tape.delete(600, "n")
    tape.create(600, ONE | {"metadata": ONE["metadata"] | {"creationTimestamp": stamp(300)}})
    tape.run(batch("p"), 700, 700, 710)
    assert play(tape).times == {"p": (700, 700, 710)}


@pytest.mark.parametrize("seed", range(5))
def test_with_room_for_all_every_pod_runs_once_and_for_its_own_time(play, seed):
    draw, tape, expected = random.Random(seed), Tape(node("n", "999", pods=999)), []
    for number in range(60):
        name, arrives = f"p{draw.randrange(9)}", 10 * number + 1
        wait, run = draw.randrange(50), draw.randrange(1, 300)
        manifest = batch(name, draw.choice("12"), labels={"index": str(number)})
        tape.run(
            owned(manifest, name=draw.choice("ab")), arrives, arrives + wait, arrives + wait + run
        )
        tape.delete(arrives + wait + run, name)
        expected.append((str(number), manifest["spec"]["containers"][0], arrives, arrives + run))
    found = [
        (s.pod.metadata.labels["index"], s.requests["cpu"], s.started, s.ended)
        for s in play(tape).outcome.history
    ]
    cpu = lambda container: int(container["resources"]["requests"]["cpu"]) * 1000  # noqa: E731
    assert found == [(index, cpu(container), *times) for index, container, *times in expected]


def test_owners_that_had_one_name_in_turn_are_gangs_of_their_own_sizes(play, tmp_path):
    tape = Tape(node("n", "3"))
    for at, size in ((0, 2), (200, 3)):
        tape.create(at, owners.kubeflow_job("JAXJob", "x", {"Worker": size}))
        names = [f"w{at}-{n}" for n in range(size)]
        for name in names:
            worker = owned(batch(name), "JAXJob", "x")
            worker["metadata"]["ownerReferences"][0]["apiVersion"] = "kubeflow.org/v1"
            tape.create(at, worker)
            tape.bind(at, name, "n")
        for name in names:
            tape.finish(at + 100, name)
        tape.delete(at + 100, "x")
        if not at:
            tape.run(batch("other"), 150, 150, 250)
    (config := tmp_path / "c.json").write_text(json.dumps(configuration(**owners.AS_GANGS)))
    starts = {name: each[1] for name, each in play(tape, configs=[config]).times.items()}
    assert starts == {"w0-0": 0, "w0-1": 0, "other": 150} | dict.fromkeys(names, 250)
