"""Whether other schedulers use the same nodes, or the same names."""

import time
from collections import Counter
from collections.abc import Awaitable, Iterator, Sequence
from typing import TypeVar

from moorage.api import selectors
from moorage.api.node import NODE, Node
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.config.model import Configuration, SchedulerSettings
from moorage.doctor.leases import Leaders, Lease, read_bindings, read_leases
from moorage.doctor.report import Finding, Outcome
from moorage.files.wording import counted
from moorage.kube.client import Client
from moorage.kube.errors import Forbidden
from moorage.simulate.lifecycle import belongs_to_its_node

T = TypeVar("T")

_SPLIT_THE_POOLS = (
    "two schedulers can give away the same room; label and taint nodes for moorage alone, "
    "and name them in --node-selector"
)


async def check_rivals(client: Client, configuration: Configuration) -> Outcome:
    if configuration.dry_run or configuration.shadow.enabled:
        return Outcome("it writes nothing, so it has no rivals")
    unseen: list[str] = []

    async def if_allowed(what: str, reading: Awaitable[list[T]]) -> list[T] | None:
        try:
            return await reading
        except Forbidden:
            unseen.append(what)
            return None

    leases, are_all = await read_leases(client, configuration)
    if not are_all:
        unseen.append("leases")
    leaders = Leaders(configuration, leases, time.time())
    findings, summary = list(leaders.findings()), "it places no pods"
    if (scheduler := configuration.scheduler).enabled:
        findings += leaders.unelected(await if_allowed("events", read_bindings(client)) or ())
        summary = "its nodes are not known"
        if (nodes := await if_allowed("nodes", client.list(NODE))) is not None:
            pool = [node for node in nodes if _is_used(node, scheduler)]
            summary = f"it would use {len(pool):,} of {counted(len(nodes), 'node')}"
            pods = await if_allowed("pods", client.list(POD, field_selector=UNFINISHED))
            findings += _sharing(pool, pods or (), scheduler, leaders.other_schedulers)
    if unseen:
        message = f"rivals may have been missed, as the caller may not list {' or '.join(unseen)}"
        findings.append(Finding("note", message, "as an administrator, pass --service-account"))
    return Outcome(summary, findings)


def _is_used(node: Node, scheduler: SchedulerSettings) -> bool:
    def has(selector: str) -> bool:
        return selectors.matches(selectors.parse(selector), node.metadata.labels)

    for_queues = scheduler.volcano.node_selectors if scheduler.volcano else ()
    is_narrowed = for_queues and not scheduler.pod_profiles
    return has(scheduler.node_selector) and (not is_narrowed or any(map(has, for_queues)))


def _sharing(
    pool: list[Node], pods: Sequence[Pod], scheduler: SchedulerSettings, rivals: list[Lease]
) -> Iterator[Finding]:
    if not pool:
        fix = "add nodes, or check the node selector against `kubectl get nodes --show-labels`"
        yield Finding("warning", "it has no node to place pods on", fix)
    names, ours = {node.key for node in pool}, set(scheduler.scheduler_names)
    foreign = Counter(
        pod.spec.scheduler_name
        for pod in pods
        if pod.spec.node_name in names
        and pod.spec.scheduler_name not in ours
        and not belongs_to_its_node(pod)  # those reach every pool
    )
    problems = [
        f'its nodes hold {counted(number, "pod")} of the scheduler "{name}"'
        for name, number in foreign.most_common()
    ]
    if untainted := sum(all(t.effect == "PreferNoSchedule" for t in n.spec.taints) for n in pool):
        open_nodes = counted(untainted, "node")
        problems += [f"{lease}, and no taint keeps it off {open_nodes}" for lease in rivals]
    if problems:
        yield Finding("warning", "; ".join(problems), _SPLIT_THE_POOLS)
