"""A scenario's objects, and the scheduler's settings."""

from copy import deepcopy
from functools import partial

from tests.settling.manifests import NATIVE, VOLCANO, groups_of, pod_of
from tests.settling.scenarios import Workload
from tests.settling.streams.families import DEFAULT_STARVATION
from tests.settling.streams.model import GRACE, ROOM
from tests.support import devices, volcano
from tests.support.builders import GPU, HOST, apart, node, owned, pod, quota, term
from tests.support.native import nested
from tests.support.racks import RACK, policy, within

_NEVER = "8760h"  # the safety net would hide a wake-up that was missed


def settings_of(scenario, starvation):
    timers = {} if starvation == DEFAULT_STARVATION else {"starvationSeconds": starvation}
    settings = {"maxUnschedulableWait": _NEVER}
    if scenario.declares_queues:
        settings["queues"] = [_declared(scenario, team) for team in scenario.queues]
    if conf := deepcopy(scenario.conf):
        conf["tiers"][-1]["plugins"][-1]["arguments"] = {"topology.node-labels": RACK}
        return settings | {
            "volcano": {"conf": conf, "schedulerNames": ["moorage"], "gangs": timers}
        }
    plugins = {name: {"args": timers} for name in ("Coscheduling", "GangScheduling")}
    plugins["VolcanoJobs"] = {"args": timers | {"networkLabels": [RACK]}}
    return settings | {"profiles": [{"plugins": plugins}]}


def cluster_of(scenario):
    amount, queues = partial(_amount, scenario), {} if scenario.declares_queues else scenario.queues
    cpus, more = str(ROOM) if scenario.resource == "cpu" else "64", None
    if scenario.resource == "gpu":
        more = {GPU: str(ROOM)}
    made = [volcano.priority_class(f"p{level}", level) for level in (0, 10, 20)]
    for each in scenario.nodes:
        made.append(node(each.name, cpus, labels={"pool": each.pool, RACK: each.rack}, more=more))
    if scenario.resource == "device":
        made.append(devices.device_class())
        made += [devices.resource_slice(each.name, devices.gpus(ROOM)) for each in scenario.nodes]
    plenty = {} if scenario.resource == "cpu" else {"cpu": "100"}
    for team, (least, most) in scenario.quotas.items():
        made.append(quota(team, plenty | amount(least), amount(most)))
    for team, (share, most) in queues.items():
        deserved = plenty | amount(share)
        made.append(volcano.queue(team, share, deserved=deserved, capability=amount(most)))
    made += [] if queues else [volcano.queue("default")]
    return made


def owners_of(scenario, job, created):
    """What is made before its pods."""
    made = groups_of(_workload(scenario, job))
    for group in made:
        spec, is_volcanos = group["spec"], group["apiVersion"].startswith(VOLCANO)
        if "minResources" in spec:
            count = len(job.sizes) if job.api == VOLCANO or not is_volcanos else 1
            spec["minResources"] = _requests(scenario, *job.sizes[:count])
        if job.rule == "rack":
            spec |= within(1) if is_volcanos else nested(topology=RACK)
        elif job.rule == "pairs":
            spec["subGroupPolicy"] = [policy("pair", 2, len(job.sizes) // 2, **within(1))]
        if job.api == NATIVE and not job.preempts:
            spec["preemptionPolicy"] = "Never"
        if job.awaits_admission:
            _own_as_volcano_job(group, job)
    if job.limit_is_its_jobs:
        metadata = {"name": job.name, "namespace": job.team, "uid": f"uid-{job.name}"}
        spec, status = {"activeDeadlineSeconds": job.limit}, {"startTime": created}
        kind = {"apiVersion": "batch/v1", "kind": "Job"}
        made.append(kind | {"metadata": metadata, "spec": spec, "status": status})
    return made


def group_key(job):
    """Of its Volcano PodGroup."""
    return f"{job.team}/{job.name if job.api == VOLCANO else f'podgroup-{job.name}'}"


def pod_name(job, index):
    return f"{job.name}-{index}"


def claim_of(job, index):
    request = devices.request("gpu", job.sizes[index])
    return devices.claim(pod_name(job, index), request, namespace=job.team)


def member_of(scenario, job, index):
    name = pod_name(job, index)
    if job.owner:
        made = pod(name, namespace=job.team, priority=job.priority, schedulerName="other")
        made = made if job.owner == "Pod" else owned(made, job.owner)
    else:
        made = pod_of(_workload(scenario, job), name, index)
        made["spec"]["restartPolicy"] = "Always" if job.restarts else "Never"
    spec, [container] = made["spec"], made["spec"]["containers"]
    container["resources"] = {"requests": _requests(scenario, job.sizes[index])}
    if scenario.resource == "device":
        spec["resourceClaims"] = devices.using(name)
    spec["terminationGracePeriodSeconds"] = GRACE
    if job.pool:
        spec["nodeSelector"] = {"pool": job.pool}
    if not job.preempts:
        spec["preemptionPolicy"] = "Never"
    if job.limit_is_its_jobs:
        owned(made, "Job", job.name)
    elif job.limit:
        spec["activeDeadlineSeconds"] = job.limit
    if job.rule == "apart":
        spec["affinity"] = apart(term(HOST, {"app": job.name}))
    elif job.rule == "port":
        container["ports"] = [{"containerPort": 80, "hostPort": 80}]
    elif job.rule == "pairs":
        made["metadata"]["labels"] |= {"task": "pair", "part": str(index // 2)}
    return made


def _own_as_volcano_job(group, job):
    owned(group, "Job", job.name)
    group["metadata"]["ownerReferences"][0]["apiVersion"] = "batch.volcano.sh/v1alpha1"


def _amount(scenario, count):
    return {} if count is None else {GPU if scenario.resource == "gpu" else "cpu": str(count)}


def _declared(scenario, team):
    quota, limit = (_amount(scenario, count) for count in scenario.queues[team])
    made = {"name": team, "namespaces": [team], "quota": quota, "limit": limit}
    return made | {"minRuntime": f"{scenario.min_runtime}s"}


def _requests(scenario, *sizes):
    if scenario.resource == "device":
        return {"cpu": f"{100 * len(sizes)}m"}
    return {"cpu": f"{100 * len(sizes)}m"} | _amount(scenario, sum(sizes))


def _workload(scenario, job):
    has_queues = scenario.queues and not scenario.declares_queues
    return Workload(
        job.name,
        job.team,
        job.arrival,
        list(job.sizes),
        gpus=0,
        min_member=len(job.sizes) if job.api else 0,
        priority=job.priority,
        grace=GRACE,
        waits_for_the_end=False,
        durations=[],
        budget=None,
        api=job.api,
        queue=job.team if has_queues else "default" * (job.api == VOLCANO),
        states_minimum=job.awaits_admission,
    )
