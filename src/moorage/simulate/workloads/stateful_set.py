"""StatefulSets."""

from collections.abc import Callable, Mapping

import msgspec

from moorage.api.owners.leader_worker_set import LEADER_WORKER_SET, NAME_LABEL
from moorage.api.volume import ClaimSource, Volume
from moorage.simulate.manifests import Body, Manifest, value_at
from moorage.simulate.names import short_hash
from moorage.simulate.workloads.children import add_claim
from moorage.simulate.world import PodMaker, World

REVISION_HASH = "controller-revision-hash"


def expand_stateful_set(world: World, stateful_set: Manifest) -> None:
    """A LeaderWorkerSet makes the pods of its own, which need labels from its webhook."""
    above = value_at(stateful_set.spec["selector"], "matchLabels", NAME_LABEL)
    owner = above and world.given[LEADER_WORKER_SET].get(f"{stateful_set.namespace}/{above}")
    if not owner or owner.settled:
        make_ordinals(world, stateful_set, lambda _: {})


def make_ordinals(
    world: World, stateful_set: Manifest, more_labels: Callable[[int], Mapping[str, str]]
) -> None:
    replicas = stateful_set.spec.get("replicas", 1)
    if not world.has_room_for(replicas, stateful_set):
        return
    maker = PodMaker(world, stateful_set)
    revision = f"{stateful_set.name}-{short_hash(stateful_set.spec['template'])}"
    start = stateful_set.spec.get("ordinals", {}).get("start", 0)
    claim_templates = stateful_set.spec.get("volumeClaimTemplates", ())
    for ordinal in range(start, start + replicas):
        name = f"{stateful_set.name}-{ordinal}"
        if f"{stateful_set.namespace}/{name}" in world.pods:
            continue
        labels = maker.labels | {
            REVISION_HASH: revision,
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            **more_labels(ordinal),
        }
        spec = maker.spec(labels)
        if claims := [_claim(world, stateful_set, template, name) for template in claim_templates]:
            replaced = {volume.name for volume in claims}
            others = (volume for volume in spec.volumes if volume.name not in replaced)
            spec = msgspec.structs.replace(spec, volumes=(*claims, *others))
        maker.make(name, labels, spec)


def _claim(world: World, stateful_set: Manifest, template: Body, pod_name: str) -> Volume:
    """Create the claim, and return the volume that mounts it."""
    volume_name = template["metadata"]["name"]
    name, selected = (
        f"{volume_name}-{pod_name}",
        stateful_set.spec["selector"].get("matchLabels", {}),
    )
    add_claim(world, stateful_set, name, template, selected)
    return Volume(name=volume_name, persistent_volume_claim=ClaimSource(name))
