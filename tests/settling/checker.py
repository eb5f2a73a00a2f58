"""Judges a cluster by its manifests. It imports nothing of moorage, so they share no mistake.

It knows only what the scenarios use: whole CPUs and GPUs, one container, and rules between the
pods of one workload. Where it is unsure whether a wait is right, it lets the wait pass.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

_VOLCANO = "scheduling.volcano.sh"
_NATIVE = "scheduling.k8s.io"
_GANG_LABELS = {
    "scheduling.x-k8s.io": "scheduling.x-k8s.io/pod-group",
    "scheduling.sigs.k8s.io": "pod-group.scheduling.sigs.k8s.io",
}
_ZONE = "topology.kubernetes.io/zone"


@dataclass(eq=False)
class _Job:
    """A PodGroup's pods, or a pod that has none."""

    name: str
    pods: list[dict]
    min_member: int | None  # None if it has no PodGroup
    queue: str | None
    min_resources: Counter  # of its Volcano PodGroup

    @property
    def waiting(self):
        return [pod for pod in self.pods if not node_of(pod) and not is_terminating(pod)]

    @property
    def missing(self):
        """Of its minimum. Members that have succeeded count."""
        there = sum(bool(node_of(pod)) and not is_terminating(pod) for pod in self.pods)
        return max((self.min_member or 1) - there, 0)

    @property
    def namespace(self):
        return self.pods[0]["metadata"]["namespace"]

    @property
    def priority(self):
        return self.pods[0]["spec"].get("priority", 0)

    def starts(self):
        """Each set of pods that could be placed next. A gang of unlike members has no such set."""
        if self.missing <= 1:
            return [[pod] for pod in self.waiting]
        are_alike = all(requests_of(pod) == requests_of(self.waiting[0]) for pod in self.waiting)
        is_complete = len(self.waiting) >= self.missing
        return [self.waiting[: self.missing]] if are_alike and is_complete else []


class Checker:
    def __init__(self, manifests):
        kinds = defaultdict(list)
        for manifest in manifests:
            kinds[manifest["kind"]].append(manifest)
        self._nodes, self._groups = kinds["Node"], {}
        self._queues = {name_of(queue): queue for queue in kinds["Queue"]}
        self._quotas = {q["metadata"]["namespace"]: q["spec"] for q in kinds["ElasticQuota"]}
        for group in kinds["PodGroup"]:
            api = group["apiVersion"].partition("/")[0]
            self._groups[api, group["metadata"]["namespace"], name_of(group)] = group["spec"]
        self._bound = [pod for pod in kinds["Pod"] if node_of(pod) and not _is_finished(pod)]
        self._staying = [pod for pod in self._bound if not is_terminating(pod)]
        self._jobs = self._gather(kinds["Pod"])

    def overrun(self, pod):
        """The limit that a pod has just passed by being bound, if any."""
        others = [each for each in self._staying if each is not pod]
        namespace, wanted = pod["metadata"]["namespace"], requests_of(pod)
        node = next((each for each in self._nodes if name_of(each) == node_of(pod)), None)
        beside = [each for each in self._bound if each is not pod]
        if node and not _is_within(wanted, Counter(), self._free(node, beside)):
            return f"the size of {name_of(node)}"
        usage = [
            (each["metadata"]["namespace"], self._queue_of(each), requests_of(each))
            for each in others
        ]
        return self._passed_limit(namespace, self._queue_of(pod), wanted, usage, borrowing=False)

    def idle_room(self, *, holds_room):
        """The waiting jobs that fit in free room, with nothing to explain their wait.

        `holds_room` says whether a starving gang may hold room.
        """
        blocked = [
            job
            for job in self._jobs
            if job.min_member is not None and job.missing and self._can_come_true(job)
            if not any(self._fits(job, pods) for pods in job.starts())
        ]
        found = []
        for job in self._jobs:
            rivals = [each for each in blocked if each is not job]
            promised = [each for each in rivals if each.min_resources]
            # One gang holds room at a time, and only against its own priority and lower.
            holders = [each for each in rivals if holds_room and each.priority >= job.priority]
            for pods in job.starts():
                if all(self._fits(job, pods, promised, holder) for holder in [None, *holders]):
                    found.append(f"{job.name} waits, though {list(map(name_of, pods))} would fit")
                    break
        return found

    def _gather(self, pods):
        jobs = {}
        for pod in pods:
            namespace, named = pod["metadata"]["namespace"], _groups_named(pod)
            name = next(iter(named.values()), name_of(pod))
            if (namespace, name) not in jobs:
                specs = {api: self._groups[api, namespace, each] for api, each in named.items()}
                jobs[namespace, name] = _Job(
                    f"{namespace}/{name}",
                    [],
                    max(map(_min_member, specs.values()), default=None),
                    self._queue_of(pod),
                    _amounts(specs.get(_VOLCANO, {}).get("minResources", {})),
                )
            jobs[namespace, name].pods.append(pod)
        return list(jobs.values())

    def _queue_of(self, pod):
        name = _groups_named(pod).get(_VOLCANO)
        return name and self._groups[_VOLCANO, pod["metadata"]["namespace"], name]["queue"]

    def _fits(self, job, pods, promised=(), holder=None):
        """Now, beside what is promised to admitted jobs and what one gang may hold."""
        wanted = total_of(pods)
        usage = [
            (p["metadata"]["namespace"], self._queue_of(p), requests_of(p)) for p in self._staying
        ]
        usage += [(None, each.queue, each.min_resources) for each in promised if each is not holder]
        nodes = self._nodes
        if holder:
            largest = sorted(holder.pods, key=lambda pod: -requests_of(pod)["cpu"])
            usage.append((holder.namespace, holder.queue, total_of(largest[: holder.missing])))
            nodes = [node for node in nodes if not accepts(node, holder.pods[0])]
        if self._is_closed(job) or self._passed_limit(job.namespace, job.queue, wanted, usage):
            return False
        kept = self._unused_guarantees(job.queue)
        # A promise names no node, but it takes nothing from nodes that its job cannot use.
        apart = [n for n in nodes if not any(accepts(n, each.pods[0]) for each in promised)]
        promises = sum((each.min_resources for each in promised), Counter())
        return any(
            self._leaves_free(wanted, aside) and self._seats(pods, some, self._bound)
            for some, aside in ((apart, kept), (nodes, kept + promises))
        )

    def _can_come_true(self, job):
        """Whether its smallest pod, as often as it is missing, fits once all other jobs end."""
        own = [pod for pod in job.pods if pod in self._staying]
        pods = [min(job.pods, key=lambda pod: requests_of(pod)["cpu"])] * job.missing
        usage = [(job.namespace, job.queue, total_of(own))]
        return (
            not self._is_closed(job)
            and not self._passed_limit(job.namespace, job.queue, total_of(pods), usage)
            and self._seats(pods, self._nodes, own)
        )

    def _is_closed(self, job):
        return self._queues.get(job.queue, {}).get("status", {}).get("state", "Open") != "Open"

    def _passed_limit(self, namespace, queue, wanted, usage, *, borrowing=True):
        """`usage` lists a namespace, a queue and amounts."""

        def used(counts):
            return sum((amounts for *owner, amounts in usage if counts(*owner)), Counter())

        capability = self._queues[queue]["spec"].get("capability", {}) if queue else {}
        if not _is_within(wanted, used(lambda _, each: each == queue), _amounts(capability)):
            return f"the capability of Queue {queue}"
        if namespace not in self._quotas:
            return None
        most = _amounts(self._quotas[namespace]["max"])
        if not _is_within(wanted, used(lambda each, _: each == namespace), most):
            return f"the max of the ElasticQuota of {namespace}"
        mins = {r: sum(int(q["min"].get(r, 0)) for q in self._quotas.values()) for r in wanted}
        if borrowing and not _is_within(wanted, used(lambda each, _: each in self._quotas), mins):
            return "the sum of the ElasticQuotas' min"
        return None

    def _unused_guarantees(self, own_queue):
        """While they add up to more than the cluster, the largest is taken for a mistake."""
        whole, kept = sum(map(_allocatable, self._nodes), Counter()), Counter()
        open_nodes = {name_of(node) for node in self._nodes if _is_open(node)}
        there = [pod for pod in self._staying if node_of(pod) in open_nodes]
        meant = {
            name: _amounts(queue["spec"].get("guarantee", {}).get("resource", {}))
            for name, queue in self._queues.items()
        }
        while excess := sum(meant.values(), Counter()) - whole:
            resource = next(iter(excess))
            largest = max(each[resource] for each in meant.values())
            for each in meant.values():
                each[resource] *= each[resource] < largest
        for name in meant.keys() - {own_queue}:
            kept += meant[name] - total_of(pod for pod in there if self._queue_of(pod) == name)
        return kept

    def _leaves_free(self, wanted, aside):
        open_nodes = filter(_is_open, self._nodes)
        free = sum((+self._free(node, self._bound) for node in open_nodes), Counter())
        return all(free[name] - n >= aside[name] for name, n in wanted.items() if aside[name])

    def _free(self, node, bound):
        free = _allocatable(node)
        free.subtract(total_of(pod for pod in bound if node_of(pod) == name_of(node)))
        return free

    def _seats(self, pods, nodes, bound):
        """The pods are alike, so no seat that one takes is a wrong choice for the others."""
        for pod in pods:
            node = next((each for each in nodes if self._takes(each, pod, bound)), None)
            if node is None:
                return False
            metadata = {key: pod["metadata"][key] for key in ("name", "namespace", "labels")}
            seated = {"metadata": metadata, "spec": pod["spec"] | {"nodeName": name_of(node)}}
            bound = [*bound, seated]
        return True

    def _takes(self, node, pod, bound):
        free = self._free(node, bound)
        if not accepts(node, pod) or any(n > free[name] for name, n in requests_of(pod).items()):
            return False
        siblings = [
            each for each in bound if labels_of(each).get("app") == labels_of(pod).get("app")
        ]
        if "affinity" in pod["spec"]:  # one on each node
            return name_of(node) not in map(node_of, siblings)
        if "topologySpreadConstraints" in pod["spec"]:  # over zones, with a skew of 1
            zones = {name_of(each): labels_of(each)[_ZONE] for each in self._nodes}
            counts = Counter(zones.get(node_of(p)) for p in siblings if not is_terminating(p))
            return counts[zones[name_of(node)]] == min(counts[zone] for zone in zones.values())
        return True


def _groups_named(pod):
    """By API group. Volcano's comes last, since its controller adds one to any other."""
    named = {api: labels_of(pod).get(label) for api, label in _GANG_LABELS.items()}
    named[_NATIVE] = pod["spec"].get("schedulingGroup", {}).get("podGroupName")
    named[_VOLCANO] = pod["metadata"].get("annotations", {}).get("scheduling.k8s.io/group-name")
    return {api: name for api, name in named.items() if name}


def _min_member(spec):
    if "schedulingPolicy" in spec:
        return spec["schedulingPolicy"].get("gang", {}).get("minCount", 1)
    return spec["minMember"]


def _is_open(node):
    """To a pod with no toleration. A node that is not ready has a taint too."""
    return not node["spec"].get("unschedulable") and not node["spec"].get("taints")


def accepts(node, pod):
    """Whatever runs there."""
    tolerated = {each["key"] for each in pod["spec"].get("tolerations", ())}
    return (
        not node["spec"].get("unschedulable")
        and all(each["key"] in tolerated for each in node["spec"].get("taints", ()))
        and pod["spec"].get("nodeSelector", {}).items() <= labels_of(node).items()
    )


def _is_within(wanted, used, limits):
    return all(used[name] + n <= limits[name] for name, n in wanted.items() if name in limits)


def _amounts(quantities):
    return Counter({name: int(n) for name, n in quantities.items() if name != "memory"})


def _allocatable(node):
    return _amounts(node["status"]["allocatable"])


def requests_of(pod):
    [container] = pod["spec"]["containers"]
    return _amounts(container["resources"]["requests"])


def total_of(pods):
    return sum(map(requests_of, pods), Counter())


def name_of(manifest):
    return manifest["metadata"]["name"]


def labels_of(manifest):
    return manifest["metadata"]["labels"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _is_finished(pod):
    return pod.get("status", {}).get("phase") == "Succeeded"
