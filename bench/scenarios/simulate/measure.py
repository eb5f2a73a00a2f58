"""One run of the real command, and the check of what it printed."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.checker import violations
from bench.scenarios.simulate import timed
from bench.scenarios.simulate.inputs import Case, deployments
from bench.workload import NAMESPACE, Manifest, name_of, standard_nodes


@dataclass(frozen=True)
class Run:
    case: Case
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    violations: Sequence[str]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    failure: str


def run_simulate(arguments: Sequence[str], output: Path, seed: int) -> Cost:
    simulate = [sys.executable, "-m", "moorage", "simulate", "-o", "json", "--seed", str(seed)]
    command = [sys.executable, "-I", timed.__file__, str(output), *simulate, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds, cpu_seconds, peak_bytes = done.stdout.split()
    failure = f"it failed: {done.stderr.strip()}" if done.returncode else ""
    return Cost(float(seconds), float(cpu_seconds), int(peak_bytes), failure)


class Trial:
    """A case, written to files."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.case = case
        self._nodes, self._deployments = standard_nodes(case), deployments(case.pods)
        self._input, self._output = folder / "cluster.json", folder / "outcome.json"
        self._checked: dict[bytes, list[str]] = {}  # with one seed, every run prints the same
        folder.mkdir(parents=True)
        items = self._nodes + self._deployments
        self._input.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def run(self) -> Run:
        cost = run_simulate([str(self._input)], self._output, seed=1)
        wrong = [cost.failure] if cost.failure else self._check()
        return Run(self.case, cost.seconds, cost.cpu_seconds, cost.peak_bytes, wrong)

    def _check(self) -> list[str]:
        printed = self._output.read_bytes()
        if printed not in self._checked:
            placements = json.loads(printed)["placements"]
            self._checked[printed] = misplaced(self._nodes, self._deployments, placements)
        return self._checked[printed]


def misplaced(
    nodes: Sequence[Manifest], workloads: Sequence[Manifest], placements: Mapping[str, str]
) -> list[str]:
    """Each pod is taken to be what the template says of the Deployment that it is named after."""
    specs = {f"{NAMESPACE}/{name_of(each)}": each["spec"] for each in workloads}
    pods, placed, found = [], Counter[str](), []
    for key in placements:
        if spec := specs.get(owner := key.rsplit("-", 2)[0]):
            template = spec["template"]
            pods.append(template | {"metadata": template["metadata"] | {"name": key}})
            placed[owner] += 1
        else:
            found.append(f"{key} belongs to no Deployment")
    found += [
        f"{owner} has {placed[owner]} of its {spec['replicas']} pods placed"
        for owner, spec in specs.items()
        if placed[owner] != spec["replicas"]
    ]
    return found + violations(nodes, pods, placements)
