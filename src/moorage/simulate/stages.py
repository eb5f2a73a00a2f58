"""Pods that a controller makes only once others are on nodes, or have finished."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.api.meta import Kind
from moorage.api.owner import Owner, Part, Until
from moorage.api.owners.members import OWNER_KINDS, OwnerOfPod, owner_of
from moorage.api.pod import Pod


@dataclass(frozen=True, eq=False)
class Awaited:
    """A simulated pod is ready as soon as it has a node."""

    name: str  # for messages
    pods: Sequence[str]  # their keys
    until: Until
    enough: int | None = None  # if not all


@dataclass(frozen=True, eq=False)
class Stage:
    pods: Sequence[str]
    after: Sequence[Awaited]
    any_will_do: bool = False


def stages_of_owners(
    objects: Mapping[Kind[Any], Mapping[str, Owner]],
    pods: Iterable[Pod],
    is_made: Callable[[Pod], bool],
) -> Iterator[Stage]:
    """As the owners' parts say. A pod that the input has is past waiting."""
    staged = {
        (kind, key): (owner, {part.name: part for part in owner.parts})
        for kind in OWNER_KINDS
        for key, owner in objects.get(kind, {}).items()
        if any(part.after for part in owner.parts)
    }
    members: dict[tuple[OwnerOfPod, str, str], list[str]] = defaultdict(list)
    late: dict[tuple[OwnerOfPod, str, str], list[str]] = defaultdict(list)
    for pod in pods if staged else ():
        found = owner_of(pod.metadata)
        if found is None or (found.kind, found.key) not in staged:
            continue
        found, (owner, parts) = found._replace(label=""), staged[found.kind, found.key]
        if part := parts.get(owner.part_of(pod.metadata.labels)):
            unit = pod.metadata.labels.get(part.unit.key, "") if part.unit else ""
            for each in dict.fromkeys(("", unit)):
                members[found, part.name, each].append(pod.key)
            if part.after and is_made(pod):
                late[found, part.name, unit if _follows_own_leader(part) else ""].append(pod.key)
    for (found, name, unit), keys in late.items():
        after = sorted(staged[found.kind, found.key][1][name].after, key=lambda each: each[0])
        title = f"{found.kind.name} {found.gang}"
        yield Stage(
            keys,
            [Awaited(f'"{n}" of {title}', members[found, n, unit], until) for n, until in after],
        )


def _follows_own_leader(part: Part) -> bool:
    return any(until is Until.BOUND for _, until in part.after)


class Stages:
    """Holds pods back, and hands them to `release` once they are made."""

    def __init__(self, stages: Iterable[Stage], release: Callable[[Pod], None]) -> None:
        self._release = release
        self._stage_of: dict[str, Stage] = {}
        self._held: dict[Stage, list[Pod]] = defaultdict(list)
        self._waits: dict[str, list[tuple[Stage, Awaited]]] = defaultdict(list)  # for each pod
        self._reached: dict[Awaited, set[str]] = defaultdict(set)
        for stage in stages:
            self._stage_of |= dict.fromkeys(stage.pods, stage)
            for awaited in stage.after:
                for key in awaited.pods:
                    self._waits[key].append((stage, awaited))

    def holds(self, pod: Pod) -> bool:
        stage = self._stage_of.get(pod.key) if self._stage_of else None
        if stage is None or not self._unmet(stage):
            return False
        self._held[stage].append(pod)
        return True

    def awaits_end_of(self, key: str) -> bool:
        return any(awaited.until is Until.COMPLETE for _, awaited in self._waits.get(key, ()))

    def note_progress(self, key: str, *, has_finished: bool) -> None:
        for stage, awaited in self._waits.get(key, ()):
            if has_finished or awaited.until is not Until.COMPLETE:
                self._reached[awaited].add(key)
                if stage in self._held and not self._unmet(stage):
                    for pod in self._held.pop(stage):
                        self._release(pod)

    def note_loss(self, key: str) -> None:
        for _, awaited in self._waits.get(key, ()):
            self._reached[awaited].discard(key)

    def still_held(self) -> Iterator[tuple[Pod, Awaited]]:
        for stage, pods in self._held.items():
            awaited = self._unmet(stage)[0]
            yield from ((pod, awaited) for pod in pods)

    def _unmet(self, stage: Stage) -> list[Awaited]:
        unmet = [each for each in stage.after if not self._is_met(each)]
        return [] if stage.any_will_do and len(unmet) < len(stage.after) else unmet

    def _is_met(self, awaited: Awaited) -> bool:
        reached = len(self._reached[awaited])
        return reached == len(awaited.pods) or (
            awaited.enough is not None and reached >= awaited.enough
        )
