"""Seeds: the clusters that host Shoots' control planes.

No resource version or time is decoded, so a Seed compares equal across its heartbeats.
"""

from msgspec import field

from moorage.api import quantity
from moorage.api.booleans import BOOLEANS
from moorage.api.gardener.common import (
    API_VERSION,
    HighAvailability,
    Named,
    Present,
    Region,
    Taint,
)
from moorage.api.meta import Kind, Model, Object

EMERGENCY_STOP = "shoot.gardener.cloud/emergency-stop-reconciliations"
MULTI_ZONAL_LABEL = "seed.gardener.cloud/multi-zonal"


class _Annotations(Model, frozen=True):
    emergency_stop: str = field(default="", name=EMERGENCY_STOP)


class SeedMeta(Model, frozen=True):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: _Annotations = _Annotations()
    deletion_timestamp: str = ""


class SeedProvider(Model, frozen=True):
    type: str = ""
    region: Region = ""
    zones: tuple[str, ...] = ()


class _Scheduling(Model, frozen=True):
    visible: bool = False


class _ShootDns(Model, frozen=True):
    enabled: bool = False


class _ZoneSelection(Model, frozen=True):
    mode: str = ""


class SeedSettings(Model, frozen=True):
    scheduling: _Scheduling = _Scheduling(visible=True)
    shoot_dns: _ShootDns = field(default=_ShootDns(enabled=True), name="shootDNS")
    zone_selection: _ZoneSelection = _ZoneSelection()


class ShootDefaults(Model, frozen=True):
    pods: str | None = None
    services: str | None = None


class SeedNetworks(Model, frozen=True):
    nodes: str | None = None
    pods: str = ""
    services: str = ""
    shoot_defaults: ShootDefaults = ShootDefaults()


class _Domain(Model, frozen=True):
    domain: str = ""


class _Dns(Model, frozen=True):
    defaults: tuple[_Domain, ...] = ()


class SeedSpec(Model, frozen=True):
    provider: SeedProvider = SeedProvider()
    settings: SeedSettings = SeedSettings()
    backup: Present | None = None
    taints: tuple[Taint, ...] = ()
    networks: SeedNetworks = SeedNetworks()
    access_restrictions: tuple[Named, ...] = ()
    dns: _Dns = _Dns()
    high_availability: HighAvailability = HighAvailability()


class _Condition(Model, frozen=True):
    type: str = ""
    status: str = ""


class _Allocatable(Model, frozen=True):
    shoots: quantity.Quantity | None = None

    def __post_init__(self) -> None:
        if self.shoots is not None:
            quantity.nanos(self.shoots)


class _Gardenlet(Model, frozen=True):
    version: str = ""


class SeedStatus(Model, frozen=True):
    gardener: _Gardenlet = _Gardenlet()
    conditions: tuple[_Condition, ...] = ()
    allocatable: _Allocatable = _Allocatable()
    last_operation: Present | None = None


class Seed(Model, frozen=True):
    metadata: SeedMeta = field(default_factory=SeedMeta)
    spec: SeedSpec = SeedSpec()
    status: SeedStatus = SeedStatus()

    @property
    def capacity(self) -> int | None:
        """How many Shoots it takes, if there is a limit."""
        shoots = self.status.allocatable.shoots
        return None if shoots is None else quantity.value(shoots)

    @property
    def is_multi_zonal(self) -> bool:
        """As a Seed said it before it listed its zones."""
        label = self.metadata.labels.get(MULTI_ZONAL_LABEL)
        if label is None:
            return self.spec.high_availability.survives_a_zone
        return BOOLEANS.get(label, not label)

    def condition(self, type: str) -> str | None:
        return next((each.status for each in self.status.conditions if each.type == type), None)


# The kind decodes only metadata, so that a Seed that turns malformed is still heard of.
SEED = Kind(API_VERSION, "Seed", "seeds", Object, namespaced=False, optional=True)
