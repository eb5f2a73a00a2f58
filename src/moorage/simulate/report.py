"""An outcome for people to read. It stays a screen or two long however many pods there are."""

import io
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from moorage.api.owners.members import owner_of
from moorage.api.pod import Pod
from moorage.api.pod_group import AUTOMATIC_PREFIX, GROUP_ANNOTATION, group_of
from moorage.api.quantity import format_amount
from moorage.api.requests import CPU, MEMORY, PODS, Amounts, is_extended
from moorage.files.text import printable
from moorage.files.wording import counted
from moorage.simulate.findings import first_few
from moorage.simulate.outcome import Outcome
from moorage.simulate.usage import Usage, node_usage, total
from moorage.simulate.volcano.standing import Standings
from moorage.simulate.workloads.replicas import deployment_of

MAX_ROWS = 30
_NODES_NAMED = 3
_EXTENDED_COLUMNS = 3
_NUMBER = re.compile(r"[0-9]++(?![a-z])")
_SCALES = {CPU: (1000, ""), MEMORY: (2**30, "Gi")}


def terminal() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    return Console(markup=False, highlight=False, emoji=False)


def report(outcome: Outcome, *, complete: bool = False) -> Text:
    """With `complete`, list every pod and node."""
    limit = None if complete else MAX_ROWS
    by_pod = complete or len(outcome.placements) <= MAX_ROWS
    placed = _pod_table if by_pod else _workload_table
    all_left = outcome.gone and len(outcome.gone) == len(outcome.pods)
    sections = [
        Text() if outcome.has_histories and not complete else placed(outcome),
        Text() if all_left else node_table(outcome, limit),
        *(_queue_tables(outcome.standings, limit) if outcome.standings else ()),
        _eviction_table(outcome, limit),
        refusals(outcome, limit),
        summary(outcome),
    ]
    return Text("\n\n").join(section for section in sections if section)


def summary(outcome: Outcome) -> Text:
    placed, refused = len(outcome.placements), len(outcome.unschedulable)
    used = len(set(outcome.placements.values()))
    text = f"Placed {placed:,} of {counted(placed + refused, 'pod')}"
    text += f" on {used:,} of {counted(len(outcome.nodes), 'node')}"
    if bound := sum(1 for pod in outcome.pods.values() if pod.spec.node_name):
        text += f"; {bound:,} more already had a node"
    if moved := sum(1 for eviction in outcome.evictions if eviction.moved_to):
        text += f"; {moved:,} moved"
    if evicted := len(outcome.evictions) - moved:
        text += f"; {evicted:,} evicted"
    if refused:
        text += f"; {refused:,} unschedulable"
    return Text(f"{text}.", "bold yellow" if outcome.falls_short else "bold green")


def workload_of(pod: Pod) -> str:
    namespace, owner = pod.metadata.namespace, pod.metadata.controller
    if deployment := deployment_of(pod):
        return f"Deployment {namespace}/{deployment}"
    if above := owner_of(pod.metadata):
        return f"{above.kind.name} {above.key}"
    if owner:
        return f"{owner.kind} {namespace}/{owner.name}"
    return f"Pods in {namespace}"


def node_table(outcome: Outcome, limit: int | None = MAX_ROWS) -> Text:
    usage = sorted(node_usage(outcome), key=lambda node: _natural(node.name))
    whole = total(usage)
    extended = [name for name, size in whole.requested.items() if size and is_extended(name)]
    resources = [PODS, CPU, MEMORY, *sorted(extended)[: limit and _EXTENDED_COLUMNS]]
    shown = usage
    if limit and len(usage) > limit:
        shown = sorted(usage, key=lambda node: -node.fullness)[: limit // 3]
    rows = [[node.name, *(_share(node, name) for name in resources)] for node in shown]
    if len(shown) < len(usage):
        rows.append([f"all {len(usage):,} nodes", *(_share(whole, name) for name in resources)])
    title = "NODE" if shown is usage else "FULLEST NODES"
    return columns([title, *(name.upper() for name in resources)], rows)


def refusals(outcome: Outcome, limit: int | None = MAX_ROWS) -> Text:
    """The unschedulable pods, grouped by gang or workload, and by reason."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key in sorted(outcome.unschedulable, key=_natural):
        groups[_group_of(outcome.pods[key]), outcome.unschedulable[key]].append(key)
    if not groups:
        return Text()
    lines = [Text("UNSCHEDULABLE", "bold")]
    for (group, message), keys in sorted(groups.items(), key=lambda g: -len(g[1]))[:limit]:
        names = first_few(keys, 2 if limit else len(keys))
        heading = f"{group}: {names}" if group else names
        lines += [Text(printable(heading), "yellow"), Text(f"  {printable(message)}")]
    return Text("\n").join([*lines, *_rest(len(groups), limit)])


def columns(header: Sequence[str], rows: Sequence[Sequence[str]], limit: int | None = None) -> Text:
    """Aligned as kubectl does it: no cell is ever cut or wrapped, so the output suits grep."""
    if not rows:
        return Text()
    padded = map(_padded, zip(header, *rows[:limit], strict=True))
    lines = ["".join(row).rstrip() for row in zip(*padded, strict=True)]
    body = Text("\n".join(lines[1:]))
    return Text("\n").join([Text(lines[0], "bold"), body, *_rest(len(rows), limit)])


def tally(names: Iterable[str], limit: int) -> str:
    """Such as `node-1 (3), node-0 (2) and 4 more`."""
    counts = sorted(Counter(names).items(), key=lambda entry: (-entry[1], _natural(entry[0])))
    return first_few([f"{name} ({count:,})" for name, count in counts], limit)


def _padded(column: Iterable[str]) -> Iterator[str]:
    cells = list(map(printable, column))
    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    width = max(lengths) + 3
    return (cell + " " * (width - length) for cell, length in zip(cells, lengths, strict=True))


def _group_of(pod: Pod) -> str:
    """A gang's launcher and workers wait together, whatever made them."""
    if gang := group_of(pod.metadata):
        return f"PodGroup {gang[1]}"
    named = pod.metadata.annotations.get(GROUP_ANNOTATION)
    if named and not named.startswith(AUTOMATIC_PREFIX):
        return f"PodGroup {pod.metadata.namespace}/{named}"
    if group := pod.spec.scheduling_group:
        return f"PodGroup {pod.metadata.namespace}/{group.pod_group_name}"
    if reference := pod.spec.workload_ref:
        return f"Workload {pod.metadata.namespace}/{reference.name}"
    return workload_of(pod) if pod.metadata.controller else ""


def _pod_table(outcome: Outcome) -> Text:
    rows = [(key, outcome.placements[key]) for key in sorted(outcome.placements, key=_natural)]
    return columns(("POD", "NODE"), rows)


def _workload_table(outcome: Outcome) -> Text:
    nodes: dict[str, list[str]] = defaultdict(list)
    for key, node in outcome.placements.items():
        nodes[workload_of(outcome.pods[key])].append(node)
    refused = Counter(workload_of(outcome.pods[key]) for key in outcome.unschedulable)
    names = sorted(nodes.keys() | refused, key=lambda w: (-refused[w], -len(nodes[w]), w))
    rows = []
    for name in names[:MAX_ROWS]:
        placed = len(nodes[name])
        share = f"{placed:,}/{placed + refused[name]:,}"
        rows.append((name, share, tally(nodes[name], _NODES_NAMED) or "-"))
    table = columns(("WORKLOAD", "PLACED", "NODES"), rows)
    return Text("\n").join([table, *_rest(len(names), MAX_ROWS)])


def _queue_tables(standings: Standings, limit: int | None) -> Iterator[Text]:
    queues = [
        (name, *map(_amounts, (queue.allocated, queue.deserved, queue.pending)))
        for name, queue in standings.queues.items()
    ]
    yield columns(("QUEUE", "ALLOCATED", "DESERVED", "PENDING"), queues, limit)
    started_last = sorted(standings.groups.items(), key=lambda g: (g[1].placed > 0, _natural(g[0])))
    groups = [
        (key, group.queue, group.phase, f"{group.min_member:,}", f"{group.placed:,}", group.message)
        for key, group in started_last
    ]
    why = "NOT ADMITTED BECAUSE" if any(row[-1] for row in groups) else ""
    yield columns(("PODGROUP", "QUEUE", "PHASE", "MIN", "PLACED", why), groups, limit)


def _amounts(amounts: Amounts) -> str:
    shown = [(resource, n) for resource, n in sorted(amounts.items()) if n and resource != PODS]
    return " ".join(f"{resource}={_amount(resource, n)}" for resource, n in shown) or "-"


def _amount(resource: str, amount: int) -> str:
    """In a unit that is small enough not to round it away."""
    scale, unit = _SCALES.get(resource, (1, ""))
    if resource == MEMORY and amount < scale:
        scale, unit = 2**20, "Mi"
    return f"{_scaled(amount, scale)}{unit}" if amount >= scale else format_amount(resource, amount)


def _eviction_table(outcome: Outcome, limit: int | None) -> Text:
    rows = [(each.pod, each.node, each.preemptor, each.moved_to) for each in outcome.evictions]
    moved = "MOVED TO" if any(row[-1] for row in rows) else ""
    return columns(("EVICTED", "NODE", "FOR", moved), rows, limit)


def _rest(rows: int, limit: int | None) -> Iterator[Text]:
    if limit and rows > limit:
        yield Text(f"and {rows - limit:,} more; -o wide lists everything", "dim")


def _share(usage: Usage, resource: str) -> str:
    requested, allocatable = usage.requested[resource], usage.allocatable[resource]
    if not requested and not allocatable:
        return "-"
    scale, unit = _SCALES.get(resource, (1, ""))
    text = f"{_scaled(requested, scale)}/{_scaled(allocatable, scale)}{unit}"
    return f"{text} ({100 * requested // allocatable}%)" if scale > 1 and allocatable else text


def _scaled(amount: int, scale: int) -> str:
    whole, hundredths = divmod((amount * 100 + scale // 2) // scale, 100)
    return f"{whole:,}.{hundredths:02}".rstrip("0").removesuffix(".")


def _natural(name: str) -> str:
    """A sort key that puts node-2 before node-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), name)
