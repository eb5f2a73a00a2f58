"""The first release of Gardener with each rule that has changed since 1.24."""

from moorage.api.versions import Version

OLDEST, NEWEST = Version(1, 24), Version(1, 149)

# Readiness
BACKUP_CONDITION_REQUIRED = Version(1, 57)
LAST_WITH_BOOTSTRAPPED = Version(1, 76)  # after it, a Seed has a lastOperation instead

# Zones and regions
SEED_ZONES = Version(1, 59)  # before it, a Seed only said that it was multi-zonal
NO_ZONE_ANNOTATION = Version(1, 60)
REGION_CONFIGS = Version(1, 77)

# Networks
PODS_AND_SERVICES_AVOID_NODES = Version(1, 40)
NODES_AVOID_SERVICES = Version(1, 48)
WORKERLESS = Version(1, 70)
NODES_AVOID_PODS = Version(1, 78)
RANGES_IN_STATUS = Version(1, 99)
IPV4_MAY_OVERLAP = Version(1, 117)
DEFAULTS_BY_FAMILY = Version(1, 118)
IPV4_MAY_OVERLAP_WITH_HA_VPN = Version(1, 124)

# Each range, the first release to reserve it, and the first to free it again.
RESERVED_RANGES: tuple[tuple[str, Version, Version | None], ...] = (
    ("192.168.123.0/24", OLDEST, Version(1, 116)),
    ("fd8f:6d53:b97a:1::/120", Version(1, 85), Version(1, 104)),
    ("fd8f:6d53:b97a:1::/96", Version(1, 104), None),
    ("240.0.0.0/8", Version(1, 111), None),
    *((f"{first}.0.0.0/8", IPV4_MAY_OVERLAP, None) for first in range(241, 245)),
)

# Reports
FAILURE_IN_STATUS = Version(1, 81)
EVENT_SOURCES = {
    OLDEST: "gardener-scheduler",
    Version(1, 57): "shoot-controller",
    Version(1, 62): "shoot-scheduler",
}
SUCCESS_NOTES = {OLDEST: "Scheduled to seed '{}'", Version(1, 137): 'Scheduled to seed "{}"'}
FAILURE_PREFIXES = {
    OLDEST: "Failed to schedule shoot '{}' : ",
    Version(1, 26): "Failed to schedule shoot '{}': ",
    FAILURE_IN_STATUS: "Failed to schedule Shoot: ",
}


def as_of(release: Version, texts: dict[Version, str]) -> str:
    return texts[max(since for since in texts if since <= release)]
