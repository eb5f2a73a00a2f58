"""What the plugin wants written to claims."""

from dataclasses import dataclass

from moorage.api.devices import Consumer, ResourceClaim
from moorage.api.pod import RequestMapping
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.devices.conditions import has_conditions
from moorage.plugins.devices.ledger import Booking


@dataclass(frozen=True, slots=True)
class BookClaims:
    """Before the binding: allocate the claims that are not yet, and reserve each for the pod."""

    bookings: tuple[Booking, ...]
    # With these, the last booking's claim is for extended resources, and must first be created.
    mappings: tuple[RequestMapping, ...]
    binding_timeout: float

    @property
    def awaited(self) -> list[Booking]:
        """Those whose devices have binding conditions."""
        return [each for each in self.bookings if has_conditions(each.allocation)]


@dataclass(frozen=True, slots=True)
class ReleaseClaim:
    """A chore: end the pod's reservation, unless the claim has changed since this version."""

    claim: ResourceClaim
    deallocate: bool  # nobody else uses it, so its devices go too


@dataclass(frozen=True, slots=True)
class DeleteClaims:
    """A chore: these were made for the extended resources of pods that were then not bound."""

    claims: tuple[ResourceClaim, ...]


def consumer_for(pod: PodInfo) -> Consumer:
    return Consumer(resource="pods", name=pod.pod.metadata.name, uid=pod.uid)
