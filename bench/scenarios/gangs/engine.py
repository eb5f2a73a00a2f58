"""The engine's CPU time for one large gang, and for the same pods singly, with no API server."""

from dataclasses import dataclass, field
from statistics import median

from bench.engine_alone import drain_alone
from bench.workload import Size, named_pod, standard_nodes
from bench.workloads.gangs import joined, pod_group
from bench.workloads.spread import spread_out

_PAIRS = 7
_SHARE_OF_BACKLOG = 5  # 2,000 pods at the full size
_LABELS = {"app": "train"}


@dataclass
class Cost:
    """CPU seconds of each run."""

    rules: str
    pods: int
    singly: list[float] = field(default_factory=list)
    as_gang: list[float] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return median(self.as_gang) / median(self.singly)


def engine_costs(size: Size, repeats: int = 1) -> list[Cost]:
    nodes, count = standard_nodes(size), size.pods // _SHARE_OF_BACKLOG
    costs = []
    for rules, spec in {"no spread": {}, "spread": spread_out(_LABELS)}.items():
        singles = [named_pod(f"pod-{n:06}", _LABELS, **spec) for n in range(count)]
        members = [joined(pod, "train") for pod in singles]
        cost = Cost(rules, count)
        sides = [(cost.singly, singles, []), (cost.as_gang, members, [pod_group("train", count)])]
        for _ in range(_PAIRS * repeats):
            for times, pods, groups in sides:
                run = drain_alone(nodes, pods, groups)
                times.append(run.seconds_a_pod * count)
                cost.violations += run.violations
            sides.reverse()
        costs.append(cost)
    return costs
