"""Finds the member that the rest of a gang is useless without, such as a driver or a master."""

from moorage.engine.cache.shape import PodInfo, Shape

# On a member, "true" or "false". It overrules the marks below.
ESSENTIAL_ANNOTATION = "moorage.gang/essential"

_TASK = "volcano.sh/task-spec"  # as a label or as an annotation
_LEADERS = frozenset({"driver", "head", "launcher", "master", "chief", "leader"})

# The labels by which operators mark the member that the others are useless without.
_ESSENTIAL_BY_LABEL = {
    "spark-role": {"driver"},
    "ray.io/node-type": {"head"},
    "training.kubeflow.org/job-role": _LEADERS,
    "training.kubeflow.org/replica-type": _LEADERS,
    _TASK: _LEADERS,
    "mpi-job-role": {"launcher"},
    "jobset.sigs.k8s.io/replicatedjob-name": _LEADERS,
    "leaderworkerset.sigs.k8s.io/worker-index": {"0"},
}


def is_essential(pod: PodInfo) -> bool:
    """Whether its whole gang must go if it does."""
    annotations = pod.pod.metadata.annotations
    if (said := annotations.get(ESSENTIAL_ANNOTATION, "").lower()) in ("true", "false"):
        return said == "true"
    return annotations.get(_TASK, "").lower() in _LEADERS or pod.shape.derived(_has_leading_label)


def is_named_as_leader(pod: PodInfo) -> bool:
    """Only a hint. It makes the pod the first to be placed and the last to be evicted."""
    words = _LEADERS.intersection(pod.pod.metadata.name.split("-"))
    gang_name = pod.shape.gang[1].partition("/")[2] if words and pod.shape.gang else ""
    return bool(words.difference(gang_name.split("-")))


def _has_leading_label(shape: Shape) -> bool:
    labels = shape.labels
    return any(labels.get(key, "").lower() in values for key, values in _ESSENTIAL_BY_LABEL.items())
