"""The table of costly inputs, and their targets."""

from collections.abc import Sequence

from bench.scenario import Options, Outcome, Target, conclude, markdown_table
from bench.scenarios.overload.measure import PODS_PER_SECOND, Run

LONGEST_WAIT = 5.0

_HEADER = (
    "Input",
    "Started or told after, s",
    "Victims",
    "Longest wait of another pod, s",
    "Longest between renewals, s",
)


def report(options: Options, runs: Sequence[Run], failures: Sequence[str]) -> Outcome:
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
    goal = f"An unrelated pod is bound within {LONGEST_WAIT:g} s"
    lost = [f"overload: the Lease changed hands under: {r.title}" for r in runs if r.lease_changes]
    heading = f"## Costly inputs\n\nTwo replicas, and {PODS_PER_SECOND} unrelated pods a second."
    return conclude(
        options,
        [heading, markdown_table(_HEADER, rows)],
        [Target(goal, f"{longest:.1f} s", longest <= LONGEST_WAIT)],
        [*failures, *lost],
        runs,
    )
