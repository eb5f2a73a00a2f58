"""Volcano's manifests, and an engine that runs a conf."""

import copy

from moorage.api.pod_group import GROUP_ANNOTATION, ROLE_ANNOTATION, VOLCANO_GROUP
from moorage.config.volcano import Conf
from moorage.files.strict import decode_settings
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import pod
from tests.support.world import World

API_VERSION = "scheduling.volcano.sh/v1beta1"
PLACING = "enqueue, allocate, backfill"
EVICTING = f"{PLACING}, preempt, reclaim"


def queue(name, weight=1, *, guarantee=None, annotations=None, state=None, **spec):
    spec = {"weight": weight, **spec} | (
        {"guarantee": {"resource": guarantee}} if guarantee else {}
    )
    metadata = {"name": name, "annotations": annotations or {}}
    manifest = {"apiVersion": API_VERSION, "kind": "Queue", "metadata": metadata, "spec": spec}
    return manifest | ({"status": {"state": state}} if state else {})


def group(name, min_member=1, *, namespace="default", annotations=None, created=None, **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    return {
        "apiVersion": API_VERSION,
        "kind": "PodGroup",
        "metadata": metadata | ({"creationTimestamp": created} if created else {}),
        "spec": {"minMember": min_member, **spec},
    }


def task(name, job, cpu="1", memory=None, *, role=None, annotations=None, phase=None, **options):
    """A pod of a job. Other keywords are those of `pod`."""
    manifest = pod(name, cpu, memory, **{"schedulerName": "volcano"} | options)
    marks = {GROUP_ANNOTATION: job} | ({ROLE_ANNOTATION: role} if role else {})
    manifest["metadata"]["annotations"] = marks | (annotations or {})
    return manifest | ({"status": {"phase": phase}} if phase else {})


def job(name, size, min_member=None, *, cpu="1", pods=None, **spec):
    """A group and its pods, `name-t-0` and so on. `pods` holds keywords for `task`."""
    pods = {"namespace": spec.get("namespace", "default")} | (pods or {})
    tasks = [task(f"{name}-t-{n}", name, cpu, **pods) for n in range(size)]
    return [group(name, size if min_member is None else min_member, **spec), *tasks]


def priority_class(name, value, **fields):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return kind | {"metadata": {"name": name}, "value": value, **fields}


def plugin(name, arguments=None, **switches):
    return {"name": name, "arguments": arguments or {}, "switches": switches}


def conf(*tiers, actions=PLACING, **configurations):
    """A tier is a list of names and `plugin`s, or names with spaces between.

    Other keywords give an action its arguments.
    """
    lists = [tier.split() if isinstance(tier, str) else tier for tier in tiers]
    entries = [[plugin(each) if isinstance(each, str) else each for each in t] for t in lists]
    made = {"actions": actions.split(", ")}
    if configurations:
        made["configurations"] = [{"name": n, "arguments": a} for n, a in configurations.items()]
    return made | ({"tiers": [{"plugins": tier} for tier in entries]} if tiers else {})


def helm(*more, shares="proportion", actions=EVICTING):
    """The tiers of Volcano's Helm chart, where priority alone decides who is preempted."""
    gang, drf = (plugin(name, enablePreemptable=False) for name in ("gang", "drf"))
    second = ["overcommit", drf, "predicates", shares, "nodeorder", *more]
    return conf(["priority", gang, "conformance"], second, actions=actions)


class JobWorld(World):
    """`settings` go under `scheduler.volcano`."""

    def __init__(self, *manifests, conf=None, seed=0, version="1.34", **settings):
        super().__init__(
            *manifests, seed=seed, version=version, volcano={"conf": conf or {}, **settings}
        )
        self.profile = self.engine.profiles["volcano"]
        self.jobs = cycles_of(self.engine).jobs

    def job(self, name, namespace="default"):
        return self.jobs.jobs[VOLCANO_GROUP, f"{namespace}/{name}"]

    def plugin(self, name):
        return next(each for each in cycles_of(self.engine).tiers.plugins if each.name == name)

    def reload(self, conf):
        warnings = self.engine.reload(decode_settings(conf, Conf, "test"), "test")
        self.profile = self.engine.profiles["volcano"]
        return warnings

    def placed(self):
        """Settle, and count the bound pods of each job."""
        self.decisions()
        counts = {}
        for (kind, _), manifest in self.manifests.items():
            if kind == "Pod" and "nodeName" in manifest["spec"]:
                name = manifest["metadata"].get("annotations", {}).get(GROUP_ANNOTATION)
                counts[name] = counts.get(name, 0) + 1
        return counts

    def change(self, key, phase=None, *, terminating=False):
        """Move a pod on in its life."""
        manifest = copy.deepcopy(self.manifests["Pod", key])
        if phase:
            manifest.setdefault("status", {})["phase"] = phase
        if terminating:
            manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        self.apply(manifest)

    def wait(self, seconds):
        """Let time pass, and give the decisions that it brings."""
        self.now += seconds
        return self.decisions()
