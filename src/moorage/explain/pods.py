"""Explains a pod that is placed on its own, or is on a node already."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import Status
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.pod import NO_NODES, PodAttempts
from moorage.engine.queue.queue import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.model import MOST_LISTED, Explanation, Victim
from moorage.explain.nodes import filtering

_CANDIDATES_TRIED = 3


def explain_bound(bench: Bench, entry: QueuedPod, found: Explanation) -> None:
    cluster, pod = bench.cluster, entry.pod
    row = cluster.pod_rows[pod.uid]
    found.outcome, found.node = "bound", cluster.names[row]
    being = "being " if pod.uid in bench.engine.tracker.assumed else ""
    found.message = f"is {being}bound to {found.node}"
    if cluster.nodes[row] is None:
        found.message += ", which does not exist"
        return
    spec = replace(pod.pod.spec, node_name="")
    unbound = QueuedPod(bench.info(replace(pod.pod, spec=spec)), entry.profile)
    with Plan(cluster) as plan:
        plan.remove(pod)
        found.filtering = filtering(cluster, unbound, bench.state.fit(unbound), row)
    rank = next((each.rank for each in found.filtering.best if each.node == found.node), None)
    if rank is None:
        found.message += ", which would not take it now"
    else:
        found.message += f", which now ranks {rank} of {found.filtering.feasible:,} that fit"


def explain_waiting(bench: Bench, entry: QueuedPod, found: Explanation) -> None:
    state, cluster = bench.state, bench.cluster
    denial, fit = entry.profile.admit([entry.pod]), state.fit(entry)
    rows, row = fit.feasible.nonzero()[0], None
    if len(rows) and not denial:
        hold = state.nominations.of(entry.pod.uid)
        row = cluster.node_row(hold.node) if hold else None
        if row is None or not fit.feasible[row]:
            row = state.best_row(entry, rows)
        found.outcome, found.node = "fits", cluster.names[row]
        found.message = f"fits on {found.node}"
    else:
        why = fit.message() if fit.tried.any() else NO_NODES
        found.outcome, found.denial = "waits", denial.message if denial else ""
        found.message = f"waits: {found.denial or why}"
    found.filtering = filtering(cluster, entry, fit, row)
    if row is None and fit.tried.any():
        _try_evictions(bench, entry, fit, denial, found)


def _try_evictions(
    bench: Bench, entry: QueuedPod, fit: Fit, denial: Status | None, found: Explanation
) -> None:
    state = bench.state
    remedy = state.post_filter(entry, fit, denial)
    found.preemption = remedy.message.partition("preemption: ")[2]
    if remedy.post_filter_writes:
        found.notes.append("the scheduler will release the pod's device claims and try again")
        return
    worthwhile = (
        each
        for each in remedy.candidates
        if state.may_trade(entry.profile, [entry.pod], each.victims)
    )
    for candidate in islice(worthwhile, _CANDIDATES_TRIED):
        if PodAttempts(state).makes_room(entry, remedy, candidate):
            found.outcome, found.node = "evicts", candidate.node
            found.message = (
                f"fits on {found.node} once {len(candidate.victims):,} pod(s) are evicted"
            )
            name_victims(bench.cluster, candidate.victims, found)
            return


def name_victims(cluster: Cluster, pods: Iterable[PodInfo], found: Explanation) -> None:
    victims = [
        Victim(
            p.key, cluster.names[cluster.pod_rows[p.uid]], p.shape.priority, cluster.is_leaving(p)
        )
        for p in pods
    ]
    found.victim_count, found.victims = len(victims), victims[:MOST_LISTED]
