"""The engine's CPU time a pod with each form of one score, with no API server."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from bench.engine_alone import drain_alone
from bench.scenarios.plugins.priced import EXAMPLE, priced_nodes, unheeded
from bench.workload import Size
from bench.workloads import unique
from moorage.config.load import load_configuration

_ROUNDS = 3
_FOLDER = Path(__file__).parent / "forms"
# Each form's file, and the share of the backlog that it is timed on.
_FORMS = {
    "no plugin": (None, 5),
    "inputs declared": (EXAMPLE, 5),
    "not declared, array form": (_FOLDER / "on_arrays.py", 5),
    "not declared, node by node": (_FOLDER / "undeclared.py", 100),
}


@dataclass
class Cost:
    form: str
    pods: int
    seconds: list[float] = field(default_factory=list)  # of CPU, in each run
    violations: list[str] = field(default_factory=list)

    @property
    def seconds_a_pod(self) -> float:
        return median(self.seconds) / self.pods


def engine_costs(size: Size, repeats: int = 1) -> list[Cost]:
    nodes, backlog = priced_nodes(size), unique.WORKLOAD.pods(size)
    costs = [Cost(form, max(size.pods // share, 1)) for form, (_, share) in _FORMS.items()]
    for turn in range(_ROUNDS * repeats):
        for cost in reversed(costs) if turn % 2 else costs:
            file, pods = _FORMS[cost.form][0], backlog[: cost.pods]
            settings = replace(load_configuration(None, file).scheduler, plugin_deadline="1m")
            run = drain_alone(nodes, pods, settings=settings)
            cost.seconds.append(run.seconds_a_pod * cost.pods)
            cost.violations += run.violations
            cost.violations += unheeded(nodes, run.placements) if file else []
    return costs
