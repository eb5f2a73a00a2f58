"""When the input says that each pod arrives, and how long it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from moorage.api.job import JOB
from moorage.api.meta import parse_time
from moorage.api.pod import POD, Pod
from moorage.simulate.clock import ARRIVES_AFTER, LONGEST_SECONDS, PREFIX, RUNS_FOR, span
from moorage.simulate.findings import Findings
from moorage.simulate.load import Scenario
from moorage.simulate.manifests import Manifest, OwnerKey, value_at
from moorage.simulate.workloads.controllers import COMPOSED
from moorage.simulate.workloads.job import completions_left
from moorage.simulate.world import MAX_PODS

_DAY = 86400.0
_YEAR_3000 = 32_503_680_000


@dataclass
class Timetable:
    """Pods are keyed by `namespace/name`."""

    start: float  # the Unix time at which the clock shows zero
    arrivals: dict[str, float] = field(default_factory=dict)  # of the pods without a node
    durations: dict[str, float] = field(default_factory=dict)
    head_starts: dict[str, float] = field(default_factory=dict)  # how long each has run by zero
    stand_ins: set[str] = field(default_factory=set)  # they last for their workload's deadline


def read_timetable(scenario: Scenario, findings: Findings, start: float) -> Timetable:
    """`start` holds unless pods or workloads say when they were made."""
    workloads = {(m.namespace, m.kind.name, m.name): m for m in scenario.manifests}
    fired = {key: firing.time for firing in scenario.firings for key in firing.pods}
    table = Timetable(start if scenario.settled else scenario.submissions.start or start)
    created = {}
    recorded = scenario.playback.pods if scenario.playback else ()
    for pod in (pod for pod in scenario.pods if pod.key not in recorded):
        origin = scenario.origins[pod.key]
        sources = _sources(pod, origin, workloads)
        controller = sources[1] if origin.kind is POD and len(sources) > 1 else sources[0]
        if (duration := _duration(pod, sources, findings)) is not None:
            table.durations[pod.key] = duration
        elif (deadline := _deadline_of(controller)) is not None:
            table.durations[pod.key] = deadline
            table.stand_ins.add(pod.key)
        if controller.kind is JOB and completions_left(controller) > MAX_PODS:
            message = f"passes the limit of {MAX_PODS:,} pods in a simulation; use fewer"
            findings.error(controller.fault("spec.completions", message))
        after = _annotation(ARRIVES_AFTER, pod, sources, findings)
        if not pod.spec.node_name:
            table.arrivals[pod.key] = after or 0.0
        stamp = origin.metadata.get("creationTimestamp")
        if after is None and stamp and pod.key not in fired:
            created[pod.key] = _time(stamp, origin, "metadata.creationTimestamp", findings)
    _date(table, created, scenario, findings)
    table.arrivals |= {key: max(time - table.start, 0.0) for key, time in fired.items()}
    if playback := scenario.playback:
        table.arrivals |= playback.arrivals
        table.durations |= playback.durations
        table.head_starts |= playback.head_starts
    findings.raise_errors()
    return table


def period_of(scenario: Scenario, table: Timetable, until: float | None) -> tuple[float, float]:
    """When CronJobs fire, in Unix time. With no end given, for a day or until all has come."""
    if until is None and scenario.playback:
        until = scenario.playback.seconds
    if until is None:
        submitted = (job.arrives for job in scenario.submissions.jobs)
        until = max([_DAY, *table.arrivals.values(), *submitted])
    return table.start, table.start + until


def _sources(pod: Pod, origin: Manifest, workloads: Mapping[OwnerKey, Manifest]) -> list[Manifest]:
    """Those whose annotations hold for the pod, the nearest first."""
    sources = [] if origin.kind in COMPOSED else [origin]
    if (owner := pod.metadata.controller) and (origin.kind is POD or not sources):
        sources += filter(None, [workloads.get((origin.namespace, owner.kind, owner.name))])
    sources = sources or [origin]
    while (above := workloads.get(sources[-1].owner)) and above.kind in COMPOSED:
        if above in sources:
            break
        sources.append(above)
    return sources if origin in sources else [*sources, origin]


def _date(
    table: Timetable, created: dict[str, float], scenario: Scenario, findings: Findings
) -> None:
    """A dump's clock starts no sooner than its newest running pod was made."""
    waiting = {key: time for key, time in created.items() if key in table.arrivals}
    running = [time for key, time in created.items() if key not in waiting]
    first = [min(waiting.values())] if waiting else []
    if not scenario.settled:  # a snapshot says when it was taken
        table.start = max([*first, *running], default=table.start)
    table.arrivals |= {key: max(time - table.start, 0.0) for key, time in waiting.items()}
    for pod in scenario.pods:
        if pod.spec.node_name and pod.status.start_time and pod.key in table.durations:
            origin = scenario.origins[pod.key]
            began = _time(pod.status.start_time, origin, "status.startTime", findings)
            table.head_starts[pod.key] = max(table.start - began, 0.0)


def _duration(pod: Pod, sources: Sequence[Manifest], findings: Findings) -> float | None:
    """A kubelet ends a pod at its own deadline."""
    own = _annotation(RUNS_FOR, pod, sources, findings), pod.spec.active_deadline_seconds
    return min((seconds for seconds in own if seconds is not None), default=None)


def _deadline_of(workload: Manifest) -> int | None:
    for path in (("template", "spec"), (), ("runPolicy",)):
        deadline = value_at(workload.spec, *path, "activeDeadlineSeconds")
        if type(deadline) is int and deadline >= 0:
            return min(deadline, LONGEST_SECONDS)
    return None


def _annotation(
    key: str, pod: Pod, sources: Sequence[Manifest], findings: Findings
) -> float | None:
    """The pod's own comes before its workload's."""
    origin = sources[0]
    own = "metadata" if origin.kind is POD else "spec.template.metadata"
    own = "a pod template's metadata" if origin.kind in COMPOSED else own
    places = [(origin, own, pod.metadata.annotations)]
    places += [(each, "metadata", each.metadata.get("annotations", {})) for each in sources]
    for source, path, annotations in places:
        for name in annotations:
            if name.startswith(PREFIX) and name not in (ARRIVES_AFTER, RUNS_FOR):
                message = f"is not known; write {ARRIVES_AFTER} or {RUNS_FOR}"
                findings.error(source.fault(f"{path}.annotations.{name}", message))
        if key in annotations:
            try:
                return span(annotations[key], f"{path}.annotations.{key}")
            except ValueError as error:
                findings.error(source.fault("", str(error)))
    return None


def _time(text: object, source: Manifest, path: str, findings: Findings) -> float:
    try:
        if 0 < (time := parse_time(str(text))) < _YEAR_3000:
            return time
    except (ValueError, OverflowError):
        pass
    findings.error(source.fault(path, f'"{text}" is not a time; write 2025-01-01T12:00:00Z'))
    return 0.0
