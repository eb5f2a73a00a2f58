"""What a scheduler knows, in a form that can be compared with a fresh one's."""

import time

from moorage.api.versions import V1_34, Features
from moorage.config.engine import build_engine
from moorage.kube.errors import NotFound


def digest(engine):
    """Verdicts and scores are included because they are read from the plugins' own indexes."""
    cluster = engine.cluster
    rows = cluster.usable.nonzero()[0]
    names = [cluster.names[row] for row in rows]
    return {
        "nodes": {name: _node(cluster, row) for name, row in cluster.rows.items()},
        "reserved": sorted(engine.state.tracker.assumed),
        "evicting": sorted(cluster.evicting),
        "holds": len(engine.state.nominations),
        "priorities": {str(level): count for level, count in cluster.priorities.items()},
        "queued": sum(engine.state.queue.sizes().values()),
        "waiting": {
            uid: {
                "verdict": engine.state.nominated_pods.fit(
                    entry.pod, entry.profile, cluster.usable
                ).message(),
                "scores": dict(
                    zip(names, _relative(entry.profile.totals(entry.pod, rows)), strict=True)
                ),
            }
            for uid, entry in engine.state.queue.entries.items()
            if len(rows) and uid not in engine.state.tracker.assumed
        },
    }


async def rebuilt(client, settings):
    """The digest of an engine that has seen nothing but the cluster as it is now."""
    engine = build_engine(settings, features=Features.of(V1_34), clock=time.monotonic)
    for kind in engine.kinds:
        try:
            items = await client.list(kind)
        except NotFound:
            if not kind.optional:
                raise
            continue
        for item in items:
            engine.observe(kind, None, item)
    return digest(engine)


def _node(cluster, row):
    node = cluster.nodes[row]
    return {
        "uid": node and node.metadata.uid,
        "usable": bool(cluster.usable[row]),
        "pods": sorted(cluster.pods[row]),
        "free": {name: int(cluster.resources[name].free[row]) for name in ("cpu", "pods")},
    }


def _relative(ranking):
    return (ranking - ranking.min()).tolist()
