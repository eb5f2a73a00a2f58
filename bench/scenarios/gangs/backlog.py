"""The basic workload's pods, in gangs."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.workload import Manifest, Size, named_pod
from bench.workloads.gangs import MEMBERS, WORKLOAD, joined, pod_group

_GANGS_PER_DOOMED = 100
_TOO_BIG = {"cpu": "1000"}


@dataclass(frozen=True)
class Backlog:
    pods: Sequence[Manifest]  # all of which fit
    groups: Sequence[Manifest] = ()
    doomed: Sequence[Manifest] = ()  # members of gangs that can never be complete


def gang_backlog(size: Size) -> Backlog:
    """A few more gangs have one member that fits nowhere, or none could end up partial."""
    pods, groups = WORKLOAD.pods(size), WORKLOAD.groups(size)
    doomed_names = [f"doomed-{n}" for n in range(max(len(groups) // _GANGS_PER_DOOMED, 1))]
    doomed = [
        joined(named_pod(f"{name}-{n:02}", {}, _TOO_BIG if n == MEMBERS - 1 else None), name)
        for name in doomed_names
        for n in range(MEMBERS)
    ]
    return Backlog(pods, [pod_group(name, MEMBERS) for name in doomed_names] + groups, doomed)
