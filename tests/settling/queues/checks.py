"""What must hold under queues: of each decision, and once all is settled."""

from functools import partial

from moorage.engine.decisions import Bind, Unschedulable
from moorage.engine.framework.moves import MOVE
from tests.settling import checks
from tests.settling.queues.cluster import QueueCluster
from tests.settling.queues.families import scenario
from tests.settling.queues.quotas import QUEUE_LABEL

_SETTLED = 600  # seconds for which a moved pod's replacement stays


def cluster_for(family, seed):
    return QueueCluster(scenario(family, seed), seed)


def check(cluster):
    """Raises `AssertionError`."""
    cluster.on_placement = partial(checks.check_minimum, cluster)
    cluster.on_binding = partial(checks.check_limits, cluster)
    cluster.on_preemption = partial(checks.check_victims, cluster, set())
    cluster.on_decision = partial(_check_decision, cluster)
    checks.settle(cluster)
    checker, _ = cluster.checker()
    _refute(*checker.wrong_waits(), *checker.untruths(cluster.told))
    checks.check_that_it_sleeps(cluster)
    checks.check_outcomes(cluster, lambda each: each.labels.get(QUEUE_LABEL, each.team))
    _check_moves(cluster)


def _check_moves(cluster):
    """Unless a node or the leader fails, or the queues change."""
    for moved in cluster.moves if not cluster.upsets else ():
        later = [
            life
            for life in cluster.members(moved.workload)
            if life.index == moved.index and life.created > moved.created
        ]
        if moved.deleted is None or not later:
            continue
        replacement = later[0]
        assert replacement.bound is not None, f"no seat: {replacement.key} waits after a move"
        if replacement in cluster.moves and replacement.deleted is not None:
            assert replacement.deleted >= replacement.created + _SETTLED, (
                f"in circles: {moved.key} is moved, and then {replacement.key}"
            )


def _check_decision(cluster, decision):
    if isinstance(decision, Bind):
        checker, manifests = cluster.checker()
        _refute(checker.wrong_placement([manifests["Pod", e.pod.key] for e in decision.placements]))
    elif isinstance(decision, Unschedulable) and decision.victims:
        checker, manifests = cluster.checker()
        nodes = {each.pod.key: each.nominated for each in decision.rejections if each.nominated}
        waiting = ((manifests["Pod", key], node) for key, node in nodes.items())
        seated = [pod | {"spec": pod["spec"] | {"nodeName": node}} for pod, node in waiting]
        victims = (manifests["Pod", each.key] for each in decision.victims)
        if staying := [pod for pod in victims if "deletionTimestamp" not in pod["metadata"]]:
            if any(each.action == MOVE for each in decision.rejections):
                _refute(checker.wrong_move(seated, staying))
                cluster.moves += (cluster.lives[each.key] for each in decision.victims)
            else:
                _refute(checker.wrong_eviction(seated, staying))
                # The manifests do not show the room that a move has booked.
                if all(life.ended and life.ended + 1 < cluster.now for life in cluster.moves):
                    _refute(checker.needless_eviction(seated, staying))


def _refute(*faults):
    assert not any(faults), "; ".join(filter(None, faults))
