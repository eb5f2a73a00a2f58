"""Where every pod stands once the scheduler has nothing more to do."""

from dataclasses import dataclass, field

import msgspec

from moorage.api.node import Node
from moorage.api.pod import Pod
from moorage.api.versions import NEWEST, Features
from moorage.simulate.answers import Answers
from moorage.simulate.history import Absence, Stay
from moorage.simulate.measures.measure import Measures
from moorage.simulate.shoots import ShootOutcome
from moorage.simulate.volcano.standing import Standings


class Eviction(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    pod: str
    node: str
    preemptor: str
    moved_to: str = ""  # the node that was booked for its replacement


@dataclass
class Outcome:
    """Pods are named `namespace/name`. One that came with a node is only in `pods`."""

    nodes: list[Node]
    pods: dict[str, Pod]
    placements: dict[str, str] = field(default_factory=dict)  # to the node
    unschedulable: dict[str, str] = field(default_factory=dict)  # to the reason
    evictions: list[Eviction] = field(default_factory=list)
    shoots: ShootOutcome | None = None  # if the input has any of Gardener's objects
    standings: Standings | None = None  # if scheduler.volcano is on
    returned: set[str] = field(default_factory=set)  # made again after an eviction or a drain
    gone: set[str] = field(default_factory=set)  # finished, or deleted for good
    absences: list[Absence] = field(default_factory=list)
    history: list[Stay] = field(default_factory=list)
    answers: Answers = field(default_factory=Answers)
    measures: Measures | None = None
    has_histories: bool = False  # pods were made of jobs, and their names tell the reader little
    features: Features = field(default_factory=lambda: Features.of(NEWEST))

    @property
    def falls_short(self) -> bool:
        """Whether `--fail-on-unschedulable` fails."""
        answers = self.answers
        return bool(
            self.unschedulable
            or (self.shoots and self.shoots.unschedulable)
            or answers.not_simulated
            or answers.failed_jobs
            or answers.cut_short
            or (answers.how_many_nodes and answers.how_many_nodes.count is None)
            or (answers.replay and answers.replay.too_large)
            or (answers.drain and answers.drain.blocked)
        )

    def to_builtins(self) -> dict[str, object]:
        parts: dict[str, object] = {
            "placements": {key: self.placements[key] for key in sorted(self.placements)},
            "unschedulable": dict(sorted(self.unschedulable.items())),
            "evictions": self.evictions,
        }
        if self.standings:
            parts |= self.standings.to_builtins()
        if self.shoots:
            parts["shoots"] = self.shoots.to_builtins()
        answers: dict[str, object] = msgspec.to_builtins(self.answers)
        return parts | answers
