"""Parts that several of Gardener's kinds have."""

from typing import Annotated

from msgspec import Meta

from moorage.api.meta import Model
from moorage.api.selectors import LabelSelector

API_VERSION = "core.gardener.cloud/v1beta1"
GARDEN_NAMESPACE = "garden"

# Bounded, because comparing two names takes the product of their lengths.
Region = Annotated[str, Meta(max_length=253)]


class Present(Model, frozen=True):
    """A block that matters only by being there."""


class Named(Model, frozen=True):
    name: str = ""


class Typed(Model, frozen=True):
    type: str = ""


class HighAvailability(Model, frozen=True):
    failure_tolerance: Typed = Typed()

    @property
    def survives_a_zone(self) -> bool:
        return self.failure_tolerance.type == "zone"


class Taint(Model, frozen=True):
    """A toleration has the same two fields."""

    key: str = ""
    value: str | None = None


class SeedSelector(LabelSelector, frozen=True):
    provider_types: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.compile()
