"""The tree that Queues' hierarchy annotations describe."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from moorage.api.volcano import ROOT_QUEUE
from moorage.plugins.volcano.framework.job import JobQueue

PATH = "volcano.sh/hierarchy"
WEIGHTS = "volcano.sh/hierarchy-weights"


@dataclass(eq=False)
class Branch:
    """A leaf has no children, and one queue."""

    weight: float
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)
    queues: list[JobQueue] = field(default_factory=list)  # all that are under it

    @property
    def siblings(self) -> list["Branch"]:
        """With itself."""
        return self.parent.children if self.parent else [self]

    def grow(self, weight: float) -> "Branch":
        self.children.append(Branch(weight, self))
        return self.children[-1]


# For each queue, the branches from just below the root down to its leaf.
Paths = Mapping[JobQueue, list[Branch]]


def paths_of(queues: Mapping[str, JobQueue], notice: Callable[[str], None]) -> Paths:
    root, paths = Branch(1), {}
    named: dict[tuple[Branch, str], Branch] = {}
    for _, queue in sorted(queues.items()):
        if queue.item is None:
            continue
        path = [root]
        for name, weight in _steps(queue, queue.item.metadata.annotations, notice):
            if (path[-1], name) not in named:
                named[path[-1], name] = path[-1].grow(weight)
            path.append(named[path[-1], name])
            if path[-1].weight != weight:
                notice(
                    f'Queue {queue.name}: {WEIGHTS} gives "{name}" {weight:g}, but Queue '
                    f"{path[-1].queues[0].name} gives it {path[-1].weight:g}, which counts"
                )
        paths[queue] = [*path[1:], path[-1].grow(queue.weight)]
        for branch in paths[queue]:
            branch.queues.append(queue)
    return paths


def _steps(
    queue: JobQueue, marks: Mapping[str, str], notice: Callable[[str], None]
) -> list[tuple[str, float]]:
    names = [name for part in marks.get(PATH, "").split("/") if (name := part.strip())]
    try:
        weights = [float(part) for part in marks.get(WEIGHTS, "").split("/") if part.strip()]
    except ValueError:
        weights = []
    if names and (len(weights) != len(names) or not all(map(math.isfinite, weights))):
        notice(
            f"Queue {queue.name}: {WEIGHTS} needs a number for each part of {PATH}, "
            "like 1/2/8 for root/eng/prod; until then each is 1"
        )
        weights = [1.0] * len(names)
    steps = [(name, max(weight, 1.0)) for name, weight in zip(names, weights, strict=False)]
    return steps[1:] if names[:1] == [ROOT_QUEUE] else steps
