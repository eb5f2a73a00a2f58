"""The I/O halves of plugins. A plugin hands over data, and its type says what carries it out."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from moorage.custom.stages import BindHook
from moorage.engine.cache.shape import PodInfo
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.plugins.devices.writes import BookClaims, DeleteClaims, ReleaseClaim
from moorage.plugins.volcano.devices.deviceshare.ledger import AssignCards
from moorage.plugins.volumes.work import VolumeWork
from moorage.scheduler.bind_hooks import before_bind
from moorage.scheduler.devices import book_claims, release_claim
from moorage.scheduler.extended_claims import delete_claims
from moorage.scheduler.volcano.cards import assign_cards
from moorage.scheduler.volumes import bind_volumes

# Given the data, the client, the informers and the pod. It raises `PodError` or `KubeError` to
# refuse, may wait as long as it needs, and is cancelled if the pod goes or the process stops.
Performer = Callable[[Any, Client, Informers, PodInfo], Awaitable[None]]

# By the type of a placement's pre-bind work, or of a rejection's chore.
PERFORMERS: dict[type, Performer] = {
    VolumeWork: bind_volumes,
    BookClaims: book_claims,
    ReleaseClaim: release_claim,
    DeleteClaims: delete_claims,
    BindHook: before_bind,
    AssignCards: assign_cards,
}


async def perform(
    work: Iterable[object], client: Client, informers: Informers, pod: PodInfo
) -> None:
    for item in work:
        await PERFORMERS[type(item)](item, client, informers, pod)
