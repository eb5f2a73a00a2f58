"""The clusters that are simulated: standard nodes, and Deployments of assorted sizes."""

import random
from dataclasses import dataclass
from typing import NamedTuple

from bench.workload import PODS_PER_APP, Manifest, Size, named_pod
from bench.workloads.affinity import apart_but_near
from bench.workloads.spread import spread_out

GROWTH = 10

_MILLICORES = (50, 100, 150, 200, 250, 300, 400, 500, 750, 1000, 1500, 2000, 4000)
_MEBIBYTES = (64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
_RULES = (spread_out, None, None, apart_but_near, None, None)


@dataclass(frozen=True)
class Case(Size):
    def __str__(self) -> str:
        return f"{self.pods:,} pods on {self.nodes:,} nodes"


class Cases(NamedTuple):
    empty: Case  # what starting and loading the nodes cost
    light: Case
    busy: Case  # the same nodes with ten times the pods
    large: Case  # ten times both of those


def cases_for(size: Size) -> Cases:
    return Cases(
        Case(size.nodes, 0),
        Case(size.nodes, size.pods),
        Case(size.nodes, size.pods * GROWTH),
        Case(size.nodes * GROWTH, size.pods * GROWTH**2),
    )


def deployments(pods: int) -> list[Manifest]:
    """Each draws its own requests. A sixth have spread rules, and a sixth anti-affinity."""
    draw = random.Random(0)
    made = []
    for number in range(pods // PODS_PER_APP):
        name = f"app-{number}"
        labels, rules = {"app": name}, _RULES[number % len(_RULES)]
        requests = {"cpu": f"{draw.choice(_MILLICORES)}m", "memory": f"{draw.choice(_MEBIBYTES)}Mi"}
        pod = named_pod(name, labels, requests, **(rules(labels) if rules else {}))
        spec = {
            "replicas": PODS_PER_APP,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        }
        kind = {"apiVersion": "apps/v1", "kind": "Deployment"}
        made.append(kind | {"metadata": {"name": name}, "spec": spec})
    return made
