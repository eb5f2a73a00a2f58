"""The pods of CronJobs and of other projects' workloads."""

import copy
from collections import Counter

import msgspec
import pytest

from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.requests import spec_requests
from moorage.api.storage import CLAIM
from moorage.errors import UserError
from moorage.simulate.findings import Findings
from tests.simulate.inputs import load, node
from tests.simulate.whatif.support import ask, checked, timed
from tests.support import owners
from tests.support.owners import (
    ALL,
    AS_GANGS,
    GROWING,
    IN_ONE_RACK,
    JOB_SET_EXCLUSIVE,
    LWS_EXCLUSIVE,
    RACK,
    ray_group,
    replicated,
    seat,
    task,
    template,
)

MIB = 2**20


def room(count, per_rack=99):
    return [node(f"n{n}", "1", {RACK: f"r{n // per_rack}"}) for n in range(count)]


def stems(pods):
    """Their names, without what is generated."""
    names = (pod.metadata.name.split("-") for pod in pods)
    return sorted("-".join(w for w in words if not _is_generated(w)) for words in names)


def _is_generated(word):
    return len(word) == 5 and not set(word) & set("aeiouy")


def by_stem(*objects, **options):
    return {stems([pod])[0]: pod for pod in load(*objects, **options).pods}


def labels_of(pod, prefix):
    labels = pod.metadata.labels
    return {k.removeprefix(prefix): v for k, v in labels.items() if k.startswith(prefix)}


MPI = {"Launcher": 1, "Worker": 2}
CASES = {
    "CronJob": ([owners.cron_job("x", "@daily", 2)], "x-1 x-1"),
    "JobSet": (
        [owners.job_set("x", replicated("a", 2, 1), replicated("b", 1, 2), replicated("c", 0, 5))],
        "x-a-0-0 x-a-1-0 x-b-0-0 x-b-0-1",
    ),
    "TrainJob": (
        [owners.train_job("x", 2), owners.training_runtime(replicated("data", 1, 1))],
        "x-data-0-0 x-node-0-0 x-node-0-1",
    ),
    "LeaderWorkerSet": ([owners.leader_worker_set("x", 2, 2)], "x-0 x-0-1 x-1 x-1-1"),
    "RayCluster": (
        [
            owners.ray_cluster(
                "x",
                ray_group("a", 0, minReplicas=1),
                ray_group("b", 5, maxReplicas=1, numOfHosts=2),
            )
        ],
        "x-a-worker x-b-worker x-b-worker x-head",
    ),
    "old RayCluster": ([owners.ray_cluster("x") | {"apiVersion": "ray.io/v1alpha1"}], "x-head"),
    "RayJob": ([owners.ray_job("x", ray_group("a", 1))], "x x-a-worker x-head"),
    "RayService": (
        [
            owners.custom(
                "ray.io/v1 RayService", "x", {"rayClusterConfig": owners.ray_cluster("")["spec"]}
            )
        ],
        "x-head",
    ),
    "PyTorchJob": (
        [owners.kubeflow_job("PyTorchJob", "x", {"Master": 1, "Worker": 2})],
        "x-master-0 x-worker-0 x-worker-1",
    ),
    "TFJob": ([owners.kubeflow_job("TFJob", "x", {"PS": 1, "Worker": 1})], "x-ps-0 x-worker-0"),
    "MPIJob": ([owners.kubeflow_job("MPIJob", "x", MPI)], "x-launcher x-worker-0 x-worker-1"),
    "MPI operator": (
        [owners.kubeflow_job("MPIJob", "x", MPI, version="v2beta1")],
        "x-launcher x-worker-0 x-worker-1",
    ),
    "SparkApplication": ([owners.spark("x")], "x-driver x-exec-1 x-exec-2"),
    "Volcano Job": (
        [owners.volcano_job("x", task("a", 1), task("", 2))],
        "x-a-0 x-default1-0 x-default1-1",
    ),
}
every_kind = pytest.mark.parametrize(("objects", "names"), CASES.values(), ids=CASES)


@every_kind
def test_its_pods_are_made_and_placed(objects, names):
    assert stems(load(*objects).pods) == names.split()
    status, result = checked([node("n", "64"), *objects])
    assert (status, len(result["placements"])) == (0, len(names.split()))


@every_kind
@pytest.mark.parametrize("has_children", [False, True])
def test_a_dump_gets_no_more_pods(objects, names, has_children):
    scenario = load(*objects)
    pods = [{"apiVersion": "v1", "kind": "Pod"} | msgspec.to_builtins(p) for p in scenario.pods]
    children = [
        {"apiVersion": each.kind.api_version, "kind": each.kind.name} | each.body
        for each in scenario.manifests
        if each.source and has_children
    ]
    dump = msgspec.json.decode(msgspec.json.encode([*children, *objects, *pods]))
    assert {pod.key for pod in load(*dump).pods} == {pod.key for pod in scenario.pods}
    assert stems(load(*dump[: -len(pods)]).pods) == names.split()


@every_kind
def test_in_a_replay_it_takes_the_annotations(objects, names):
    owner = timed(copy.deepcopy(objects[0]), "1h", "10m")
    replay = ask([node("n", "64"), owner, *objects[1:]], AS_GANGS, replay=True).answers.replay
    first = 43199 if owner["kind"] == "CronJob" else 3600  # midnight
    assert min(pod.started for pod in replay.pods.values()) == first
    assert [p.finished - p.started for p in replay.pods.values()] == [600] * len(names.split())


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        ("CronJob", {"spec": {"suspend": True}}),
        ("JobSet", {"status": {"conditions": [{"type": "Completed", "status": "True"}]}}),
        ("PyTorchJob", {"spec": {"runPolicy": {"suspend": True}}}),
        ("RayJob", {"status": {"jobDeploymentStatus": "Complete"}}),
        ("SparkApplication", {"status": {"applicationState": {"state": "FAILED"}}}),
        ("Volcano Job", {"status": {"state": {"phase": "Aborted"}}}),
        ("LeaderWorkerSet", {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
    ],
)
def test_one_at_rest_makes_no_pods(kind, parts):
    [owner] = CASES[kind][0]
    assert not load(owner | {key: owner.get(key, {}) | parts[key] for key in parts}).pods


@pytest.mark.parametrize("kind", ["JobSet", "RayCluster", "RayJob", "PyTorchJob", "MPI operator"])
def test_the_plugin_reads_the_pods_that_are_made(kind):
    objects, names = CASES[kind]
    size = len(names.split()) - (kind == "RayJob")
    assert not ask([*room(size - 1), *objects], AS_GANGS).placements
    assert len(ask([*room(size - 1), *objects]).placements) == size - 1
    assert len(ask([*room(size), *objects], AS_GANGS).placements) == size


def test_a_dump_may_lack_the_jobs_of_its_pods():
    [pod] = load(owners.job("x", 1)).pods
    dump = msgspec.json.decode(msgspec.json.encode(pod)) | {"apiVersion": "v1", "kind": "Pod"}
    for replay in (False, True):
        assert ask([*room(1), dump], AS_GANGS, replay=replay).placements


@pytest.mark.parametrize(
    "probe",
    [
        owners.job("x", 3, ALL),
        owners.job_set("x", replicated("a", 1, 3)),
        owners.leader_worker_set("x", 1, 3),
        owners.ray_cluster("x", ray_group("a", 2)),
    ],
    ids=lambda probe: probe["kind"],
)
def test_each_copy_of_how_many_is_a_gang(probe):
    answer = ask([*room(11), probe], AS_GANGS, how_many=[probe]).answers.how_many
    assert answer.copies == 2
    assert "-more-3" in answer.stopped_by


# What the real controllers were seen to make.


@pytest.mark.parametrize(("owner", "racks", "bound"), GROWING.values(), ids=GROWING)
def test_how_many_pods_start_on_each_number_of_nodes(owner, racks, bound):
    nodes = [seat(*each) for each in enumerate(racks)]
    outcomes = (ask([*nodes[: n + 1], owner], AS_GANGS) for n in range(len(nodes)))
    assert "".join(str(len(each.placements)) for each in outcomes) == bound


def test_the_labels_of_a_job_set():
    pod = by_stem(owners.job_set("x", replicated("a", 1, 1), replicated("b", 2, 2)))["x-b-1-0"]
    labels = labels_of(pod, "jobset.sigs.k8s.io/")
    assert labels.pop("jobset-uid")
    assert labels == {
        "jobset-name": "x",
        "replicatedjob-name": "b",
        "replicatedjob-replicas": "2",
        "job-index": "1",
        "global-replicas": "3",
        "job-global-index": "2",
        "group-name": "default",
        "group-replicas": "3",
        "job-group-index": "2",
        "job-key": "d9c137896566c60c189c1a9bb2e2f838ac13468d",
        "restart-attempt": "0",
        "priority": "0",
    }
    assert (pod.metadata.controller.kind, pod.metadata.controller.name) == ("Job", "x-b-1")


@pytest.mark.parametrize(
    ("size", "policy", "subgroups"),
    [(4, "LeaderWorker", "0011"), (5, "LeaderWorker", "00011"), (5, "LeaderExcluded", "-0011")],
)
def test_the_labels_of_a_leader_worker_set(size, policy, subgroups):
    group = {"subGroupPolicy": {"subGroupSize": 2, "subGroupPolicyType": policy}}
    pods = load(owners.leader_worker_set("x", 1, size, group=group)).pods
    labels = [labels_of(pod, "leaderworkerset.sigs.k8s.io/") for pod in pods]
    assert "".join(each.get("subgroup-index", "-") for each in labels) == subgroups
    assert [each["worker-index"] for each in labels] == list(map(str, range(size)))
    assert len({(each["name"], each["group-index"], each["group-key"]) for each in labels}) == 1


def test_the_pod_that_submits_a_ray_job():
    submitter = by_stem(owners.ray_job("x"))["x"]
    assert spec_requests(submitter.spec) == {"cpu": 500, "memory": 200 * MIB}
    assert labels_of(submitter, "ray.io/originated-from-") == {"cr-name": "x", "crd": "RayJob"}


def test_kuberay_adds_containers_and_a_port():
    small = template("100m", hostNetwork=True)
    pods = by_stem(owners.ray_cluster("x", ray_group("a", 1, small), enableInTreeAutoscaling=True))
    assert spec_requests(pods["x-head"].spec) == {"cpu": 1500, "memory": 512 * MIB}
    assert spec_requests(pods["x-a-worker"].spec) == {"cpu": 200, "memory": 256 * MIB}
    assert [port.host_port for port in pods["x-a-worker"].spec.containers[0].ports] == [8080]
    [head] = load(owners.ray_job("x", submissionMode="SidecarMode")).pods
    assert spec_requests(head.spec) == {"cpu": 1500, "memory": 200 * MIB}


@pytest.mark.parametrize(
    "owner",
    [
        owners.job_set(
            "x",
            replicated("a", 2, 2),
            annotations=JOB_SET_EXCLUSIVE,
        ),
        owners.leader_worker_set("x", 2, 2, LWS_EXCLUSIVE),
    ],
    ids=lambda owner: owner["kind"],
)
def test_exclusive_pods_get_a_rack_of_their_own(owner):
    for scheduler in (None, AS_GANGS):
        outcome = ask(
            [*room(20, 4), owner],
            scheduler,
            how_many=[owner | {"metadata": owner["metadata"] | {"name": "y"}}],
        )
        racks = Counter(int(name[1:]) // 4 for name in outcome.placements.values())
        assert list(racks.values()) == [2, 2]
        assert outcome.answers.how_many.copies == 1


def test_claims_are_made():
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"metadata": {"name": "data"}, "spec": wanted}
    mounting = template()
    mounting["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/d"}]
    jobs = replicated("a", 1, 1, mounting), replicated("b", 1, 1)
    objects = (
        owners.job_set("j", *jobs, volumeClaimPolicies=[{"templates": [claim]}]),
        owners.leader_worker_set("l", 1, 2, group={"volumeClaimTemplates": [claim]}),
        owners.volcano_job("v", task("a", 1), volumes=[{"volumeClaim": wanted}]),
    )
    scenario = load(*objects, kinds=[CLAIM])
    used = [v.persistent_volume_claim.claim_name for p in scenario.pods for v in p.spec.volumes]
    made = [each.metadata.name for each in scenario.objects[CLAIM]]
    assert used == made == ["data-j", "data-l-0", "data-l-0-1", "v-pvc-0"]


# TrainJobs.

_ON_GPUS = {"spec": {"nodeSelector": {"pool": "gpu"}}}


@pytest.mark.parametrize(
    "patch",
    [
        {"podSpecOverrides": [{"targetJobs": [{"name": "node"}], **_ON_GPUS["spec"]}]},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], **_ON_GPUS}]},
        {
            "runtimePatches": [
                {
                    "trainingRuntimeSpec": {
                        "template": {
                            "spec": {
                                "replicatedJobs": [
                                    {"name": "node", "template": {"spec": {"template": _ON_GPUS}}}
                                ]
                            }
                        }
                    }
                }
            ]
        },
    ],
)
def test_a_train_job_patches_its_runtime(patch):
    trainer = {"numNodes": 1, "resourcesPerNode": {"limits": {"nvidia.com/gpu": 2}}}
    runtime = owners.training_runtime(replicated("data", 1, 1))
    data, trains = load(owners.train_job("x", 1, trainer=trainer, **patch), runtime).pods
    assert (data.spec.node_selector, trains.spec.node_selector) == ({}, {"pool": "gpu"})
    assert spec_requests(trains.spec) == {"cpu": 1000, "nvidia.com/gpu": 2}


def test_a_launcher_may_be_one_of_the_nodes():
    runtime = owners.training_runtime(mlPolicy={"mpi": {"runLauncherAsNode": True}})
    jobs = runtime["spec"]["template"]["spec"]["replicatedJobs"]
    jobs[:] = replicated("node", 1, 1), jobs[0] | {"name": "launcher"}
    pods = load(owners.train_job("x", 3), runtime).pods
    assert stems(pods) == ["x-launcher-0-0", "x-node-0-0", "x-node-0-1"]


@pytest.mark.parametrize("api", ["coscheduling", "volcano"])
def test_a_runtime_may_ask_for_a_pod_group(api):
    objects = owners.train_job("x", 3), owners.training_runtime(podGroupPolicy={api: {}})
    assert [len(ask([*room(n), *objects]).placements) for n in (2, 3)] == [0, 3]


def test_a_train_job_has_a_topology():
    objects = owners.train_job("x", 3, IN_ONE_RACK), owners.training_runtime()
    assert [len(ask([*room(6, n), *objects], AS_GANGS).placements) for n in (2, 3)] == [0, 3]


def test_without_its_runtime_a_train_job_is_not_simulated():
    status, result = checked([node("n"), owners.train_job("x", 2)])
    assert (status, [each["kind"] for each in result["notSimulated"]]) == (3, ["TrainJob"])


# Spark and Volcano.


@pytest.mark.parametrize(
    ("spec", "cpu", "memory"),
    [
        ({}, 1000, 1024 + 384),
        ({"executor": {"cores": 4, "memory": "10g"}}, 4000, 11264),
        ({"executor": {"cores": 4, "coreRequest": "500m", "memoryOverhead": "1g"}}, 500, 2048),
        ({"type": "Python", "executor": {"memory": "2000m"}}, 1000, 2800),
        ({"memoryOverheadFactor": "0.5", "executor": {"memory": "2GB"}}, 1000, 3072),
        ({"sparkConf": {"spark.executor.cores": "2", "spark.executor.memory": "512"}}, 2000, 896),
        ({"type": "Python", "sparkConf": {"spark.executor.pyspark.memory": "100"}}, 1000, 1533),
        (
            {
                "sparkConf": {
                    "spark.memory.offHeap.enabled": "true",
                    "spark.memory.offHeap.size": "1g",
                }
            },
            1000,
            2432,
        ),
    ],
)
def test_the_size_of_an_executor(spec, cpu, memory):
    executor = by_stem(owners.spark("x", **spec))["x-exec-1"]
    assert spec_requests(executor.spec) == {"cpu": cpu, "memory": memory * MIB}


@pytest.mark.parametrize(
    ("spec", "executors"),
    [
        ({}, 1),
        ({"sparkConf": {"spark.executor.instances": "3"}}, 3),
        ({"dynamicAllocation": {"enabled": True}}, 0),
        ({"dynamicAllocation": {"enabled": True, "initialExecutors": 2, "minExecutors": 4}}, 4),
    ],
)
def test_the_number_of_executors(spec, executors):
    assert len(load(owners.spark("x", executor={}, **spec)).pods) == 1 + executors


def test_spark_places_each_role_as_it_says():
    executor = {"nodeSelector": {"b": "2"}, "gpu": {"name": "nvidia.com/gpu", "quantity": 1}}
    executor["template"] = {"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}
    driver, executor = load(owners.spark("x", executor=executor, nodeSelector={"a": "1"})).pods
    assert driver.spec.node_selector == {"a": "1"}
    assert executor.spec.node_selector == {"a": "1", "b": "2"}
    assert executor.spec.tolerations[0].key == "gpu"
    assert spec_requests(executor.spec)["nvidia.com/gpu"] == 1


def test_a_volcano_job_gets_its_pod_group():
    partitions = {"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1}
    tasks = task("master", 1, "3"), task("worker", 4, partitionPolicy=partitions)
    job = owners.volcano_job("x", *tasks, queue="q")
    [group] = load(job).objects[VOLCANO_GROUP]
    assert (group.key, group.spec.queue, group.spec.min_member) == ("default/x", "q", 3)
    assert group.spec.min_task_member == {"master": 1, "worker": 2}
    assert group.spec.min_resources["cpu"] == "5"
    del job["spec"]["queue"]
    assert [len(checked([node("n", cpu), job])[1]["placements"]) for cpu in "467"] == [0, 3, 5]


# Stages.


def times(objects, scheduler=None, **questions):
    """When each pod was made, started and finished, in minutes."""
    replay = ask(objects, scheduler, replay=True, **questions).answers.replay
    moments = ((pod.arrived, pod.started, pod.finished) for pod in replay.pods.values())
    return sorted(
        (tuple(t and round(t / 60) for t in each) for each in moments), key=lambda t: t[0]
    )


PIPELINE = owners.job_set("x", replicated("a", 1, 2), replicated("b", 1, 2, a="Complete"))


@pytest.mark.parametrize("scheduler", [None, AS_GANGS])
def test_a_stage_may_use_the_room_of_one_that_must_complete(scheduler):
    outcome = ask([*room(2), PIPELINE], scheduler)
    assert (len(outcome.placements), outcome.unschedulable) == (4, {})
    job_set = timed(copy.deepcopy(PIPELINE), runs="10m")
    job_set["spec"]["replicatedJobs"][0]["template"]["spec"]["completions"] = 4
    expected = [(n, n, n + 10) for n in (0, 0, 10, 10, 20, 20)]
    assert times([*room(4), job_set], scheduler) == expected


@pytest.mark.parametrize(
    ("owner", "late", "awaited"),
    [
        (
            owners.leader_worker_set("x", 1, 2, startupPolicy="LeaderReady"),
            1,
            '"leader" of LeaderWorkerSet default/x/0 is ready',
        ),
        (PIPELINE, 2, '"a" of JobSet default/x is complete'),
        (owners.ray_job("x"), 1, "the RayCluster of default/x is ready"),
        (owners.spark("x"), 2, "default/x-driver is ready"),
        (
            owners.volcano_job(
                "x", task("a", 1), task("b", 2, dependsOn={"name": ["a"]}), minAvailable=1
            ),
            2,
            'the task "a" of default/x is ready',
        ),
    ],
)
def test_pods_that_are_never_made_say_why(owner, late, awaited):
    status, result = checked([node("n", "700m"), owner])
    told = Counter(result["unschedulable"].values())
    assert (status, result["placements"]) == (3, {})
    assert told[f"it is not made until {awaited}"] == late


# CronJobs. A replay begins at a second past noon.


def every_ten_minutes(runs, **spec):
    return timed(owners.cron_job("x", "*/10 * * * *", **spec), runs=runs)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, [(10, 10, 35), (20, 20, None), (30, 30, None), (40, 40, None)]),
        ({"concurrencyPolicy": "Forbid"}, [(10, 10, 35), (35, 35, None)]),
        (
            {"concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 60},
            [(10, 10, 35), (40, 40, None)],
        ),
        ({"concurrencyPolicy": "Replace"}, [(n, n, None) for n in (10, 20, 30, 40)]),
    ],
)
def test_a_cron_job_fires_as_its_policy_allows(spec, expected):
    assert times([*room(9), every_ten_minutes("25m", **spec)], until=44 * 60) == expected


def test_a_cron_job_fires_for_a_day_or_until_all_else_has_come():
    nightly, findings = (
        timed(owners.cron_job("x", "0 3 * * *", timeZone="Asia/Tokyo"), runs="1m"),
        Findings(),
    )
    assert times([*room(1), nightly], findings=findings) == [(360, 360, 361)]
    assert any(note.startswith("without --until, CronJobs fire for") for note in findings.notes)
    last = timed(owners.job("y", 1), "72h", "1m")
    assert [each[0] / 60 for each in times([*room(1), nightly, last])] == [6, 30, 54, 72]


def test_each_run_of_a_cron_job_may_be_a_gang():
    cron_job = every_ten_minutes("15m", size=2)
    cron_job["spec"]["jobTemplate"]["metadata"] = {"annotations": ALL}
    starts = [each[1] for each in times([*room(3), cron_job], AS_GANGS, until=29 * 60)]
    assert starts == [10, 10, 25, 25]


def test_too_many_firings_are_refused():
    with pytest.raises(UserError, match=r"spec\.schedule: passes the limit of 100,000 firings"):
        ask([*room(1), owners.cron_job("x", "@every 1m")], replay=True, until=1e9)


# Faults.

BAD = template("lots")
UNCLASSED = template(priorityClassName="none")


@pytest.mark.parametrize(
    ("objects", "fault"),
    [
        (
            [owners.job_set("x", replicated("a", 1, 1, BAD))],
            "JobSet default/x: spec.replicatedJobs[0].template.spec.template.spec.containers[0]",
        ),
        (
            [owners.job_set("x", replicated("a", 2, 1, UNCLASSED))],
            "x: spec.replicatedJobs[0].template.spec.template.spec.priorityClassName",
        ),
        (
            [owners.job_set("x", replicated("a", 1, 1, b="Ready"))],
            '"b" is no earlier replicated job',
        ),
        ([owners.job_set("x", replicated("a", 2**31 - 1, 9))], "pass the limit of 2,000,000"),
        ([owners.leader_worker_set("x", 2**31 - 1, 1)], "pass the limit of 2,000,000"),
        (
            [owners.leader_worker_set("x", 1, 2, group={"workerTemplate": UNCLASSED})],
            "spec.leaderWorkerTemplate.workerTemplate.spec.priorityClassName",
        ),
        (
            [owners.ray_job("x", ray_group("a", 1, UNCLASSED))],
            "x: spec.rayClusterSpec.workerGroupSpecs[0].template.spec.priorityClassName",
        ),
        ([owners.ray_cluster("x", ray_group("a", 1, numOfHost=2))], 'did you mean "numOfHosts"?'),
        ([owners.kubeflow_job("TFJob", "x", {"PS": "2"})], "spec.tfReplicaSpecs.PS.replicas"),
        ([owners.spark("x", driver={"memory": "2Gi"})], 'spec.driver.memory: "2Gi" is not a size'),
        (
            [owners.spark("x", driver={"coreRequest": "a"})],
            "spec.driver, as a pod.spec.containers[0].resources",
        ),
        ([owners.cron_job("x", "0 25 * * *")], 'spec.schedule: "25" is no hour'),
        (
            [
                owners.train_job(
                    "x", 1, podSpecOverrides=[{"targetJobs": [{"name": "node"}], "nodeSelector": 1}]
                ),
                owners.training_runtime(),
            ],
            "x: its runtime torch, as patched: spec.template.spec.replicatedJobs[0]",
        ),
    ],
)
def test_a_fault_names_the_field_that_was_written(objects, fault):
    with pytest.raises(UserError) as caught:
        load(*objects)
    assert str(caught.value).startswith("f:1: ")
    assert fault in str(caught.value)


def spoilt(value):
    """The value with one part at a time of another type, or left out."""
    yield from (each for each in ("x", -1, [], {}) if type(each) is not type(value) or value)
    if isinstance(value, dict):
        for key, part in value.items():
            yield {other: value[other] for other in value if other != key}
            if key != "containers":  # as in any pod
                yield from (value | {key: each} for each in spoilt(part))
    elif isinstance(value, list) and value:
        yield from ([each, *value[1:]] for each in spoilt(value[0]))


@every_kind
def test_no_part_of_the_wrong_type_gives_a_traceback(objects, names):
    refused = 0
    for number, whole in enumerate(objects):
        for spec in spoilt(whole["spec"]):
            try:
                load(*objects[:number], whole | {"spec": spec}, *objects[number + 1 :])
            except UserError:
                refused += 1
    assert refused
