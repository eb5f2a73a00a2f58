"""Explains a pod that is placed on its own, or is on a node already."""

from collections.abc import Iterable

from msgspec.structs import replace

from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.placement.plan import Plan
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.model import MOST_LISTED, Explanation, Victim
from moorage.explain.nodes import filtering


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
    """Victims are looked for last, as that may use up the time."""
    cluster, proposal = bench.cluster, bench.engine.propose(entry, evicting=False)
    fit, row = proposal.fit, proposal.seats[0].row if proposal.fits else None
    assert fit is not None
    if row is not None:
        found.outcome, found.node = "fits", cluster.names[row]
        found.message = f"fits on {found.node}"
    else:
        found.outcome, found.denial = "waits", proposal.denial.message if proposal.denial else ""
        found.message = f"waits: {found.denial or proposal.message}"
    found.filtering = filtering(cluster, entry, fit, row)
    if row is None and fit.tried.any():
        _try_evictions(bench, entry, found)


def _try_evictions(bench: Bench, entry: QueuedPod, found: Explanation) -> None:
    proposal = bench.engine.propose(entry)
    found.preemption = (
        proposal.result.message.partition("preemption: ")[2] if proposal.result else ""
    )
    if proposal.post_filter_writes:
        found.notes.append("the scheduler will release the pod's device claims and try again")
    elif victims := proposal.victims:
        found.outcome, found.node = "evicts", bench.cluster.names[proposal.seats[0].row]
        found.message = f"fits on {found.node} once {len(victims):,} pod(s) are evicted"
        name_victims(bench.cluster, victims, found)


def name_victims(cluster: Cluster, pods: Iterable[PodInfo], found: Explanation) -> None:
    victims = [
        Victim(
            p.key, cluster.names[cluster.pod_rows[p.uid]], p.shape.priority, cluster.is_leaving(p)
        )
        for p in pods
    ]
    found.victim_count, found.victims = len(victims), victims[:MOST_LISTED]
