"""What the page's script is given."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from moorage.api.node import Node
from moorage.files.wording import duration
from moorage.simulate.measures.measure import BUSIEST, END, MEAN, STEPS, Measures
from moorage.simulate.measures.stays import Floats
from moorage.simulate.page.causes import group_by_cause
from moorage.simulate.report import summary
from moorage.simulate.whatif.comparison import Run, rows_of
from moorage.simulate.whatif.job_tables import job_tables
from moorage.simulate.whatif.text import sentences

_TENANTS_SHOWN = 12
_MOST_GROUPS = 40  # of nodes, by one label
_MOST_LABELS = 30
_TELLING_LABELS = ("pool", "nodegroup", "instance-type", "zone")


def page_data(runs: Sequence[Run], seed: int | None) -> dict[str, object]:
    nodes = runs[0].outcome.nodes
    return {
        "seed": None if seed is None else str(seed),
        "nodes": [node.key for node in nodes],
        "labels": _labels(nodes),
        "rows": rows_of([run.outcome for run in runs]),
        "jobTables": job_tables(runs),
        "runs": [_run(run) for run in runs],
    }


def _run(run: Run) -> dict[str, object]:
    outcome, measures = run.outcome, run.outcome.measures
    assert measures is not None
    moments = {
        BUSIEST: f"Busiest ({duration(measures.busiest_at)})",
        MEAN: "Mean over the replay",
        END: "At the end",
    }
    waited = {stay.pod.key: (stay.pod, stay.obstacle) for stay in outcome.history if stay.obstacle}
    return {
        "name": run.config or "built-in configuration",
        "sentences": [summary(outcome).plain, *sentences(outcome)],
        "resources": measures.resources,
        "allocatable": _columns(measures.allocatable),
        "unused": np.flatnonzero(~measures.in_use).tolist(),
        "moments": [
            {"name": moments[name], "requested": _columns(amounts)}
            for name, amounts in measures.requested.items()
        ],
        "shares": _shares(measures),
        "timeline": measures.metrics.timeline,
        "pending": group_by_cause((outcome.pods[k], m) for k, m in outcome.unschedulable.items()),
        "waited": group_by_cause(waited.values()) if outcome.answers.replay else [],
    }


def _columns(amounts: Floats) -> list[list[float]]:
    return [[int(n) if n.is_integer() else n for n in row] for row in amounts.T.round(2).tolist()]


def _shares(measures: Measures) -> dict[str, object]:
    order = np.lexsort((-measures.asked.sum(axis=0), -measures.held.sum(axis=0))).tolist()
    groups = [(measures.tenants[index], [index]) for index in order]
    if len(order) > _TENANTS_SHOWN:
        rest = order[_TENANTS_SHOWN - 1 :]
        groups[_TENANTS_SHOWN - 1 :] = [(f"{len(rest):,} others", rest)]
    parts = {"held": measures.held, "asked": measures.asked, "fair": measures.fair}
    seconds = (measures.metrics.seconds or 0) if len(measures.held) > 1 else 0
    return {
        "noun": measures.tenancy.noun,
        "times": [duration(seconds * step / STEPS) for step in range(STEPS + 1) if seconds],
        "tenants": [
            {"name": name}
            | {part: a[:, members].sum(axis=1).round(4).tolist() for part, a in parts.items()}
            for name, members in groups
        ],
    }


def _labels(nodes: Sequence[Node]) -> list[dict[str, object]]:
    """Those that split the nodes into a few groups, the most telling first."""
    seen: dict[str, set[str | None]] = defaultdict(set)
    for node in nodes:
        for key, value in node.metadata.labels.items():
            seen[key].add(value)
    labels: list[dict[str, object]] = []
    for key in sorted(seen, key=lambda key: (_rank(key), key)):
        if len(seen[key]) > _MOST_GROUPS or len(labels) == _MOST_LABELS:
            continue
        values = [node.metadata.labels.get(key) for node in nodes]
        numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
        if 1 < len(numbers) < len(nodes):
            labels.append({"key": key, "values": list(numbers), "of": [numbers[v] for v in values]})
    return labels


def _rank(key: str) -> int:
    ranks = (rank for rank, word in enumerate(_TELLING_LABELS) if word in key.lower())
    return next(ranks, len(_TELLING_LABELS))
