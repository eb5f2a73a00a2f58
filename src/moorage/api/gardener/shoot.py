"""Shoots: the clusters that users ask for."""

from typing import Any

from moorage.api.booleans import BOOLEANS
from moorage.api.gardener.common import (
    API_VERSION,
    HighAvailability,
    Named,
    Present,
    Region,
    SeedSelector,
    Taint,
    Typed,
)
from moorage.api.meta import Kind, Model, Object

DEFAULT_SCHEDULER = "default-scheduler"
HA_ANNOTATION = "alpha.control-plane.shoot.gardener.cloud/high-availability"
HA_VPN_ANNOTATION = f"{HA_ANNOTATION}-vpn"


class _Assignment(Model, frozen=True):
    seed_name: str = ""
    scheduler_name: str = ""


class _Progress(Model, frozen=True):
    seed_name: str = ""
    last_operation: Any = None


class ShootSummary(Object, frozen=True):
    """What is kept of every Shoot. A fault in any other field leaves it counted on its Seed."""

    spec: _Assignment = _Assignment()
    status: _Progress = _Progress()

    @property
    def seeds(self) -> frozenset[str]:
        """Where it takes up room: two Seeds while it migrates."""
        return frozenset(filter(None, (self.spec.seed_name, self.status.seed_name)))

    @property
    def pending_because(self) -> str:
        """The description of a last operation that says that creation has not begun."""
        match self.status.last_operation:
            case {"type": "Create", "state": "Pending", "description": str(description)}:
                return description
        return ""


class ProfileReference(Model, frozen=True):
    kind: str = ""
    name: str = ""


class Worker(Model, frozen=True):
    zones: tuple[str, ...] = ()
    control_plane: Present | None = None


class Provider(Model, frozen=True):
    type: str = ""
    workers: tuple[Worker, ...] = ()


class ControlPlane(Model, frozen=True):
    zones: tuple[str, ...] = ()
    high_availability: HighAvailability = HighAvailability()


class Dns(Model, frozen=True):
    domain: str = ""
    providers: tuple[Typed, ...] = ()


class Networking(Model, frozen=True):
    nodes: str | None = None
    pods: str | None = None
    services: str | None = None
    ip_families: tuple[str, ...] = ()


class ShootSpec(Model, frozen=True):
    cloud_profile_name: str = ""
    cloud_profile: ProfileReference | None = None
    region: Region = ""
    purpose: str = "evaluation"
    provider: Provider = Provider()
    seed_selector: SeedSelector | None = None
    tolerations: tuple[Taint, ...] = ()
    networking: Networking | None = None
    dns: Dns | None = None
    control_plane: ControlPlane = ControlPlane()
    access_restrictions: tuple[Named, ...] = ()


class RangesInUse(Model, frozen=True):
    nodes: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()
    services: tuple[str, ...] = ()


class ShootStatus(Model, frozen=True):
    networking: RangesInUse | None = None


class Shoot(Object, frozen=True):
    """All that choosing a Seed reads."""

    spec: ShootSpec = ShootSpec()
    status: ShootStatus = ShootStatus()

    @property
    def is_self_hosted(self) -> bool:
        return any(pool.control_plane is not None for pool in self.spec.provider.workers)

    @property
    def has_ha_vpn(self) -> bool:
        is_ha = bool(self.spec.control_plane.high_availability.failure_tolerance.type)
        return BOOLEANS.get(self.metadata.annotations.get(HA_VPN_ANNOTATION, ""), is_ha)


SHOOT = Kind(API_VERSION, "Shoot", "shoots", ShootSummary, optional=True)
