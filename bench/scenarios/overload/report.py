"""The table of costly inputs, and their targets."""

from collections.abc import Sequence

from bench.scenario import Options, Outcome, Target, conclude, markdown_table
from bench.scenarios.overload.measure import PODS_PER_SECOND, Run

_HEADER = (
    "Input",
    "Started or told after, s",
    "Victims",
    "Longest wait of another pod, s",
    "Longest between renewals, s",
)


def report(
    options: Options,
    runs: Sequence[Run],
    failures: Sequence[str],
    title: str = "Costly inputs",
    longest_wait: float = 5.0,
) -> Outcome:
    rows = [
        [
            run.title,
            f"{run.settled:.1f}",
            f"{run.victims:,}",
            f"{run.longest_wait:.1f}",
            f"{run.longest_between_renewals:.1f}",
        ]
        for run in runs
    ]
    longest = max((run.longest_wait for run in runs), default=0.0)
    goal = f"An unrelated pod is bound within {longest_wait:g} s"
    lost = [f"The Lease changed hands under: {r.title}" for r in runs if r.lease_changes]
    heading = f"## {title}\n\nTwo replicas, and {PODS_PER_SECOND} unrelated pods a second."
    return conclude(
        options,
        [heading, markdown_table(_HEADER, rows)],
        [Target(goal, f"{longest:.1f} s", longest <= longest_wait)],
        [*failures, *lost],
        runs,
    )
