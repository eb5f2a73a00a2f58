"""What the controllers that make other workloads, or several kinds of pod, have in common."""

import copy
from collections.abc import Mapping
from typing import Any

from moorage.api.meta import Kind
from moorage.api.pod import POD
from moorage.simulate.manifests import Body, Manifest, Source
from moorage.simulate.world import PodMaker, World


def child_of(
    owner: Manifest, kind: Kind[Any], name: str, parts: Body, paths: tuple[str, str]
) -> Manifest:
    """`paths` are a field of the child, and the field of its owner that it was copied from."""
    given = {key: parts.get("metadata", {}).get(key, {}) for key in ("labels", "annotations")}
    own = {"name": name, "namespace": owner.namespace, "ownerReferences": [owner.reference]}
    body = {"metadata": given | own, "spec": parts["spec"]}
    return Manifest(kind, body, owner.place, source=Source(owner, *paths))


def create(world: World, child: Manifest) -> bool:
    """False if the input has it already, and so makes its pods."""
    if child.key in world.given[child.kind]:
        return False
    world.given[child.kind][child.key] = child
    world.add(child)
    world.children.append(child)
    return True


def maker_for(
    world: World, workload: Manifest, template: Body, path: str, owner: Manifest | None = None
) -> PodMaker:
    """For a template that is at this path in the workload."""
    source = child_of(workload, POD, workload.name, {"spec": {}}, ("spec.template", path))
    return PodMaker(world, source, owner=owner or workload, template=template)


def amended(
    template: Body,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Body:
    """A template with more of each. It shares the rest with the original."""
    metadata = template.get("metadata", {})
    more = {"labels": labels, "annotations": annotations}
    metadata = metadata | {key: {**metadata.get(key, {}), **(more[key] or {})} for key in more}
    return {"metadata": metadata, "spec": template["spec"] | spec}


def add_claim(
    world: World, workload: Manifest, name: str, template: Body, labels: Mapping[str, str]
) -> None:
    """Only if the engine reads claims."""
    if kind := world.kind_named("PersistentVolumeClaim"):
        given = template.get("metadata", {})
        metadata = {
            "name": name,
            "namespace": workload.namespace,
            "labels": {**given.get("labels", {}), **labels},
            "annotations": given.get("annotations", {}),
        }
        body = {"metadata": metadata, "spec": copy.deepcopy(template.get("spec", {}))}
        world.add(Manifest(kind, body, workload.place))


def claim_volume(name: str, claim: str) -> Body:
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}
