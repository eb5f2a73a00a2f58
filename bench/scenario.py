"""What a scenario is given, and what it hands back."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.workload import SIZES, Size, Workload
from moorage.errors import UserError, suggest

Columns = Mapping[str, tuple[Callable[[Any], float], str]]  # title: a run's figure, and its format

NOT_ENFORCED = "The targets are set for the full size, and are not enforced here."


@dataclass(frozen=True)
class Options:
    size: Size
    workloads: Sequence[Workload]
    contenders: Sequence[str]
    repeats: int
    scratch: Path  # removed afterwards
    against: Path | None = None  # a checkout of another revision

    @property
    def full(self) -> bool:
        """Whether this is the size that the targets are set for."""
        return self.size == SIZES["full"]


@dataclass(frozen=True)
class Outcome:
    markdown: str
    data: object  # anything that msgspec encodes
    failures: Sequence[str]


@dataclass(frozen=True)
class Target:
    goal: str
    measured: str
    met: bool


def conclude(
    options: Options,
    sections: Sequence[str],
    targets: Sequence[Target],
    faults: Sequence[str],
    data: object,
) -> Outcome:
    """Add the table of targets. Faults fail at any size, and missed targets at the full one."""
    if targets:
        rows = [[each.goal, each.measured, "met" if each.met else "missed"] for each in targets]
        sections = [*sections, markdown_table(["Target", "Measured", "Verdict"], rows)]
    if options.full:
        faults = [*faults, *(f"{t.goal}: missed, at {t.measured}" for t in targets if not t.met)]
    elif targets:
        sections = [*sections, NOT_ENFORCED]
    return Outcome("\n\n".join(sections), data, faults)


def check_choice(option: str, name: str, valid: Collection[str]) -> None:
    if name not in valid:
        raise UserError(f'{option}: "{name}" is unknown; {suggest(name, valid)}')


def first_few(label: str, violations: Sequence[str]) -> list[str]:
    return [f"{label}: {wrong}" for wrong in violations[:5]]


def medians(columns: Columns, runs: Iterable[object]) -> list[str]:
    runs = list(runs)
    return [format(median(map(value, runs)), style) for value, style in columns.values()]


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
