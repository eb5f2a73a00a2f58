"""A cluster and its verdict, as a few lines of text."""

from tests.planner import rules
from tests.planner.cluster import UNLIMITED
from tests.support.builders import GROUP, HOST


def describe(cluster, verdict):
    outcome, best = verdict.outcome, verdict.best
    yield "Amounts are (CPUs, GPUs)."
    free = rules.Room(cluster, ()).free
    for name, node in cluster.nodes.items():
        labels = " ".join(sorted({value for key, value in node.labels.items() if key != HOST}))
        yield f"{name}: {free[name]} free of {node.allocatable}; {labels}{_set(taints=node.taints)}"
        for pod in cluster.running:
            if pod.node is node:
                work = float(rules.cost_of(cluster, [pod], outcome.now).work_lost)
                state = "terminating" if pod.terminating else f"work={work:.1f}"
                safe = "" if rules.may_evict(cluster, pod) else " safe"
                yield f"    {_pod(pod)} {state}{safe}"
    yield "Waiting:"
    yield from (f"    {_pod(pod)}" for pod in cluster.members)
    for group in dict.fromkeys(pod.group for pod in cluster.pods.values() if pod.group):
        if len(group.pods) > 1:
            hidden = ("name", "pods", "priority_class", "subgroup_keys", "subgroup_selector")
            fields = {key: value for key, value in vars(group).items() if key not in hidden}
            yield f"Gang {group.name} of {len(group.pods)}:{_set(**fields)}"
    yield from (f"Budget for {term.labels}: {allowed}" for term, allowed in cluster.budgets)
    if min(cluster.limit) < UNLIMITED:
        yield f"Its limit leaves {min(rules.Room(cluster, ()).headroom)} of {min(cluster.limit)}"
    victims = [cluster.pods[name] for name in outcome.victims]
    yield f"Engine: {_plan(cluster, outcome.nominated or outcome.seats, victims, outcome.now)}"
    yield f"Bound in the end: {outcome.final}"
    if best:
        seats = {pod.name: node.name for pod, node in best.seats.items()}
        yield f"Best:   {_plan(cluster, seats, best.victims, outcome.now)}"
    yield f"It is of those that {verdict.case}. Fault: {verdict.fault}. {verdict.detail}"


def _plan(cluster, seats, victims, now):
    text = " ".join(f"{name}:{node}" for name, node in sorted(seats.items())) or "no seats"
    if not victims:
        return text
    return f"{text}; evicts {sorted(victims, key=repr)} {rules.cost_of(cluster, victims, now)}"


def _pod(pod):
    def terms(found):
        return [(term.key.rpartition("/")[2], term.labels) for term in found]

    rest = _set(
        namespace=pod.namespace != "default" and pod.namespace,
        labels={key: value for key, value in pod.labels.items() if key != GROUP},
        role=pod.role,
        selector=pod.node_selector,
        tolerates=pod.tolerated,
        ports=pod.ports,
        near=terms(pod.affinity),
        apart=terms(pod.anti_affinity),
        spread=[(term.key, term.max_skew) for term in pod.spread],
    )
    return f"{pod.name} {pod.requests} p{pod.priority}{rest}"


def _set(**fields):
    return "".join(f" {key}={value}" for key, value in fields.items() if value).replace("'", "")
