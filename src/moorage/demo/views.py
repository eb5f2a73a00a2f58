"""Ways to show the cluster after a chapter."""

from collections import Counter, defaultdict
from collections.abc import Callable

from rich.text import Text

from moorage.api.node import ZONE_LABEL
from moorage.api.requests import CPU, MEMORY, spec_requests
from moorage.sandbox.nodes import GPU
from moorage.simulate.outcome import Outcome
from moorage.simulate.report import columns

_LONGEST_BAR = 24


def nodes(outcome: Outcome) -> Text:
    rows = [
        (
            node.key,
            node.metadata.labels[ZONE_LABEL],
            *(str(node.status.allocatable.get(name, "-")) for name in (CPU, MEMORY, GPU)),
            ", ".join(f"{taint.key}:{taint.effect}" for taint in node.spec.taints) or "-",
        )
        for node in outcome.nodes
    ]
    return columns(("NODE", "ZONE", "CPU", "MEMORY", "GPUS", "TAINTS"), sorted(rows))


def by_pod(app: str) -> Callable[[Outcome], Text]:
    def view(outcome: Outcome) -> Text:
        zones = _zones(outcome)
        rows = [
            (outcome.pods[key].metadata.name, node, zones[node])
            for key, node in _placements(outcome, app).items()
        ]
        return columns(("POD", "NODE", "ZONE"), sorted(rows))

    return view


def by_zone(app: str) -> Callable[[Outcome], Text]:
    def view(outcome: Outcome) -> Text:
        zones = _zones(outcome)
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for node in _placements(outcome, app).values():
            counts[zones[node]][node] += 1
        rows = [
            (
                zone,
                f"{'■' * min(on_node.total(), _LONGEST_BAR)} {on_node.total()}",
                ", ".join(f"{node} ({count})" for node, count in sorted(on_node.items())),
            )
            for zone, on_node in counts.items()
        ]
        table = columns(("ZONE", "PODS", "NODES"), sorted(rows))
        table.highlight_regex("■+", "green")
        return table

    return view


def reasons(app: str) -> Callable[[Outcome], Text]:
    def view(outcome: Outcome) -> Text:
        names: dict[str, list[str]] = defaultdict(list)
        for key, message in sorted(outcome.unschedulable.items()):
            if app_of(outcome, key) == app:
                names[message].append(outcome.pods[key].metadata.name)
        return Text("\n").join(
            Text.assemble((", ".join(pods), "yellow"), ": ", message)
            for message, pods in names.items()
        )

    return view


def gpus(outcome: Outcome) -> Text:
    taken: Counter[str] = Counter()
    for key in outcome.placements:
        pod = outcome.pods[key]
        taken[f"{pod.metadata.namespace}/{app_of(outcome, key)}"] += spec_requests(pod.spec).get(
            GPU, 0
        )
    capacity = sum(int(node.status.allocatable.get(GPU, 0)) for node in outcome.nodes)
    rows = [(app, f"{'■' * count} {count}") for app, count in sorted(taken.items()) if count]
    if free := capacity - taken.total():
        rows.append(("free", f"{'□' * free} {free}"))
    table = columns(("APP", "GPUS"), rows)
    table.highlight_regex("■+", "green")
    return table


def evictions(outcome: Outcome) -> Text:
    return Text("\n").join(
        Text.assemble((eviction.pod, "red"), f" was evicted from {eviction.node}")
        for eviction in outcome.evictions
    )


def together(*parts: Callable[[Outcome], Text]) -> Callable[[Outcome], Text]:
    return lambda outcome: Text("\n").join(part(outcome) for part in parts)


def app_of(outcome: Outcome, key: str) -> str:
    return outcome.pods[key].metadata.labels.get("app", "")


def _zones(outcome: Outcome) -> dict[str, str]:
    return {node.key: node.metadata.labels[ZONE_LABEL] for node in outcome.nodes}


def _placements(outcome: Outcome, app: str) -> dict[str, str]:
    return {key: node for key, node in outcome.placements.items() if app_of(outcome, key) == app}
