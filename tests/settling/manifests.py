"""A workload's groups and pods, in the API that it uses."""

from tests.support import volcano
from tests.support.builders import GPU, GROUP, native_group, pod, pod_group

PLUGINS = "scheduling.x-k8s.io"
OLD_PLUGINS = "scheduling.sigs.k8s.io"
VOLCANO = "scheduling.volcano.sh"
NATIVE = "scheduling.k8s.io"

_LABELS = {PLUGINS: GROUP, OLD_PLUGINS: "pod-group.scheduling.sigs.k8s.io"}


def groups_of(workload):
    name, team, least = workload.name, workload.team, workload.min_member
    groups = []
    if workload.api in _LABELS:
        spec = _minimum(workload, least) if workload.states_minimum else {}
        group = pod_group(name, least, namespace=team, **spec)
        groups.append(group | {"apiVersion": f"{workload.api}/v1alpha1"})
    elif workload.api == NATIVE:
        mode = {"all" if workload.goes_whole else "single": {}}
        spec = {"priority": workload.priority, "disruptionMode": mode}
        groups.append(native_group(name, least, namespace=team, **spec))
    if workload.queue:
        # Where it has no group of Volcano's, Volcano's controller makes one with a minimum of 1.
        is_automatic = workload.api != VOLCANO
        least = 1 if is_automatic else least or 1
        spec = {"queue": workload.queue, "priorityClassName": f"p{workload.priority}"}
        spec |= _minimum(workload, least) if is_automatic or workload.states_minimum else {}
        groups.append(volcano.group(_job_name(workload), least, namespace=team, **spec))
    return groups


def pod_of(workload, name, index):
    labels, cpu = {"app": workload.name}, str(workload.cpus[index])
    fields = {
        "namespace": workload.team,
        "more": {GPU: str(workload.gpus)} if workload.gpus else None,
        "priority": workload.priority,
        "schedulerName": workload.scheduler_name,
        **workload.spec,
    }
    if workload.api in _LABELS:
        labels[_LABELS[workload.api]] = workload.name
    elif workload.api == NATIVE:
        fields["schedulingGroup"] = {"podGroupName": workload.name}
    if not workload.queue:
        return pod(name, cpu, labels=labels, **fields)
    if workload.api != VOLCANO:
        fields["annotations"] = {"scheduling.volcano.sh/queue-name": workload.queue}
    return volcano.task(name, _job_name(workload), cpu, labels=labels, **fields)


def _job_name(workload):
    return workload.name if workload.api == VOLCANO else f"podgroup-{workload.name}"


def _minimum(workload, members):
    """Of the smallest members, so that it asks for nothing that the pods do not."""
    gpus = {GPU: str(workload.gpus * members)} if workload.gpus else {}
    return {"minResources": {"cpu": str(sum(sorted(workload.cpus)[:members])), **gpus}}
