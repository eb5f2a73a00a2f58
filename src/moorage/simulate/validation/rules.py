"""The small language in which the checks on objects are written."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.errors import suggest
from moorage.files.strict import Fault, find_faults, join_path
from moorage.simulate.spelling import misspelling_of

INT32_MAX = 2**31 - 1

# Where the keys belong that a slip of indentation most often moves.
_HOMES = {
    key: home
    for home, keys in {
        "the pod's spec": "affinity nodeSelector nodeName tolerations topologySpreadConstraints "
        "priorityClassName runtimeClassName schedulingGates hostNetwork containers initContainers "
        "schedulingGroup",
        "affinity": "nodeAffinity podAffinity podAntiAffinity",
        "nodeAffinity, podAffinity or podAntiAffinity": (
            "requiredDuringSchedulingIgnoredDuringExecution "
            "preferredDuringSchedulingIgnoredDuringExecution"
        ),
        "a selector": "matchLabels matchExpressions",
        "an affinity term or a spread constraint": "topologyKey labelSelector",
        "a container": "resources ports",
        "a container's resources": "requests limits",
        "requests, limits, capacity or another map of resources": "cpu memory ephemeral-storage",
        "a container's ports": "hostPort",
        "metadata": "labels namespace",
        "the spec of a Deployment, ReplicaSet or StatefulSet": "replicas",
        "a Job's spec": "backoffLimit backoffLimitPerIndex maxFailedIndexes podFailurePolicy",
        "a PodGroup's spec": "minMember minResources scheduleTimeoutSeconds",
        "schedulingPolicy.gang": "minCount",
        "the spec of a PodGroup of scheduling.k8s.io, or a Job's spec.scheduling": (
            "schedulingPolicy disruptionMode schedulingConstraints"
        ),
        "a Queue's spec": "capability deserved guarantee reclaimable",
        "the spec of an ElasticQuota, or a LimitRange's limits": "min max",
        "a Node's spec": "taints unschedulable",
        "a Node's status": "capacity allocatable",
    }.items()
    for key in keys.split()
}


@dataclass(slots=True)
class Verdict:
    faults: list[Fault] = field(default_factory=list)
    unknown_fields: list[str] = field(default_factory=list)

    def refuse(self, path: str, message: str) -> None:
        self.faults.append((path, message))


# Checks the value at a path.
Rule = Callable[[Any, str, Verdict], None]
# Checks a value whose parts are sound. A fault's path is relative to the value.
Check = Callable[[Any], Iterable[Fault]]


def _is(value: Any, expected: type, path: str, verdict: Verdict) -> bool:
    if type(value) is not expected:
        verdict.faults += find_faults(value, expected, path)
    return type(value) is expected


def anything(value: Any, path: str, verdict: Verdict) -> None:
    """For a field whose name matters but whose content is checked elsewhere, or not at all."""


def text(value: Any, path: str, verdict: Verdict) -> None:
    _is(value, str, path, verdict)


def boolean(value: Any, path: str, verdict: Verdict) -> None:
    _is(value, bool, path, verdict)


def integer(lowest: int = 0, highest: int = INT32_MAX) -> Rule:
    def rule(value: Any, path: str, verdict: Verdict) -> None:
        if _is(value, int, path, verdict) and not lowest <= value <= highest:
            verdict.refuse(path, f"{value} is out of range; use {lowest} to {highest}")

    return rule


def text_where(fault_in: Callable[[str], str | None]) -> Rule:
    def rule(value: Any, path: str, verdict: Verdict) -> None:
        if _is(value, str, path, verdict) and (message := fault_in(value)):
            verdict.refuse(path, message)

    return rule


def one_of(*choices: str) -> Rule:
    def fault_in(value: str) -> str | None:
        if value in choices:
            return None
        return f'"{value}" is not allowed; {suggest(value, filter(None, choices))}'

    return text_where(fault_in)


def list_of(entry: Rule) -> Rule:
    def rule(value: Any, path: str, verdict: Verdict) -> None:
        if _is(value, list, path, verdict):
            for index, item in enumerate(value):
                entry(item, f"{path}[{index}]", verdict)

    return rule


def map_of(keys: Rule, values: Rule) -> Rule:
    def rule(value: Any, path: str, verdict: Verdict) -> None:
        if _is(value, dict, path, verdict):
            for key, item in value.items():
                keys(key, path, verdict)
                values(item, join_path(path, key), verdict)

    return rule


def fields(
    read: Mapping[str, Rule], *, required: str = "", unread: str = "", check: Check | None = None
) -> Rule:
    """A mapping. `required` and `unread` are names with spaces between; "*" stands for any.

    Any other key is refused if it looks like a slip, and else taken for a newer cluster's field.
    """
    required_keys, unread_keys = required.split(), frozenset(unread.split())

    def rule(value: Any, path: str, verdict: Verdict) -> None:
        if not _is(value, dict, path, verdict):
            return
        faults_before = len(verdict.faults)
        misspelt = set()
        for key, item in value.items():
            if key in read:
                read[key](item, join_path(path, key), verdict)
            elif key in unread_keys:
                continue
            elif key in _HOMES:
                verdict.refuse(join_path(path, key), f"is out of place; move it into {_HOMES[key]}")
            elif (meant := misspelling_of(key, [*read, *unread_keys])) in read:
                misspelt.add(meant)
                verdict.refuse(join_path(path, key), f'unknown key; did you mean "{meant}"?')
            elif "*" not in unread_keys:
                verdict.unknown_fields.append(join_path(path, key))
        for key in required_keys:
            if value.get(key, "") in ("", []) and key not in misspelt:
                verdict.refuse(join_path(path, key), "is required; add it")
        if check and len(verdict.faults) == faults_before:
            for where, message in check(value):
                verdict.refuse(join_path(path, where) if where else path, message)

    return rule


def exactly_one(*keys: str) -> Check:
    def check(body: dict[str, Any]) -> Iterable[Fault]:
        if sum(body.get(key, "") not in ("", []) for key in keys) != 1:
            yield "", f"needs exactly one of: {', '.join(keys)}"

    return check


def named_list(entry: Rule) -> Rule:
    def rule(value: Any, path: str, verdict: Verdict) -> None:
        faults = len(verdict.faults)
        list_of(entry)(value, path, verdict)
        if len(verdict.faults) == faults:
            seen = set()
            for index, item in enumerate(value):
                if item["name"] in seen:
                    verdict.refuse(f"{path}[{index}].name", "is used twice; rename one")
                seen.add(item["name"])

    return rule
