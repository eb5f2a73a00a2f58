"""LeaderWorkerSets: one StatefulSet of leaders, and one of workers for each leader."""

from collections.abc import Callable
from functools import partial

from moorage.api.owners.leader_worker_set import (
    EXCLUSIVE_ANNOTATION,
    NAME_LABEL,
    PREFIX,
    REPLICA_LABEL,
    WORKER_INDEX_LABEL,
)
from moorage.api.workloads import STATEFUL_SET
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.names import short_hash
from moorage.simulate.workloads.children import amended, child_of, create
from moorage.simulate.workloads.exclusive import (
    GROUP_KEY,
    SUBGROUP_EXCLUSIVE_ANNOTATION,
    SUBGROUP_KEY,
    hashed,
)
from moorage.simulate.workloads.stateful_set import make_ordinals
from moorage.simulate.world import World

_Labels = dict[str, str]


def expand_leader_worker_set(world: World, owner: Manifest) -> None:
    group, replicas = owner.spec["leaderWorkerTemplate"], owner.spec.get("replicas", 1)
    if not world.has_room_for(replicas * (size := group.get("size", 1)), owner):
        return
    marks = owner.metadata.get("annotations", {})
    passed_on = {
        k: marks[k] for k in (EXCLUSIVE_ANNOTATION, SUBGROUP_EXCLUSIVE_ANNOTATION) if k in marks
    }
    revision = {f"{PREFIX}template-revision-hash": short_hash(group)}

    def make(
        name: str, key: str, own: _Labels, ordinals: range, more: Callable[[int], _Labels]
    ) -> None:
        selector = {NAME_LABEL: owner.name} | own
        spec = {
            "replicas": len(ordinals),
            "ordinals": {"start": ordinals.start},
            "selector": {"matchLabels": selector},
            "template": amended(group[key], selector | revision, passed_on),
            "volumeClaimTemplates": group.get("volumeClaimTemplates", []),
        }
        paths = "spec.template", f"spec.leaderWorkerTemplate.{key}"
        child = child_of(owner, STATEFUL_SET, name, {"spec": spec}, paths)
        create(world, child)
        make_ordinals(world, child, more)

    key = "leaderTemplate" if "leaderTemplate" in group else "workerTemplate"
    make(owner.name, key, {WORKER_INDEX_LABEL: "0"}, range(replicas), partial(_of_leader, owner))
    for index in range(replicas if size > 1 else 0):
        leader = f"{owner.name}-{index}"
        own = _of_replica(owner, index)
        make(leader, "workerTemplate", own, range(1, size), partial(_of_worker, group, leader))


def _of_replica(owner: Manifest, index: int) -> _Labels:
    return {REPLICA_LABEL: str(index), GROUP_KEY: hashed(owner.namespace, f"{owner.name}-{index}")}


def _of_leader(owner: Manifest, index: int) -> _Labels:
    labels, policy = (
        _of_replica(owner, index),
        owner.spec["leaderWorkerTemplate"].get("subGroupPolicy"),
    )
    if policy is None or policy.get("subGroupPolicyType") == "LeaderExcluded":
        return labels
    return labels | _of_subgroup(f"{owner.name}-{index}", 0)


def _of_worker(group: Body, leader: str, index: int) -> _Labels:
    labels = {WORKER_INDEX_LABEL: str(index)}
    if "subGroupPolicy" not in group:
        return labels
    each = group["subGroupPolicy"]["subGroupSize"]
    is_leader_extra = each > 1 and group["size"] % each == 1
    return labels | _of_subgroup(leader, (index - is_leader_extra) // each)


def _of_subgroup(leader: str, index: int) -> _Labels:
    return {f"{PREFIX}subgroup-index": str(index), SUBGROUP_KEY: hashed(leader, str(index))}
