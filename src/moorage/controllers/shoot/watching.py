"""The informers that a choice of Seed depends on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from moorage.api.access import Access
from moorage.api.gardener.common import GARDEN_NAMESPACE
from moorage.api.gardener.profiles import PURPOSE_LABEL, REGION_CONFIG, REGION_PURPOSE
from moorage.api.gardener.shoot import SHOOT, ShootSummary
from moorage.api.meta import Kind, Object
from moorage.controllers.shoot.garden import Garden
from moorage.kube.informer import Informer, Informers


def shoot_informer(informers: Informers) -> Informer[ShootSummary]:
    """It keeps the whole document of each Shoot that has no Seed."""
    return informers.of(SHOOT, keep_raw=lambda shoot: not shoot.spec.seed_name)


def follow_garden(
    informers: Informers, garden: Garden, changed: Callable[[Kind[Any], str], None] | None = None
) -> list[Informer[Object]]:
    """Keep `garden` up to date. `changed` is told the kind and key of each change that matters.

    The key is empty if it is the right to read the kind that has changed.
    """

    def observe(informer: Informer[Object], old: Object | None, new: Object | None) -> None:
        key = next(filter(None, (new, old))).key
        if garden.observe(informer.kind, key, informer.raw(key)) and changed:
            changed(informer.kind, key)

    def note_access(kind: Kind[Any], access: Access) -> None:
        if access is Access.FORBIDDEN:
            garden.forbidden.add(kind)
        else:
            garden.forbidden.discard(kind)
        if changed:
            changed(kind, "")

    inputs = [_informer(informers, kind) for kind in garden.kinds]
    for informer in inputs:
        informer.subscribe(partial(observe, informer))
        if informer.kind.may_be_forbidden:
            informer.do_without(partial(note_access, informer.kind))
    return inputs


def _informer(informers: Informers, kind: Kind[Any]) -> Informer[Object]:
    fields = labels = ""
    if kind is REGION_CONFIG:
        fields = f"metadata.namespace={GARDEN_NAMESPACE}"
        labels = f"{PURPOSE_LABEL}={REGION_PURPOSE}"
    return informers.of(kind, fields, lambda _: True, label_selector=labels)
