"""Gardener's objects in a few words, and choices made on them with no cluster."""

from bench import gardens
from bench.gardens import PROFILE, manifest
from moorage.api.gardener.profiles import (
    CLOUD_PROFILE,
    NAMESPACED_CLOUD_PROFILE,
    PROFILES_ANNOTATION,
    PROJECT,
    PURPOSE_LABEL,
    REGION_CONFIG,
)
from moorage.controllers.shoot.choice import choose_seed
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.shoot.refusal import Refusal
from moorage.controllers.shoot.settings import ShootArgs

KINDS = {kind.name: kind for kind in (*gardens.KINDS, REGION_CONFIG)}
NAMESPACE = "garden-dev"


def merged(base, changes):
    """A merge patch, in which None removes a key."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    both = base | {key: merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in both.items() if value is not None}


def seed(name, region="eu-west-1", type="aws", capacity=None, meta=None, status=None, **spec):
    changes = {"metadata": meta or {}, "spec": spec, "status": status or {}}
    return merged(gardens.seed(name, region, type, capacity), changes)


def shoot(name="s", meta=None, status=None, **spec):
    changes = {"metadata": meta or {}, "spec": spec, "status": status}
    return merged(gardens.shoot(name, NAMESPACE), changes)


def profile(name=PROFILE, **selector):
    return manifest(CLOUD_PROFILE, name, {"seedSelector": selector} if selector else {})


def own_profile(name, merged_spec=None):
    parent = {"parent": {"kind": "CloudProfile", "name": PROFILE}}
    body = manifest(NAMESPACED_CLOUD_PROFILE, name, parent, namespace=NAMESPACE)
    return body if merged_spec is None else body | {"status": {"cloudProfileSpec": merged_spec}}


def project(name="dev"):
    return manifest(PROJECT, name, {"namespace": NAMESPACE})


def region_config(data, name="regions", profiles=PROFILE, namespace="garden"):
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": {PURPOSE_LABEL: "region-config"},
        "annotations": {PROFILES_ANNOTATION: profiles},
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def conditions(**statuses):
    return {"conditions": [{"type": name, "status": each} for name, each in statuses.items()]}


def status_at(minor):
    """What a healthy gardenlet of that release reports."""
    status = {"gardener": {"version": f"v1.{minor}.2"}}
    return status | ({"lastOperation": None} if minor < 77 else conditions(GardenletReady="True"))


def garden_of(objects, **args):
    garden = Garden(ShootArgs(**args))
    for each in (profile(), *objects):
        meta = each["metadata"]
        key = "/".join(filter(None, (meta.get("namespace"), meta["name"])))
        garden.observe(KINDS[each["kind"]], key, each)
    return garden


def choice(asking, *objects, loads=None, held=(), denied=None, forbidden=(), **args):
    """The Seed's name, or "no: " and the cause."""
    garden = garden_of(objects, **args)
    garden.forbidden.update(forbidden)
    try:
        return choose_seed(asking, garden, loads or {}, held, denied=denied or {})
    except Refusal as refusal:
        return f"no: {refusal}"
