"""What the plugin wants written to claims."""

from collections.abc import Callable
from dataclasses import dataclass

from moorage.api.devices import ResourceClaim
from moorage.api.pod import RequestMapping
from moorage.plugins.devices.conditions import has_conditions
from moorage.plugins.devices.ledger import Booking


@dataclass(frozen=True, slots=True)
class BookClaims:
    """Before the binding: allocate the claims that are not yet, and reserve each."""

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
    """End the pod's reservation, unless the claim has changed since this version."""

    claim: ResourceClaim
    deallocate: bool  # nobody else uses it, so its devices go too
    # Ask just before writing. A further member of a PodGroup writes nothing to its group's claim,
    # so the version would not show that the claim is needed again.
    is_needed: Callable[[], bool]


@dataclass(frozen=True, slots=True)
class DeleteClaims:
    """Delete the claims that were made for extended resources, if the pod was then not bound."""

    claims: tuple[ResourceClaim, ...]
