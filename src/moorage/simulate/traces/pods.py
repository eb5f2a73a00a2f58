"""From the jobs of histories to pods, made as structs that share all that they can."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import msgspec
from msgspec.structs import replace

from moorage.api.meta import ObjectMeta
from moorage.api.node import NAMESPACE, NODE
from moorage.api.pod import Pod, PodSpec
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.quantity import ResourceList, format_amount
from moorage.errors import UserError
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.traces.gangs import Gangs
from moorage.simulate.traces.model import Submission, Submissions, Trace, TraceJob
from moorage.simulate.traces.sizes import Parts, Size, Sizes
from moorage.simulate.validation.rules import INT32_MAX
from moorage.simulate.world import MAX_PODS, World

_LONGEST_NAME = 48  # with its suffixes, it must fit in a label


def submit(
    world: World, traces: Sequence[Trace], volcano_name: str, *, has_queues: bool
) -> Submissions:
    """Add their namespaces and PodGroups to the world. The first job arrives at zero."""
    if not traces:
        return Submissions()
    if not world.objects[NODE]:
        fix = "also name a file of Nodes, such as the output of kubectl get nodes -o yaml"
        raise UserError(f"{traces[0].source}: does not say which nodes its jobs run on; {fix}")
    zero = {
        is_dated: min(job.submitted for t in traces if t.is_dated is is_dated for job in t.jobs)
        for is_dated in {trace.is_dated for trace in traces}
    }
    maker = _Maker(world, volcano_name, has_queues)
    jobs = [(job.submitted - zero[t.is_dated], t.source, job) for t in traces for job in t.jobs]
    for arrives, source, job in sorted(jobs, key=lambda entry: entry[0]):
        maker.add(job, source, arrives)
    world.findings.raise_errors()
    return Submissions(maker.made, maker.too_large, zero.get(True))


class _Names:
    """Names that Kubernetes would take, each given out once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._others: dict[str, Iterator[str]] = {}

    def new(self, text: str, fallback: str, prefix: str = "") -> str:
        plain = re.sub("[^a-z0-9]+", "-", text.lower())[:_LONGEST_NAME].strip("-")
        name = stem = prefix + (plain or fallback)
        while name in self._taken:
            name = next(self._others.setdefault(stem, (f"{stem}-{n}" for n in itertools.count(2))))
        self._taken.add(name)
        return name


class _Maker:
    def __init__(self, world: World, volcano_name: str, has_queues: bool) -> None:
        self.made: list[Submission] = []
        self.too_large: dict[str, str] = {}
        self._world = world
        self._volcano_name = volcano_name
        self._sizes = Sizes(world.objects[NODE].values(), world.pods.values())
        self._gangs = Gangs(world, by_volcano=bool(volcano_name), has_queues=has_queues)
        self._room = MAX_PODS - len(world.pods)
        groups = (key for k, own in world.objects.items() if k.name == "PodGroup" for key in own)
        self._jobs = _Names([*groups, *(key.rpartition("-")[0] for key in world.pods)])
        self._teams = _Names()
        self._split = cache(self._sizes.split)
        self._namespace = cache(self._new_namespace)
        self._spec = cache(self._new_spec)
        self._quantities = cache(self._new_quantities)

    def add(self, job: TraceJob, source: str, arrives: float) -> None:
        namespace = self._namespace(job.team or "default")
        key = self._jobs.new(job.name, "job", f"{namespace}/")
        size = Size(job.gpus, job.millicores, job.memory)
        if (parts := self._split(size, job.nodes)) is None:
            asked = " ".join(f"{name}={n}" for name, n in self._quantities(size).items())
            self.too_large[key] = asked + (f" on {job.nodes:,} nodes" if job.nodes > 1 else "")
            return
        self._room -= sum(count for _, count in parts)
        if self._room < 0:
            problem = f"the jobs up to here pass the limit of {MAX_PODS:,} pods in a simulation"
            raise UserError(f"{source}:{job.line}: {problem}; replay fewer")
        try:
            pods = self._pods(job, key, size, parts)
        except ValueError as error:
            self._world.findings.error(f"{source}:{job.line}: {error}")
        else:
            duration = min(job.duration, job.limit or job.duration)
            self.made.append(Submission(key, job.team or namespace, arrives, duration, pods))

    def _pods(self, job: TraceJob, key: str, size: Size, parts: Parts) -> list[Pod]:
        namespace, _, name = key.partition("/")
        specs = [(self._spec(namespace, part, job.priority), count) for part, count in parts]
        labels, annotations, group = self._gangs.add(
            ObjectMeta(name, namespace, key),
            sum(count for _, count in parts),
            self._quantities(size),
            job.queue,
            specs[0][0].priority_class_name,
        )
        limit, pods = job.limit and min(job.limit, INT32_MAX), list[Pod]()
        for spec, count in specs:
            own = replace(spec, active_deadline_seconds=limit, scheduling_group=group)
            for n in range(len(pods), len(pods) + count):
                meta = ObjectMeta(
                    f"{name}-{n}", namespace, f"{key}-{n}", labels=labels, annotations=annotations
                )
                pods.append(Pod(meta, own))
        return pods

    def _new_namespace(self, team: str) -> str:
        name = self._teams.new(team, "team")
        self._world.add(Manifest(NAMESPACE, {"metadata": {"name": name}}, ""))
        return name

    def _new_quantities(self, size: Size) -> ResourceList:
        return {name: format_amount(name, n) for name, n in self._sizes.amounts(size).items()}

    def _new_spec(self, namespace: str, size: Size, priority: int | str | None) -> PodSpec:
        resources = {"requests": dict(self._quantities(size))}
        spec: Body = {
            "containers": [{"name": "job", "resources": resources}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,  # a history's times cover the whole of each run
            "schedulerName": self._volcano_name,
        }
        if size.gpus:  # as the admission plugin ExtendedResourceToleration would add
            spec["tolerations"] = [{"key": self._sizes.gpu, "operator": "Exists"}]
        if isinstance(priority, int):  # a PodGroup can have a priority only through a class
            name = f"priority-of-{priority}"
            body = {"metadata": {"name": name}, "value": priority}
            self._world.add(Manifest(PRIORITY_CLASS, body, ""))
            self._world.admission.add_priority_class(body)
            priority = name
        if priority:
            spec["priorityClassName"] = priority
        for field, message in self._world.admission.admit(spec, namespace, {}):
            raise ValueError(f"{field}: {message}")
        return msgspec.convert(spec, PodSpec)
