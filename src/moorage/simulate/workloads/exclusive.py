"""What the webhooks of JobSet and LeaderWorkerSet do to give some pods a domain of their own."""

import hashlib

from msgspec.structs import replace

from moorage.api.affinity import PodAffinity, PodAffinityTerm
from moorage.api.job import COMPLETION_INDEX
from moorage.api.owners import job_set, leader_worker_set
from moorage.api.pod import Pod, PodSpec
from moorage.api.selectors import LabelSelector, Requirement

JOB_KEY = f"{job_set.PREFIX}job-key"
GROUP_KEY = f"{leader_worker_set.PREFIX}group-key"
SUBGROUP_KEY = f"{leader_worker_set.PREFIX}subgroup-key"
SUBGROUP_EXCLUSIVE_ANNOTATION = f"{leader_worker_set.PREFIX}subgroup-exclusive-topology"

_PRIORITY = f"{job_set.PREFIX}priority"
_KEYS = (JOB_KEY, GROUP_KEY, SUBGROUP_KEY)


def hashed(*names: str) -> str:
    """The value of one of those labels."""
    return hashlib.sha1("/".join(names).encode(), usedforsecurity=False).hexdigest()


def after_webhooks(pod: Pod) -> Pod:
    """The pods that follow a leader really get a selector for its domain, and here an affinity."""
    labels, marks, spec = pod.metadata.labels, pod.metadata.annotations, pod.spec
    if JOB_KEY in labels and job_set.BY_NODE_SELECTOR_ANNOTATION not in marks:
        labels = labels | {_PRIORITY: str(spec.priority)}
        if level := marks.get(job_set.EXCLUSIVE_ANNOTATION):
            everywhere = PodAffinityTerm(level, namespace_selector=LabelSelector())
            spec = _together(spec, everywhere, JOB_KEY, labels)
            if labels.get(COMPLETION_INDEX) == "0":
                equals = Requirement(_PRIORITY, "In", (labels[_PRIORITY],))
                spec = _apart(spec, everywhere, JOB_KEY, labels, equals)
    elif GROUP_KEY in labels:
        if level := marks.get(leader_worker_set.EXCLUSIVE_ANNOTATION):
            spec = _together(spec, PodAffinityTerm(level), GROUP_KEY, labels)
            if labels.get(leader_worker_set.WORKER_INDEX_LABEL) == "0":
                spec = _apart(spec, PodAffinityTerm(level), GROUP_KEY, labels)
        if (level := marks.get(SUBGROUP_EXCLUSIVE_ANNOTATION)) and SUBGROUP_KEY in labels:
            spec = _together(spec, PodAffinityTerm(level), SUBGROUP_KEY, labels)
            spec = _apart(spec, PodAffinityTerm(level), SUBGROUP_KEY, labels)
    else:
        return pod
    return Pod(replace(pod.metadata, labels=labels), spec)


def with_own_domains(pod: Pod, suffix: str) -> Pod:
    """The pod as one of a copy of its workload, which must not share the original's domains."""
    labels, affinity = pod.metadata.labels, pod.spec.affinity
    if not (new := {labels[key]: hashed(labels[key], suffix) for key in _KEYS if key in labels}):
        return pod

    def renamed(term: PodAffinityTerm) -> PodAffinityTerm:
        if (selector := term.label_selector) is None:
            return term
        rules = selector.match_expressions
        rules = tuple(replace(r, values=tuple(new.get(v, v) for v in r.values)) for r in rules)
        return replace(term, label_selector=replace(selector, match_expressions=rules))

    near, far = (
        replace(each, required=tuple(map(renamed, each.required)))
        for each in (affinity.pod_affinity, affinity.pod_anti_affinity)
    )
    spec = replace(pod.spec, affinity=replace(affinity, pod_affinity=near, pod_anti_affinity=far))
    labels = {key: new.get(value, value) for key, value in labels.items()}
    return Pod(replace(pod.metadata, labels=labels), spec, pod.status)


def _together(spec: PodSpec, term: PodAffinityTerm, key: str, labels: dict[str, str]) -> PodSpec:
    near = _with_term(spec.affinity.pod_affinity, term, Requirement(key, "In", (labels[key],)))
    return replace(spec, affinity=replace(spec.affinity, pod_affinity=near))


def _apart(
    spec: PodSpec, term: PodAffinityTerm, key: str, labels: dict[str, str], *more: Requirement
) -> PodSpec:
    others = Requirement(key, "Exists"), Requirement(key, "NotIn", (labels[key],)), *more
    far = _with_term(spec.affinity.pod_anti_affinity, term, *others)
    return replace(spec, affinity=replace(spec.affinity, pod_anti_affinity=far))


def _with_term(affinity: PodAffinity, term: PodAffinityTerm, *rules: Requirement) -> PodAffinity:
    term = replace(term, label_selector=LabelSelector(match_expressions=rules))
    return replace(affinity, required=(*affinity.required, term))
